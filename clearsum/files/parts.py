"""What every file format is read into."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO, TextIOWrapper
from typing import NamedTuple, TypeVar

from clearsum.cells.frame import DecimalMark, NumberStyle
from clearsum.cells.text import loose_name
from clearsum.errors import ClearsumError, Message, Option, quote
from clearsum.files.frames import FileFrame

# A part ends at about this many bytes, or cells if it gets there first, so that memory follows
# neither a file's length, nor its width, nor the length of its cells.
PART_BYTES = 2**25
TEXT_CELLS, TYPED_CELLS = 2**18, 2**21

Item = TypeVar("Item")


@dataclass(frozen=True)
class FileOptions:
    """What a file cannot say about itself."""

    encoding: str = "utf-8"
    decimal: DecimalMark | None = None
    sheet: str | None = None
    header_row: int | None = None

    def __post_init__(self) -> None:
        try:
            # As the readers do. `codecs.lookup` would also accept codecs, such as hex, of no text.
            TextIOWrapper(BytesIO(), self.encoding)
        except (LookupError, ValueError):
            cause = f"unknown encoding {quote(self.encoding)}; name one as in "
            raise ClearsumError(Message(cause, Option("encoding", "cp1252"))) from None

    @property
    def style(self) -> NumberStyle:
        return NumberStyle(self.decimal or ".", declared=self.decimal is not None)


class Needs:
    """The columns that a reader is asked for, in any spelling. None stands for all of them.

    The others keep their names, for messages, but hold only nulls, which take no memory.
    """

    def __init__(self, names: Sequence[str] | None) -> None:
        self._keys = None if names is None else set(map(loose_name, names))

    def column(self, name: str) -> bool:
        return self._keys is None or loose_name(name) in self._keys


class Malformed(NamedTuple):
    """A row that is not one of the file's records. `row` counts from 0, and `line` from 1."""

    row: int
    line: int
    cause: str
    text: str

    def __str__(self) -> str:
        return f"line {self.line} {self.cause}"


@dataclass(frozen=True)
class Part:
    """A stretch of a file. `empty_lines` counts those skipped for holding only separators.

    `notes` warn of rows that were read in a way that the user may not expect.
    """

    frame: FileFrame
    share_read: float
    malformed: tuple[Malformed, ...] = ()
    empty_lines: int = 0
    notes: tuple[str, ...] = ()


def in_runs(
    items: Iterable[Item], most_items: int, size_of: Callable[[Item], int]
) -> Iterator[list[Item]]:
    """Yield the items in lists of up to `most_items`, and of about `PART_BYTES` at most."""
    run, held = [], 0
    for item in items:
        run.append(item)
        held += (size := size_of(item))
        if len(run) >= most_items or held + size > PART_BYTES:  # The next may be as large.
            yield run
            run, held = [], 0
    if run:
        yield run
