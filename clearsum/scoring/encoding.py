"""Turn users' rows into the graph's input, and say which values were unusual."""

import math
import sys
from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import zip_longest
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from clearsum.arrays import Floats
from clearsum.cells.frame import Frame
from clearsum.cells.levels import LevelMatcher, distinct_cells, read_level
from clearsum.cells.numbers import INFINITE, Numbers, read_numbers
from clearsum.cells.text import BOOLEANS, USUALLY_MISSING, NameMatcher, loose_name
from clearsum.cells.units import PERCENT
from clearsum.core.features import UNSEEN_CODE, CategoricalFeature, Feature, NumericFeature
from clearsum.errors import InputError, Problem, quote
from clearsum.scoring.offset import Offset

UnseenPolicy = Literal["average", "refuse"]

# A flag is stored as its place in this list.
FLAG_KINDS = ("", "missing", "special", "unseen", "out_of_range")
MISSING, SPECIAL, UNSEEN, OUT_OF_RANGE = range(1, len(FLAG_KINDS))
PLAIN_NUMBERS, LARGEST = (float, int), sys.float_info.max


class Encoder:
    """Produces one float for each of `names`: the features, and then the `offsets`.

    Frames go by whole columns, and JSON records by cell.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        unseen: UnseenPolicy = "average",
        offsets: Sequence[Offset] = (),
    ) -> None:
        self.features, self.offsets = features, offsets
        self.refuses_unseen = unseen == "refuse"
        self._levels = {
            feature.name: LevelMatcher(feature.codes)
            for feature in features
            if isinstance(feature, CategoricalFeature)
        }
        self.names = [each.name for each in features] + [each.name for each in offsets]
        self._name_set = set(self.names)
        self._exact_levels = [
            None if isinstance(each, NumericFeature) else self._plain_codes(each)
            for each in features
        ]
        ranges = [
            (feature.knots[0], feature.knots[-1])
            if isinstance(feature, NumericFeature)
            else (-np.inf, np.inf)
            for feature in features
        ]
        self._lowest, self._highest = np.array(ranges).T
        # Each feature's first special code, then each one's second, and so on.
        layers = zip_longest(*(feature.special_values for feature in features), fillvalue=np.nan)
        self._codes = np.array(list(layers))
        self._is_boolean = np.array([feature.kind == "boolean" for feature in features])
        self._is_category = np.array([feature.name in self._levels for feature in features])

    def encode_frame(self, frame: Frame) -> Floats:
        values = np.empty((len(frame), len(self.names)), order="F")
        names = frame.find(self.names)
        problems = []
        for place, (feature, name) in enumerate(zip(self.features, names, strict=False)):
            try:
                values[:, place], own = self._encode_column(feature, frame, name)
            except InputError as error:
                own = list(error.problems)
            problems += own
        for place, offset in enumerate(self.offsets, start=len(self.features)):
            values[:, place], own = read_offset(frame, names[place], offset)
            problems += own
        if problems:
            raise InputError(sorted(problems, key=lambda problem: problem.row or 0))
        return values

    def encode_records(self, records: Sequence[Mapping[str, object]]) -> Floats:
        return self.encode_cells(
            [
                [record[each] if isinstance(each, str) else each for each in self.fields(record)]
                for record in records
            ]
        )

    def fields(self, record: Mapping[str, object]) -> Sequence[str | ValueError]:
        """Return the record's field for each feature, or the reason why it has none."""
        if self._name_set <= record.keys():
            return self.names
        matcher = NameMatcher([field for field in record if isinstance(field, str)])
        return list(map(_only_field, matcher.candidates_for_each(self.names)))

    def encode_cells(self, rows: Sequence[Sequence[Any]]) -> Floats:
        """Encode JSON values that are in the order of `names`."""
        values, problems = [], []
        for row, cells in enumerate(rows):
            for feature, levels, cell in zip(
                self.features, self._exact_levels, cells, strict=False
            ):
                # Nearly every cell is a plain number, or a level as training spelled it.
                if levels is None and type(cell) in PLAIN_NUMBERS and -LARGEST < cell < LARGEST:
                    values.append(cell)
                elif levels and type(cell) is str and cell in levels:
                    values.append(levels[cell])
                else:
                    try:
                        values.append(self._encode_cell(feature, cell))
                    except ValueError as error:
                        problems.append(Problem(row, feature.name, str(error)))
            for place, offset in enumerate(self.offsets, start=len(self.features)):
                try:
                    values.append(_offset_cell(offset, cells[place]))
                except ValueError as error:
                    problems.append(Problem(row, offset.name, str(error)))
        if problems:
            raise InputError(problems)
        return np.array(values, np.float64).reshape(len(rows), len(self.names))

    def flags(self, values: Floats) -> NDArray[np.uint8]:
        """Return [rows, features], with 0 for an ordinary value."""
        flags = np.zeros_like(values, np.uint8)
        flags[(values < self._lowest) | (values > self._highest)] = OUT_OF_RANGE
        flags[(values > 0) & (values < 1) & self._is_boolean] = OUT_OF_RANGE
        flags[(values == UNSEEN_CODE) & self._is_category] = UNSEEN
        flags[np.isnan(values)] = MISSING
        for codes in self._codes:
            flags[values == codes] = SPECIAL
        return flags

    def _encode_column(
        self, feature: Feature, frame: Frame, name: str
    ) -> tuple[Floats, list[Problem]]:
        if isinstance(feature, NumericFeature):
            numbers = read_numbers(frame, name, feature.kind == "boolean", feature.special)
            values, readable = numbers.values, ~numbers.bad
            problems = numbers.problems + percentage_problems(frame, name, feature, numbers)
        else:
            cells, places = distinct_cells(frame, name)
            values = np.array([self.level_code(feature, cell) for cell in cells]).take(places)
            readable, problems = np.ones(len(frame), bool), []
        if self.refuses_unseen:
            problems += frame.problems(readable & _is_unseen(feature, values), name, _why_unseen)
        return values, problems

    def _encode_cell(self, feature: Feature, cell: object) -> float:
        cell = _single_value(cell)
        if isinstance(feature, NumericFeature):
            value = _json_number(cell, feature.kind == "boolean")
        else:
            value = self.level_code(feature, cell)
        if self.refuses_unseen and _is_unseen(feature, np.array([value]))[0]:
            raise ValueError(_why_unseen(cell))
        return value

    def _plain_codes(self, feature: CategoricalFeature) -> dict[str, float]:
        codes = {level: self.level_code(feature, level) for level in feature.levels}
        return {level: code for level, code in codes.items() if code >= 0}

    def level_code(self, feature: CategoricalFeature, cell: object) -> float:
        level = read_level(cell)
        if level is None:
            return math.nan
        if (found := self._levels[feature.name].find(level)) is not None:
            return feature.codes[found]
        return math.nan if level.casefold() in USUALLY_MISSING else UNSEEN_CODE


def _only_field(found: list[str]) -> str | ValueError:
    if not found:
        return ValueError("is absent; send null if the value is missing")
    return found[0] if len(found) == 1 else ValueError("matches more than one field")


def _single_value(cell: object) -> object:
    if isinstance(cell, ValueError):
        raise ValueError(*cell.args)  # Raising it would tie it to this frame, in a cycle.
    if isinstance(cell, list | dict):
        raise ValueError("must be a single value, not a list or an object")
    return cell.item() if isinstance(cell, np.generic) else cell


def percentage_problems(
    frame: Frame, name: str, feature: NumericFeature, numbers: Numbers
) -> list[Problem]:
    """A model that learned from 13.5 would misread 13.5%, which is 0.135."""
    if numbers.unit != PERCENT:
        return []
    usual = float(np.median(np.abs(feature.knots)))
    sizes = np.abs(np.where(np.isin(numbers.values, feature.special), np.nan, numbers.values))
    if usual <= 1 or (sizes > usual / 10).any():
        return []
    cause = (
        f"counts as hundredths, but training saw numbers around {usual:g} here; write it as a "
        "plain number on that scale"
    )
    return frame.problems(sizes > 0, name, lambda cell: f"{quote(cell)} {cause}")


def read_offset(frame: Frame, name: str, offset: Offset) -> tuple[Floats, list[Problem]]:
    numbers = read_numbers(frame, name)
    invalid = ~numbers.bad & ~offset.is_valid(numbers.values)
    return numbers.values, numbers.problems + frame.problems(invalid, name, offset.why_invalid)


def _offset_cell(offset: Offset, cell: object) -> float:
    value = _json_number(_single_value(cell), boolean=False)
    if not offset.is_valid(np.array([value]))[0]:
        raise ValueError(offset.why_invalid(cell))
    return value


def _json_number(cell: object, boolean: bool) -> float:
    """JSON has numbers of its own, so text in their place is a caller's mistake."""
    if cell is None:
        return math.nan
    if isinstance(cell, Decimal):
        cell = math.nan if cell.is_nan() else float(cell)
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
