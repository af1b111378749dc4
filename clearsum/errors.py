"""Errors that a user can act on. Anything else that is raised is a fault in Clearsum."""

import difflib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

PROBLEMS_SHOWN = 5
QUOTED_CHARACTERS = 60


class Option(NamedTuple):
    """An option that a message advises. The command and the service write it differently."""

    name: str
    value: str = ""

    def as_flag(self) -> str:
        return f"--{self.name} {self.value}".strip()


class Message(str):
    """Text that remembers which options it advises. As a string, it writes them as flags.

    An f-string would forget them, so lengthen a message with `Message("cannot read it: ", other)`.
    """

    pieces: list[str | Option]

    def __new__(cls, *pieces: str | Option) -> Self:
        text = (each.as_flag() if isinstance(each, Option) else each for each in pieces)
        message = super().__new__(cls, "".join(text))
        message.pieces = []
        for piece in pieces:
            message.pieces += piece.pieces if isinstance(piece, Message) else [piece]
        return message

    def advises(self, name: str) -> bool:
        return any(isinstance(each, Option) and each.name == name for each in self.pieces)

    def worded(self, write: Callable[[Option], str]) -> str:
        """Return the text, with each option as `write` gives it."""
        return "".join(write(each) if isinstance(each, Option) else each for each in self.pieces)


class ClearsumError(ValueError):
    """Bad input, options or files. The message names the cause, and needs no traceback.

    Every error that a user can act on is one of these, so catching it catches them all.
    """

    @property
    def message(self) -> Message:
        """The error's text, for a caller that writes options in its own way."""
        return Message(*self.args)


class ModelFileError(ClearsumError):
    """A file that cannot be used as a model: damaged, not Clearsum's, or of a later release."""


@dataclass(frozen=True)
class Problem:
    """One bad cell, or with no `row`, a bad column. `row` counts from 0, and `line` from 1."""

    row: int | None
    column: str
    cause: str
    line: int | None = None

    def __str__(self) -> str:
        return str(self.message)

    @property
    def message(self) -> Message:
        row = "" if self.row is None else f"row {self.row + 1}"
        line = "" if self.line is None else f" (line {self.line})"
        return Message(f"{row}{line}{', ' if row else ''}column {quote(self.column)}: ", self.cause)


class InputError(ClearsumError):
    """Cells that cannot be read, or columns that are absent.

    Attributes
    ----------
    problems : tuple
        Each has `column`, `cause`, `row` (from 0, or None for a whole column) and, for a text
        file, `line` (from 1). Of a frame, only the first few bad cells of each column are listed.
    """

    def __init__(self, problems: Sequence[Problem], advice: str = "") -> None:
        super().__init__(problems, advice)
        self.problems = tuple(problems)
        self.advice = advice

    def __str__(self) -> str:
        return str(self.message)

    @property
    def message(self) -> Message:
        # Each column's first problem is shown before any column's second.
        firsts: dict[str, int] = {}
        for place, problem in enumerate(self.problems):
            firsts.setdefault(problem.column, place)
        places = list(dict.fromkeys([*firsts.values(), *range(len(self.problems))]))
        lines: list[str] = [self.problems[each].message for each in sorted(places[:PROBLEMS_SHOWN])]
        if len(self.problems) > PROBLEMS_SHOWN:
            others = ", ".join(map(quote, list(firsts)[PROBLEMS_SHOWN:]))
            lines.append("... and more" + (f", also in {others}" if others else ""))
        if self.advice:
            lines.append(self.advice)
        with_breaks = [piece for line in lines for piece in ("\n", line)]
        return Message(*with_breaks[1:])


def quote(value: object) -> str:
    """Show a user's value in a message: escaped, and cut if it is long."""
    text = repr(value)
    return text if len(text) <= QUOTED_CHARACTERS else text[:QUOTED_CHARACTERS] + "..."


def suggest(name: str, choices: Iterable[str]) -> str:
    """Return a hint to append to a message about a mistyped name, or nothing."""
    close = difflib.get_close_matches(name, list(choices), n=1)
    return f" (did you mean {quote(close[0])}?)" if close else ""
