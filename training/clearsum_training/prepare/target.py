"""Read the target column, and work out the task."""

from dataclasses import dataclass

import numpy as np

from clearsum.arrays import Floats
from clearsum.cells.frame import Frame
from clearsum.cells.levels import distinct_cells, read_level
from clearsum.cells.text import NameMatcher, loose_name
from clearsum.core.tasks import Label, Task
from clearsum.errors import ClearsumError, InputError, quote
from clearsum.review.outcomes import read_amounts
from clearsum_training.prepare.column_kinds import holds_numbers

MOST_CLASSES = 100
MOST_INFERRED_CLASSES = 10
FEWEST_CLASS_ROWS = 3


@dataclass(frozen=True)
class Target:
    """`values` holds numbers, or places in `labels`."""

    task: Task
    values: Floats
    labels: tuple[Label, ...] = ()


def read_target(
    frame: Frame, name: str, task: Task | None, positive: str | None, allow_scarce: bool
) -> Target:
    task = task or _infer_task(frame, name)
    if positive is not None and task != "binary":
        raise ClearsumError(f"--positive needs a binary task, and this one is {task}")
    if task not in ("binary", "multiclass"):
        return Target(task, _read_amounts(frame, name, task))

    labels, classes = _read_classes(frame, name, allow_scarce)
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
    if len({loose_name(read_level(cell) or "") for cell in cells}) <= 2:
        return "binary"
    if not holds_numbers(frame, name):
        return "multiclass"
    numbers, counts = np.unique(_read_amounts(frame, name), return_counts=True)
    are_codes = len(numbers) <= MOST_INFERRED_CLASSES and (numbers == numbers.round()).all()
    return "multiclass" if are_codes and counts.min() >= FEWEST_CLASS_ROWS else "regression"


def _read_amounts(frame: Frame, name: str, task: Task = "regression") -> Floats:
    amounts = read_amounts(frame, name, task)
    if np.ptp(amounts) == 0:
        raise ClearsumError(f"the target {quote(name)} has one value only: {amounts[0]:g}")
    return amounts


def _read_classes(frame: Frame, name: str, allow_scarce: bool) -> tuple[list[Label], Floats]:
    cells, places = distinct_cells(frame, name)
    levels = [read_level(cell) or "" for cell in cells]
    spellings: dict[str, Label] = {}
    for level, cell in zip(levels, cells, strict=True):
        is_typed = isinstance(cell, bool | int | float)
        spellings.setdefault(level, cell if is_typed else str(cell).strip())  # type: ignore[arg-type]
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
    if (scarce := np.bincount(classes)[classes] < FEWEST_CLASS_ROWS).any() and not allow_scarce:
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
