"""Open a workbook with openpyxl, without holding all its texts in memory.

A workbook stores each distinct text once, in a table that its cells point into. openpyxl would load
that table whole, and it can be a thousand times the size of the file.
"""

import warnings
from array import array
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from clearsum.files.parts import PART_BYTES

TEXT_TAG = f"{{{SHEET_MAIN_NS}}}si"
# openpyxl looks up a whole row's texts at once, and a row may have 16,384 cells.
SHORT_TEXT_BYTES = 2**10


@dataclass(frozen=True)
class LongText:
    """Stands for a cell's text until `str` reads it, so that a row's size can be checked first."""

    file: IO[bytes]
    start: int
    size: int

    def __len__(self) -> int:
        return self.size

    def __str__(self) -> str:
        self.file.seek(self.start)
        return self.file.read(self.size).decode()


@contextmanager
def open_books(path: Path) -> Iterator[tuple[Any, Any, Callable[[], float]]]:
    """Yield the workbook twice, since one is read either for formulas or for their saved results.

    The results come first, and last comes a function that gives the share that has been read.
    """
    with ExitStack() as stack:
        first, second = (stack.enter_context(path.open("rb")) for _ in range(2))
        texts = _Texts(stack.enter_context(SpooledTemporaryFile(PART_BYTES)))
        books = []
        for file, data_only in ((first, True), (second, False)):
            reader = _Reader(file, texts, data_only)
            with warnings.catch_warnings(action="ignore"):  # About styles that it does not keep.
                reader.read()
            books.append(stack.enter_context(closing(reader.wb)))
        size = path.stat().st_size
        yield books[0], books[1], lambda: first.tell() / size


class _Texts:
    """The table of texts, end to end in a file that moves to the disk when it grows large."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._starts = file, array("q", [0])

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, place: int) -> str | LongText:
        if place < 0:
            raise IndexError(place)
        start = self._starts[place]
        if (size := self._starts[place + 1] - start) > SHORT_TEXT_BYTES:
            return LongText(self._file, start, size)
        self._file.seek(start)
        return self._file.read(size).decode()

    def load(self, source: IO[bytes]) -> None:
        events = iterparse(source, ("start", "end"))
        _, root = next(events)
        for event, node in events:
            if event == "end" and node.tag == TEXT_TAG:
                text = Text.from_tree(node).content.replace("x005F_", "")  # As openpyxl reads it.
                self._starts.append(self._starts[-1] + self._file.write(text.encode()))
                root.clear()


class _Reader(ExcelReader):  # type: ignore[misc]
    def __init__(self, file: IO[bytes], texts: _Texts, data_only: bool) -> None:
        super().__init__(file, read_only=True, data_only=data_only)
        self.shared_strings = texts

    def read_strings(self) -> None:
        if not self.shared_strings and (table := self.package.find(SHARED_STRINGS)) is not None:
            with self.archive.open(table.PartName[1:]) as source:
                self.shared_strings.load(source)
