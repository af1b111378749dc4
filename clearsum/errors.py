"""Errors that a user can act on. Anything else that is raised is a fault in Clearsum."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

PROBLEMS_SHOWN = 5
QUOTED_CHARACTERS = 60


class ClearsumError(ValueError):
    """Bad input, options or files. The message names the cause, and needs no traceback.

    Every error that a user can act on is one of these, so catching it catches them all.
    """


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
        row = "" if self.row is None else f"row {self.row + 1}"
        line = "" if self.line is None else f" (line {self.line})"
        return f"{row}{line}{', ' if row else ''}column {quote(self.column)}: {self.cause}"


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
        lines = [str(problem) for problem in self.problems[:PROBLEMS_SHOWN]]
        if len(self.problems) > PROBLEMS_SHOWN:
            lines.append("... and more")
        return "\n".join([*lines, self.advice]).strip()


def quote(value: object) -> str:
    """Show a user's value in a message: escaped, and cut if it is long."""
    text = repr(value)
    return text if len(text) <= QUOTED_CHARACTERS else text[:QUOTED_CHARACTERS] + "..."


def suggest(name: str, choices: Iterable[str]) -> str:
    """Return a hint to append to a message about a mistyped name, or nothing."""
    close = difflib.get_close_matches(name, list(choices), n=1)
    return f" (did you mean {quote(close[0])}?)" if close else ""
