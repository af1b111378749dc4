"""A model's numbers as plain arrays: what a fit produces, and what a model file holds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import product
from math import prod
from typing import Literal

import numpy as np

from clearsum.arrays import Floats, Ints
from clearsum.core.features import Axis, Feature

Hierarchy = Literal["strong", "weak", "none"]

# The indices of a component's features, in rising order.
Component = tuple[int, ...]
# Stands between the features in a component's name.
JOINER = " & "
# Each row's slot on an axis, and how far it lies towards the next.
Located = tuple[Ints, Floats]
# So few rows stay in the processor's cache while every table is read.
ROWS_IN_CACHE = 2**14


@dataclass(frozen=True)
class Formula:
    """score = intercept + the sum of the components' tables, each read at the row's values.

    `intercept` has shape [outputs]: one for each class if there are over two, and otherwise one.
    A table has one dimension for each of its component's axes, and then the outputs.
    Components are sorted by their number of features.
    """

    features: tuple[Feature, ...]
    components: tuple[Component, ...]
    tables: tuple[Floats, ...]
    intercept: Floats

    @property
    def used_features(self) -> list[int]:
        return sorted({feature for component in self.components for feature in component})

    def axes(self, component: Component) -> list[Axis]:
        return [self.features[index].axis(len(component)) for index in component]

    def contributions(self, values: Floats) -> Floats:
        """Read every table in NumPy: the plain reference for the ONNX graph.

        `values` is [rows, features], and the result is [rows, components, outputs].
        """
        result = np.zeros((len(values), len(self.components), len(self.intercept)))
        for place, (component, table) in enumerate(zip(self.components, self.tables, strict=True)):
            result[:, place] = read_table(table, self.axes(component), values[:, component])
        return result

    def scores(self, values: Floats) -> Floats:
        """Return [rows, outputs], without any offset."""
        total = np.tile(self.intercept, (len(values), 1))
        for first in range(0, len(values), ROWS_IN_CACHE):
            rows = slice(first, first + ROWS_IN_CACHE)
            self._add_contributions(values[rows], total[rows])
        return total

    def _add_contributions(self, values: Floats, total: Floats) -> None:
        @cache  # Many pairs share each feature.
        def locate(feature: int, order: int) -> Located:
            return self.features[feature].axis(order).locate(values[:, feature])

        for component, table in zip(self.components, self.tables, strict=True):
            total += _read_located(table, [locate(each, len(component)) for each in component])


def read_table(table: Floats, axes: list[Axis], values: Floats) -> Floats:
    """Interpolate a table multilinearly at `values`, which has one column for each axis."""
    return _read_located(table, _locate(axes, values))


def _locate(axes: list[Axis], values: Floats) -> list[Located]:
    return [axis.locate(column) for axis, column in zip(axes, values.T, strict=True)]


def _read_located(table: Floats, located: list[Located]) -> Floats:
    cells = table.reshape(-1, table.shape[-1])
    total = np.zeros((len(located[0][0]), table.shape[-1]))
    for places, weight in _corners(table.shape[:-1], located):
        total += weight[:, None] * cells.take(places, axis=0)
    return total


def spread_rows(axes: list[Axis], values: Floats, amounts: Floats) -> Floats:
    """The reverse of `read_table`: share each row's `amounts` among the cells that it reads."""
    shape = [axis.size for axis in axes]
    total = np.zeros((amounts.shape[1], prod(shape)))
    for places, weight in _corners(shape, _locate(axes, values)):
        total += [np.bincount(places, weight * each, prod(shape)) for each in amounts.T]
    return total.T.reshape(*shape, -1)


def _corners(shape: Sequence[int], located: list[Located]) -> Iterator[tuple[Ints, Floats]]:
    """Yield each corner of the rows' cells, as its place in the flat table, with its weight."""
    sides = []
    for along, (size, (slots, fractions)) in enumerate(zip(shape, located, strict=True)):
        stride, above = prod(shape[along + 1 :]), np.minimum(slots + 1, size - 1)
        sides.append([(slots * stride, 1 - fractions), (above * stride, fractions)])
    for corner in product(*sides):
        places, weights = zip(*corner, strict=True)
        yield reduce(np.add, places), reduce(np.multiply, weights)


def read_along(table: Floats, along: int, axis: Axis, values: Floats) -> Floats:
    """Interpolate along one of a table's axes, which then has one slot for each of `values`."""
    slots, fractions = axis.locate(values)
    low, high = (table.take(slots + step, along, mode="clip") for step in (0, 1))
    return low + fractions.reshape(-1, *[1] * (table.ndim - along - 1)) * (high - low)


def coarse_shares(feature: Feature, order: int, fine: Floats) -> Floats:
    """Carry the training weight on a feature's fine slots to its axis of another order."""
    axis = feature.axis(order)
    slots, fractions = axis.locate(feature.axis().slot_values())
    shares = np.bincount(slots, fine * (1 - fractions), axis.size)
    shares[1:] += np.bincount(slots, fine * fractions, axis.size)[:-1]
    return np.asarray(shares, np.float64)


def is_allowed(component: Component, mains: set[int], hierarchy: Hierarchy) -> bool:
    """Say whether the hierarchy lets a component exist beside the main effects of `mains`."""
    if len(component) != 2 or hierarchy == "none":
        return True
    present = [feature in mains for feature in component]
    return all(present) if hierarchy == "strong" else any(present)
