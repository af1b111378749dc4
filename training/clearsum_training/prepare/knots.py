"""Choose a numeric feature's knots."""

import numpy as np

from clearsum.arrays import Floats, Ints

MOST_KNOTS = 257
MOST_PAIR_KNOTS = 33
FEWEST_KNOTS = 33
ROWS_PER_KNOT = 8
# A sample of this size places quantiles well enough.
MOST_ROWS = 250_000


def choose_knots(values: Floats) -> tuple[Floats, Floats]:
    """Return the knots for the main effect, and the subset that pairs use. All are seen values."""
    if len(values) > MOST_ROWS:
        drawn = np.random.default_rng(0).integers(len(values), size=MOST_ROWS)
        values = np.append(values[drawn], [values.min(), values.max()])
    distinct, counts = np.unique(values, return_counts=True)
    wanted = int(np.clip(len(values) // ROWS_PER_KNOT, FEWEST_KNOTS, MOST_KNOTS))
    fine = _spread_by_mass(counts.astype(float), wanted)
    mass = np.add.reduceat(counts, fine).astype(float)
    coarse = fine[_spread_by_mass(mass, MOST_PAIR_KNOTS)]
    return distinct[fine], distinct[coarse]


def _spread_by_mass(mass: Floats, wanted: int) -> Ints:
    """Pick about `wanted` places at even steps of mass, both ends included."""
    if len(mass) <= wanted:
        return np.arange(len(mass))
    # A value that fills many rows needs only one knot, so its mass is capped at one step.
    for _ in range(20):
        mass = np.minimum(mass, mass.sum() / wanted)
    middles = np.cumsum(mass) - mass / 2
    even = np.linspace(0, 1, wanted)
    # The tails, where values lie far apart, get closer steps.
    steps = even + ((1 - np.cos(np.pi * even)) / 2 - even) / 2
    places = np.interp(
        middles[0] + steps * (middles[-1] - middles[0]), middles, np.arange(len(mass))
    )
    return np.unique(places.round().astype(np.int64))
