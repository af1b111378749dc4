"""A model's numbers as plain arrays: what a fit produces, and what a model file holds."""

from collections.abc import Iterator
from dataclasses import dataclass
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
        for component, table in zip(self.components, self.tables, strict=True):
            total += read_table(table, self.axes(component), values[:, component])
        return total


def read_table(table: Floats, axes: list[Axis], values: Floats) -> Floats:
    """Interpolate a table multilinearly at `values`, which has one column for each axis."""
    total = np.zeros((len(values), table.shape[-1]))
    for cell, weight in _corners(axes, values):
        total += weight[:, None] * table[cell]
    return total


def spread_rows(axes: list[Axis], values: Floats, amounts: Floats) -> Floats:
    """The reverse of `read_table`: share each row's `amounts` among the cells that it reads."""
    shape = [axis.size for axis in axes]
    total = np.zeros((amounts.shape[1], prod(shape)))
    for cell, weight in _corners(axes, values):
        places = np.ravel_multi_index(cell, shape)
        total += [np.bincount(places, weight * each, prod(shape)) for each in amounts.T]
    return total.T.reshape(*shape, -1)


def _corners(axes: list[Axis], values: Floats) -> Iterator[tuple[tuple[Ints, ...], Floats]]:
    """Yield each corner of the rows' cells, with its weight."""
    located = [axis.locate(column) for axis, column in zip(axes, values.T, strict=True)]
    for corner in product((0, 1), repeat=len(axes)):
        weight = np.ones(len(values))
        cell = []
        for step, axis, (slots, fractions) in zip(corner, axes, located, strict=True):
            weight *= fractions if step else 1 - fractions
            cell.append(np.minimum(slots + step, axis.size - 1))
        yield tuple(cell), weight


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
