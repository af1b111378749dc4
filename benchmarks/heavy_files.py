"""Files that are small on disk and large once read, for benchmarks/batch.py."""

import json
import zipfile
from collections.abc import Callable
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as parquet
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

# Gives the long text of a row.
Text = Callable[[int], str]
ROWS_AT_ONCE = 16


def write(path: Path, record: dict, column: str, rows: int, text: Text) -> None:
    """Write the record many times, with a long text in one column."""
    record = {name: cell for name, cell in record.items() if name != column}
    ending = path.name.split(".")[1]
    {"csv": _text, "jsonl": _text, "parquet": _parquet, "xlsx": _workbook}[ending](
        path, record, column, rows, text
    )


def _text(path: Path, record: dict, column: str, rows: int, text: Text) -> None:
    with pa.CompressedOutputStream(path, "zstd") as file:
        if ".csv" in path.name:
            file.write(",".join([*record, column]).encode() + b"\n")
            start, end = "".join(f"{cell}," for cell in record.values()), "\n"
        else:
            start, end = json.dumps(record | {column: ""})[:-2], '"}\n'
        for row in range(rows):
            file.write(f"{start}{text(row)}{end}".encode())


def _parquet(path: Path, record: dict, column: str, rows: int, text: Text) -> None:
    """One row group. The schema is not stored, so a reader sees plain text and no dictionary."""
    if text(0) == text(1):
        long = pa.DictionaryArray.from_arrays([0] * rows, [text(0)])
    else:
        firsts = range(0, rows, ROWS_AT_ONCE)
        long = pa.chunked_array(
            [list(map(text, range(first, min(first + ROWS_AT_ONCE, rows)))) for first in firsts]
        )
    table = pa.table(pd.DataFrame([record] * rows)).append_column(column, long)
    parquet.write_table(table, path, compression="zstd", store_schema=False)


def _workbook(path: Path, record: dict, column: str, rows: int, text: Text) -> None:
    """openpyxl writes each text in its cell, so the table that Excel shares is written here."""
    is_repeated = text(0) == text(1)
    openpyxl.Workbook().save(blank := path.with_suffix(".blank"))
    with (
        zipfile.ZipFile(blank) as parts,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
    ):
        sheet, table = "xl/worksheets/sheet1.xml", "xl/sharedStrings.xml"
        listed = f'<Override PartName="/{table}" ContentType="{SHARED_STRINGS}"/></Types>'
        for name in set(parts.namelist()) - {sheet, table}:
            book.writestr(name, parts.read(name).replace(b"</Types>", listed.encode()))
        with book.open(table, "w", force_zip64=True) as file:
            file.write(f'<sst xmlns="{SHEET_MAIN_NS}">'.encode())
            for row in range(1 if is_repeated else rows):
                file.write(f"<si><t>{text(row)}</t></si>".encode())
            file.write(b"</sst>")
        header, start = (
            "".join(f'<c t="inlineStr"><is><t>{cell}</t></is></c>' for cell in cells)
            for cells in ([*record, column], record.values())
        )
        lines = "".join(
            f'<row>{start}<c t="s"><v>{0 if is_repeated else row}</v></c></row>'
            for row in range(rows)
        )
        data = f"<sheetData><row>{header}</row>{lines}</sheetData>"
        book.writestr(sheet, f'<worksheet xmlns="{SHEET_MAIN_NS}">{data}</worksheet>')
    blank.unlink()
