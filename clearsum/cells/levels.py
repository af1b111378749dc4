"""Read a column as levels of a category."""

import codecs
import re
from collections.abc import Callable, Container, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clearsum.arrays import Ints
from clearsum.cells.frame import Bytes, Frame, is_text, why_not_text
from clearsum.cells.text import (
    ALWAYS_MISSING,
    AMBIGUOUS,
    NameMatcher,
    cell_text,
    level_name,
    loose_name,
)
from clearsum.errors import ClearsumError, InputError, Problem

_PRINTED_BYTES = re.compile(r"""b(['"])([ -~]*)\1""")

# A column of ids or amounts has as many distinct cells as rows, too many for Python to read one by
# one. So Arrow reads those that match the first pattern of a pair, and do not match the second.
_OWN_LEVEL_NAME = r"^[!-~]([ -~]*[!-~])?$", rf"(?i)^({'|'.join(ALWAYS_MISSING)})$|[.,]00?$"
_SIMPLY_SPELLED = r"^[\w-]+$", r"(?i)^(true|false|-[0-9]+)$|e-[0-9]+$"


def read_level(cell: object) -> str | None:
    """Return a cell's level name, or None if it is missing."""
    try:
        text = cell.decode() if isinstance(cell, Bytes) else cell_text(cell)
    except UnicodeDecodeError as error:
        raise ClearsumError(why_not_text(error.object)) from None
    return None if text is None or text.strip().casefold() in ALWAYS_MISSING else level_name(text)


def distinct_cells(frame: Frame, name: str) -> tuple[list[object], Ints]:
    """Return a column's distinct cells, and each row's place among them."""
    cells, places = _distinct(frame, name)
    return cells.to_pylist(), places


def distinct_levels(frame: Frame, name: str) -> tuple[pa.Array, Ints]:
    """`distinct_cells`, each through `read_level`. Several cells may have the same level."""
    cells, places = _distinct(frame, name)
    if pa.types.is_integer(cells.type):
        return cells.cast(pa.large_string()), places
    if not is_text(cells):
        return pa.array(map(read_level, cells.to_pylist()), pa.large_string()), places
    cells = cells.cast(pa.large_string())
    return _correct(cells, cells, _OWN_LEVEL_NAME, read_level), places


def loose_names(levels: pa.Array) -> pa.Array:
    """`loose_name` of each level, of which none may be missing."""
    guesses = pc.ascii_lower(levels)
    unpadded = pc.utf8_lpad(pc.ascii_ltrim(guesses, "0"), 1, "0")
    guesses = pc.if_else(pc.ascii_is_decimal(guesses), unpadded, guesses)
    return _correct(guesses, levels, _SIMPLY_SPELLED, loose_name)


def _correct(
    guesses: pa.Array, texts: pa.Array, sure: tuple[str, str], rule: Callable[[str], str | None]
) -> pa.Array:
    """Keep the guesses for the texts that they are sure for, and apply the rule to the others."""
    matches, is_exception = (pc.match_substring_regex(texts, each) for each in sure)
    in_doubt = pc.or_(pc.invert(matches), is_exception).fill_null(False)
    by_rule = pa.array(map(rule, texts.filter(in_doubt).to_pylist()), guesses.type)
    return pc.replace_with_mask(guesses, in_doubt, by_rule)


def _distinct(frame: Frame, name: str) -> tuple[pa.Array, Ints]:
    column = frame.readable(name)
    if pa.types.is_nested(column.type):
        raise InputError([Problem(None, name, f"holds {column.type} values, not text or numbers")])
    if pa.types.is_null(column.type):
        column = column.cast(pa.string())
    encoded = column.dictionary_encode(null_encoding="encode")
    return encoded.dictionary, encoded.indices.to_numpy().astype(np.int64)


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
