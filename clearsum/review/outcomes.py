"""Read what happened to each row: for training, and to judge a model on other rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clearsum.arrays import Bools, Floats
from clearsum.cells.frame import Frame, is_number, is_text
from clearsum.cells.levels import distinct_cells, distinct_levels, read_level
from clearsum.cells.numbers import read_numbers
from clearsum.cells.text import USUALLY_MISSING, NameMatcher
from clearsum.core.tasks import LINKS, Label, Task
from clearsum.errors import InputError, quote
from clearsum.scoring.encoding import read_offset
from clearsum.scoring.offset import Offset

LARGEST_TARGET = 1e100


@dataclass(frozen=True)
class Rows:
    """`offsets` is all that is added to each score, and `log_exposures` is the exposure's part.

    Each is 0 for a model that has none.
    """

    frame: Frame
    weights: Floats
    offsets: Floats
    log_exposures: Floats


def usable_rows(
    frame: Frame,
    target: str,
    weight: str | None,
    offsets: Sequence[Offset],
    notes: list[str],
    classes: Sequence[Label] = (),
) -> Rows:
    """What is dropped is counted in `notes`. A target among `classes` is kept, even NA."""
    (target,) = frame.find([target])
    gone, markers = missing_targets(frame, target, classes)
    hint = (
        f" ({', '.join(map(quote, markers))} counts as none; rename it if it is a class)"
        if markers
        else ""
    )
    frame = _drop(frame, gone, f"have no target{hint}", notes)
    weights = np.ones(len(frame)) if weight is None else read_weights(frame, weight)
    frame, weights = _drop(frame, weights == 0, "have a weight of 0", notes), weights[weights > 0]
    return with_offsets(frame, weights, offsets)


def with_offsets(frame: Frame, weights: Floats, offsets: Sequence[Offset]) -> Rows:
    names = frame.find([each.name for each in offsets])
    read = [read_offset(frame, name, each) for name, each in zip(names, offsets, strict=True)]
    if problems := [problem for _, own in read for problem in own]:
        raise InputError(problems)
    parts = {kind: np.zeros(len(frame)) for kind in ("exposure", "offset")}
    for offset, (cells, _) in zip(offsets, read, strict=True):
        parts[offset.kind] = offset.on_score_scale(cells)
    return Rows(frame, weights, parts["exposure"] + parts["offset"], parts["exposure"])


def read_outcomes(frame: Frame, target: str, task: Task, labels: Sequence[Label]) -> Floats:
    """Return the target's amounts, or its places among `labels`."""
    (name,) = frame.find([target])
    if not labels:
        return read_amounts(frame, name, task)
    spellings = [read_level(label) or "" for label in labels]
    matcher = NameMatcher(spellings)
    cells, places = distinct_cells(frame, name)
    found = [matcher.candidates(read_level(cell) or "") for cell in cells]
    classes = np.array([spellings.index(each[0]) if each else np.nan for each in found])[places]
    cause = "is not one of the model's classes"
    if problems := frame.problems(np.isnan(classes), name, lambda cell: f"{quote(cell)} {cause}"):
        raise InputError(problems)
    return np.asarray(classes, np.float64)


def read_amounts(frame: Frame, name: str, task: Task) -> Floats:
    numbers = read_numbers(frame, name, booleans=True)
    amounts = numbers.values
    checks = [
        (np.isnan(amounts), "is not a number"),
        (np.abs(amounts) > LARGEST_TARGET, f"is beyond ±{LARGEST_TARGET:g}"),
        ((amounts < 0) & (LINKS[task] == "log"), f"is negative, which {task} does not allow"),
        ((amounts == 0) & (task == "gamma"), "is not above 0, as gamma needs; tweedie allows 0"),
    ]
    if numbers.problems:
        raise InputError(numbers.problems)
    for bad, cause in checks:
        if bad.any():
            raise InputError(frame.problems(bad, name, partial(_because, cause)))
    return amounts


def _because(cause: str, cell: object) -> str:
    return f"{quote(cell)} {cause}"


def missing_targets(frame: Frame, name: str, classes: Sequence[Label]) -> tuple[Bools, list[str]]:
    """Also return the markers that the user may have meant as a class."""
    if is_number(column := frame.readable(name)):
        return column.is_null(nan_is_null=True).to_numpy(zero_copy_only=False), []
    levels, places = distinct_levels(frame, name)
    words = pa.array(USUALLY_MISSING - {str(label).casefold() for label in classes}, levels.type)
    gone = pc.or_(levels.is_null(), pc.is_in(pc.ascii_lower(levels), words)).take(places)
    cells = column.filter(gone).unique().to_pylist() if is_text(column) else []
    markers = [cell.strip() for cell in filter(None, cells)]
    return gone.to_numpy(zero_copy_only=False), list(filter(None, markers))


def _drop(frame: Frame, rows: Bools, reason: str, notes: list[str]) -> Frame:
    if not rows.any():
        return frame
    shown = ", ".join(str(row + 1) for row in frame.row_ids[rows][:5])
    more = ", ..." if rows.sum() > 5 else ""
    notes.append(f"dropped {rows.sum()} of {len(rows)} rows, which {reason}: row {shown}{more}")
    return frame.filter(~rows)


def read_weights(frame: Frame, weight: str) -> Floats:
    (name,) = frame.find([weight])
    numbers = read_numbers(frame, name)
    problems = numbers.problems or frame.problems(
        ~(numbers.values >= 0), name, lambda cell: f"a weight must be 0 or more, not {quote(cell)}"
    )
    if problems:
        raise InputError(problems)
    return numbers.values
