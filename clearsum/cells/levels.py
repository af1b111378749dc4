"""Read a column as levels of a category."""

import pyarrow as pa

from clearsum.arrays import Ints
from clearsum.cells.frame import Frame
from clearsum.cells.text import ALWAYS_MISSING, cell_text, level_name
from clearsum.errors import InputError, Problem


def read_level(cell: object) -> str | None:
    """Return a cell's level name, or None if it is missing."""
    text = cell_text(cell)
    return None if text is None or text.strip().casefold() in ALWAYS_MISSING else level_name(text)


def distinct_cells(frame: Frame, name: str) -> tuple[list[object], Ints]:
    """Return a column's distinct cells, and each row's place among them."""
    column = frame.column(name)
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        raise InputError([Problem(None, name, f"holds {column.type} values, not text or numbers")])
    if pa.types.is_null(column.type):
        column = column.cast(pa.string())
    encoded = column.dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.cast(pa.int64()).to_numpy()
