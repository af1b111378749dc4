"""Tables, figures and notes for the terminal."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from clearsum_cli.printing.summary import printable

UNKNOWN = "-"


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"note: {printable(note)}", file=sys.stderr)


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """The first column is set to the left, and the others to the right."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    for name, *figures in cells:
        yield "  ".join([name.ljust(first), *map(str.rjust, figures, others)]).rstrip()


def by_column(columns: dict[str, list[str]]) -> Iterator[str]:
    return table(list(columns), zip(*columns.values(), strict=True))


def figure(value: float | None, sign: str = "", digits: int = 4) -> str:
    """Large amounts are written out, with no exponent."""
    if value is None:
        return UNKNOWN
    return (
        f"{value:{sign},.0f}"
        if 10**digits / 10 <= abs(value) < 1e15
        else f"{value:{sign}.{digits}g}"
    )


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.1%}"


def span(interval: tuple[float, float] | None, sign: str = "", digits: int = 3) -> str:
    if interval is None:
        return UNKNOWN
    return " to ".join(figure(end, sign, digits) for end in interval)
