"""Stream CSV, TSV and the like. Cells stay text until a feature reads them."""

import csv
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from io import TextIOWrapper
from itertools import islice, tee
from pathlib import Path
from typing import TextIO

from clearsum.errors import ClearsumError, quote
from clearsum.files.grid import read_grid
from clearsum.files.header import Header, detect_header
from clearsum.files.parts import FileOptions, Part

HEAD_CHARACTERS = 2**20
BYTE_ORDER_MARK = "\ufeff"


def read_delimited(path: Path, options: FileOptions) -> Iterator[Part]:
    size = max(path.stat().st_size, 1)
    with path.open("rb") as raw, TextIOWrapper(raw, options.encoding, newline="") as file:
        head = file.read(HEAD_CHARACTERS)
        header = detect_header(head.removeprefix(BYTE_ORDER_MARK), len(head) < HEAD_CHARACTERS)
        if options.decimal:
            header = replace(header, style=options.style)
        file.seek(0)
        for _ in range(header.lines_before_data):
            file.readline()
        yield from read_grid(_rows(file, header), header, lambda: raw.tell() / size)


def _rows(file: TextIO, header: Header) -> Iterator[tuple[int, list[str]]]:
    read = partial(csv.reader, delimiter=header.separator, skipinitialspace=True)
    texts, copies = tee(file)
    reader, last_line = read(texts), header.lines_before_data
    try:
        for cells in reader:
            line, last_line = last_line + 1, header.lines_before_data + reader.line_num
            if last_line == line:
                next(copies)
            else:
                _check_quotes(
                    line, cells, header, read(islice(copies, last_line - line + 1), strict=True)
                )
            yield line, cells
    except csv.Error as error:
        raise ClearsumError(
            f"line {last_line + 1} leaves a quote open, or has a cell of over "
            f"{csv.field_size_limit():,} characters"
        ) from error


def _check_quotes(line: int, cells: list[str], header: Header, strict: Iterator[list[str]]) -> None:
    """A stray quote takes in the rows after it, up to the next quote or the end of the file."""
    width = len(header.names)
    next_lines = [text for cell in cells for text in list(filter(None, cell.splitlines()))[1:2]]
    try:
        next(strict)
        is_stray = any(text.count(header.separator) in (width - 1, width) for text in next_lines)
    except csv.Error:
        is_stray = True
    if is_stray:
        cell = max(cells, key=len)
        raise ClearsumError(f"line {line} opens a quote that takes in the next rows: {quote(cell)}")
