"""Find a folder's files, as Spark, Hive and Arrow write them, so that each row is read once."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from clearsum.errors import ClearsumError, quote
from clearsum.files.opening import FORMATS, PACKED_ENDINGS

# Such a table's folder also holds replaced and deleted rows. Only its log says which files count.
TABLE_LOGS = {
    "_delta_log": "a Delta table",
    "metadata/*.metadata.json": "an Iceberg table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a Spark stream",
}
UNFINISHED = ("_temporary", ".spark-staging", ".hive-staging")
NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class Listing(NamedTuple):
    """`folders` are all that were entered, and `notes` name the data that was left out."""

    files: list[Path]
    folders: list[Path]
    notes: list[str]


def list_folder(source: Path) -> Listing:
    """List by name, following links. An OSError is passed on, since rows would be lost."""
    listing = Listing([], [], [])
    for folder in _enclosing(source):
        _refuse_table(folder)
    _visit(source, listing, {})
    return listing


def partition_cells(path: Path, folder: Path) -> dict[str, str | None]:
    """Return the columns that subfolders such as year=2024 give to a file's rows."""
    pairs = (name.partition("=") for name in path.relative_to(folder).parent.parts)
    return {
        unquote(key).strip(): None if value == NO_VALUE else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }


def _visit(path: Path, listing: Listing, seen: dict[object, Path]) -> None:
    if not path.exists():
        raise ClearsumError(f"the link {path} leads nowhere")
    status = path.stat()
    # Some network drives do not number their files.
    identity = (status.st_dev, status.st_ino) if status.st_ino else path.resolve()
    if (first := seen.setdefault(identity, path)) != path:
        raise ClearsumError(
            f"{first} and {path} are linked to the same rows, which would count twice; "
            "remove one link"
        )
    if path.is_dir():
        _refuse_table(path)
        listing.folders.append(path)
        for each in sorted(path.iterdir()):
            if not _is_hidden(each.name):
                _visit(each, listing, seen)
            elif _holds_data(each):
                listing.notes.append(_why_skipped(each))
    elif not path.is_file():
        raise ClearsumError(f"{path} is not an ordinary file; move it")
    # For a task with no rows, Spark writes a CSV file with no header either.
    elif status.st_size or not path.name.startswith("part-") or ".parquet" in path.name:
        listing.files.append(path)


def _is_hidden(name: str) -> bool:
    is_marker = name.startswith("_") and "=" not in name
    return is_marker or name.startswith((".", "~$")) or name.endswith("_$folder$")


def _holds_data(path: Path) -> bool:
    if path.is_dir():
        files = (each for each in path.rglob("*") if not each.is_dir())
        return any(path.name.startswith(UNFINISHED) or _holds_data(each) for each in files)
    is_leftover = path.name.startswith(("._", "~$"))  # Of macOS and Excel.
    return not is_leftover and path.suffix.lower() in (*FORMATS, *PACKED_ENDINGS)


def _why_skipped(path: Path) -> str:
    if not path.name.startswith(UNFINISHED):
        return f"skipped {path}, since its name starts with {quote(path.name[0])}"
    if not path.with_name("_SUCCESS").exists():
        raise ClearsumError(
            f"{path} holds rows of a job that is still writing, or that failed; wait for the job, "
            "or run it again"
        )
    return f"skipped {path}, which holds rows that no job has committed"


def _enclosing(folder: Path) -> Iterator[Path]:
    """Yield the folders above one that may be a partition of a table, or Iceberg's `data`."""
    folder = folder.resolve()
    while "=" in folder.name or folder.name == "data":
        yield (folder := folder.parent)


def _refuse_table(folder: Path) -> None:
    for pattern, kind in TABLE_LOGS.items():
        if any(folder.glob(pattern)):
            raise ClearsumError(
                f"{folder} is {kind}, whose files may hold replaced or deleted rows; export its "
                "present rows as plain Parquet"
            )
