"""Record the outcomes in a user's file or frame."""

import re
import sqlite3
from collections.abc import Iterable
from contextlib import closing

import numpy as np

from clearsum.cells.frame import Frame
from clearsum.cells.text import NameMatcher, cell_text
from clearsum.core.log_columns import DECISION_ID
from clearsum.errors import ClearsumError, InputError, Message, quote
from clearsum.review.outcomes import usable_rows

from ..reader import LogReader
from ..stores.database import LogError
from ..stores.store import Store
from .intake import Claimed, Intake, OutcomeReport, Several, Target
from .matching import Key, read_id

ROWS_AT_ONCE = 2000
# The first of each that a file has is taken. They are compared by their letters and digits alone.
ID_NAMES, REFERENCE_NAMES = (DECISION_ID, "id"), ("decision:reference", "reference")
OUTCOME = "outcome"


def record_frames(
    store: Store, frames: Iterable[Frame], several: Several, withdraw: bool
) -> OutcomeReport:
    """Nothing is recorded until every frame has been checked."""
    with (
        LogReader(store) as reader,
        closing(Intake(store, reader, several, reader.model_file)) as intake,
    ):
        try:
            rows = 0
            for frame in frames:
                for first in range(0, len(frame) or 1, ROWS_AT_ONCE):
                    _stage(intake, frame.slice(first, ROWS_AT_ONCE), rows + first, withdraw)
                rows += len(frame)
            intake.check_clashes(OUTCOME, lambda row: f"row {row + 1}")
        except InputError as error:
            advice = Message(error.advice, "\n" * bool(error.advice), "Nothing was recorded")
            raise InputError(error.problems, advice) from None
        except sqlite3.Error as error:
            raise ClearsumError(f"cannot write a temporary file: {error}") from None
        if not rows:
            raise ClearsumError("there are no rows of outcomes")
        try:
            return intake.commit(None, ROWS_AT_ONCE)
        except (LogError, KeyboardInterrupt) as error:
            raise LogError(
                f"{str(error) or 'interrupted'}\nIt stopped after recording "
                f"{intake.report.recorded:,} outcomes; send them all again to record the rest"
            ) from None


def _stage(intake: Intake, frame: Frame, first: int, withdraw: bool) -> None:
    """`first` is the place of the frame's first row among all that were sent."""
    keys = dict(enumerate(_keys(frame), first))
    matcher = NameMatcher(frame.names)
    by_target = intake.match(keys, lambda target: bool(matcher.candidates(target.name)))
    blank: set[int] = set()
    for target, claimed in by_target.items():
        if withdraw:
            intake.stage(claimed, [None] * len(claimed))
            continue
        column = _outcome_column(frame, matcher, target)
        is_named = np.zeros(len(frame), bool)
        is_named[[each.row - first for each in claimed]] = True
        known = usable_rows(frame.filter(is_named), column, None, (), [], target.labels).frame
        rows = first + np.searchsorted(frame.row_ids, known.row_ids)
        values = dict(zip(rows.tolist(), target.read(known, column), strict=True))
        given: list[Claimed] = [each for each in claimed if each.row in values]
        intake.stage(given, [values[each.row] for each in given])
        blank |= {each.row for each in claimed} - values.keys()
    intake.report.blank += len(blank)


def _keys(frame: Frame) -> list[Key]:
    """Where there are both, a row goes by its reference unless it holds a decision's id."""
    id_name, reference_name = _first_of(frame, ID_NAMES), _first_of(frame, REFERENCE_NAMES)
    if id_name is None and reference_name is None:
        advice = "Name the decisions in a column decision_id, or by your own ids in one reference"
        raise _absent(frame, "decision_id", advice)
    ids, references = _texts(frame, id_name), _texts(frame, reference_name)
    return [
        Key("decision_id", own)
        if reference_name is None or read_id(own) or (own and not reference)
        else Key("reference", reference)
        for own, reference in zip(ids, references, strict=True)
    ]


def _first_of(frame: Frame, names: Iterable[str]) -> str | None:
    def bare(name: str) -> str:
        return re.sub(r"[\W_]", "", name).casefold()

    for name in names:
        found = [each for each in frame.names if bare(each) == bare(name)]
        if len(found) > 1 and name not in found:
            raise ClearsumError(f"{' and '.join(map(quote, found))} both name decisions; keep one")
        if found:
            return frame.find([name if name in found else found[0]])[0]
    return None


def _texts(frame: Frame, name: str | None) -> list[str]:
    if name is None:
        return [""] * len(frame)
    return [cell_text(cell) or "" for cell in frame.readable(name).to_pylist()]


def _outcome_column(frame: Frame, matcher: NameMatcher, target: Target) -> str:
    own = matcher.candidates(target.name)
    plain = [each for each in matcher.candidates(OUTCOME) if each not in own]
    if own and plain and not NameMatcher([*target.inputs]).candidates(OUTCOME):
        both = f"{quote(own[0])} and {quote(plain[0])}"
        raise ClearsumError(f"the columns {both} could each hold the outcomes; keep one")
    if not (own or plain):
        advice = f"Name the column of outcomes {quote(target.name)}, as the model does, or outcome"
        raise _absent(frame, target.name, advice)
    return frame.find([target.name if own else OUTCOME])[0]


def _absent(frame: Frame, name: str, advice: str) -> InputError:
    """The frame's own error may suggest a name, or another line for the header."""
    try:
        frame.find([name])
    except InputError as error:
        return InputError(error.problems, error.advice or advice)
    raise AssertionError("the column is there")
