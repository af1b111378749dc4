"""Stream CSV, TSV and the like through Arrow's parser. Cells stay text until a feature reads them.

Arrow counts rows, not lines, and forgives a quote that is never closed. So it is given whole lines,
whose numbers are known, and a row that spans several of them is checked against CSV's grammar.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clearsum.arrays import Bools
from clearsum.core.features import Feature
from clearsum.errors import ClearsumError, quote
from clearsum.files.grids.grid import Block, merge_rows, read_grid, why_misfit
from clearsum.files.grids.header import Header, detect_header
from clearsum.files.grids.regular import read_regular
from clearsum.files.grids.splitting import split_cells
from clearsum.files.opening import BLOCK_CHARACTERS, LONGEST_ROW, open_text, text_blocks
from clearsum.files.parts import TEXT_CELLS, FileOptions, Needs, Part
from clearsum.threads import map_on_threads

QUOTED = r'"(?:[^"]|"")*"'
LINE_BREAK = r"\r\n?|\n"


def read_delimited(
    path: Path, options: FileOptions, features: Sequence[Feature], needs: Needs, threads: int
) -> Iterator[Part]:
    with open_text(path, options.encoding) as (file, _):
        head = file.read(BLOCK_CHARACTERS)
    is_whole_file = len(head) < BLOCK_CHARACTERS
    header = detect_header(head.removeprefix("\ufeff"), is_whole_file, options.header_row)
    if options.decimal:
        header = replace(header, style=options.style)
    with open_text(path, options.encoding) as (file, share_read):
        for _ in range(header.lines_before_data):
            file.readline(LONGEST_ROW)
        yield from read_grid(_blocks(file, header, threads), header, features, needs, share_read)


def _blocks(file: IO[str], header: Header, threads: int) -> Iterator[Block]:
    """A block's last row may go on in the next lines, so it is read again with those."""
    first_line, most_lines = header.lines_before_data + 1, TEXT_CELLS // len(header.names) + 1
    lines: list[bytes] = []

    def try_short_cut(text: bytes) -> tuple[bytes, pa.Table | None]:
        return text, read_regular(text, header)

    for text, regular in map_on_threads(try_short_cut, text_blocks(file), threads):
        # It holds only if the text starts a row: so if no lines wait, or they are regular too.
        waiting = read_regular(b"".join(lines), header) if lines and regular else None
        if regular and (waiting or not lines):
            for cells in filter(None, (waiting, regular)):
                numbered = cells.append_column("line", [first_line + np.arange(len(cells))])
                yield Block(merge_rows([numbered], []))
                lines, first_line = [], first_line + len(cells)
            continue
        more = text.splitlines(keepends=True)
        for start in range(0, len(more), most_lines):
            lines += more[start : start + most_lines]
            block, used = _read_rows(lines, first_line, header, is_end=False)
            yield block
            lines, first_line = lines[used:], first_line + used
            if len(lines) > 1 and sum(map(len, lines)) > LONGEST_ROW:
                raise _open_quote(first_line, lines[0])
    if lines:
        yield _read_rows(lines, first_line, header, is_end=True)[0]


def _read_rows(
    lines: list[bytes], first_line: int, header: Header, is_end: bool
) -> tuple[Block, int]:
    """Also return how many of the lines were used."""
    mark, width = header.separator, len(header.names)
    cells, misfits = _parse(b"".join(lines), header)
    fits = np.ones(len(cells) + len(misfits), bool)
    fits[[row.number - 1 for row in misfits]] = False
    spans = np.ones(len(fits), np.int64)
    if len(fits) < len(lines) or is_end:
        spans[fits] += sum(map(_count_breaks, cells.columns))
        spans[~fits] += _count_breaks(pa.array([row.text for row in misfits], pa.string()))
    starts = np.cumsum(spans) - spans
    is_whole = (starts < starts[-1]) | is_end
    long_rows = np.column_stack([starts, starts + spans])[is_whole & (spans > 1)].tolist()
    notes = _check_quotes({first_line + low: lines[low:high] for low, high in long_rows}, header)

    texts = pa.array(lines, pa.string()).take(starts)
    # In a file of one column, "" is the only way to write a missing value.
    blank = r'[\s\pZ]*("[\s\pZ]*"[\s\pZ]*)?'
    is_empty = _match(texts, rf"^{blank}([{mark}]{blank})*$" if width > 1 else r"^[\r\n]*$")
    empty_lines = _match(texts.filter(is_empty & is_whole), f"[{mark}]").sum()
    wanted, numbers = is_whole & ~is_empty, first_line + starts

    tables = [cells.append_column("line", [numbers[fits]]).filter(wanted[fits])]
    trimmed, malformed = {}, []
    for row in (each for each in misfits if wanted[each.number - 1]):
        text, *extra = row.text.rsplit(mark, max(row.actual_columns - width, 0))
        if extra and all(each.strip() in ("", '""') for each in extra):  # Trailing separators.
            trimmed[numbers[row.number - 1]] = text + "\n"
        else:
            malformed.append(
                (numbers[row.number - 1], why_misfit(row.actual_columns, width), row.text)
            )
    if trimmed:
        cells, _ = _parse("".join(trimmed.values()).encode(), header)
        tables.append(cells.append_column("line", [list(trimmed)]))
    return Block(merge_rows(tables, malformed), int(empty_lines), notes), int(starts[-1])


def _parse(text: bytes, header: Header) -> tuple[pa.Table, list[Any]]:
    """Return the rows that have a field for each column, and Arrow's account of the others."""
    mark, misfits = header.separator, []
    if b" " in text and (
        text[:1] == b" " or any(f"{at} ".encode() in text for at in f"\r\n{mark}")
    ):
        # Drop the spaces before each cell, or Arrow would not see a quote that follows them.
        spaces = rf"(?m)(^|[\r{mark}]) *({QUOTED})|(^|[\r{mark}]) +"
        text = pc.replace_substring_regex(text, spaces, r"\1\2\3").as_py()

    def set_aside(row: Any) -> str:
        misfits.append(row)
        return "skip"

    cells = split_cells(text, header, ignore_empty_lines=False, invalid_row_handler=set_aside)
    return cells, misfits


def _check_quotes(long_rows: dict[int, list[bytes]], header: Header) -> list[str]:
    """Refuse a row of several lines that is not valid CSV. Each row is under its first line."""
    mark = header.separator
    cell = rf' *({QUOTED} *|[^ "\r\n{mark}][^\r\n{mark}]*)?'
    texts = pa.array(map(b"".join, long_rows.values()), pa.string())
    is_valid = _match(texts, rf"^{cell}([{mark}]{cell})*[\r\n]*$")
    notes = []
    for (line, lines), valid in zip(long_rows.items(), is_valid, strict=True):
        if not valid:
            raise _open_quote(line, lines[0])
        # Two stray quotes in one column make valid CSV, in which each line has all its fields.
        if all(each.count(mark.encode()) == len(header.names) - 1 > 0 for each in lines):
            notes.append(
                f"lines {line} to {line + len(lines) - 1} were read as one row, since a quoted "
                "cell spans them; if they are separate rows, remove the quotes"
            )
    return notes


def _open_quote(line: int, text: bytes) -> ClearsumError:
    return ClearsumError(
        f"line {line} opens a quote that is not closed where a cell ends, so it takes in the next "
        f"rows: {quote(text.decode().strip())}"
    )


def _count_breaks(texts: pa.Array) -> Any:
    return pc.count_substring_regex(texts, LINE_BREAK).to_numpy()


def _match(texts: pa.Array, pattern: str) -> Bools:
    return np.array(pc.match_substring_regex(texts, pattern), bool)
