"""Read the user's columns as the encoder does, and stop at a cell that it would refuse."""

import math
from dataclasses import dataclass

import numpy as np
from sqlglot import exp

from clearsum.cells.numbers import plain_pattern
from clearsum.cells.text import BOOLEANS, MISSING_NUMBER
from clearsum.core.features import CategoricalFeature, Feature, NumericFeature
from clearsum.exports.sql.dialects import FLOAT32
from clearsum.exports.sql.levels import UNREADABLE, find_slot
from clearsum.exports.sql.steps import Steps
from clearsum.exports.sql.syntax import (
    DOUBLE,
    INT,
    NULL,
    Branch,
    Node,
    at_most,
    both,
    call,
    case,
    cast,
    double,
    either,
    equal,
    greater,
    is_null,
    less,
    whole,
)
from clearsum.scoring.offset import Offset

NEVER_SEEN = "was never seen in training, and this model refuses unseen values"


@dataclass(frozen=True)
class Reading:
    """A feature's cell. `value` is a number, with NULL for missing, or else a category's slot."""

    feature: Feature
    value: Node

    def is_missing(self) -> Node:
        if isinstance(self.feature, NumericFeature):
            return is_null(self.value)
        return equal(self.value, whole(self.feature.axis().size - 1))

    def is_code(self, code: float) -> Node:
        """`code` is one of the feature's `special_values`."""
        is_number = isinstance(self.feature, NumericFeature)
        return equal(self.value, double(code) if is_number else whole(int(code)))

    def flags(self) -> list[tuple[Node, str]]:
        """Return each kind of flag with its condition. The first that holds counts."""
        feature, value = self.feature, self.value
        flags = [(self.is_missing(), "missing")]
        if feature.special:
            flags.append((either(*map(self.is_code, feature.special_values)), "special"))
        if isinstance(feature, CategoricalFeature):
            return [*flags, (equal(value, whole(feature.axis().size - 2)), "unseen")]
        outside = [less(value, double(feature.knots[0])), greater(value, double(feature.knots[-1]))]
        if feature.kind == "boolean":
            outside.append(both(greater(value, double(0)), less(value, double(1))))
        return [*flags, (either(*outside), "out_of_range")]


def read_feature(steps: Steps, feature: Feature, refuses_unseen: bool) -> Reading:
    column = _Column(steps, feature.name)
    if isinstance(feature, NumericFeature):
        value = column.number(feature.kind == "boolean", feature.special)
        is_infinite = equal(call("ABS", value), double(math.inf))
        refusals = [(is_infinite, column.fail("is infinite", DOUBLE))]
        if refuses_unseen and not feature.missing_seen:
            refusals.append((is_null(value), column.fail(NEVER_SEEN, DOUBLE)))
    else:
        value = find_slot(steps, feature, column.cell)
        cause = "may be a level, in a type or a spelling that SQL cannot match"
        refusals = [(equal(value, whole(UNREADABLE)), column.fail(cause, INT))]
        if refuses_unseen:
            unseen = whole(feature.axis().size - 2)
            is_unseen = equal(unseen, value) if feature.missing_seen else at_most(unseen, value)
            refusals.append((is_unseen, column.fail(NEVER_SEEN, INT)))
    return Reading(feature, steps.let("value", case(refusals, value)))


def read_offset(steps: Steps, offset: Offset) -> Node:
    """Return the offset, or the exposure's logarithm."""
    column = _Column(steps, offset.name)
    value, largest = column.number(), offset.largest
    is_valid = at_most(call("ABS", value), double(largest))
    rule = f"is not an offset within ±{largest:g}"
    if offset.kind == "exposure":
        is_valid, value = both(greater(value, double(0)), is_valid), call("LN", value)
        rule = f"is not an exposure above 0 and at most {largest:g}"
    return case([(is_valid, value)], column.fail(rule, DOUBLE))


class _Column:
    """A column of the user's table. Its type is known only when the query runs."""

    def __init__(self, steps: Steps, name: str) -> None:
        self._steps, self._dialect, self._name = steps, steps.dialect, name
        self.cell = steps.source(name)

    def fail(self, cause: str, instead_of: exp.DataType) -> Node:
        text = self._dialect.text
        shown = call("COALESCE", self._dialect.as_text(self.cell), text("NULL"))
        message = call(
            "CONCAT", text(f"clearsum: column {self._name!r}: "), shown, text(f" {cause}")
        )
        return self._dialect.fail(message, instead_of)

    def number(self, booleans: bool = False, codes: tuple[float, ...] = ()) -> Node:
        """Return NULL for a missing value."""
        dialect, cell = self._dialect, self.cell
        # PostgreSQL refuses a query that casts a boolean to a number, even in a branch not taken.
        direct = cast(dialect.as_text(cell) if booleans else cell, DOUBLE)
        branches: list[Branch] = []
        with np.errstate(over="ignore"):
            narrowed = {float(np.float32(code)): code for code in codes}
        for narrow, code in narrowed.items():
            if narrow != code and math.isfinite(narrow):
                is_code = case([(dialect.has_type(cell, FLOAT32), direct)], NULL)
                branches.append((equal(is_code, double(narrow)), double(code)))
        if booleans:
            widened = cast(cast(dialect.as_text(cell), exp.DataType.build("float")), DOUBLE)
            branches.append((dialect.has_type(cell, FLOAT32), widened))
        branches.append((dialect.casts_exactly(cell), direct))
        parsed = self._steps.let("parsed", case(branches, self._from_text(booleans)))
        # Unlike in Python, NaN equals NaN in every dialect.
        return self._steps.let("number", call("NULLIF", parsed, double(math.nan)))

    def _from_text(self, booleans: bool) -> Node:
        """A bare cast would not do: it takes 1_000, 0x10 or 1d for a number, or gives NULL."""
        dialect = self._dialect
        text = call("LOWER", call("TRIM", dialect.as_text(self.cell)))
        is_missing = exp.In(this=text, expressions=list(map(dialect.text, sorted(MISSING_NUMBER))))
        branches = [
            (dialect.matches(text, plain_pattern(".")), cast(text, DOUBLE)),
            (either(is_null(self.cell), is_missing), NULL),
        ]
        if booleans:
            branches += [
                (equal(text, dialect.text(word)), double(BOOLEANS[word])) for word in BOOLEANS
            ]
        return case(branches, self.fail("is not a plain number", DOUBLE))
