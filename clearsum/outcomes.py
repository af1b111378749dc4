"""Read what happened to each row: for training, and to judge a model on other rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np

from clearsum.arrays import Bools, Floats
from clearsum.data.cells import USUALLY_MISSING, NameMatcher
from clearsum.data.levels import distinct_cells, read_level
from clearsum.data.numbers import read_numbers
from clearsum.data.table import Table
from clearsum.errors import InputError, quote
from clearsum.format.metadata import LINKS, Label, Task
from clearsum.offset import Offset

LARGEST_TARGET = 1e100


@dataclass(frozen=True)
class Rows:
    """`offsets` are on the score's scale, and 0 for a model that has none."""

    table: Table
    weights: Floats
    offsets: Floats


def usable_rows(
    table: Table, target: str, weight: str | None, offset: Offset | None, notes: list[str]
) -> Rows:
    """What is dropped is counted in `notes`."""
    (target,) = table.find([target])
    gone, markers = _missing_targets(table, target)
    hint = f" ({', '.join(map(quote, markers))} counts as none)" if markers else ""
    table = _drop(table, gone, f"have no target{hint}", notes)
    weights = np.ones(len(table)) if weight is None else _read_weights(table, weight)
    table, weights = _drop(table, weights == 0, "have a weight of 0", notes), weights[weights > 0]
    if offset is None:
        return Rows(table, weights, np.zeros(len(table)))
    (name,) = table.find([offset.name])
    numbers = read_numbers(table, name)
    invalid = table.problems(~offset.is_valid(numbers.values), name, offset.why_invalid)
    if problems := numbers.problems or invalid:
        raise InputError(problems)
    return Rows(table, weights, offset.on_score_scale(numbers.values))


def read_outcomes(table: Table, target: str, task: Task, labels: Sequence[Label]) -> Floats:
    """Return the target's amounts, or its places among `labels`."""
    (name,) = table.find([target])
    if not labels:
        return read_amounts(table, name, task)
    spellings = [read_level(label) or "" for label in labels]
    matcher = NameMatcher(spellings)
    cells, places = distinct_cells(table, name)
    found = [matcher.candidates(read_level(cell) or "") for cell in cells]
    classes = np.array([spellings.index(each[0]) if each else np.nan for each in found])[places]
    cause = "is not one of the model's classes"
    if problems := table.problems(np.isnan(classes), name, lambda cell: f"{quote(cell)} {cause}"):
        raise InputError(problems)
    return np.asarray(classes, np.float64)


def read_amounts(table: Table, name: str, task: Task) -> Floats:
    numbers = read_numbers(table, name, booleans=True)
    amounts = numbers.values
    checks = [
        (np.isnan(amounts), "is not a number"),
        (np.abs(amounts) > LARGEST_TARGET, f"is beyond ±{LARGEST_TARGET:g}"),
        ((amounts < 0) & (LINKS[task] == "log"), f"is negative, which {task} does not allow"),
        ((amounts == 0) & (task == "gamma"), "is not above 0, as gamma needs; tweedie allows 0"),
    ]
    if numbers.problems:
        raise InputError(numbers.problems, "If the target holds classes, pass --task multiclass.")
    for bad, cause in checks:
        if bad.any():
            raise InputError(table.problems(bad, name, partial(_because, cause)))
    return amounts


def _because(cause: str, cell: object) -> str:
    return f"{quote(cell)} {cause}"


def _missing_targets(table: Table, name: str) -> tuple[Bools, list[str]]:
    """Also return the markers that the user may have meant as a class."""
    cells, places = distinct_cells(table, name)
    levels = [read_level(cell) for cell in cells]
    gone = [level is None or level.casefold() in USUALLY_MISSING for level in levels]
    return np.array(gone, bool)[places], list(filter(None, compress(levels, gone)))


def _drop(table: Table, rows: Bools, reason: str, notes: list[str]) -> Table:
    if not rows.any():
        return table
    shown = ", ".join(str(row + 1) for row in table.row_ids[rows][:5])
    more = ", ..." if rows.sum() > 5 else ""
    notes.append(f"dropped {rows.sum()} of {len(rows)} rows, which {reason}: row {shown}{more}")
    return table.filter(~rows)


def _read_weights(table: Table, weight: str) -> Floats:
    (name,) = table.find([weight])
    numbers = read_numbers(table, name)
    problems = numbers.problems or table.problems(
        ~(numbers.values >= 0), name, lambda cell: f"a weight must be 0 or more, not {quote(cell)}"
    )
    if problems:
        raise InputError(problems)
    return numbers.values
