"""A short cut for the usual column of text, in which every cell is a bare number or is missing.

The general rules in `numbers.py` match each cell against patterns, which takes ten times as long
as converting it. Those rules are the reference: this gives their floats, or leaves the column to
them.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from clearsum.arrays import Bools, Floats
from clearsum.cells.frame import Frame
from clearsum.cells.text import MISSING_NUMBER

# A cast goes on past a bad cell, and slowly. So a long column's first cells are tried first.
LONG_COLUMN, FIRST_CELLS = 2**15, 2**8
ZERO, POINT, COMMA = b"0.,"

Bounds = NDArray[Any]  # Of 32 bits, or of 64 for a large string.


def plain_numbers(frame: Frame, name: str) -> Floats | None:
    """Return a column of text as floats that may not be changed, or None if it is not plain."""
    if name not in frame.plain_columns:
        column, style = frame.readable(name), frame.style
        rules = style.decimal, name in style.doubtful
        is_hopeless = len(column) > LONG_COLUMN and _convert(column[:FIRST_CELLS], *rules) is None
        frame.plain_columns[name] = None if is_hopeless else _convert(column, *rules)
    return frame.plain_columns[name]


def has_leading_zeros(column: pa.Array) -> bool:
    """Say whether any cell starts with a 0 and another digit."""
    text, bounds = _bytes_of(column)
    starts = bounds[:-1][np.diff(bounds) > 1]
    return bool(_are_digits(text.take(starts[text.take(starts) == ZERO] + 1)).any())


def _convert(column: pa.Array, decimal: str, is_doubtful: bool) -> Floats | None:
    text, bounds = _bytes_of(column)
    if not len(text):
        return None
    if is_doubtful and (text == ord(decimal)).any():
        return None
    if decimal == ",":
        if (text == POINT).any():
            return None
        text = np.where(text == COMMA, np.uint8(POINT), text)

    is_filled = bounds[1:] > bounds[:-1]
    if column.null_count:
        is_filled &= np.array(column.is_valid(), bool)
    # Of what Arrow takes for a float, only the words for infinity and NaN end in no digit.
    is_number = is_filled & _are_digits(text.take(bounds[1:] - 1))
    if (is_word := is_filled & ~is_number).any():
        words = pc.ascii_lower(column.filter(is_word))
        if not pc.all(pc.is_in(words, pa.array(sorted(MISSING_NUMBER), words.type))).as_py():
            return None
    buffers = [np.packbits(is_number, bitorder="little"), bounds, text]
    numbers = pa.Array.from_buffers(column.type, len(column), list(map(pa.py_buffer, buffers)))
    try:
        values: Floats = numbers.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    values.flags.writeable = False
    return values


def _bytes_of(column: pa.Array) -> tuple[NDArray[np.uint8], Bounds]:
    """Return the bytes of all cells, end to end, and where each cell starts and the last ends."""
    if not len(column):
        return np.zeros(0, np.uint8), np.zeros(1, np.int64)
    _, offsets, data = column.buffers()
    kind = np.int64 if pa.types.is_large_string(column.type) else np.int32
    bounds: Bounds = np.frombuffer(offsets, kind, column.offset + len(column) + 1)[column.offset :]
    text = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
    return text, bounds - bounds[0] if bounds[0] else bounds


def _are_digits(characters: NDArray[np.uint8]) -> Bools:
    return characters - np.uint8(ZERO) < 10
