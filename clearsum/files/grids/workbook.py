"""Stream one sheet of an xlsx workbook. Its cells are written as a CSV file would hold them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pyarrow as pa

from clearsum.cells.frame import NumberStyle
from clearsum.cells.numbers import AMBIGUOUS, plain_pattern
from clearsum.cells.text import NameMatcher
from clearsum.core.features import Feature
from clearsum.errors import ClearsumError, Message, Option, quote
from clearsum.files.grids.books import LongText, open_books
from clearsum.files.grids.grid import Block, merge_rows, read_grid, why_misfit
from clearsum.files.grids.header import ROWS_EXAMINED, Header, Row, read_header
from clearsum.files.opening import LONGEST_ROW
from clearsum.files.parts import TEXT_CELLS, FileOptions, Needs, Part, in_runs

WIDEST_CHARACTER_BYTES = 4


def read_workbook(
    path: Path, options: FileOptions, features: Sequence[Feature], needs: Needs
) -> Iterator[Part]:
    style = options.style
    try:
        with open_books(path) as (results, formulas, share_read):
            name = _choose_sheet(results, options.sheet)
            sheets = results[name], formulas[name]
            from_top = _rows(*sheets, style, options.header_row or 1)
            header = replace(_read_header(from_top, options.header_row), style=style)
            if not style.declared:
                below = sheets[0].iter_rows(header.lines_before_data + 1, values_only=True)
                doubtful = _doubtful_columns(islice(below, ROWS_EXAMINED), header.names)
                header = replace(header, style=replace(style, doubtful=doubtful))
            blocks = _blocks(_rows(*sheets, style, header.lines_before_data + 1), len(header.names))
            yield from read_grid(blocks, header, features, needs, share_read)
    # openpyxl raises the last two for a missing member of the archive, and a missing shared string.
    except (BadZipFile, ParseError, KeyError, IndexError) as error:
        raise ClearsumError("it is damaged, encrypted or not an xlsx workbook") from error


def _read_header(rows: Iterator[tuple[int, list[str]]], header_line: int | None) -> Header:
    head: list[tuple[int, list[str]]] = next(in_runs(rows, ROWS_EXAMINED, _bytes_held), [])
    widest = max((len(cells) for _, cells in head), default=0)
    padded = [Row(line, line, _pad(cells, widest)) for line, cells in head]
    return read_header(padded, "\t", header_line)


def _choose_sheet(book: Any, wanted: str | None) -> str:
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some programs save a wrong size, which would cut rows off.
    filled = [
        sheet
        for sheet in book.worksheets
        if any(cell is not None for row in sheet.iter_rows(values_only=True) for cell in row)
    ]
    names = [sheet.title for sheet in filled]
    visible = [sheet.title for sheet in filled if sheet.sheet_state == "visible"]
    found = visible if wanted is None else NameMatcher(names).candidates(wanted)
    if len(found) == 1:
        return str(found[0])
    if not names:
        raise ClearsumError("it is empty")
    listed = ", ".join(map(quote, names))
    raise ClearsumError(Message("choose a sheet with ", Option("sheet"), f", from: {listed}"))


def _rows(
    results: Any, formulas: Any, style: NumberStyle, first_line: int
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that holds anything, with its number."""
    formulas.reset_dimensions()
    for line, (cells, sources) in enumerate(zip(results.rows, formulas.rows, strict=True), start=1):
        for cell, source in zip(cells, sources, strict=True):
            # A formula that gave "" is saved with the type "str".
            if source.data_type == "f" and cell.value is None and cell.data_type != "str":
                raise ClearsumError(
                    f"the formula in {source.coordinate} has no saved result; open the workbook "
                    "in a spreadsheet program and save it"
                )
        # A text is stored once however many cells hold it, so a small file can have such a row.
        size = sum(len(cell.value) for cell in cells if isinstance(cell.value, str | LongText))
        if size > LONGEST_ROW:
            raise ClearsumError(f"row {line} holds over {LONGEST_ROW:,} bytes of text")
        texts = [_cell_text(cell, style) for cell in cells]
        if line >= first_line and any(texts):
            yield line, texts


def _bytes_held(row: tuple[int, list[str]]) -> int:
    return WIDEST_CHARACTER_BYTES * sum(map(len, row[1]))


def _blocks(rows: Iterator[tuple[int, list[str]]], width: int) -> Iterator[Block]:
    for chunk in in_runs(rows, TEXT_CELLS // width + 1, _bytes_held):
        kept = {line: _pad(cells, width) for line, cells in chunk if not any(cells[width:])}
        misfits = [
            (line, why_misfit(len(each), width), "\t".join(each))
            for line, each in chunk
            if line not in kept
        ]
        columns = {
            str(place): pa.array([cells[place] for cells in kept.values()], pa.string())
            for place in range(width)
        }
        yield Block(merge_rows([pa.table(columns | {"line": pa.array(kept, pa.int64())})], misfits))


def _doubtful_columns(rows: Iterable[tuple[object, ...]], names: list[str]) -> frozenset[str]:
    """Return those with text such as 31.000, and none such as 0.25 to show what its point means."""
    unclear: set[str] = set()
    clear: set[str] = set()
    for cells in rows:
        for name, cell in zip(names, cells, strict=False):
            if isinstance(cell, str) and "." in cell and re.match(plain_pattern("."), cell.strip()):
                (unclear if re.match(AMBIGUOUS, cell.strip()) else clear).add(name)
    return frozenset(unclear - clear)


def _cell_text(cell: Any, style: NumberStyle) -> str:
    value = str(cell.value) if isinstance(cell.value, LongText) else cell.value
    text = (style.write(value) or "").strip()
    # A spreadsheet holds the code 05081 as a number, with the format 00000.
    is_padded = type(value) is int and set(cell.number_format) == {"0"}
    return text.zfill(len(cell.number_format)) if is_padded else text


def _pad(cells: list[str], width: int) -> list[str]:
    return cells + [""] * (width - len(cells))
