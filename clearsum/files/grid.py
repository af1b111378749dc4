"""Turn rows of text cells, from a delimited file or a sheet, into parts of a frame."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count

import numpy as np
import pyarrow as pa

from clearsum.cells.frame import Frame
from clearsum.errors import ClearsumError
from clearsum.files.header import Header
from clearsum.files.parts import TEXT_CELLS, Malformed, Part

TOTAL_LABELS = frozenset({"total", "totals", "grand total", "sum"})


def read_grid(
    rows: Iterable[tuple[int, list[str]]], header: Header, share_read: Callable[[], float]
) -> Iterator[Part]:
    """`rows` are those below the header, each with its line number. Yields at least one part."""
    width = len(header.names)
    kept: list[tuple[int, int, list[str]]] = []
    malformed: list[Malformed] = []
    empty_lines = 0

    def part() -> Part:
        row_ids, lines, cells = zip(*kept, strict=True) if kept else ((), (), ())
        columns = zip(*cells, strict=True) if kept else [()] * width
        frame = Frame(
            names=header.names,
            columns=[pa.array(column, pa.string()) for column in columns],
            row_ids=np.array(row_ids, np.int64),
            lines=np.array(lines, np.int64),
            style=header.style,
        )
        return Part(frame, share_read(), tuple(malformed), empty_lines)

    row_numbers = count()
    last_line = 0
    total_lines: list[int] = []
    for line, cells in rows:
        # In a file of one column, "" is the only way to write a missing value.
        if not cells or (width > 1 and not "".join(cells).strip()):
            empty_lines += len(cells) > 1
            continue
        if (len(kept) + len(malformed)) * width >= TEXT_CELLS:
            yield part()
            kept, malformed, empty_lines = [], [], 0
        row = next(row_numbers)
        if len(cells) == width:
            kept.append((row, line, cells))
        elif len(cells) > width and not "".join(cells[width:]).strip():
            kept.append((row, line, cells[:width]))
        else:
            cause = f"has {len(cells)} fields, but the header names {width} columns"
            malformed.append(Malformed(row, line, cause, header.separator.join(cells)))
        if len(total_lines) < 2 and _is_total(cells):
            total_lines.append(line)
            last_line = line
        elif total_lines and sum(map(bool, cells)) >= min(width, 2):  # Not a footnote.
            last_line = line
    # A label that other rows carry too is a level.
    if total_lines == [last_line] and next(row_numbers) > 1:
        raise ClearsumError(f"line {last_line} looks like a row of totals; delete it")
    yield part()


def _is_total(cells: list[str]) -> bool:
    label = next(filter(None, cells), "").partition("(")[0]
    return label.strip(" :").casefold() in TOTAL_LABELS
