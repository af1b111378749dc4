"""Read a column as numbers. A cell that is not plainly one number is reported, never guessed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clearsum.arrays import Bools, Floats
from clearsum.cells.frame import Frame, NumberStyle, is_number, is_text
from clearsum.cells.plain import plain_numbers
from clearsum.cells.text import AMBIGUOUS as AMBIGUOUS
from clearsum.cells.text import BOOLEANS, MISSING_NUMBER
from clearsum.cells.units import PERCENT, split_units, without_unit
from clearsum.errors import Message, Option, Problem, quote

INFINITE = "infinity is not allowed"
# A longer cell is not searched for a number, which takes a tenth of a second for each megabyte.
LONGEST_NUMBER = 1000
# Those who write these put a comma between thousands.
POINT_CURRENCIES = ("$", "£", "¥", "₹")


def plain_pattern(decimal: str) -> str:
    return rf"^[+-]?([0-9]+[{decimal}]?[0-9]*|[{decimal}][0-9]+)([eE][+-]?[0-9]+)?$"


def _separators(decimal: str) -> str:
    return f"[{',' if decimal == '.' else '.'}'\u2019 \u00a0\u202f]"


def _grouped_pattern(decimal: str) -> str:
    mark = _separators(decimal)
    # In threes, or as in India: 12,34,567.
    groups = rf"[0-9]{{0,2}}({mark}[0-9]{{3}})+|[0-9]?({mark}[0-9]{{2}})+{mark}[0-9]{{3}}"
    return rf"^[+-]?[1-9]({groups})([{decimal}][0-9]*)?$"


@dataclass(frozen=True)
class Numbers:
    """`values` is NaN where a cell is missing or bad. `problems` describes the first bad ones.

    `unit` is the percent sign or the currency that the cells carry, if any.
    """

    values: Floats
    bad: Bools
    problems: list[Problem]
    unit: str = ""


def read_numbers(
    frame: Frame, name: str, booleans: bool = False, codes: Sequence[float] = ()
) -> Numbers:
    """With `booleans`, true and false count as 1 and 0.

    `codes` survive a float32 column, and need no unit in a column that has one.
    """
    column = frame.readable(name)
    bad = np.zeros(len(column), bool)
    if is_text(column):
        if (values := plain_numbers(frame, name)) is None:
            return _read_text(frame, name, booleans, codes)
    elif pa.types.is_decimal(column.type):
        # By way of text, so that a decimal gives the same float as it does in a CSV file.
        values = _parse(column.cast(pa.string()), ".")
    elif is_number(column) or (booleans and pa.types.is_boolean(column.type)):
        values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        for code in codes if pa.types.is_float32(column.type) else ():
            values = np.where(values == np.float32(code), code, values)
    else:
        values, bad = np.full(len(column), np.nan), _flags(column.is_valid())
    return _checked(frame, name, values, bad)


def _checked(frame: Frame, name: str, values: Floats, bad: Bools) -> Numbers:
    bad = bad | np.isinf(values)
    if not bad.any():
        return Numbers(values, bad, [])
    problems = frame.problems(bad, name, lambda cell: _why_not_a_number(cell, frame.style))
    return Numbers(np.where(bad, np.nan, values), bad, problems)


def _read_text(frame: Frame, name: str, booleans: bool, codes: Sequence[float]) -> Numbers:
    text, style = pc.utf8_trim_whitespace(frame.readable(name)), frame.style
    values = _parse(text, style.decimal, grouped=style.declared)
    if name in style.doubtful:
        values[_matches(text, AMBIGUOUS)] = np.nan
    bad = np.isnan(values) & _flags(text.is_valid())
    if bad.any():
        words = pc.utf8_lower(text)
        bad &= ~_flags(pc.is_in(words, pa.array(sorted(MISSING_NUMBER), words.type)))
        for word, value in BOOLEANS.items() if booleans else ():
            rows = _flags(pc.equal(words, word))
            values[rows], bad[rows] = value, False
    if bad.any():
        return _read_with_units(frame, name, text, values, bad, codes)
    return _checked(frame, name, values, bad)


def _parse(text: pa.Array, decimal: str, grouped: bool = False, exponent: str = "") -> Floats:
    """Return NaN where a cell is not a number with this mark. `grouped` allows separators."""
    if grouped:
        has_groups = pc.match_substring_regex(text, _grouped_pattern(decimal))
        joined = pc.replace_substring_regex(text, _separators(decimal), "")
        text = pc.if_else(has_groups, joined, text)
    digits = pc.if_else(pc.match_substring_regex(text, plain_pattern(decimal)), text, None)
    if decimal == ",":
        digits = pc.replace_substring(digits, ",", ".")
    if exponent:
        digits = pc.binary_join_element_wise(digits.cast(pa.string()), exponent, "")
    return np.asarray(digits.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True))


def _read_with_units(
    frame: Frame, name: str, text: pa.Array, values: Floats, bad: Bools, codes: Sequence[float]
) -> Numbers:
    """Read the `bad` cells again, as percentages or money. A column has one unit, or none."""
    split = split_units(text)
    # Zero is zero in any unit.
    bare = np.isfinite(values) & ~np.isin(values, [0, *codes])
    members = {"": bare} | {unit: split.places == at for at, unit in enumerate(split.units)}
    unit = max(members, key=lambda each: members[each].sum())
    if unit:
        own = members[unit]
        values[own] = split.signs[own] * _parse_amounts(split.digits.filter(own), unit, frame, name)
        bad = np.where(own, np.isnan(values), bad)
    others = (bare | (split.places >= 0)) & ~members[unit]
    numbers = _checked(frame, name, values, bad & ~others)
    if not others.any():
        return replace(numbers, unit=unit)
    usual = quote(text[int(members[unit].argmax())].as_py())
    cause = f"is not in the same unit as {usual}; a column takes one currency, or %, or neither"
    problems = frame.problems(others, name, lambda cell: f"{quote(cell)} {cause}")
    problems = sorted(numbers.problems + problems, key=lambda each: each.row or 0)
    return Numbers(np.where(others, np.nan, numbers.values), numbers.bad | others, problems, unit)


def _parse_amounts(digits: pa.Array, unit: str, frame: Frame, name: str) -> Floats:
    """Unless the user named the decimal mark, take the one with which most cells can be read."""
    style = frame.style
    # Not by division, so that 13.7% is the very float that 0.137 is.
    exponent = "e-2" if unit == PERCENT else ""
    if style.declared:
        return _parse(digits, style.decimal, True, exponent)

    ambiguous = _matches(digits, AMBIGUOUS)
    readings = {}
    for mark in sorted(".,", key=lambda each: each != style.decimal):
        readings[mark] = _parse(digits, mark, True, exponent)
        # Money seldom has three decimals, and a percentage is seldom in the thousands.
        unlikely = ambiguous & (_matches(digits, f"[{mark}]") == (unit != PERCENT))
        readings[mark][unlikely] = np.nan
    mark = min(readings, key=lambda each: np.isnan(readings[each]).sum())
    values = readings[mark]

    # Likely is not enough: another cell, the file or the currency must show the mark too.
    cells_show_it = (~np.isnan(values) & ~ambiguous & _matches(digits, "[.,]")).any()
    is_settled = name not in style.doubtful or unit in POINT_CURRENCIES
    if not (cells_show_it or (mark == style.decimal and is_settled)):
        values[ambiguous] = np.nan
    return values


def _matches(text: pa.Array, pattern: str) -> Bools:
    return _flags(pc.match_substring_regex(text, pattern))


def _flags(column: pa.Array) -> Bools:
    return np.array(column.fill_null(False), bool)


def spells_a_number(text: str) -> bool:
    """Say whether it is one with any unit, decimal mark and thousands separator."""
    digits = without_unit(text.strip())
    patterns = [each(mark) for each in (plain_pattern, _grouped_pattern) for mark in ".,"]
    return any(re.match(pattern, digits) for pattern in patterns)


def _why_not_a_number(cell: object, style: NumberStyle) -> str:
    cell = cell.decode() if isinstance(cell, bytes) else cell
    text = str(cell).strip()
    if isinstance(cell, float) or text.lower().lstrip("+-") in ("inf", "infinity"):
        return INFINITE
    if not isinstance(cell, str):
        return f"{quote(cell)} is not a number"
    if re.match(plain_pattern(style.decimal), text) and not re.match(AMBIGUOUS, text):
        return f"{quote(cell)} is too large for a number"
    if len(text) > LONGEST_NUMBER or not spells_a_number(text):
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
