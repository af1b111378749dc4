"""Stream CSV, TSV and the like. Cells stay text until a feature reads them."""

import csv
from collections.abc import Iterator
from dataclasses import replace
from io import TextIOWrapper
from pathlib import Path
from typing import TextIO

from clearsum.data.table import NumberStyle
from clearsum.errors import ClearsumError, quote
from clearsum.files.grid import read_grid
from clearsum.files.layout import Layout, detect_layout
from clearsum.files.parts import FileOptions, Part

HEAD_CHARACTERS = 2**20
BYTE_ORDER_MARK = "\ufeff"


def read_delimited(path: Path, options: FileOptions) -> Iterator[Part]:
    size = max(path.stat().st_size, 1)
    with path.open("rb") as raw, TextIOWrapper(raw, options.encoding, newline="") as file:
        head = file.read(HEAD_CHARACTERS)
        layout = detect_layout(head.removeprefix(BYTE_ORDER_MARK), len(head) < HEAD_CHARACTERS)
        if options.decimal:
            layout = replace(layout, style=NumberStyle(options.decimal, declared=True))
        file.seek(0)
        for _ in range(layout.lines_before_data):
            file.readline()
        yield from read_grid(_rows(file, layout), layout, lambda: raw.tell() / size)


def _rows(file: TextIO, layout: Layout) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(file, delimiter=layout.separator, skipinitialspace=True)
    last_line = layout.lines_before_data
    try:
        for cells in reader:
            line, last_line = last_line + 1, layout.lines_before_data + reader.line_num
            if last_line > line:
                _check_quotes(line, cells, layout)
            yield line, cells
    except csv.Error as error:
        raise ClearsumError(f"line {last_line + 1}: {error}; is a quote left open?") from error


def _check_quotes(line: int, cells: list[str], layout: Layout) -> None:
    """A quote that is never closed would swallow the rows after it without a sound."""
    for cell in cells:
        later_lines = cell.splitlines()[1:]
        if any(text.count(layout.separator) == len(layout.names) - 1 for text in later_lines[:1]):
            raise ClearsumError(
                f"line {line} opens a quote that takes in the next rows: {quote(cell)}"
            )
