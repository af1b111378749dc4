"""Stream a delimited text file as tables of text."""

import codecs
import csv
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa

from clearsum.data.csv_layout import CsvLayout, detect_layout
from clearsum.data.table import DecimalMark, NumberStyle, Table
from clearsum.errors import ClearsumError, quote

HEAD_CHARACTERS = 2**20
CELLS_IN_A_PART = 2**18
TOTAL_LABELS = frozenset({"total", "totals", "grand total", "sum"})

_Row = tuple[int, list[str]]


def read_csv(path: Path, encoding: str, decimal: DecimalMark | None) -> Iterator[Table]:
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    with path.open(encoding="utf-8-sig" if is_utf8 else encoding, newline="") as file:
        head = file.read(HEAD_CHARACTERS)
        layout = detect_layout(head, is_whole_file=len(head) < HEAD_CHARACTERS)
        style = NumberStyle(decimal, declared=True) if decimal else layout.style
        file.seek(0)
        empty_lines: list[int] = []
        rows = _data_rows(file, layout, empty_lines)
        length = max(1, CELLS_IN_A_PART // len(layout.names))
        first_row = 0
        while (part := list(islice(rows, length))) or first_row == 0 or empty_lines:
            by_column = list(zip(*(cells for _, cells in part), strict=True))
            yield Table(
                names=layout.names,
                columns=[
                    pa.array(cells, pa.string()) for cells in by_column or [()] * len(layout.names)
                ],
                row_ids=first_row + np.arange(len(part)),
                lines=np.array([line for line, _ in part], np.int64),
                style=style,
                empty_lines=tuple(empty_lines),
            )
            empty_lines.clear()
            first_row += length


def _data_rows(file: TextIO, layout: CsvLayout, empty_lines: list[int]) -> Iterator[_Row]:
    """Yield each row that is not empty, with its line number."""
    reader = csv.reader(file, delimiter=layout.separator, skipinitialspace=True)
    width = len(layout.names)
    last_line = 0
    row: _Row = (0, [""])
    seen_total = False
    try:
        for cells in reader:
            line, last_line = last_line + 1, reader.line_num
            if line <= layout.lines_before_data or not cells:
                continue
            # In a file of one column, "" is the only way to write a missing value.
            if not "".join(cells).strip() and width > 1:
                empty_lines += [line] * (len(cells) > 1)
                continue
            if last_line > line:
                _check_quotes(line, cells, layout)
            if len(cells) != width:
                cells = _fit_to_header(line, cells, width)
            seen_total = seen_total or _is_total(row)
            row = line, cells
            yield row
    except csv.Error as error:
        raise ClearsumError(f"line {last_line + 1}: {error}; is a quote left open?") from error
    if _is_total(row) and not seen_total and row[0] > layout.lines_before_data + 1:
        raise ClearsumError(f"line {row[0]} looks like a row of totals; delete it")


def _is_total(row: _Row) -> bool:
    return next(filter(None, row[1]), "").strip(" :").casefold() in TOTAL_LABELS


def _check_quotes(line: int, cells: list[str], layout: CsvLayout) -> None:
    """A quote that is never closed would swallow the rows after it without a sound."""
    for cell in cells:
        later_lines = cell.splitlines()[1:]
        if any(text.count(layout.separator) == len(layout.names) - 1 for text in later_lines[:1]):
            raise ClearsumError(
                f"line {line} opens a quote that takes in the next rows: {quote(cell)}"
            )


def _fit_to_header(line: int, cells: list[str], width: int) -> list[str]:
    if len(cells) < width or "".join(cells[width:]).strip():
        raise ClearsumError(
            f"line {line} has {len(cells)} fields, but the header names {width} columns"
        )
    return cells[:width]
