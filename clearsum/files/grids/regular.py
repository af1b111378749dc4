"""A short cut for the usual stretch of delimited text, in which each line is one whole row.

The general reader in `delimited.py` splits the text into lines and examines each. It is the
reference: this gives its cells, or leaves the text to it.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clearsum.files.grids.header import Header
from clearsum.files.grids.splitting import split_cells

LF, CR, SPACE = b"\n\r "


def read_regular(text: bytes, header: Header) -> pa.Table | None:
    """Return a row for each line of UTF-8 text, with columns 0, 1, 2 and so on.

    Return None if a line may be blank, has too few or too many cells, leaves a quote open, or has
    a space before a cell.
    """
    try:
        cells = split_cells(text, header)
    except pa.ArrowInvalid:
        return None
    # Arrow skips an empty line, and an open quote takes in the next line or the last one's end.
    if len(cells) != _count_lines(text) or cells.columns[-1][-1].as_py().endswith(("\n", "\r")):
        return None
    if _has_space_before_cell(text, header.separator, cells) or _may_have_blank_row(cells):
        return None
    return cells


def _count_lines(text: bytes) -> int:
    characters = np.frombuffer(text, np.uint8)
    ends = characters == LF
    if CR in text:
        is_return = characters == CR
        ends[1:] &= ~is_return[:-1]
        ends |= is_return
    return int(np.count_nonzero(ends))


def _has_space_before_cell(text: bytes, separator: str, cells: pa.Table) -> bool:
    if b" " not in text:
        return False
    characters = np.frombuffer(text, np.uint8)
    # The text ends in a line break, which stands for the one before its start.
    before_spaces = characters[np.flatnonzero(characters == SPACE) - 1].tobytes()
    if not any(each in before_spaces for each in (LF, CR, ord(separator))):
        return False
    # It may be within quotes, as in "Smith, John".
    return any(pc.any(pc.starts_with(column, " ")).as_py() for column in cells.columns)


def _may_have_blank_row(cells: pa.Table) -> bool:
    """A row is surely not blank if one of its cells starts with a visible ASCII character."""
    doubtful = np.ones(len(cells), bool)
    for column in cells.columns:
        is_visible = pc.and_(pc.greater_equal(column, "!"), pc.less(column, "\x7f"))
        if not (doubtful := doubtful & ~np.array(is_visible, bool)).any():
            return False
    return True
