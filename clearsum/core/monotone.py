"""How far a sum of tables falls along a monotone feature, and how to fill those falls.

On each interval of the feature, the score's least gain is its main effect's gain plus the least
gain of each of its pairs. That is what `clearsum verify` proves to be 0 or more.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from clearsum.arrays import Floats, Ints
from clearsum.core.features import Feature
from clearsum.core.formula import Component


class Intervals:
    """The intervals between a monotone feature's fine knots, as one component's axis sees them."""

    def __init__(self, features: Sequence[Feature], component: Component, feature: int) -> None:
        own, order = features[feature], len(component)
        self.shape = [features[each].axis(order).size for each in component]
        self.axis, self.direction = component.index(feature), own.monotone
        knots = own.axis().slot_values()[: own.axis().ordered]
        places = np.add(*own.axis(order).locate(knots))
        # Each lies inside one of the axis's own intervals, and spans this share of it.
        self.inside, self.shares = places[:-1].astype(np.int64), np.diff(places)
        self.above = np.minimum(self.inside + 1, own.axis(order).ordered - 1)

    def lines(self, cells: Floats) -> Floats:
        """View [cells, ...] as [this axis's slots, all other axes' slots, ...]."""
        moved = np.moveaxis(cells.reshape(*self.shape, *cells.shape[1:]), self.axis, 0)
        return moved.reshape(len(moved), -1, *cells.shape[1:])

    def gains(self, table: Floats) -> Floats:
        """Return [intervals, other slots]: the change in the promised direction."""
        lines = self.lines(table)
        changes = lines[self.above] - lines[self.inside]
        return np.asarray(self.direction * self.shares[:, None] * changes)

    def gains_at(self, functions: Floats, intervals: Ints, slots: Ints) -> Floats:
        """Return each function's gain at the given places, as [places, functions]."""
        lines = self.lines(functions)
        changes = lines[self.above[intervals], slots] - lines[self.inside[intervals], slots]
        return np.asarray(self.direction * self.shares[intervals, None] * changes)


def falls_along(
    features: Sequence[Feature], tables: Mapping[Component, Floats], place: int
) -> Floats:
    """Return the most that the tables' sum goes the wrong way, on each interval."""
    gains = [
        Intervals(features, component, place).gains(table.ravel()).min(axis=1)
        for component, table in tables.items()
        if place in component
    ]
    none = np.zeros(features[place].axis().ordered - 1)
    return np.asarray(np.maximum(-np.sum([none, *gains], axis=0), 0))


def remove_falls(features: Sequence[Feature], tables: dict[Component, Floats]) -> None:
    """Make every promise exact. A fit leaves tiny falls, and this adds what fills them.

    The filling is a function of one feature, so it breaks no other's promise.
    """
    for place, feature in enumerate(features):
        own = [each for each in tables if place in each]
        if not own or not feature.monotone or feature.axis().ordered < 2:
            continue
        falls, component = falls_along(features, tables, place), min(own, key=len)
        intervals = Intervals(features, component, place)
        rises = np.zeros(feature.axis(len(component)).ordered)
        np.maximum.at(rises, intervals.inside, falls / intervals.shares.clip(1e-300))
        filling = np.zeros(intervals.shape[intervals.axis])
        filling[1 : len(rises)] = feature.monotone * rises[:-1].cumsum()
        slots = np.indices(intervals.shape)[intervals.axis]
        tables[component] = tables[component] + filling[slots].reshape(tables[component].shape)
