"""Tell a last row of totals from a row of data in which "Total" is a level, as in a total loss."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clearsum.arrays import Floats
from clearsum.cells.frame import Frame
from clearsum.cells.numbers import read_numbers
from clearsum.cells.text import MISSING_NUMBER, NameMatcher, loose_name
from clearsum.core.features import CategoricalFeature, Feature

LABEL = r"(?is)^[ :]*(totals?|grand total|sum)[ :]*(\(.*)?$"
ROWS_COMPARED = 200
# With fewer rows above it, a number can be their sum by chance.
ROWS_FOR_CERTAINTY = 10
BLANKS = MISSING_NUMBER | {"-"}


class Suspect(NamedTuple):
    line: int
    cells: list[str]
    is_totals: bool


def count_labels(columns: Sequence[pa.Array]) -> int:
    """Count the rows whose first filled cell is a word for totals."""
    first = columns[0]
    for column in columns[1:]:
        if not pc.any(is_empty := pc.equal(first, "")).as_py():
            break
        first = pc.if_else(is_empty, column, first)
    return int(pc.sum(pc.match_substring_regex(first, LABEL)).as_py() or 0)


def find_totals(frame: Frame, is_repeated: bool, features: Sequence[Feature]) -> Suspect | None:
    """Judge a file's last row, if it has such a label. Return None if it is plainly data.

    `frame` holds the last rows, and `is_repeated` says that the file has several labelled ones.
    """
    # Below the totals there may be footnotes, which fill one cell.
    filled = np.sum([np.array(pc.not_equal(each, ""), bool) for each in frame.columns], axis=0)
    last_full = max(np.flatnonzero(filled >= min(len(frame.names), 2)), default=0)
    rows = range(max(last_full, 1), len(frame))
    row = next((row for row in rows if count_labels(frame.slice(row, 1).columns)), None)
    if row is None or frame.lines is None:
        return None

    cells = [str(column[row].as_py()) for column in frame.columns]
    place = next(place for place, cell in enumerate(cells) if cell)
    is_known = is_repeated or _is_level(features, frame.names[place], cells[place])
    is_totals = _holds_totals(frame.slice(0, row + 1), place, is_known)
    return Suspect(int(frame.lines[row]), cells, is_totals) if is_totals or not is_known else None


def _is_level(features: Sequence[Feature], name: str, label: str) -> bool:
    return any(
        loose_name(each.name) == loose_name(name) and NameMatcher([*each.codes]).candidates(label)
        for each in features
        if isinstance(each, CategoricalFeature)
    )


def _holds_totals(frame: Frame, label_place: int, is_known: bool) -> bool:
    """Compare the last row with those above. `is_known` says that its label is also a level."""
    sums, has_gap, is_category = [], False, False
    for place, (name, column) in enumerate(zip(frame.names, frame.columns, strict=True)):
        *above, cell = (loose_name(each) for each in column.to_pylist())
        numbers = read_numbers(replace(frame, names=[name], columns=[column]), name)
        if place == label_place:
            is_category = any(numbers.bad[:-1]) and len(set(above)) <= max(len(above) * 2 / 3, 1)
        elif cell in BLANKS:
            has_gap |= BLANKS.isdisjoint(above)
        elif not numbers.bad[-1]:
            sums.append(_is_sum(numbers.values, has_all_rows=frame.row_ids[0] == 0))
        elif cell in above and len(set(above)) > 1:
            return False  # Totals belong to no one region or product.
    is_certain = len(frame) > ROWS_FOR_CERTAINTY
    mostly_sums = sum(sums) > len(sums) / 2
    if is_known:
        return is_certain and mostly_sums
    return has_gap or not is_category or (any(sums) if is_certain else mostly_sums)


def _is_sum(values: Floats, has_all_rows: bool) -> bool:
    last, above = abs(values[-1]), np.nan_to_num(values[:-1])
    share = last / abs(above.sum()) if above.sum() else 0
    return bool(last > np.abs(above).max() and share > 0.99 and (share < 1.01 or not has_all_rows))
