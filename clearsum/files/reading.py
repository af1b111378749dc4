"""The one way in for users' rows: a file or a folder of any format, whole or in parts."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from clearsum.cells.frame import Frame
from clearsum.cells.text import NameMatcher
from clearsum.core.features import Feature
from clearsum.errors import ClearsumError, Message, Option
from clearsum.files.folders import Listing, list_folder, partition_cells
from clearsum.files.frames import FileFrame, join_frames
from clearsum.files.grids.delimited import read_delimited
from clearsum.files.json_lines import read_json_lines
from clearsum.files.opening import FORMATS, format_of, unpacks_to_over
from clearsum.files.parquet import count_row_groups, read_parquet
from clearsum.files.parts import FileOptions, Needs, Part


def read_file(
    source: Path, options: FileOptions, features: Sequence[Feature] = (), threads: int = 1
) -> Frame:
    """Read a file, or all the files of a folder, as one frame."""
    frames = list(read_frames(source, options, features, threads))
    with _reading(source):
        frame = join_frames(frames, threads)
    # Arrow would keep the parts' memory, which is as much again, and NumPy could not use it.
    del frames
    pa.default_memory_pool().release_unused()
    return frame


def read_frames(
    source: Path, options: FileOptions, features: Sequence[Feature] = (), threads: int = 1
) -> Iterator[FileFrame]:
    """Yield the rows of a file or folder a part at a time. Warnings go to standard error."""
    files, _, notes = list_files(source)
    _warn(notes)
    folder = source if source.is_dir() else None
    for path in files:
        for part in read_parts(path, options, features, folder, threads=threads):
            _warn(part.notes)
            yield replace(part.frame, files={0: path} if folder else {})


def read_parts(
    path: Path,
    options: FileOptions,
    features: Sequence[Feature] = (),
    folder: Path | None = None,
    row_group: int | None = None,
    allow_malformed: bool = False,
    columns: Sequence[str] | None = None,
    threads: int = 1,
) -> Iterator[Part]:
    """Yield one file's rows in order, in at least one part.

    A model's `features` show whether "Total" is a level. `folder` is where partitions start.
    If `columns` are named, the others hold only nulls. `threads` parse delimited text ahead.
    """
    partition = partition_cells(path, folder) if folder else {}
    with _reading(path):
        try:
            needs = Needs(columns)
            for part in _read_by_format(path, options, features, needs, row_group, threads):
                if part.malformed and not allow_malformed:
                    raise ClearsumError(str(part.malformed[0]))
                notes = tuple(f"in {path}, {note}" for note in part.notes)
                yield replace(part, frame=_with_partition(part.frame, partition), notes=notes)
        except UnicodeError as error:
            raise ClearsumError(
                Message(
                    f"it is not {options.encoding} text; name its encoding, as in ",
                    Option("encoding", "cp1252"),
                    " or ",
                    Option("encoding", "utf-16"),
                )
            ) from error


def list_files(source: Path) -> Listing:
    """List a file, or the files under a folder, all of which are of a known format."""
    if not source.is_dir():
        return Listing([source], [], [])
    with _reading(source):
        listing = list_folder(source)
        if not listing.files:
            raise ClearsumError("; ".join(["the folder holds no files", *listing.notes[:1]]))
    for path in listing.files:
        with _reading(path):
            if format_of(path) is None:
                raise ClearsumError(
                    f"it does not end in one of {', '.join(FORMATS)}; move or rename it"
                )
    return listing


def check_apart(data: Path, validation: Path) -> None:
    """Refuse held-out rows that would be trained on too, by lying in the folder of data."""
    trained = {each.resolve() for each in list_files(data).files} if data.is_dir() else set()
    if shared := [each for each in list_files(validation).files if each.resolve() in trained]:
        raise ClearsumError(f"{shared[0]} is for validation, so move it out of {data}")


def check_unpacked_size(path: Path, most_bytes: int) -> None:
    with _reading(path):
        if unpacks_to_over(path, most_bytes):
            raise ClearsumError(f"it unpacks to more than the limit of {most_bytes:,} bytes")


def row_groups(path: Path) -> list[int | None]:
    """Return the row groups that can be read on their own. None stands for the whole file."""
    with _reading(path):
        count = count_row_groups(path) if format_of(path) == "parquet" else 0
    return [*range(count)] or [None]


def _read_by_format(
    path: Path,
    options: FileOptions,
    features: Sequence[Feature],
    needs: Needs,
    row_group: int | None,
    threads: int,
) -> Iterator[Part]:
    match format_of(path):
        case "parquet":
            return read_parquet(path, options, needs, row_group)
        case "jsonl":
            return read_json_lines(path, options, needs)
        case "xlsx":
            from clearsum.files.grids.workbook import read_workbook  # openpyxl is slow to import.

            return read_workbook(path, options, features, needs)
    return read_delimited(path, options, features, needs, threads)


def _with_partition(frame: FileFrame, partition: dict[str, str | None]) -> FileFrame:
    """Some writers keep a partition's column in the file too, where it has its own type."""
    added = [name for name in partition if not NameMatcher(frame.names).candidates(name)]
    columns = [pa.repeat(pa.scalar(partition[name], pa.string()), len(frame)) for name in added]
    return replace(frame, names=frame.names + added, columns=frame.columns + columns)


def _warn(notes: Sequence[str]) -> None:
    for note in notes:
        print(f"warning: {note}", file=sys.stderr)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        culprit = error.filename or path
        raise ClearsumError(f"cannot read {culprit}: {error.strerror or error}") from error
    except ClearsumError as error:
        raise ClearsumError(Message(f"cannot read {path}: ", error.message)) from error
    except pa.ArrowException as error:
        raise ClearsumError(f"cannot read {path}: {error}") from error
