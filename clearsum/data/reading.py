"""Read CSV and Parquet files, whole or in parts. CSV cells stay text until a feature reads them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet

from clearsum.data.csv_rows import read_csv
from clearsum.data.table import DecimalMark, Table, from_arrow
from clearsum.errors import ClearsumError

PARQUET_ROWS = 2**15


@dataclass(frozen=True)
class FileOptions:
    """What a text file cannot say about itself."""

    encoding: str = "utf-8"
    decimal: DecimalMark | None = None


def read_file(path: Path, options: FileOptions) -> Table:
    parts = list(read_parts(path, options))
    by_column = zip(*(part.columns for part in parts), strict=True)
    columns = [pa.concat_arrays(pieces) for pieces in by_column]
    row_ids = np.concatenate([part.row_ids for part in parts])
    lines = [part.lines for part in parts if part.lines is not None]
    all_lines = np.concatenate(lines) if lines else None
    return Table(parts[0].names, columns, row_ids, all_lines, parts[0].style)


def read_parts(path: Path, options: FileOptions) -> Iterator[Table]:
    """Yield the file's rows in order, in at least one part."""
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            yield from _read_parquet(path)
        elif path.suffix.lower() in (".xlsx", ".xls", ".json", ".jsonl", ".gz", ".zip"):
            raise ClearsumError("only CSV and Parquet files are read")
        else:
            yield from read_csv(path, options.encoding, options.decimal)
    except UnicodeError as error:
        raise ClearsumError(
            f"cannot read {path}: it is not {options.encoding} text; name its encoding, as in "
            "--encoding cp1252 or --encoding utf-16"
        ) from error
    except OSError as error:
        raise ClearsumError(f"cannot read {path}: {error.strerror or error}") from error
    except (ClearsumError, pa.ArrowException, LookupError) as error:
        raise ClearsumError(f"cannot read {path}: {error}") from error


def _read_parquet(path: Path) -> Iterator[Table]:
    with path.open("rb") as source, parquet.ParquetFile(source) as file:
        rows = 0
        for batch in file.iter_batches(PARQUET_ROWS):
            yield from_arrow(batch, rows)
            rows += batch.num_rows
        if not rows:
            yield from_arrow(file.schema_arrow.empty_table())
