"""Read a column as levels of a category."""

import codecs
import re
from collections.abc import Container, Iterable

import numpy as np
import pyarrow as pa

from clearsum.arrays import Ints
from clearsum.cells.frame import Bytes, Frame, why_not_text
from clearsum.cells.text import ALWAYS_MISSING, AMBIGUOUS, NameMatcher, cell_text, level_name
from clearsum.errors import ClearsumError, InputError, Problem

_PRINTED_BYTES = re.compile(r"""b(['"])([ -~]*)\1""")


def read_level(cell: object) -> str | None:
    """Return a cell's level name, or None if it is missing."""
    try:
        text = cell.decode() if isinstance(cell, Bytes) else cell_text(cell)
    except UnicodeDecodeError as error:
        raise ClearsumError(why_not_text(error.object)) from None
    return None if text is None or text.strip().casefold() in ALWAYS_MISSING else level_name(text)


def distinct_cells(frame: Frame, name: str) -> tuple[list[object], Ints]:
    """Return a column's distinct cells, and each row's place among them."""
    column = frame.readable(name)
    if pa.types.is_nested(column.type):
        raise InputError([Problem(None, name, f"holds {column.type} values, not text or numbers")])
    if pa.types.is_null(column.type):
        column = column.cast(pa.string())
    encoded = column.dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy().astype(np.int64)


class LevelMatcher:
    """Finds which of a model's levels a cell's level name stands for."""

    def __init__(self, levels: Iterable[str]) -> None:
        own = {level: level for level in levels}
        self.spellings = {_without_bytes_quotes(level): level for level in own} | own
        self._matcher = NameMatcher(list(self.spellings))

    def find(self, name: str) -> str | None:
        """Return None if it is none of them, or could be several."""
        if name in self.spellings:
            return self.spellings[name]
        found = self._matcher.candidates(name)
        is_clear = len(found) == 1 and not could_be_thousands(name, self.spellings)
        return self.spellings[found[0]] if is_clear else None


def could_be_thousands(name: str, levels: Container[str]) -> bool:
    """1.000 is the level 1, unless 1000 is a level too."""
    return "." in name and bool(re.match(AMBIGUOUS, name)) and name.replace(".", "") in levels


def _without_bytes_quotes(level: str) -> str:
    """Release 0.1.0 stored the level of a cell of bytes as Python prints it: b'Sales'."""
    if not (printed := _PRINTED_BYTES.fullmatch(level)):
        return level
    text = codecs.decode(printed[2], "unicode_escape", "replace")
    return text.encode("latin-1", "replace").decode(errors="replace").strip()
