"""Figures that know their own sampling error.

To first order, a figure's error is a sum of one small term for each row: that row's *pull*, or
influence. Rows are independent, so the standard error is the length of the vector of pulls. Two
figures of the same rows are paired by subtracting their pulls. For the AUC this is DeLong's method.
Unlike a bootstrap it needs one pass and no seed, and the order of the rows does not matter.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import norm

from clearsum.arrays import Bools, Floats, Ints
from clearsum.format.metadata import INTERVAL_REACH

# With fewer rows, the first order says too little.
FEWEST_ROWS = 30

Interval = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    value: float
    pulls: Floats

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.pulls - other.pulls)

    def __truediv__(self, other: "Estimate") -> "Estimate":
        ratio = self.value / other.value
        return Estimate(ratio, (self.pulls - ratio * other.pulls) / other.value)

    def scaled(self, factor: float, shift: float) -> "Estimate":
        return Estimate(factor * self.value + shift, factor * self.pulls)

    def root(self) -> "Estimate":
        root = self.value**0.5
        return Estimate(root, self.pulls / (2 * root or 1))

    def interval(self, lowest: float = -np.inf, highest: float = np.inf) -> Interval | None:
        """Return the 95% interval, cut to the values that the figure can have."""
        if len(self.pulls) < FEWEST_ROWS:
            return None
        margin = INTERVAL_REACH * float(norm(self.pulls, check_finite=False))  # No overflow.
        return max(self.value - margin, lowest), min(self.value + margin, highest)


def mean_of(values: Floats | Bools, weights: Floats) -> Estimate:
    mean = float(np.average(values, weights=weights))
    return Estimate(mean, weights / weights.sum() * (values - mean))


def mean_or_none(values: Floats | Bools, weights: Floats) -> float | None:
    """Return None if no row has any weight. Those with none may hold NaN."""
    counted = weights > 0
    return float(np.average(values[counted], weights=weights[counted])) if counted.any() else None


@dataclass(frozen=True)
class Ranking:
    """How two kinds of mass lie along a score, such as bad and good outcomes, or claims and years.

    `ranks` numbers the rows' distinct scores from the lowest. `first` and `second` are each row's
    share of the two masses.
    """

    ranks: Ints
    first: Floats
    second: Floats

    @classmethod
    def of(cls, scores: Floats, first: Floats, second: Floats) -> "Ranking":
        ranks = np.unique(scores, return_inverse=True)[1]
        return cls(ranks, first / first.sum(), second / second.sum())

    def running_shares(self) -> tuple[Floats, Floats]:
        """Return each mass's share at or below each distinct score."""
        first, second = (
            np.bincount(self.ranks, each).cumsum() for each in (self.first, self.second)
        )
        return first, second

    def area(self) -> Estimate:
        """The chance that a unit of the first mass scores above one of the second; ties halve."""
        second_below = self._share_below(self.second)
        area = float(self.first @ second_below)
        pulls = self.first * (second_below - area)
        del second_below
        pulls += self.second * (1 - area - self._share_below(self.first))
        return Estimate(area, pulls)

    def _share_below(self, mass: Floats) -> Floats:
        by_rank = np.bincount(self.ranks, mass)
        return np.asarray((by_rank.cumsum() - by_rank / 2)[self.ranks])

    def widest_gap(self) -> Estimate:
        """The Kolmogorov-Smirnov distance between the two masses."""
        below = self.ranks <= np.abs(np.subtract(*self.running_shares())).argmax()
        gap = mean_of(below, self.first) - mean_of(below, self.second)
        return gap.scaled(-1, 0) if gap.value < 0 else gap
