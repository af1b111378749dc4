"""Work out from a file's first rows where its header is and how it writes numbers."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import filterfalse, islice, zip_longest

from clearsum.cells.frame import DecimalMark, NumberStyle
from clearsum.cells.numbers import AMBIGUOUS, plain_pattern
from clearsum.core.log_columns import DECISION_ID, DECISION_SCORE
from clearsum.errors import ClearsumError, Message, Option, quote
from clearsum.files.frames import header_advice

SEPARATORS = "\t;|,"
ROWS_EXAMINED = 2000
MOST_TITLE_ROWS = 30
MOST_HEADER_ROWS = 4

_NUMBER = re.compile(plain_pattern(".,"))


@dataclass(frozen=True)
class Header:
    """What a file's first rows say about the rest. An unnamed column has an empty name.

    `others` has, by line, the rows nearby that could be the header instead.
    """

    separator: str
    lines_before_data: int
    names: list[str]
    style: NumberStyle
    others: dict[int, list[str]]


@dataclass(frozen=True)
class Row:
    line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def detect_header(head: str, is_whole_file: bool, header_line: int | None) -> Header:
    if 0 < head.count("\0") < len(head) / 10:  # In UTF-16, about every other byte is one.
        line = head.count("\n", 0, head.index("\0")) + 1
        raise ClearsumError(f"line {line} holds a NUL character, which is not text; remove it")
    if "\0" in head:
        advice = Option("encoding", "utf-16")
        raise ClearsumError(Message("it is not UTF-8 text; if it is UTF-16, pass ", advice))
    # An export of the log shows its separator, and callers' text must have no say in it.
    export = re.match(f'"?{DECISION_ID}"?([{SEPARATORS}])', head)
    marks = export[1] if export else SEPARATORS
    readings = {each: _split(head, each, is_whole_file, header_line or 1) for each in marks}
    separator = max(marks, key=lambda each: _regularity(readings[each]))
    return read_header(readings[separator], separator, header_line)


def read_header(rows: list[Row], separator: str, header_line: int | None) -> Header:
    """`rows` are the first that hold anything, from `header_line` on if the user named one."""
    if header_line and (not rows or rows[0].line != header_line):
        advice = Option("header-row", str(header_line))
        raise ClearsumError(Message(advice, " names a line that is empty or beyond the first rows"))
    if not rows:
        raise ClearsumError("it is empty")

    place = 0 if header_line else _find_header(rows)
    header_row, body = rows[place], rows[place + 1 :]
    numbers = [cell for cell in header_row.filled if _NUMBER.match(cell)]
    if numbers and not header_line and _resembles(header_row, body):
        raise ClearsumError(
            Message(
                f"its first row holds values such as {quote(numbers[0])}; it needs a header that "
                "names the columns. ",
                header_advice(header_row.line),
            )
        )
    names = header_row.cells
    while not names[-1]:  # A trailing separator.
        names = names[:-1]
    others = {
        row.line: row.filled
        for row in rows[: place + MOST_HEADER_ROWS]
        if row is not header_row and len(set(row.filled)) > len(names) / 2
        if not any(map(_NUMBER.match, row.filled))
    }
    style = _number_style(body, names, separator)
    return Header(separator, header_row.last_line, names, style, others)


def _split(head: str, separator: str, is_whole_file: bool, first_line: int) -> list[Row]:
    """Python's reader is used here, since Arrow's needs to be told the number of columns."""
    lines = islice(io.StringIO(head, newline=""), first_line - 1, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows: list[Row] = []
    try:
        for cells in islice(reader, ROWS_EXAMINED):
            line = rows[-1].last_line + 1 if rows else first_line
            rows.append(Row(line, first_line - 1 + reader.line_num, list(map(str.strip, cells))))
    except csv.Error:
        # The rows before a very long cell are enough. The wrong separator can make one, too.
        return [row for row in rows if row.filled]
    complete = rows if is_whole_file or len(rows) == 1 else rows[:-1]
    return [row for row in complete if row.filled]


def _usual_width(rows: list[Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width))


def _regularity(rows: list[Row]) -> tuple[float, int, int]:
    """Rate a separator by how many rows it cuts into the usual number of fields, if over one."""
    if not rows or (width := _usual_width(rows)) == 1:
        return 0, 0, 0
    header_row, *body = rows[_find_header(rows) :]
    if (
        len(header_row.cells) < width - 1
        or sum(map(bool, map(_NUMBER.match, header_row.cells))) > width / 2
    ):
        return 0.1, 0, width  # Only the data is cut, as by decimal commas.
    share = sum(len(row.cells) == width for row in rows) / len(rows)
    # A mark within the data can be as regular, but it loses a row, which it takes for the header.
    return round(share, 1), sum(1 if len(row.cells) == width else -1 for row in body), width


def _find_header(rows: list[Row]) -> int:
    """Skip titles and notes: rows that fill few of the columns that the data uses."""
    width = _usual_width(rows)
    used = len({place for row in rows for place, cell in enumerate(row.cells[:width]) if cell})
    for place, row in enumerate(rows[:MOST_TITLE_ROWS]):
        if len(row.filled) > used / 2 and len(row.cells) >= width - 1:
            return place
    return 0


def _resembles(header_row: Row, body: list[Row]) -> bool:
    """Say whether the header looks like one more row of data. Names may be 0, 1, 2 or years."""
    numeric = [place for place, cell in enumerate(header_row.cells) if _NUMBER.match(cell)]
    numbers = [float(header_row.cells[place].replace(",", ".")) for place in numeric]
    if len(numbers) > 1 and numbers == [numbers[0] + step for step in range(len(numbers))]:
        return False
    below = body[0].cells if body else header_row.cells
    numeric_below = [place for place, cell in enumerate(below) if _NUMBER.match(cell)]
    return set(numeric_below) <= set(numeric)


def _number_style(body: list[Row], names: list[str], separator: str) -> NumberStyle:
    """Take the decimal mark from cells such as 12,5 or 0.25, which can be read in only one way."""
    showing: dict[str, set[str]] = {".": set(), ",": set()}
    marks: Counter[str] = Counter()
    for name, column in zip(
        names, zip_longest(*(row.cells for row in body), fillvalue=""), strict=False
    ):
        numbers = list(filter(_NUMBER.match, column))
        if 2 * len(numbers) > sum(map(bool, column)):
            clear = list(filterfalse(re.compile(AMBIGUOUS).match, numbers))
            for mark in showing:
                if count := sum(mark in cell for cell in clear):
                    marks[mark] += count
                    showing[mark].add(name)
    decimal: DecimalMark = "," if marks[","] > marks["."] else "."
    # In an export of the log, callers' text may look like numbers, but the scores are sure to be.
    scored = [mark for mark, own in showing.items() if any(DECISION_SCORE in each for each in own)]
    if DECISION_ID in names and scored:
        return NumberStyle("," if "," in scored else ".")
    # Where the mark is not the usual one for the separator, the evidence could be a version number
    # or a list. Then each column has to show the mark itself.
    is_usual = (decimal == ",") == (separator == ";")
    has_grounds = marks[decimal] > 0 or separator == "," or len(names) == 1
    doubtful = set() if is_usual and has_grounds else set(names) - showing[decimal]
    return NumberStyle(decimal, doubtful=frozenset(doubtful))
