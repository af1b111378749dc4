"""Write results so that a file is either whole or absent."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as parquet

from clearsum.data.numbers import plain_pattern
from clearsum.data.table import is_text
from clearsum.errors import ClearsumError

FORMULA_START = r"^\s*[=+\-@]|^[\t\r]"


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


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and move it to `path` only if the block succeeds."""
    temporary = path.with_name(f".clearsum-{secrets.token_hex(6)}.partial")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise ClearsumError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        temporary.unlink(missing_ok=True)


def write_tables(tables: Iterable[pa.Table], path: Path) -> None:
    """Write one or more tables of one schema to a CSV or Parquet file, by its ending."""
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise ClearsumError(f"cannot write {path}: the name must end in .csv or .parquet")
    parts = iter(tables) if suffix == ".parquet" else map(_disarm_formulas, tables)
    first = next(parts)
    with replacing(path) as temporary, temporary.open("wb") as file:
        if suffix == ".parquet":
            text = [field.name for field in first.schema if is_text(first[field.name])]
            writer = parquet.ParquetWriter(file, first.schema, use_dictionary=text)
        else:
            writer = arrow_csv.CSVWriter(file, first.schema)
        with writer:
            for part in chain([first], parts):
                writer.write_table(part)


def _disarm_formulas(table: pa.Table) -> pa.Table:
    """Put an apostrophe before text that a spreadsheet would run. Signed numbers are left alone."""

    def disarm(text: pa.Array) -> pa.Array:
        is_number = pc.match_substring_regex(pc.utf8_trim_whitespace(text), plain_pattern(".,"))
        risky = pc.and_not(pc.match_substring_regex(text, FORMULA_START), is_number)
        return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)

    columns = [disarm(column) if is_text(column) else column for column in table.columns]
    return pa.table(columns, names=disarm(pa.array(table.column_names)).to_pylist())
