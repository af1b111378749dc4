"""The one way in for users' files: CSV, TSV, Parquet, JSON Lines and xlsx, whole or in parts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from clearsum.cells.frame import Frame
from clearsum.errors import ClearsumError, Message, Option, quote
from clearsum.files.delimited import read_delimited
from clearsum.files.json_lines import read_json_lines
from clearsum.files.parquet import count_row_groups, read_parquet
from clearsum.files.parts import FileOptions, Part

FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], "text"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".xlsx", ".xlsm"], "xlsx"),
}
NOT_READ = {
    **dict.fromkeys([".xls", ".xlsb", ".ods"], "save it as xlsx or CSV"),
    **dict.fromkeys([".gz", ".zip", ".bz2", ".xz", ".zst"], "unpack it first"),
}


def read_file(path: Path, options: FileOptions) -> Frame:
    frames = [part.frame for part in read_parts(path, options)]
    by_column = zip(*(each.columns for each in frames), strict=True)
    lines = [each.lines for each in frames if each.lines is not None]
    return replace(
        frames[0],
        columns=[pa.concat_arrays(chunks) for chunks in by_column],
        row_ids=np.concatenate([each.row_ids for each in frames]),
        lines=np.concatenate(lines) if lines else None,
    )


def read_parts(
    path: Path, options: FileOptions, row_group: int | None = None, allow_malformed: bool = False
) -> Iterator[Part]:
    """Yield the file's rows in order, in at least one part."""
    with _reading(path):
        try:
            for part in _read_by_format(path, options, row_group):
                if part.malformed and not allow_malformed:
                    raise ClearsumError(str(part.malformed[0]))
                yield part
        except UnicodeError as error:
            raise ClearsumError(
                Message(
                    f"it is not {options.encoding} text; name its encoding, as in ",
                    Option("encoding", "cp1252"),
                    " or ",
                    Option("encoding", "utf-16"),
                )
            ) from error


def list_files(source: Path) -> list[Path]:
    """Return a file, or the files under a folder by name, without hidden ones and _SUCCESS."""
    if not source.is_dir():
        return [source]
    files = sorted(
        path
        for path in source.rglob("*")
        if not any(name.startswith((".", "_", "~$")) for name in path.relative_to(source).parts)
        and not path.is_dir()
    )
    if not files:
        raise ClearsumError(f"cannot read {source}: the folder holds no files")
    if others := [path for path in files if path.suffix.lower() not in FORMATS]:
        raise ClearsumError(
            f"cannot read {source}: {quote(others[0].name)} does not end in one of "
            f"{', '.join(FORMATS)}; move or rename it"
        )
    return files


def row_groups(path: Path) -> list[int | None]:
    """Return the row groups that can be read on their own. None stands for the whole file."""
    with _reading(path):
        count = count_row_groups(path) if FORMATS.get(path.suffix.lower()) == "parquet" else 0
    return [*range(count)] or [None]


def _read_by_format(path: Path, options: FileOptions, row_group: int | None) -> Iterator[Part]:
    ending = path.suffix.lower()
    if ending in NOT_READ:
        raise ClearsumError(NOT_READ[ending])
    match FORMATS.get(ending):
        case "parquet":
            return read_parquet(path, options, row_group)
        case "jsonl":
            return read_json_lines(path, options)
        case "xlsx":
            from clearsum.files.workbook import read_workbook  # openpyxl is slow to import.

            return read_workbook(path, options)
    return read_delimited(path, options)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ClearsumError(f"cannot read {path}: {error.strerror or error}") from error
    except ClearsumError as error:
        raise ClearsumError(Message(f"cannot read {path}: ", error.message)) from error
    except pa.ArrowException as error:
        raise ClearsumError(f"cannot read {path}: {error}") from error
