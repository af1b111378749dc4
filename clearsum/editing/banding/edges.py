"""The places where a number's bands may meet: round values, spread through its rows."""

from decimal import ROUND_FLOOR, Decimal
from itertools import pairwise

import numpy as np

from clearsum.arrays import Floats
from clearsum.core.features import NumericFeature
from clearsum.editing.draft import next_number

WINDOWS = 300


def round_edges(feature: NumericFeature, column: Floats) -> list[float]:
    """Return the roundest number in each of many windows with equal rows."""
    ordinary = column[~np.isnan(column) & ~np.isin(column, feature.special)]
    if not len(ordinary):
        return []
    ordinary = ordinary.clip(feature.knots[0], feature.knots[-1])
    marks = np.quantile(ordinary, np.linspace(0, 1, WINDOWS + 1), method="inverted_cdf")
    edges = (roundest(*window, feature) for window in pairwise(np.unique(marks).tolist()))
    return [each for each in edges if next_number(feature, each, -1) >= feature.knots[0]]


def roundest(low: float, high: float, feature: NumericFeature) -> float:
    """Return the number above `low`, and at most `high`, that has the fewest digits."""
    top = Decimal(repr(high))
    first = max(top.copy_abs(), abs(Decimal(repr(low)))).adjusted() + 1
    for power in range(first, first - 20, -1):
        for step in (Decimal(10) ** power, Decimal(10) ** power / 2):
            edge = float((top / step).to_integral_value(ROUND_FLOOR) * step) + 0.0
            if low < edge <= high and edge not in feature.special:
                return edge
    return high


def digits_of(edge: float) -> float:
    """Count the digits that are not trailing zeros. A final 5 counts as half."""
    digits = Decimal(repr(edge)).normalize().as_tuple().digits
    return 0 if not edge else len(digits) - (digits[-1] == 5) / 2
