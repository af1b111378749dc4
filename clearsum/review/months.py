"""Follow an export of the decision log through time."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clearsum.arrays import Bools
from clearsum.cells.frame import Frame
from clearsum.cells.levels import distinct_cells, read_level
from clearsum.cells.text import loose_name
from clearsum.core.log_columns import DECISION_PREDICTION, DECISION_TIME
from clearsum.errors import InputError, quote
from clearsum.format.metadata import Metadata
from clearsum.review.calibration import Agreement, Expectation
from clearsum.review.estimates import Interval
from clearsum.review.groups import Groups
from clearsum.review.metrics import intervals_of, values_of
from clearsum.review.ranking import headline_metrics
from clearsum.review.scored import Observed, Scored

TIMES_AT_ONCE = 2**15


@dataclass(frozen=True)
class Month:
    """`declined` counts the adverse decisions as they were logged, whichever model made them."""

    month: str
    decisions: int
    declined: int | None
    outcomes: int
    metrics: dict[str, float]
    intervals: dict[str, Interval | None]
    calibration: Agreement | None


def by_month(scored: Scored, observed: Observed, expectation: Expectation) -> list[Month]:
    if DECISION_TIME not in observed.frame.names:
        return []
    months, declined = _months(observed.frame), logged_declines(observed.frame, scored.metadata)
    agreements = {each.group: each for each in expectation.by(months.only(observed.known))}
    table = []
    for place, name in enumerate(months.names):
        rows = months.places == place
        estimates = headline_metrics(scored, observed, rows & observed.known)
        table.append(
            Month(
                month=name,
                decisions=int(rows.sum()),
                declined=None if declined is None else int(declined[rows].sum()),
                outcomes=int(observed.known[rows].sum()),
                metrics=values_of(estimates),
                intervals=intervals_of(estimates),
                calibration=agreements.get(name),
            )
        )
    return table


def notes_on_outcomes(observed: Observed, metadata: Metadata) -> list[str]:
    """Say whose outcomes are absent, since they are seldom absent by chance."""
    unknown, declined = ~observed.known, logged_declines(observed.frame, metadata)
    notes = []
    if declined is not None and (count := (unknown & declined).sum()):
        notes.append(
            f"declined applicants have no outcome ({count:,} of the {declined.sum():,} here), so "
            "the figures describe those who were approved. Among them AUC, Gini and KS are lower "
            "than among all applicants, and nothing shows what a looser cut-off would do"
        )
        unknown &= ~declined
    if unknown.any():
        notes.append(
            f"{unknown.sum():,} {'more ' * bool(notes)}of the {len(observed):,} rows have no "
            "outcome; they count only in figures that need none"
        )
    return notes


def _months(frame: Frame) -> Groups:
    """Times are read a part at a time, since as text they take several times the room."""
    parts = (frame.slice(first, TIMES_AT_ONCE) for first in range(0, len(frame), TIMES_AT_ONCE))
    months = pa.chunked_array(map(_month_of_each, parts))
    names = pc.unique(months).sort()
    return Groups(names.to_pylist(), pc.index_in(months, names).to_numpy().astype(np.int64))


def _month_of_each(frame: Frame) -> pa.Array:
    times = frame.readable(DECISION_TIME)
    if pa.types.is_timestamp(times.type):  # This drops any zone, which leaves UTC.
        times = times.cast(pa.timestamp(times.type.unit))
    times = pc.utf8_trim_whitespace(times.cast(pa.string()))
    is_time = pc.match_substring_regex(times, r"^\d{4}-(0[1-9]|1[0-2])-").fill_null(False)
    cause = "is not a time as the export wrote it, such as 2026-01-31T09:30:00Z"
    bad = ~is_time.to_numpy(zero_copy_only=False)
    if problems := frame.problems(bad, DECISION_TIME, lambda cell: f"{quote(cell)} {cause}"):
        raise InputError(problems)
    return pc.utf8_slice_codeunits(times, 0, len("2026-01"))


def logged_declines(frame: Frame, metadata: Metadata) -> Bools | None:
    if metadata.task != "binary" or DECISION_PREDICTION not in frame.names:
        return None
    adverse = loose_name(read_level(metadata.labels[metadata.policy.adverse == "higher"]) or "")
    cells, places = distinct_cells(frame, DECISION_PREDICTION)
    return np.array([loose_name(read_level(cell) or "") == adverse for cell in cells])[places]
