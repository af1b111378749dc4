"""Turn users' rows into the graph's input, and say which values were unusual."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from clearsum.arrays import Floats
from clearsum.data.cells import BOOLEANS, USUALLY_MISSING, NameMatcher, loose_name
from clearsum.data.levels import distinct_cells, read_level
from clearsum.data.numbers import INFINITE, read_numbers
from clearsum.data.table import Table
from clearsum.errors import InputError, Problem, quote
from clearsum.features import UNSEEN_CODE, CategoricalFeature, Feature, NumericFeature

UnseenPolicy = Literal["average", "refuse"]

# A flag is stored as its place in this list.
FLAG_KINDS = ("", "missing", "special", "unseen", "out_of_range")
MISSING, SPECIAL, UNSEEN, OUT_OF_RANGE = range(1, len(FLAG_KINDS))


class Encoder:
    """Produces [rows, features] floats. Tables go by whole columns, and JSON records by cell."""

    def __init__(self, features: Sequence[Feature], unseen: UnseenPolicy = "average") -> None:
        self.features = features
        self.refuses_unseen = unseen == "refuse"
        self._levels = {
            feature.name: NameMatcher(list(feature.codes))
            for feature in features
            if isinstance(feature, CategoricalFeature)
        }
        ranges = [
            (feature.knots[0], feature.knots[-1])
            if isinstance(feature, NumericFeature)
            else (-np.inf, np.inf)
            for feature in features
        ]
        self._lowest, self._highest = np.array(ranges).T
        self._is_category = np.array([feature.name in self._levels for feature in features])

    def encode_table(self, table: Table) -> Floats:
        values = np.empty((len(table), len(self.features)), order="F")
        names = table.find([feature.name for feature in self.features])
        problems = []
        for place, (feature, name) in enumerate(zip(self.features, names, strict=True)):
            if isinstance(feature, NumericFeature):
                numbers = read_numbers(table, name, booleans=feature.kind == "boolean")
                values[:, place], readable = numbers.values, ~numbers.bad
                problems += numbers.problems
            else:
                cells, places = distinct_cells(table, name)
                values[:, place] = np.array([self._code(feature, cell) for cell in cells])[places]
                readable = np.ones(len(table), bool)
            if self.refuses_unseen:
                refused = readable & _is_unseen(feature, values[:, place])
                problems += table.problems(refused, name, _why_unseen)
        if problems:
            raise InputError(sorted(problems, key=lambda problem: problem.row or 0))
        return values

    def encode_records(self, records: Sequence[Mapping[str, object]]) -> Floats:
        rows, problems = [], []
        for row, record in enumerate(records):
            fields: NameMatcher | None = None
            values = []
            for feature in self.features:
                found = [feature.name]
                if feature.name not in record:
                    fields = fields or NameMatcher(list(record))
                    found = fields.candidates(feature.name)
                try:
                    values.append(self._encode_field(feature, [record[name] for name in found]))
                except ValueError as error:
                    problems.append(Problem(row, feature.name, str(error)))
            rows.append(values)
        if problems:
            raise InputError(problems)
        return np.array(rows, np.float64).reshape(len(rows), len(self.features))

    def flags(self, values: Floats) -> NDArray[np.uint8]:
        """Return [rows, features], with 0 for an ordinary value."""
        flags = np.zeros(values.shape, np.uint8)
        flags[(values < self._lowest) | (values > self._highest)] = OUT_OF_RANGE
        flags[(values == UNSEEN_CODE) & self._is_category] = UNSEEN
        flags[np.isnan(values)] = MISSING
        for place, feature in enumerate(self.features):
            for code in feature.special_values:
                flags[values[:, place] == code, place] = SPECIAL
        return flags

    def _encode_field(self, feature: Feature, cells: list[object]) -> float:
        if not cells:
            raise ValueError("is absent; send null if the value is missing")
        if len(cells) > 1:
            raise ValueError("matches more than one field")
        cell = cells[0]
        if isinstance(cell, list | dict):
            raise ValueError("must be a single value, not a list or an object")
        if isinstance(feature, NumericFeature):
            value = _json_number(cell, feature.kind == "boolean")
        else:
            value = self._code(feature, cell)
        if self.refuses_unseen and _is_unseen(feature, np.array([value]))[0]:
            raise ValueError(_why_unseen(cell))
        return value

    def _code(self, feature: CategoricalFeature, cell: object) -> float:
        level = read_level(cell)
        if level is None:
            return math.nan
        if len(found := self._levels[feature.name].candidates(level)) == 1:
            return feature.codes[found[0]]
        return math.nan if level.casefold() in USUALLY_MISSING else UNSEEN_CODE


def _json_number(cell: object, boolean: bool) -> float:
    """JSON has numbers of its own, so text in their place is a caller's mistake."""
    if cell is None:
        return math.nan
    if boolean and isinstance(cell, str | bool) and (key := loose_name(str(cell))) in ("0", "1"):
        return float(key)
    if isinstance(cell, bool) or not isinstance(cell, int | float):
        expected = " or ".join(BOOLEANS) if boolean else "a JSON number"
        raise ValueError(f"{quote(cell)} is not {expected}")
    try:
        if math.isinf(cell):
            raise ValueError(INFINITE)
    except OverflowError:
        raise ValueError("is too large for a number") from None
    return float(cell)


def _is_unseen(feature: Feature, values: Floats) -> NDArray[np.bool_]:
    unseen_level = (values == UNSEEN_CODE) & isinstance(feature, CategoricalFeature)
    return np.asarray(unseen_level | (np.isnan(values) & (not feature.missing_seen)))


def _why_unseen(cell: object) -> str:
    what = "a missing value" if read_level(cell) is None else quote(cell)
    return f"training never saw {what} here, and this model refuses unseen values"
