"""Write results so that a file is either whole or absent."""

import hashlib
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as parquet
from pydantic_core import from_json, to_json

from clearsum.cells.frame import is_text
from clearsum.cells.text import cell_text
from clearsum.errors import ClearsumError
from clearsum.files.folders import list_folder
from clearsum.files.formulas import disarm
from clearsum.files.replacing import replacing

ENDINGS = (".csv", ".parquet", ".jsonl")
# Rows go by way of Python's objects, which are several times their size.
JSON_BYTES_AT_ONCE = 2**21
# Parquet's writer keeps 600 bytes for each column of each row group until the end. So that a wide
# file has few of them, a group waits for this many rows or bytes.
GROUP_ROWS, GROUP_BYTES = 2**15, 2**26
RELEASED_BYTES = 2**24


def check_destination(path: Path, *sources: Path) -> None:
    """Fail before any long work if `path` cannot be written, or would replace an input."""
    if path.is_dir():
        raise ClearsumError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise ClearsumError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path.parent, os.W_OK):
        raise ClearsumError(f"cannot write {path}: permission denied")
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        raise ClearsumError(f"cannot write {path}: it is also an input")
    # Its own name counts, and so does where a link of that name leads.
    places = {path.resolve(), path.parent.resolve()}
    for inputs in map(_reach, filter(Path.is_dir, sources)):
        if any(not inputs.isdisjoint([each, *each.parents]) for each in places):
            raise ClearsumError(f"cannot write {path}: it is inside the folder of inputs")


def _reach(folder: Path) -> set[Path]:
    """Return a folder and all that its links lead to."""
    paths = [folder]
    with suppress(OSError, ClearsumError):  # Reading the folder will report these.
        files, folders, _ = list_folder(folder)
        paths += filter(Path.is_symlink, files + folders)
    return {each.resolve() for each in paths}


def write_rows(rows: pa.Table, path: Path) -> None:
    with row_writer(path) as writer:
        writer.write(rows)


@contextmanager
def row_writer(path: Path) -> Iterator["RowWriter"]:
    if path.suffix.lower() not in ENDINGS:
        raise ClearsumError(f"cannot write {path}: the name must end in {' or '.join(ENDINGS)}")
    with replacing(path) as temporary, temporary.open("wb") as file:
        writer = RowWriter(file, path.suffix.lower())
        try:
            yield writer
        finally:
            writer.finish()


class RowWriter:
    """Takes one or more Arrow tables of one schema."""

    def __init__(self, file: BinaryIO, ending: str) -> None:
        self._file, self._ending = _HashedFile(file), ending
        self._arrow_writer: Any = None

    def write(self, rows: pa.Table) -> None:
        if self._ending == ".jsonl":
            row_bytes = rows.nbytes // max(len(rows), 1) + sum(map(len, rows.column_names))
            for batch in rows.to_batches(JSON_BYTES_AT_ONCE // (row_bytes + 1) + 1):
                self._file.write(
                    b"".join(map(_json_line, as_records(batch.schema.names, batch.columns)))
                )
            return
        if self._ending == ".csv":
            rows = _disarm_formulas(rows)
        self._arrow_writer = self._arrow_writer or self._open(rows.schema)
        self._arrow_writer.write_table(rows)

    def finish(self) -> str:
        """Return the file's SHA-256."""
        writer, self._arrow_writer = self._arrow_writer, None
        if writer is not None:
            writer.close()
        return self._file.hash.hexdigest()

    def _open(self, schema: pa.Schema) -> Any:
        if self._ending == ".csv":
            if nested := [each.name for each in schema if pa.types.is_nested(each.type)]:
                raise ClearsumError(f"CSV cannot hold the nested column {nested[0]!r}")
            return arrow_csv.CSVWriter(self._file, schema)
        return _ParquetWriter(self._file, schema)


class _ParquetWriter:
    def __init__(self, file: "_HashedFile", schema: pa.Schema) -> None:
        # Scores hardly compress, and trying costs more than computing them.
        others = [each.name for each in schema if not pa.types.is_floating(each.type)]
        self._writer = parquet.ParquetWriter(
            file,
            schema,
            write_batch_size=2**15,
            use_dictionary=others,
            write_statistics=others,
            compression=dict.fromkeys(others, "snappy"),
        )
        self._waiting: list[pa.Table] = []
        self._rows = self._bytes = 0

    def write_table(self, rows: pa.Table) -> None:
        self._waiting.append(rows)
        self._rows += len(rows)
        self._bytes += rows.get_total_buffer_size()
        if self._rows >= GROUP_ROWS or self._bytes >= GROUP_BYTES:
            self._write_group()

    def close(self) -> None:
        with self._writer:
            if self._waiting:
                self._write_group()

    def _write_group(self) -> None:
        tables, self._waiting, self._rows, self._bytes = self._waiting, [], 0, 0
        self._writer.write_table(pa.concat_tables(tables))


class _HashedFile:
    closed = False

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.hash, self._cached = file, hashlib.sha256(), 0

    def write(self, content: bytes) -> int:
        self.hash.update(content)
        self._cached += len(content)
        # Filling the system's cache with gigabytes that go unread can cost more than scoring.
        if self._cached > RELEASED_BYTES and sys.platform == "linux":
            os.posix_fadvise(self._file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            self._cached = 0
        return self._file.write(content)


def as_records(names: list[str], columns: list[pa.Array]) -> list[dict[str, Any]]:
    """Return rows as Python values that JSON can hold."""
    cells = [
        list(map(_with_nanoseconds, each)) if "[ns" in str(each.type) else each.to_pylist()
        for each in columns
    ]
    return [dict(zip(names, row, strict=True)) for row in zip(*cells, strict=True)]


def _with_nanoseconds(cell: pa.Scalar) -> Any:
    """Python's times end at microseconds, so a finer one is written here, in ISO 8601."""
    if not cell.is_valid or "[ns" not in str(cell.type):
        return cell.as_py()
    if isinstance(cell, pa.StructScalar):
        return {name: _with_nanoseconds(each) for name, each in cell.items()}
    if isinstance(cell, pa.MapScalar):
        return [list(_with_nanoseconds(pair).values()) for pair in cell.values]
    if isinstance(cell, pa.ListScalar):
        return list(map(_with_nanoseconds, cell.values))
    micros, nanos = divmod(cell.value, 1000)
    if isinstance(cell, pa.DurationScalar):
        seconds = f"{'-' if micros < 0 else ''}PT{Decimal(abs(cell.value)).scaleb(-9):f}S"
        return seconds if nanos else timedelta(microseconds=micros)
    is_time = isinstance(cell, pa.Time64Scalar)
    time = pa.scalar(micros, pa.time64("us") if is_time else pa.timestamp("us", cell.type.tz))
    if not nanos:
        return time.as_py()
    text = time.as_py().isoformat(timespec="microseconds").replace("+00:00", "Z")
    return re.sub(r"\.\d{6}", rf"\g<0>{nanos:03}", text)


def _json_line(row: dict[str, Any]) -> bytes:
    if "flags" in row:
        row["flags"] = from_json(row["flags"] or "[]")
    return to_json(row, inf_nan_mode="null", bytes_mode="base64") + b"\n"


def _bytes_as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """CSV holds only text, so a UUID is written out, and other bytes go in hexadecimal."""
    if "binary" not in str(getattr(column.type, "storage_type", column.type)):
        return column
    cells = [
        each.hex() if isinstance(each, bytes) else cell_text(each) for each in column.to_pylist()
    ]
    return pa.chunked_array([cells], pa.string())


def _disarm_formulas(rows: pa.Table) -> pa.Table:
    columns = [
        disarm(each) if is_text(each) else each for each in map(_bytes_as_text, rows.columns)
    ]
    return pa.table(columns, names=disarm(pa.array(rows.column_names)).to_pylist())
