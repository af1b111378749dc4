"""A number's resolution: the step between the values that it can have, such as 1 or 0.01."""

import math
from decimal import Decimal

import numpy as np

from clearsum.arrays import Bools, Floats
from clearsum.core.features import NumericFeature

# A float holds any decimal of this many digits.
MOST_DIGITS = 14
# Of a step. Values that were stored as float32, or worked out, are not quite on their steps.
NOISE = 0.02
SMALLEST_POWER = -300


def find_resolution(values: Floats, knots: Floats) -> float:
    """Return the largest step that all values are multiples of.

    Measurements with endless decimals have none. They get a power of ten that is about a tenth of
    the gap between close knots, since the tables say nothing finer.
    """
    if len(knots) < 2:
        return 1.0
    finest = max(math.ceil(math.log10(np.abs(knots).max())) - MOST_DIGITS, SMALLEST_POWER)
    gap = np.quantile(np.diff(knots), 0.25, method="lower")
    sensible = max(min(math.floor(math.log10(gap)) - 1, 0), finest)
    for power in range(sensible, max(sensible - 2, finest) - 1, -1):
        steps = values / 10.0**power
        if np.abs(steps - steps.round()).max() <= NOISE:
            return float(f"{max(np.gcd.reduce(steps.round().astype(np.int64)), 1)}e{power}")
    return float(f"1e{sensible}")


def resolution_of(feature: NumericFeature) -> float:
    """A file that does not record it has only its knots to tell how many decimals it has."""
    if feature.resolution is not None:
        return feature.resolution
    knots = np.array(feature.knots)
    # Of the two knots of a jump, one is an edge and the other is the float beside it.
    beside = [
        max(feature.knots[low : low + 2], key=lambda knot: len(repr(knot)))
        for low in np.flatnonzero(jumps(knots))
    ]
    knots = np.setdiff1d(knots, beside)
    step = Decimal(repr(find_resolution(knots, knots))).normalize()
    if knots.size and np.abs(knots).max() > 10.0**MOST_DIGITS:
        return float(step)
    return float(f"1e{min(int(step.as_tuple().exponent), 0)}")


def jumps(knots: Floats) -> Bools:
    """Say which gaps between knots hold no values, as at the edge of a band."""
    spacing = np.maximum(np.spacing(np.abs(knots[1:])), np.finfo(np.float64).tiny)
    return np.asarray(np.diff(knots) <= 4 * spacing)
