"""Read a column as numbers. A cell that is not plainly one number is reported, never guessed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clearsum.arrays import Bools, Floats
from clearsum.cells.frame import Frame, NumberStyle, is_number, is_text
from clearsum.cells.text import BOOLEANS, MISSING_NUMBER
from clearsum.errors import Message, Option, Problem, quote

INFINITE = "infinity is not allowed"
# One mark and three digits: a decimal fraction or a thousands separator, for all that it shows.
AMBIGUOUS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


def plain_pattern(decimal: str) -> str:
    return rf"^[+-]?([0-9]+[{decimal}]?[0-9]*|[{decimal}][0-9]+)([eE][+-]?[0-9]+)?$"


def _separators(decimal: str) -> str:
    return f"[{',' if decimal == '.' else '.'}'\u2019 \u00a0\u202f]"


def _grouped_pattern(decimal: str) -> str:
    return rf"^[+-]?[1-9][0-9]{{0,2}}({_separators(decimal)}[0-9]{{3}})+([{decimal}][0-9]*)?$"


@dataclass(frozen=True)
class Numbers:
    """`values` is NaN where a cell is missing or bad. `problems` describes the first bad ones."""

    values: Floats
    bad: Bools
    problems: list[Problem]


def read_numbers(
    frame: Frame, name: str, booleans: bool = False, codes: Sequence[float] = ()
) -> Numbers:
    """With `booleans`, true and false count as 1 and 0. `codes` survive a float32 column."""
    column = frame.column(name)
    if is_text(column):
        values, bad = _parse(column, name, frame.style, booleans)
    elif pa.types.is_decimal(column.type):
        # By way of text, so that a decimal gives the same float as it does in a CSV file.
        values, bad = _parse(column.cast(pa.string()), name, NumberStyle(), booleans)
    elif is_number(column) or (booleans and pa.types.is_boolean(column.type)):
        values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        bad = np.zeros(len(column), bool)
        for code in codes if pa.types.is_float32(column.type) else ():
            values = np.where(values == np.float32(code), code, values)
    else:
        values, bad = np.full(len(column), np.nan), _flags(column.is_valid())
    bad |= np.isinf(values)
    if not bad.any():
        return Numbers(values, bad, [])
    problems = frame.problems(bad, name, lambda cell: _why_not_a_number(cell, frame.style))
    return Numbers(np.where(bad, np.nan, values), bad, problems)


def _parse(column: pa.Array, name: str, style: NumberStyle, booleans: bool) -> tuple[Floats, Bools]:
    text = pc.utf8_trim_whitespace(column)
    if style.declared:
        grouped = pc.match_substring_regex(text, _grouped_pattern(style.decimal))
        joined = pc.replace_substring_regex(text, _separators(style.decimal), "")
        text = pc.if_else(grouped, joined, text)
    plain = pc.match_substring_regex(text, plain_pattern(style.decimal))
    if name in style.doubtful:
        plain = pc.and_not(plain, pc.match_substring_regex(text, AMBIGUOUS))
    digits = pc.if_else(plain, text, None)
    if style.decimal == ",":
        digits = pc.replace_substring(digits, ",", ".")
    values = digits.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)

    bad = np.isnan(values) & _flags(text.is_valid())
    if bad.any():
        words = pc.utf8_lower(text)
        bad &= ~_flags(pc.is_in(words, pa.array(sorted(MISSING_NUMBER), words.type)))
        for word, value in BOOLEANS.items() if booleans else ():
            rows = _flags(pc.equal(words, word))
            values[rows], bad[rows] = value, False
    return values, bad


def _flags(column: pa.Array) -> Bools:
    return np.array(column.fill_null(False), bool)


def _why_not_a_number(cell: object, style: NumberStyle) -> str:
    text = str(cell).strip()
    if isinstance(cell, float) or text.lower().lstrip("+-") in ("inf", "infinity"):
        return INFINITE
    if not isinstance(cell, str):
        return f"{quote(cell)} is not a number"
    if re.match(plain_pattern(style.decimal), text) and not re.match(AMBIGUOUS, text):
        return f"{quote(cell)} is too large for a number"
    patterns = [each(mark) for each in (plain_pattern, _grouped_pattern) for mark in ".,"]
    if not any(re.match(pattern, text) for pattern in patterns):
        return f"{quote(cell)} is not a number"
    if style.declared:
        return f"{quote(cell)} is not a number with the decimal mark {style.decimal!r}"
    return Message(
        f"{quote(cell)} may hold a thousands separator or another decimal mark ",
        "(for a file, settle it with ",
        Option("decimal", "."),
        " or ",
        Option("decimal", ","),
        ")",
    )
