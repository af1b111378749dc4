"""Find the smallest changes that gain enough, exactly, by branch and bound.

A *box* holds a stretch of one run for each feature of a change. Its first moves are its smallest
change. If that gains enough, the box is done. If not, the box is cut into parts, unless nothing in
it can gain enough or be smaller than what is known. NumPy cuts thousands of boxes at a time.

Changes of one feature are settled first, then those of two and of three. So a set of features
knows the size that it must beat: that of its best subset.
"""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple, TypeVar

import numpy as np

from clearsum.arrays import Bools, Floats, Ints
from clearsum.recourse.moves import MOST_FEATURES, Moves

MOST_OPTIONS = 3
# These bound one row's memory and time. They are counts, so that no answer depends on the machine.
MOST_FIRST_BOXES, MOST_PARTS = 300_000, 30_000_000
# Asking the model about one change costs as much as this many parts.
PARTS_FOR_A_SCORE = 300
# Few boxes are cut finely, since each round has a fixed cost. Many are cut in halves.
PARTS_IN_A_ROUND, BOXES_IN_A_ROUND = 6_000, 8_000


Numbers = TypeVar("Numbers", Floats, Ints)


class SearchLimit(Exception):
    """There are too many changes that might be the smallest."""


class Change(NamedTuple):
    size: float
    moves: tuple[int, ...]


class Goal(NamedTuple):
    """Within `doubt` of the `gain`, rounding decides, so `reverses` must ask the model itself.

    It takes [features, changes] of moves.
    """

    gain: float
    doubt: float
    reverses: Callable[[Ints], Bools]


class _Boxes(NamedTuple):
    """`sets` is [boxes], and numbers their sets of features. The others are [features, boxes]."""

    sets: Ints
    starts: Ints
    stops: Ints

    def part(self, boxes: slice) -> "_Boxes":
        return _Boxes(self.sets[boxes], self.starts[:, boxes], self.stops[:, boxes])


def smallest_changes(moves: Moves, goal: Goal) -> list[Change]:
    """Return the smallest first. None has all the features of another that is no larger."""
    changes: list[Change] = []
    parts_left = MOST_PARTS
    for count in range(1, MOST_FEATURES + 1):
        search = _Search(moves, goal, count, changes, parts_left)
        changes = sorted(changes + search.run(), key=lambda each: each.size)[:MOST_OPTIONS]
        parts_left = search.parts_left
    return changes


class _Search:
    """For the changes of exactly `count` features. `known` are the best ones of fewer."""

    def __init__(
        self, moves: Moves, goal: Goal, count: int, known: list[Change], parts_left: int
    ) -> None:
        self._moves, self._goal, self._count, self.parts_left = moves, goal, count, parts_left
        self._known = [each.size for each in known]
        self._found: dict[int, Change] = {}
        self._ceiling = self._size_of_last_option()

        stops = moves.starts + np.add.reduceat(moves.sizes < self._ceiling, moves.starts, dtype=int)
        runs = self._promising_runs(stops)
        features = moves.features[moves.starts[runs]]
        keys = np.ravel_multi_index(tuple(features), (len(moves.bonuses),) * count)
        _, examples, sets = np.unique(keys, return_index=True, return_inverse=True)
        self._first_boxes = _Boxes(sets, moves.starts[runs], stops[runs])
        features = features[:, examples]
        self._to_beat = np.full(len(examples), np.inf)
        for change in known:
            own = moves.features[list(change.moves)]
            includes = np.isin(features, own).sum(axis=0) == len(own)
            self._to_beat[includes] = self._to_beat[includes].clip(max=change.size)
        self._synergies = {
            axes: synergies
            for size, stack in moves.synergies.items()
            for axes in combinations(range(count), size)
            if ((synergies := stack.find(features[list(axes)])) != stack.none).any()
        }

    def run(self) -> list[Change]:
        waiting = [self._first_boxes]
        while waiting:
            boxes = waiting.pop()
            if len(boxes.sets) > BOXES_IN_A_ROUND:
                waiting.append(boxes.part(slice(BOXES_IN_A_ROUND, None)))
                boxes = boxes.part(slice(BOXES_IN_A_ROUND))
            if len(boxes.sets):
                waiting.append(self._cut(boxes))
        return list(self._found.values())

    def _size_of_last_option(self) -> float:
        sizes = sorted([*self._known, *(each.size for each in self._found.values())])
        return sizes[MOST_OPTIONS - 1] if len(sizes) >= MOST_OPTIONS else np.inf

    def _promising_runs(self, stops: Ints) -> Ints:
        """Return [count, boxes]: the runs of different features that together might gain enough."""
        moves, needed = self._moves, self._goal.gain - self._goal.doubt
        gains = np.where(moves.sizes < self._ceiling, moves.gains, -np.inf)
        features = moves.features[moves.starts]
        best = np.maximum.reduceat(gains, moves.starts)
        best += moves.bonuses[features] * (self._count > 1)
        ranked = np.argsort(-best, kind="stable")[: (stops > moves.starts).sum()]
        best = best[ranked]
        chosen, totals = np.full((1, 1), -1), np.zeros(1)
        for left in range(self._count, 0, -1):
            # Runs are added in the order of their rank, so none that follows gains more.
            ends = np.searchsorted(-best, (totals - needed) / left, side="right")
            counts = (ends - chosen[-1] - 1).clip(0)
            if counts.sum() > MOST_FIRST_BOXES:
                raise SearchLimit
            owners = np.repeat(np.arange(len(counts)), counts)
            added = np.arange(len(owners)) - (counts.cumsum() - counts - chosen[-1] - 1)[owners]
            chosen, totals = np.vstack([chosen[:, owners], added]), totals[owners] + best[added]
        runs = np.sort(ranked[chosen[1:]], axis=0)
        return np.asarray(runs[:, (np.diff(features[runs], axis=0) > 0).all(axis=0)])

    def _cut(self, boxes: _Boxes) -> _Boxes:
        """Cut each box into parts, note those that gain enough, and return those still open."""
        moves, goal, count = self._moves, self._goal, self._count
        widths = boxes.stops - boxes.starts
        pieces = int((PARTS_IN_A_ROUND / len(boxes.sets)) ** (1 / count))
        pieces = min(max(pieces, 2), widths.max())
        self._spend(len(boxes.sets) * pieces**count)
        # [features, pieces + 1, boxes]. Where a stretch has too few moves, some pieces are empty.
        shares = np.arange(pieces + 1)[:, None]
        edges = boxes.starts[:, None] + widths[:, None] * shares // pieces
        firsts, stops = edges[:, :-1], edges[:, 1:]
        lasts = np.maximum(stops - 1, firsts)

        # [pieces, ..., boxes], with an axis for each feature.
        sizes = self._add_up(np.where(stops > firsts, moves.sizes[firsts], np.inf))
        gains = self._add_up(moves.gains[firsts])
        rises = self._add_up(moves.rises[lasts] - moves.rises[firsts])
        for axes, by_set in self._synergies.items():
            stack, synergies = moves.synergies[len(axes)], by_set[boxes.sets]
            # Picking boxes out costs more than reading 0 for a few.
            has_one = synergies != stack.none
            own = slice(None) if has_one.mean() > 0.5 else np.flatnonzero(has_one)
            nearest, furthest = (
                [self._spread(each[axis][:, own], axis) for axis in axes]
                for each in (firsts, lasts)
            )
            gains[..., own] += stack.gains(synergies[own], nearest)
            rises[..., own] += stack.rises(synergies[own], nearest, furthest)
        might_do = gains + rises >= goal.gain - goal.doubt
        places = np.flatnonzero(might_do & (sizes < self._limits(boxes.sets)))

        sizes, gains = sizes.ravel()[places], gains.ravel()[places]
        *piece, box = np.unravel_index(places, might_do.shape)
        at = np.array(piece) * len(boxes.sets) + box + np.arange(count)[:, None] * firsts[0].size
        sets, starts, stops = boxes.sets[box], firsts.ravel()[at], stops.ravel()[at]
        is_enough = gains > goal.gain + goal.doubt
        if len(doubtful := np.flatnonzero(~is_enough & (gains >= goal.gain - goal.doubt))):
            self._spend(PARTS_FOR_A_SCORE * len(doubtful))
            is_enough[doubtful] = goal.reverses(starts[:, doubtful])
        if is_enough.any():
            self._note(sets[is_enough], sizes[is_enough], starts[:, is_enough])
        is_open = ~is_enough & (sizes < self._limits(sets)) & (stops - starts > 1).any(axis=0)
        return _Boxes(sets[is_open], starts[:, is_open], stops[:, is_open])

    def _limits(self, sets: Ints) -> Floats:
        return np.asarray(np.minimum(self._to_beat[sets], self._ceiling))

    def _note(self, sets: Ints, sizes: Floats, moves: Ints) -> None:
        np.minimum.at(self._to_beat, sets, sizes)
        winners = np.flatnonzero(sizes == self._to_beat[sets])
        winners = winners[np.unique(sets[winners], return_index=True)[1]]
        for each in winners[np.argsort(sizes[winners], kind="stable")[:MOST_OPTIONS]]:
            self._found[sets[each]] = Change(float(sizes[each]), tuple(moves[:, each].tolist()))
        self._ceiling = self._size_of_last_option()

    def _spend(self, parts: int) -> None:
        self.parts_left -= parts
        if self.parts_left < 0:
            raise SearchLimit

    def _spread(self, pieces: Numbers, axis: int) -> Numbers:
        """Put [pieces, boxes] along one feature's axis."""
        shape = [1] * self._count
        shape[axis] = len(pieces)
        return pieces.reshape(*shape, pieces.shape[1])

    def _add_up(self, by_feature: Floats) -> Floats:
        total: Floats = self._spread(by_feature[0], 0)
        for axis in range(1, self._count):
            total = total + self._spread(by_feature[axis], axis)
        return total
