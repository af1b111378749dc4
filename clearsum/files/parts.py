"""What every file format is read into."""

from dataclasses import dataclass
from io import BytesIO, TextIOWrapper
from typing import NamedTuple

from clearsum.cells.frame import DecimalMark, NumberStyle
from clearsum.errors import ClearsumError, Message, Option, quote
from clearsum.files.frames import FileFrame

# A part holds about this many cells, so that memory follows neither a file's length nor its width.
TEXT_CELLS, TYPED_CELLS = 2**18, 2**21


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
