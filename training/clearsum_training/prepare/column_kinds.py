"""Decide what a column holds."""

import re
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clearsum.arrays import Floats, Ints
from clearsum.cells.dates import DATE_LIKE
from clearsum.cells.frame import Frame, is_number, is_text
from clearsum.cells.levels import distinct_cells
from clearsum.cells.numbers import read_numbers, spells_a_number
from clearsum.cells.plain import has_leading_zeros, plain_numbers
from clearsum.cells.text import BOOLEANS, MISSING_NUMBER
from clearsum.cells.units import CURRENCY, SYMBOL
from clearsum.errors import InputError

# Codes are digits that are padded with zeros, such as 05081.
Kind = Literal["numbers", "codes", "levels", "dates", "other"]

# Digits with the dressing that people give numbers: a currency, separators, brackets, a unit.
_SPACE = r"[ \x{a0}\x{202f}]"
_NUMBER_LIKE = (
    rf"^[-+(−]?([A-Z]{{3}}{_SPACE}|({SYMBOL}|%){_SPACE}*)?[-+(−]?"
    r"[.,]?[0-9][0-9.,'\x{2019} \x{a0}\x{202f}]*([eE][-+]?[0-9]+)?[-)]?"
    rf"({_SPACE}?(%|{SYMBOL})|{_SPACE}[A-Z]{{3}})?[-)]?$"
)
_NUMBER_WITH_UNIT = (
    rf"^[-+]?[0-9]([0-9.,]|{_SPACE})*[\pL/²³°]{{1,8}}\.?$|^-?({CURRENCY}) ?[0-9][0-9.,]*[kKmM]?$"
)
# "36 months" and "60 months" are levels; hundreds of such values are amounts.
MOST_LEVELS_OF_NUMBERS = 30
FEWEST_CLASS_ROWS = 3

# PAID and BID are amounts.
_ID_NAME = re.compile(
    r"(?i:(^|[^a-z])(id([^a-z]|$)|key$)|[a-z][ _.-](no|nr|number)\.?$)|[a-z]Id$|(?<![AB])ID$"
)
# These words also name amounts, as in price_index, so they count only where no value repeats.
_ROW_NAME = re.compile(r"(?i)(^|[^a-z])(key|index|row|no|number)([^a-z]|$)")


def column_kind(frame: Frame, name: str) -> Kind:
    try:
        column = frame.readable(name)
    except InputError:  # Bytes that are not text.
        return "other"
    if is_number(column) or pa.types.is_boolean(column.type) or pa.types.is_null(column.type):
        return "numbers"
    if pa.types.is_temporal(column.type):
        return "dates"
    if not is_text(column):
        return "other"
    values = plain_numbers(frame, name)
    if values is None or np.isnan(values).all() or has_leading_zeros(column):
        return _kind_of_text(column)
    return "numbers"


def _kind_of_text(column: pa.Array) -> Kind:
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
    if mostly(_NUMBER_LIKE):
        return "codes" if _are_padded(cells, counts.to_numpy()) else "numbers"
    has_many = len(cells) > MOST_LEVELS_OF_NUMBERS
    return "numbers" if has_many and mostly(_NUMBER_WITH_UNIT) else "levels"


def _are_padded(cells: pa.Array, counts: Ints) -> bool:
    """Say whether zeros bring whole numbers to one width. A stray 007 among amounts does not."""
    padded = np.array(pc.and_(pc.starts_with(cells, "0"), pc.ascii_is_decimal(cells)), bool)
    widths = pc.utf8_length(cells).to_numpy()
    padded &= widths > 1
    # A sign or a fraction shows amounts, as in a file of fixed width.
    if not padded.any() or pc.any(pc.match_substring_regex(cells, r"^[-+]|[.,][0-9]")).as_py():
        return False
    # A spreadsheet may have dropped the zeros of some rows, but a few rows alone prove nothing.
    return bool(4 * counts[padded].sum() >= counts[~np.isin(widths, widths[padded])].sum())


def may_be_levels(frame: Frame, name: str) -> bool:
    """Say whether levels are worth advising for a column that cannot be read as numbers.

    Amounts would lose their order and worth. So there must be few values, and one such as "4+"
    that recurs: a second header, a slip or another decimal mark is no sign of levels.
    """
    cells, places = distinct_cells(frame, name)
    if len(cells) > MOST_LEVELS_OF_NUMBERS:
        return False
    bad_rows = np.bincount(places, read_numbers(frame, name, booleans=True).bad)
    return any(
        rows >= FEWEST_CLASS_ROWS and isinstance(cell, str) and not spells_a_number(cell)
        for cell, rows in zip(cells, bad_rows, strict=True)
    )


def is_id(name: str, numbers: Floats, rows: int) -> bool:
    """Whole numbers that seldom repeat, and that either count the rows or are named like an id.

    `numbers` has each of the column's numbers once.
    """
    if (numbers != np.round(numbers)).any():
        return False
    distinct = len(numbers)
    share = distinct / rows
    # Amounts that were drawn at random would repeat far more before they filled their range.
    counts_rows = share >= 0.8 and np.ptp(numbers) < 1.05 * distinct
    is_named = (share > 0.5 and _ID_NAME.search(name)) or (share == 1 and _ROW_NAME.search(name))
    # In a handful of rows, any column may look like either.
    return bool(counts_rows or is_named) and (share == 1 or distinct > MOST_LEVELS_OF_NUMBERS)
