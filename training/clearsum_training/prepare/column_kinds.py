"""Decide what a column holds."""

import re
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clearsum.arrays import Floats
from clearsum.cells.dates import DATE_LIKE
from clearsum.cells.frame import Frame, is_number, is_text
from clearsum.cells.text import BOOLEANS, MISSING_NUMBER

Kind = Literal["numbers", "levels", "dates", "other"]

# Digits with the dressing that people give numbers: a currency, separators, brackets, a unit.
_NUMBER_LIKE = (
    r"^[-+(−]?([A-Z]{3} |[A-Z]?[$€£¥₹] ?)?[-+]?[.,]?[0-9][0-9.,'\x{2019} \x{a0}\x{202f}]*"
    r"([eE][-+]?[0-9]+)?( ?[%$€£¥₹]| [A-Z]{3})?[-)]?$"
)
_NUMBER_WITH_UNIT = r"^[-+]?[0-9][0-9.,]* ?[\pL/²³°]{1,8}$"
_ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|key|index|row|no|number)([^a-z]|$))|[a-z]Id$|ID$")
# "36 months" and "60 months" are levels; hundreds of such values are amounts.
MOST_LEVELS_WITH_UNITS = 30


def column_kind(frame: Frame, name: str) -> Kind:
    column = frame.column(name)
    if is_number(column) or pa.types.is_boolean(column.type) or pa.types.is_null(column.type):
        return "numbers"
    if pa.types.is_temporal(column.type):
        return "dates"
    if not is_text(column):
        return "other"

    cells, counts = pc.value_counts(pc.utf8_trim_whitespace(column.drop_null())).flatten()
    words = pc.utf8_lower(cells)
    present = pc.invert(pc.is_in(words, pa.array(sorted(MISSING_NUMBER), words.type)))
    cells, words, counts = cells.filter(present), words.filter(present), counts.filter(present)

    def mostly(pattern: str) -> bool:
        """By rows or by distinct values: an amount may be "refused" in most of its rows."""
        matches = np.array(pc.match_substring_regex(cells, pattern), bool)
        return bool(matches.mean() > 0.5 or np.average(matches, weights=counts) > 0.5)

    if len(words) <= len(BOOLEANS) + 2 and set(words.to_pylist()) <= {*BOOLEANS, "0", "1"}:
        # "None" beside blanks alone is a level, not a column of missing numbers.
        return "numbers" if len(words) else "levels"
    if mostly(DATE_LIKE):
        return "dates"
    if mostly(_NUMBER_LIKE) or (len(cells) > MOST_LEVELS_WITH_UNITS and mostly(_NUMBER_WITH_UNIT)):
        return "numbers"
    return "levels"


def holds_numbers(frame: Frame, name: str) -> bool:
    return column_kind(frame, name) == "numbers"


def is_row_id(name: str, values: Floats) -> bool:
    """Whole numbers that never repeat, and that either count the rows or are named like an id."""
    if (values != np.round(values)).any() or len(np.unique(values)) < len(values):
        return False
    return bool(np.ptp(values) < 1.05 * len(values) or _ID_NAME.search(name))
