"""Find each row's slots and read the tables, with the graph's arithmetic and so with its bits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clearsum.arrays import Bools, Floats, Ints
from clearsum.core.features import CategoricalFeature, NumericAxis
from clearsum.core.formula import Component
from clearsum.exports.sql.cells import Reading
from clearsum.exports.sql.steps import Steps
from clearsum.exports.sql.syntax import (
    BIGINT,
    Node,
    add,
    at_most,
    call,
    case,
    divide,
    double,
    greater,
    less,
    multiply,
    subtract,
    whole,
)

# With more edges than this, a binary search is quicker than trying each.
MOST_EDGES_TRIED = 8
# A smaller fraction counts as 0, since PostgreSQL stops at a product that underflows.
SMALLEST_FRACTION = 1e-60


@dataclass(frozen=True)
class Position:
    """Where a row lies on one axis.

    `slot` counts only the `kept` slots: a knot inside a flat stretch is left out. `sloped` says
    which slots of the whole axis are interpolated towards the next. If none is, there is no
    `fraction`.
    """

    slot: Node
    kept: Ints
    sloped: Bools
    fraction: Node | None = None


class TableReader:
    """`tables` are all that will be read, with their components. A flat stretch is flat in each."""

    def __init__(
        self,
        steps: Steps,
        readings: Sequence[Reading],
        tables: Sequence[tuple[Component, Floats | Ints]],
    ) -> None:
        self._steps = steps
        # By feature, and by whether the axis is that of the main effect.
        changes: dict[tuple[int, bool], Bools] = {}
        for component, table in tables:
            for axis, feature in enumerate(component):
                rows = np.moveaxis(table, axis, 0).reshape(table.shape[axis], -1)
                key = feature, len(component) == 1
                changes[key] = (rows[1:] != rows[:-1]).any(axis=1) | changes.get(key, False)
        self._positions = {
            (feature, is_main): _locate(steps, readings[feature], 1 if is_main else 2, changed)
            for (feature, is_main), changed in changes.items()
        }

    def read(self, features: Component, table: Floats, order: int) -> list[Node]:
        """Return the table's value for each output. Its axes are those of a component of `order`.

        For a pair this is (a + b·u) + (c + d·u)·v, where u and v are the fractions, a is the table,
        and the others are its differences along the axes. All four are read at one place.
        """
        positions = [self._positions[feature, order == 1] for feature in features]
        place = self._steps.let("place", _place(positions))
        coefficients = [table]
        for axis, position in enumerate(positions):
            if position.fraction is not None:
                coefficients += [_differences(each, axis, position.sloped) for each in coefficients]
        kept = np.ix_(*(each.kept for each in positions))
        fractions = [each.fraction for each in positions if each.fraction is not None]
        return [
            self._interpolate([each[kept][..., output] for each in coefficients], place, fractions)
            for output in range(table.shape[-1])
        ]

    def read_whole(self, component: Component, table: Ints) -> Node:
        """Return the entry at the row's slots, from a table with no axis for outputs."""
        positions = [self._positions[feature, len(component) == 1] for feature in component]
        entries = table[np.ix_(*(each.kept for each in positions))].ravel().tolist()
        dialect, position = self._steps.dialect, add(_place(positions), whole(1))
        return dialect.element(dialect.array(map(str, entries), BIGINT), position)

    def _interpolate(self, coefficients: list[Floats], place: Node, fractions: list[Node]) -> Node:
        if not fractions:
            return self._steps.dialect.double_at(coefficients[0].ravel().tolist(), place)
        half = len(coefficients) // 2
        value = self._interpolate(coefficients[:half], place, fractions[:-1])
        if not any(each.any() for each in coefficients[half:]):
            return value
        difference = self._interpolate(coefficients[half:], place, fractions[:-1])
        return add(value, multiply(difference, fractions[-1]))


def _place(positions: Sequence[Position]) -> Node:
    """Return the row's place among the kept cells, in row-major order."""
    place = positions[0].slot
    for each in positions[1:]:
        place = add(multiply(place, whole(len(each.kept))), each.slot)
    return place


def _differences(table: Floats, axis: int, sloped: Bools) -> Floats:
    following = table.take(np.arange(len(sloped)) + sloped, axis)
    return np.asarray(following - table)


def _locate(steps: Steps, reading: Reading, order: int, changes: Bools) -> Position:
    """`changes` says whether any table differs between each slot and the next."""
    feature, value = reading.feature, reading.value
    if not isinstance(feature, CategoricalFeature):
        return _locate_number(steps, reading, feature.axis(order), changes)
    axis, slot = feature.axis(order), value
    if lost := feature.axis().size - axis.size:
        is_level = less(value, whole(axis.codes))
        own = call("LEAST", value, whole(axis.own))
        slot = steps.let("slot", case([(is_level, own)], subtract(value, whole(lost))))
    return Position(slot, np.arange(axis.size), np.zeros(axis.size, bool))


def _locate_number(steps: Steps, reading: Reading, axis: NumericAxis, changes: Bools) -> Position:
    knots, value, dialect = np.array(axis.knots), reading.value, steps.dialect
    widths, segments = np.diff(knots), len(knots) - 1
    # A band's edge is two knots with no float between them, or at 0 with only subnormal ones.
    is_step = (np.nextafter(knots[:-1], np.inf) == knots[1:]) | (widths <= np.finfo(float).tiny)
    sloped = np.zeros(axis.size, bool)
    sloped[:segments] = changes[:segments] & ~is_step
    is_kept = np.ones(axis.size, bool)
    is_kept[1 : len(knots)] = changes[:segments] | sloped[1 : len(knots)]
    kept = np.flatnonzero(is_kept)

    edges = knots[is_kept[: len(knots)]][1:]
    unordered = [*map(reading.is_code, axis.special), reading.is_missing()]
    apart = [(each, whole(slot)) for slot, each in enumerate(unordered, start=len(edges) + 1)]
    slot = steps.let("slot", case(apart, _count_up_to(steps, edges, value)))
    if not sloped.any():
        return Position(slot, kept, sloped)

    def by_slot(numbers: Floats, unless_sloped: float) -> Node:
        padded = np.pad(numbers, (0, axis.size - segments))
        return dialect.double_at(np.where(sloped, padded, unless_sloped)[kept].tolist(), slot)

    is_inside = greater(value, by_slot(knots[:-1] + widths * SMALLEST_FRACTION, np.inf))
    fraction = divide(subtract(value, by_slot(knots[:-1], 0)), by_slot(widths, 1))
    return Position(
        slot, kept, sloped, steps.let("fraction", case([(is_inside, fraction)], double(0)))
    )


def _count_up_to(steps: Steps, edges: Floats, value: Node) -> Node:
    """Count the rising `edges` that are at most `value`."""
    if len(edges) <= MOST_EDGES_TRIED:
        below = [(less(value, double(edge)), whole(count)) for count, edge in enumerate(edges)]
        return case(below, whole(len(edges)))
    if (built_in := steps.dialect.count_up_to(edges.tolist(), value)) is not None:
        return built_in
    # A binary search, in which each step finds one more bit of the count. A tree of CASEs would
    # have a branch for each knot, and Spark could not compile the code for it.
    bits = len(edges).bit_length()
    padded = np.pad(edges, (0, 2**bits - 1 - len(edges)), constant_values=np.inf)
    count = whole(0)
    for bit in reversed(range(bits)):
        middle = steps.dialect.double_at(padded[2**bit - 1 :: 2 ** (bit + 1)].tolist(), count)
        is_above = case([(at_most(middle, value), whole(1))], whole(0))
        count = steps.let("search", add(multiply(count, whole(2)), is_above))
    return count
