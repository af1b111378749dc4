"""Read the target column, and work out the task."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from clearsum.arrays import Floats
from clearsum.cells.frame import Frame
from clearsum.cells.levels import distinct_cells, read_level
from clearsum.cells.numbers import read_numbers
from clearsum.cells.spellings import choose_spellings
from clearsum.cells.text import NameMatcher, cell_text, loose_name
from clearsum.core.tasks import Label, Task
from clearsum.errors import ClearsumError, InputError, quote
from clearsum.review.outcomes import read_amounts
from clearsum_training.prepare.column_kinds import FEWEST_CLASS_ROWS, column_kind, may_be_levels

MOST_CLASSES = 100
MOST_INFERRED_CLASSES = 10
# The tail of a count thins out by degrees. A stray has this many times fewer rows than any class.
STRAY_RATIO = 20


@dataclass(frozen=True)
class Target:
    """`values` holds numbers, or places in `labels`."""

    task: Task
    values: Floats
    labels: tuple[Label, ...] = ()


def read_target(
    frame: Frame, name: str, task: Task | None, positive: str | None, as_given: bool
) -> Target:
    """With `as_given`, each value is a class however scarce it is, as scikit-learn expects."""
    task = task or _infer_task(frame, name)
    if positive is not None and task != "binary":
        raise ClearsumError(f"--positive needs a binary task, and this one is {task}")
    if task not in ("binary", "multiclass"):
        return Target(task, _read_amounts(frame, name, task))

    labels, classes = _read_classes(frame, name, as_given)
    if (len(labels) == 2) != (task == "binary"):
        shown = ", ".join(map(quote, labels[:5]))
        raise ClearsumError(
            f"the task is {task}, but the target {quote(name)} has {len(labels)} classes: {shown}"
        )
    if positive is not None:
        spellings = [read_level(label) or "" for label in labels]
        found = NameMatcher(spellings).candidates(positive)
        if not found:
            raise ClearsumError(
                f"the positive class {quote(positive)} is neither {quote(labels[0])} nor "
                f"{quote(labels[1])}"
            )
        if found[0] == spellings[0]:
            labels, classes = labels[::-1], 1 - classes
    return Target(task, classes, tuple(labels))


def _infer_task(frame: Frame, name: str) -> Task:
    cells, _ = distinct_cells(frame, name)
    keys: set[str] = set()
    for cell in cells:
        keys.add(loose_name(read_level(cell) or ""))
        if len(keys) > 2:  # An amount may have millions more.
            break
    else:
        return "binary"
    kind = column_kind(frame, name)
    if kind != "numbers" and (kind != "codes" or len(cells) <= MOST_CLASSES):
        return "multiclass"
    try:
        amounts = _read_amounts(frame, name)
    except InputError as error:
        if not may_be_levels(frame, name):
            raise
        advice = "If the target holds classes, pass --task multiclass."
        raise InputError(error.problems, advice) from None
    numbers, places, counts = np.unique(amounts, return_inverse=True, return_counts=True)
    is_common = counts >= FEWEST_CLASS_ROWS
    classes, class_rows, stray_rows = (
        numbers[is_common],
        counts[is_common],
        counts[~is_common].sum(),
    )
    if not 2 <= len(classes) <= MOST_INFERRED_CLASSES or (classes != classes.round()).any():
        return "regression"
    if read_numbers(frame, name).unit:  # Money is an amount, however few sums occur.
        return "regression"
    if not stray_rows:
        return "multiclass"
    if STRAY_RATIO * stray_rows > (class_rows.sum() if len(classes) == 2 else class_rows.min()):
        return "regression"
    cause = f"is a stray value, where nearly all are {' or '.join(f'{each:g}' for each in classes)}"
    raise InputError(
        frame.problems(~is_common[places], name, lambda cell: f"{quote(cell)} {cause}"),
        "Correct or empty these cells. If the target is an amount, pass --task regression, or "
        "--task poisson for a count.",
    )


def _read_amounts(frame: Frame, name: str, task: Task = "regression") -> Floats:
    amounts = read_amounts(frame, name, task)
    if np.ptp(amounts) == 0:
        raise ClearsumError(f"the target {quote(name)} has one value only: {amounts[0]:g}")
    return amounts


def _read_classes(frame: Frame, name: str, as_given: bool) -> tuple[list[Label], Floats]:
    cells, places = distinct_cells(frame, name)
    levels = [read_level(cell) or "" for cell in cells]
    spellings: dict[str, Label] = {}
    counts: Counter[str] = Counter()
    for level, cell, rows in zip(levels, cells, np.bincount(places).tolist(), strict=True):
        label = cell if isinstance(cell, bool | int | float) else str(cell_text(cell)).strip()
        spellings.setdefault(level, label)
        counts[level] += rows
    if not as_given:
        chosen = choose_spellings(counts)
        levels = [chosen[level] for level in levels]
        spellings = {level: spellings.get(level, level) for level in levels}
    if len(spellings) == 1:
        raise ClearsumError(f"the target {quote(name)} has one class only: {quote(levels[0])}")
    if len(spellings) > MOST_CLASSES:
        raise ClearsumError(
            f"the target {quote(name)} has {len(spellings)} classes; the limit is {MOST_CLASSES}"
        )
    by_loose_name: dict[str, str] = {}
    for level in spellings:
        if (other := by_loose_name.setdefault(loose_name(level), level)) != level:
            raise ClearsumError(
                f"the target {quote(name)} spells one class as {quote(other)} and as {quote(level)}"
            )

    order = sorted(spellings, key=_sort_key)
    classes = np.array([order.index(level) for level in levels])[places]
    if (scarce := np.bincount(classes)[classes] < FEWEST_CLASS_ROWS).any() and not as_given:
        cause = f"is a class with fewer than {FEWEST_CLASS_ROWS} rows"
        raise InputError(frame.problems(scarce, name, lambda cell: f"{quote(cell)} {cause}"))
    labels = [spellings[level] for level in order]
    # Whole numbers are the same labels in a CSV file as in a typed column.
    if all(isinstance(label, str) and _is_whole_number(label) for label in labels):
        labels = [int(label) for label in labels]
    return labels, classes.astype(float)


def _is_whole_number(text: str) -> bool:
    return text.removeprefix("-").isdecimal() and len(text) < 16 and str(int(text)) == text


def _sort_key(level: str) -> tuple[float, str]:
    """Numbers sort by value, and text alphabetically whatever its case."""
    try:
        return float(level), ""
    except ValueError:
        return np.inf, level.casefold()
