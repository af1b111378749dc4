"""The values that an action lets a feature move to, and the size of each move."""

import math
from fractions import Fraction
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from clearsum.arrays import Floats
from clearsum.core.features import CategoricalFeature, NumericFeature
from clearsum.core.policy import Action
from clearsum.core.resolution import jumps, resolution_of

# A number whose range has more steps than this is offered only the rounder ones.
MOST_STEPS = 1000
# What a move across the whole range adds to its size, so that an empty stretch is not free.
RANGE_SIZE = 0.01
# What any move adds. Without it, an option would often be another with one token step beside it.
MOVE_SIZE = 0.01
# Levels with no order have nobody between them. This is the size of a change of a boolean.
LEVEL_SIZE = 0.5
# An edit gives a token share, below this, to a level that no row had.
LEAST_SHARE = 1e-12

DIRECTIONS = {"up": (1,), "down": (-1,), "any": (-1, 1)}


class Run(NamedTuple):
    """A feature's moves in one direction, nearest first. `values` are encoded."""

    direction: int
    values: Floats
    sizes: Floats


class NumberValues:
    """Multiples of the feature's resolution that are in its training range, and are no codes."""

    def __init__(self, feature: NumericFeature, action: Action, shares: Floats) -> None:
        self._feature, self._action = feature, action
        self._knots = np.array(feature.knots)
        spans = (self._knots - self._knots[0]) / (np.ptp(self._knots) or 1)
        # The size of a move is the difference between two positions.
        self._positions = _ranks(self._knots, shares[: len(self._knots)]) + RANGE_SIZE * spans
        self._step = _as_written(resolution_of(feature))
        values = np.unique([self._value(each) for each in self._steps_on_offer()])
        is_inside = (values >= self._knots[0]) & (values <= self._knots[-1])
        self._values = values[is_inside & ~np.isin(values, feature.special)]

    def runs_from(self, current: float) -> list[Run]:
        """A value that is missing or a code has no place in the order, so it cannot move."""
        if math.isnan(current) or current in self._feature.special:
            return []
        knots = self._feature.knots
        start = min(max(current, knots[0]), knots[-1])
        position = np.interp(start, self._knots, self._positions)
        runs = []
        for direction in DIRECTIONS[self._action.move]:
            values = self._values[self._values > start if direction > 0 else self._values < start]
            values = values[::direction]
            if self._action.at_most is not None and len(values):
                values = self._within_reach(values, current, start, direction)
            if len(values):
                sizes = np.abs(np.interp(values, self._knots, self._positions) - position)
                runs.append(Run(direction, values, MOVE_SIZE + sizes))
        return runs

    def _within_reach(self, values: Floats, current: float, start: float, direction: int) -> Floats:
        """The furthest value that `at_most` allows is always on offer, however unround."""
        assert self._action.at_most is not None
        reach = direction * _as_written(current) + _as_written(self._action.at_most)
        if reach > direction * _as_written(values[-1]):
            return values
        furthest = self._value(direction * math.floor(reach / self._step))
        nearer = values[direction * values < direction * furthest]
        is_move = direction * furthest > direction * start and furthest not in self._feature.special
        return np.append(nearer, furthest) if is_move else nearer

    def _steps_on_offer(self) -> set[int]:
        """The score's extremes are at knots, so with those, thinning out hides no reversal."""
        knots = [_as_written(each) / self._step for each in self._feature.knots]
        if knots[-1] - knots[0] <= MOST_STEPS:
            return set(range(math.floor(knots[0]), math.ceil(knots[-1]) + 1))
        steps = {rounded(each) for each in knots for rounded in (math.floor, math.ceil)}
        for code in self._feature.special:
            if self._feature.knots[0] < code < self._feature.knots[-1]:
                nearest = round(_as_written(code) / self._step)
                steps |= {nearest - 1, nearest + 1}
        most = max(MOST_STEPS // (len(knots) - 1), 1)
        for low, high in pairwise(map(math.ceil, knots)):
            strides = (digit * 10**power for power in count() for digit in (1, 2, 5))
            stride = next(each for each in strides if each * most >= high - low)
            steps.update(range(low + -low % stride, high, stride))
        return steps

    def _value(self, steps: int) -> float:
        """Dividing whole numbers gives the float nearest to the decimal: 0.41, with no tail."""
        return steps * self._step.numerator / self._step.denominator


class LevelValues:
    """Levels that training saw, and that are neither rare nor special codes."""

    def __init__(self, feature: CategoricalFeature, action: Action, shares: Floats) -> None:
        self._feature, self._action = feature, action
        offered = set(action.to or feature.levels) - set(feature.special)
        is_offered = np.array([each in offered for each in feature.levels], bool)
        shares = shares[: len(feature.levels)]
        self._codes = np.flatnonzero(is_offered & (shares > LEAST_SHARE))
        spans = np.arange(len(shares)) / max(feature.axis().ordered - 1, 1)
        self._positions = shares.cumsum() - shares / 2 + RANGE_SIZE * spans

    def runs_from(self, current: float) -> list[Run]:
        """A rare or unseen level can change too, unless it would need a place in an order."""
        if math.isnan(current) or current in self._feature.special_values:
            return []
        if not self._feature.monotone:
            codes = self._codes[self._codes != current]
            runs = [Run(1, codes.astype(float), np.full(len(codes), MOVE_SIZE + LEVEL_SIZE))]
        elif current >= 0:
            runs = [self._in_order(int(current), each) for each in DIRECTIONS[self._action.move]]
        else:
            runs = []
        return [each for each in runs if len(each.values)]

    def _in_order(self, current: int, direction: int) -> Run:
        codes = self._codes[direction * self._codes > direction * current][::direction]
        sizes = np.abs(self._positions[codes] - self._positions[current])
        return Run(direction, codes.astype(float), MOVE_SIZE + sizes)


def _ranks(knots: Floats, shares: Floats) -> Floats:
    """Return the share of the training weight that lies below each knot.

    Half of a knot's own weight counts as below it. Beside a jump, all of it is on the other side.
    """
    is_jump = jumps(knots)
    below = np.full(len(knots), 0.5)
    below[1:-1] += (is_jump[1:].astype(float) - is_jump[:-1]) / 2
    return np.asarray(shares.cumsum() - shares * (1 - below))


def _as_written(number: float) -> Fraction:
    return Fraction(repr(float(number)))
