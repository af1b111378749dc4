"""Give pairs a small grid, by joining their features' bands."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import combinations
from math import prod

import numpy as np

from clearsum.arrays import Bools, Floats, Ints
from clearsum.core.formula import Component

# On each side of a pair, for its numbers or levels and for its codes.
MOST_PAIR_BANDS, MOST_PAIR_CODES = 6, 2
SWEEPS = 10


@dataclass
class Cells:
    """A component's contributions on a grid, scaled so that a cell's price is 1.

    All three have an axis for each feature, and a last one for the outputs.
    """

    sums: Floats
    weights: Floats
    rows: Floats

    @property
    def means(self) -> Floats:
        return self.sums / np.where(self.weights > 0, self.weights, np.inf)

    def along(self, axis: int) -> "Cells":
        return Cells(*(np.moveaxis(each, axis, 0) for each in (self.sums, self.weights, self.rows)))

    def remove_means(self, axes: Collection[int]) -> None:
        """Take out what main effects along these axes could do as well."""
        for axis in [*axes] * SWEEPS:
            others = tuple(each for each in range(self.sums.ndim - 1) if each != axis)
            sums, weights = (each.sum(others, keepdims=True) for each in (self.sums, self.weights))
            self.sums = self.sums - self.weights * Cells(sums, weights, weights).means

    def join(self, axis: int, kept: int, gone: int) -> None:
        def joined(values: Floats) -> Floats:
            lines = np.moveaxis(values, axis, 0).copy()
            lines[kept] += lines[gone]
            return np.moveaxis(np.delete(lines, gone, 0), 0, axis)

        self.sums, self.weights, self.rows = map(joined, (self.sums, self.weights, self.rows))


@dataclass
class Side:
    """One feature's side of the grids.

    Its first `ordinary` main bands hold numbers or levels, and if `is_ordered` they may only join
    their neighbours. The `apart` ones are codes with rows enough never to join those.
    """

    ordinary: int
    is_ordered: bool
    apart: Bools
    pinned: Bools
    most: int
    groups: list[list[int]] = field(init=False)

    def __post_init__(self) -> None:
        self.groups = [[each] for each in range(len(self.pinned))]

    def possible_joins(self) -> Iterator[tuple[int, int]]:
        spans = [[each for each in group if each < self.ordinary] for group in self.groups]
        for one, other in combinations(range(len(self.groups)), 2):
            both, bands = sorted(spans[one] + spans[other]), self.groups[one] + self.groups[other]
            has_gap = self.is_ordered and both and both[-1] - both[0] >= len(both)
            if not (has_gap or self.pinned[bands].any() or (both and self.apart[bands].any())):
                yield one, other

    def groups_with(self, bands: Bools) -> Bools:
        return np.array([bands[group].any() for group in self.groups])

    def of_main_bands(self) -> Ints:
        result = np.zeros(len(self.pinned), np.int64)
        for number, group in enumerate(self.groups):
            result[group] = number
        return result


class Grids:
    """A feature has the same side in all of its pairs."""

    def __init__(self, sides: dict[int, Side], cells: dict[Component, Cells]) -> None:
        self.sides, self.cells = sides, cells

    def coarsen(self, fewest_rows: float) -> None:
        """Join bands while that loses less than the cells that it saves cost, while a side has too
        many, and then while a cell has too few rows."""
        best = {place: self._best_join(place) for place in self.sides}
        while wanted := [
            (join[0], place)
            for place, join in best.items()
            if join and (join[0] < 1 or len(self.sides[place].groups) > self.sides[place].most)
        ]:
            place = min(wanted)[1]
            self._join(place, *(best[place] or ())[1:])
            partners = {each for own in self.cells if place in own for each in own}
            best |= {each: self._best_join(each) for each in partners}
        # In a joint lattice some corner is always thin, and joining would leave nothing of it.
        for component in (each for each in self.cells if len(each) == 2):
            while thin := self._join_for_thinnest(component, fewest_rows):
                self._join(*thin[1:])

    def worth(self, component: Component) -> float:
        """Return what the component gains on its grid, over the price of its cells."""
        cells = self.cells[component]
        return float((cells.sums * cells.means).sum()) / prod(cells.rows.shape[:-1])

    def _own(self, place: int) -> list[Cells]:
        return [each.along(own.index(place)) for own, each in self.cells.items() if place in own]

    def _best_join(self, place: int, group: int | None = None) -> tuple[float, int, int] | None:
        """Return the least loss for each cell that is saved, and the two groups that it joins."""
        own = self._own(place)
        joins = [each for each in self.sides[place].possible_joins() if group in (None, *each)]
        if not own or not joins:
            return None
        one, other = np.transpose(joins)
        losses = np.zeros(len(joins))
        for cells in own:
            weights, means = cells.weights, cells.means
            harmonic = weights[one] * weights[other] / (weights[one] + weights[other] + 1e-300)
            losses += (harmonic * (means[one] - means[other]) ** 2).reshape(len(joins), -1).sum(1)
        saved = sum(prod(cells.rows.shape[1:-1]) for cells in own)
        return (float(losses.min()) / saved, *joins[int(losses.argmin())])

    def _join_for_thinnest(
        self, component: Component, fewest_rows: float
    ) -> tuple[float, int, int, int] | None:
        rows = self.cells[component].rows[..., 0].copy()
        sides = [self.sides[place] for place in component]
        for axis, side in enumerate(sides):
            np.moveaxis(rows, axis, 0)[side.groups_with(side.pinned)] = np.inf
        rows[np.ix_(*(side.groups_with(side.apart) for side in sides))] = np.inf
        if rows.min() >= fewest_rows:
            return None
        thinnest = np.unravel_index(rows.argmin(), rows.shape)
        joins = [
            (join[0], place, *join[1:])
            for place, group in zip(component, thinnest, strict=True)
            if (join := self._best_join(place, int(group)))
        ]
        return min(joins, default=None)

    def _join(self, place: int, kept: int, gone: int) -> None:
        groups = self.sides[place].groups
        groups[kept] += groups.pop(gone)
        for component, cells in self.cells.items():
            if place in component:
                cells.join(component.index(place), kept, gone)
