"""What two or three moves gain only together, and how much more of it lies further on.

The search is quick only if that bound is close. A synergy is 0 where any of its features stays, and
grows from there. So its rises along one feature are bounded for each distance of the others.
"""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from clearsum.arrays import Bools, Floats, Ints
from clearsum.core.formula import Component


class Places(NamedTuple):
    """Where moves end on their features' pair axes: a `fraction` of the way on from a `slot`.

    `outer` is the slot at or just beyond each, in the direction of its move. `ups` and `downs` are
    [features, slots]: the slots that the moves in that direction end on or between.
    """

    slots: Ints
    fractions: Floats
    outer: Ints
    ups: Bools
    downs: Bools

    @classmethod
    def of(cls, features: Ints, coordinates: Floats, is_down: Bools, starts: Ints) -> "Places":
        """`starts` are the first moves of the runs."""
        slots, above = coordinates.astype(np.int64), np.ceil(coordinates).astype(np.int64)
        # One more, since a table is read at the next slot even with a fraction of 0.
        every = np.arange(slots.max() + 2)
        lows, highs = np.minimum.reduceat(slots, starts), np.maximum.reduceat(above, starts)
        spans = np.zeros((2, features.max() + 1, len(every)), bool)
        spans[is_down[starts] * 1, features[starts]] = (lows[:, None] <= every) & (
            every <= highs[:, None]
        )
        return cls(slots, coordinates - slots, np.where(is_down, slots, above), *spans)


class Synergies:
    """Those of one number of features. Their tables are stacked, so each step is one NumPy call."""

    def __init__(self, tables: Mapping[Component, Floats], places: Places) -> None:
        self._places, sets = places, sorted(tables)
        # The last table is all 0, and stands for the sets that have no synergy.
        self._features, self.none = np.array([*sets, sets[-1]]).T, len(sets)
        self._keys = self._key(self._features)
        count, size = len(self._features), places.ups.shape[1]
        # [slots, ..., synergies]
        self._cells = np.zeros((*[size] * count, len(sets) + 1))
        for place, moved in enumerate(sets):
            table = tables[moved][(slice(size),) * count]
            self._cells[..., place][tuple(map(slice, table.shape))] = table
        self._strides = [each // self._cells.itemsize for each in self._cells.strides[:-1]]
        self._ups, self._downs = (
            [_on_axis(spans[own].T, axis, count) for axis, own in enumerate(self._features)]
            for spans in (places.ups, places.downs)
        )
        self._rises = [self._rises_along(axis) for axis in range(count)]

    def bonuses(self) -> Floats:
        """Return each feature's part of the most that these can add to any change."""
        cells, (count, _) = self._cells, self._features.shape
        for ups, downs in zip(self._ups, self._downs, strict=True):
            cells = cells * (ups | downs)
        most = np.tile(cells.max(axis=tuple(range(count)), initial=0) / count, count)
        return np.asarray(np.bincount(self._features.ravel(), most, len(self._places.ups)), float)

    def find(self, features: Ints) -> Ints:
        """For [count, sets] of rising features, return each set's synergy, or `none`."""
        wanted = self._key(features)
        places = np.searchsorted(self._keys, wanted).clip(max=len(self._keys) - 1)
        return np.where(self._keys[places] == wanted, places, self.none)

    def gains(self, synergies: Ints, moves: Sequence[Ints]) -> Floats:
        """Read them at `moves`, which broadcast together, and have the synergies as a last axis."""
        cell = synergies
        for stride, each in zip(self._strides, moves, strict=True):
            cell = cell + stride * self._places.slots[each]
        shifts = map(sum, product(*((0, stride) for stride in self._strides)))
        corners = [self._cells.ravel()[shift:].take(cell) for shift in shifts]
        for each in reversed(moves):
            fractions = self._places.fractions[each]
            pairs = zip(corners[::2], corners[1::2], strict=True)
            corners = [low + fractions * (high - low) for low, high in pairs]
        return np.asarray(corners[0])

    def rises(self, synergies: Ints, firsts: Sequence[Ints], lasts: Sequence[Ints]) -> Floats:
        """Bound how much more than at `firsts` they gain anywhere up to `lasts`.

        The features move one after another, so those yet to move are still at their firsts.
        """
        places, total = self._places, np.zeros(1)
        for axis, (stride, rises) in enumerate(zip(self._strides, self._rises, strict=True)):
            line = synergies
            for other, step in enumerate(self._strides):
                if other != axis:
                    line = line + step * places.outer[(lasts if other < axis else firsts)[other]]
            ends = []
            for moves in (firsts[axis], lasts[axis]):
                cell = line + stride * places.slots[moves]
                low = rises.take(cell)
                ends.append(low + places.fractions[moves] * (rises[stride:].take(cell) - low))
            total = total + np.abs(ends[1] - ends[0])
        return total

    def _rises_along(self, axis: int) -> Floats:
        """Add up the most that each step can gain, with the others no further out than a slot."""
        cells, ups, downs = (
            each.swapaxes(0, axis) for each in (self._cells, self._ups[axis], self._downs[axis])
        )
        steps, rises = cells[1:] - cells[:-1], np.zeros_like(self._cells)
        # Moves up take a step from its lower slot, and moves down from its higher one.
        np.maximum(steps * ups[:-1], -steps * downs[1:], out=rises.swapaxes(0, axis)[1:])
        for other in set(range(len(self._features))) - {axis}:
            lines = rises.swapaxes(0, other)
            _carry_outwards(lines, self._ups[other].swapaxes(0, other))
            _carry_outwards(lines[::-1], self._downs[other].swapaxes(0, other)[::-1])
        return rises.cumsum(axis).ravel()

    def _key(self, features: Ints) -> Ints:
        shape = (len(self._places.ups),) * len(features)
        return np.asarray(np.ravel_multi_index(tuple(features), shape))


def _carry_outwards(lines: Floats, is_passed: Bools) -> None:
    """Raise each slot along the first axis to the most of the passed ones before it."""
    passed = is_passed.astype(float)
    for slot in range(1, len(lines)):
        np.maximum(lines[slot], lines[slot - 1] * passed[slot - 1], out=lines[slot])


def _on_axis(by_slot: Bools, axis: int, count: int) -> Bools:
    """Put [slots, synergies] along one axis of the stacked tables."""
    return by_slot.reshape(*[1] * axis, len(by_slot), *[1] * (count - axis - 1), -1)
