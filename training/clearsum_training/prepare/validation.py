"""Read the column that says which rows belong together, or in what order they came."""

import re
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from clearsum.arrays import Floats
from clearsum.cells.frame import Frame
from clearsum.cells.levels import distinct_cells, read_level
from clearsum.cells.numbers import read_numbers
from clearsum.cells.text import loose_name
from clearsum.errors import ClearsumError, InputError, quote
from clearsum_training.options import Options
from clearsum_training.prepare.column_kinds import column_kind
from clearsum_training.specification import Validation

FEWEST_GROUPS = 16
ISO = "ISO 8601"
# After every separator has become a space.
DATE_FORMS = [
    *("%Y %m %d", "%Y %m", "%m %Y", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y"),
    *(form.replace("%b", month) for month in ("%b", "%B") for form in ("%d %b %Y", "%d %b %y")),
    *("%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y"),
]
# As numbers, 03.2021, 2021.10 and 31012021 would be out of order.
_MONTH, _YEAR = "(0?[1-9]|1[0-2])", "(19|20)[0-9]{2}"
DATE_LIKE_NUMBER = re.compile(rf"{_MONTH}\.{_YEAR}|{_YEAR}\.{_MONTH}|[0-9]{{1,4}}{_YEAR}")
CLOCK_FORMS = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]


def read_validation(frame: Frame, options: Options) -> Validation:
    if options.group is not None:
        return Validation("group", _read_groups(frame, options.group, options.bags))
    if options.time is not None:
        times = _read_times(frame, options.time)
        if np.mean(times == times.max()) > 0.5:
            raise ClearsumError(f"most rows share the latest time in {quote(options.time)}")
        return Validation("time", times)
    return Validation()


def _levels(frame: Frame, name: str) -> tuple[list[str], np.ndarray]:
    cells, places = distinct_cells(frame, name)
    levels = [read_level(cell) or "" for cell in cells]
    missing = np.array([not level for level in levels])[places]
    if problems := frame.problems(missing, name, lambda _: "is missing, and validation needs it"):
        raise InputError(problems)
    return levels, places


def _read_groups(frame: Frame, name: str, bags: int) -> Floats:
    levels, places = _levels(frame, name)
    distinct, groups = np.unique([loose_name(level) for level in levels], return_inverse=True)
    if len(distinct) < (fewest := max(FEWEST_GROUPS, 2 * bags)):
        raise ClearsumError(
            f"validation by group needs {fewest} groups, and {quote(name)} has {len(distinct)}"
        )
    return np.asarray(groups[places], np.float64)


def _read_times(frame: Frame, name: str) -> Floats:
    """Return numbers in the order of the times."""
    column = frame.column(name)
    levels, places = _levels(frame, name)
    if pa.types.is_temporal(column.type):
        return np.asarray(column.to_numpy(zero_copy_only=False).astype("datetime64[us]"), float)
    are_dates = np.mean([bool(DATE_LIKE_NUMBER.fullmatch(level)) for level in levels]) > 0.5
    if column_kind(frame, name) == "numbers" and not are_dates:
        numbers = read_numbers(frame, name)
        unread = frame.problems(np.isnan(numbers.values), name, lambda _: "is not a time")
        if problems := numbers.problems or unread:
            raise InputError(problems)
        return numbers.values

    year_first = ["%y %m %d"] if "-" in levels[0] else []
    forms = [
        form for form in (ISO, *DATE_FORMS, *year_first) if not np.isnan(_seconds(levels[0], form))
    ]
    readings = [np.array([_seconds(level, form) for level in levels]) for form in forms or [ISO]]
    whole = [each for each in readings if not np.isnan(each).any()]
    if not whole:
        unread_rows = np.isnan(min(readings, key=lambda each: np.isnan(each).sum()))[places]
        cause = "is not a date in the same form as the others; write dates as 2024-12-31"
        raise InputError(frame.problems(unread_rows, name, lambda cell: f"{quote(cell)} {cause}"))
    if any((np.argsort(each) != np.argsort(whole[0])).any() for each in whole):
        raise ClearsumError(
            f"the dates in {quote(name)} could be read in more than one order; write them as "
            "2024-12-31"
        )
    return np.asarray(whole[0][places])


def _seconds(text: str, form: str) -> float:
    """Return NaN if the text is not in that form. A time with no zone is taken as UTC."""
    spaced = " ".join(re.split(r"[-/.,\s]+", text))
    for clock in [""] if form == ISO else CLOCK_FORMS:
        try:
            moment = (
                datetime.fromisoformat(text)
                if form == ISO
                else datetime.strptime(spaced, form + clock)
            )
        except ValueError:
            continue
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return np.nan
