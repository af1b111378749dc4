"""Read a column of text as dates. The whole column settles the order of day, month and year.

dateutil reads each date, but it judges one cell at a time: asked for the day first, it reads
01/13/2024 with the month first and says nothing. So a reading counts only if it has the order that
was asked for, and a column that two orders would sort differently is refused.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

import numpy as np
from dateutil import parser

from clearsum.arrays import Floats, Ints
from clearsum.cells.frame import Frame
from clearsum.errors import ClearsumError, InputError, quote

# Enough to tell that a column holds dates, where they need not be read.
_MONTH_NAME = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE_LIKE = (
    r"(?i)^([0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}|[0-9]{1,2}[-/.][0-9]{1,2}[-/.]([0-9]{2}){1,2}"
    rf"|[0-9]{{1,2}}\.?[- ]{_MONTH_NAME}[-, ]+[0-9]{{2,4}}"
    rf"|{_MONTH_NAME}\.? [0-9]{{1,2}},? [0-9]{{4}}"
    r"|[0-9]{4}-(0[1-9]|1[0-2]))([T ].*)?$"
)
_MONTH, _YEAR = "(0?[1-9]|1[0-2])", "(19|20)[0-9]{2}"
_DATE_IN_DIGITS = re.compile(rf"{_MONTH}\.{_YEAR}|{_YEAR}\.{_MONTH}|[0-9]{{1,4}}{_YEAR}")

_SEPARATORS = re.compile(r"[-/.,\s]+")
_CLOCK = re.compile(r"(?i) (\d\d?:\d\d?(?::\d\d?)?(?: [ap]m)?)$")
# Supplies what a text leaves out: a month stands for its first day, and a day for its midnight.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

# Each names a date's fields from left to right, by the initials of day, month and year.
ORDERS = ("dmy", "mdy", "ymd", "ym", "my")


class _Form(NamedTuple):
    """What the dates of one column must have in common, besides their order."""

    year_digits: int
    names_the_month: bool


class _FixedCenturies(parser.parserinfo):
    """Reads two-digit years as 1969 to 2068, as POSIX does. dateutil's own span moves each year."""

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year if century_specified else 1969 + (year - 1969) % 100


_CALENDAR = _FixedCenturies()


def are_dates_in_digits(texts: Sequence[str]) -> bool:
    """Most are like 03.2021, 2021.10 or 31012021, which would be out of order as numbers."""
    return sum(bool(_DATE_IN_DIGITS.fullmatch(text)) for text in texts) > len(texts) / 2


def read_dates(frame: Frame, name: str, texts: Sequence[str], places: Ints) -> Floats:
    """Return each row's time in seconds since 1970. A time with no zone is taken as UTC.

    `texts` are the column's distinct cells, and `places` has each row's place among them.
    """
    readings = list(_readings(texts)) or [np.array([_iso_seconds(text) for text in texts])]
    whole = [each for each in readings if not np.isnan(each).any()]
    if not whole:
        unread = np.isnan(min(readings, key=lambda each: np.isnan(each).sum()))[places]
        cause = "is not a date in the same form as the others; write dates as 2024-12-31"
        raise InputError(frame.problems(unread, name, lambda cell: f"{quote(cell)} {cause}"))
    if any((np.argsort(each) != np.argsort(whole[0])).any() for each in whole):
        raise ClearsumError(
            f"the dates in {quote(name)} could be read in more than one order; write them as "
            "2024-12-31"
        )
    return whole[0][places]


def _readings(texts: Sequence[str]) -> Iterator[Floats]:
    """Yield the seconds for each form that the first text can have, with NaN where one differs."""
    if not np.isnan(_iso_seconds(texts[0])):
        yield (seconds := np.array([_iso_seconds(text) for text in texts]))
        if not np.isnan(seconds).any():
            return  # The standard leaves no doubt about the order.

    # Timestamps share far fewer days and times of day, so each of those is read only once.
    days, clocks = zip(*map(_day_and_clock, texts), strict=True)
    since_midnight = np.array(list(map(cache(_clock_seconds), clocks)))
    for order in ORDERS:
        form = _form(days[0], order)
        # A year of two digits comes first only in the manner of ISO 8601, as in 24-12-31.
        if not form or (order == "ymd" and form.year_digits == 2 and "-" not in texts[0]):
            continue
        if not np.isnan(_day_seconds(days[0], order) + since_midnight[0]):
            read = {day: _day_seconds(day, order) for day in set(days) if _form(day, order) == form}
            yield np.array([read.get(day, np.nan) for day in days]) + since_midnight


def _day_and_clock(text: str) -> tuple[str, str]:
    """Cut 31.12.2024, 9:30 into `31 12 2024` and `9:30`. The clock may be empty."""
    day, clock, *_ = *_CLOCK.split(_SEPARATORS.sub(" ", text)), ""
    return day, clock


def _form(day: str, order: str) -> _Form | None:
    """Return None if the fields cannot be in that order."""
    if len(fields := day.split(" ")) != len(order):
        return None
    year, month = (fields[order.index(each)] for each in "ym")
    # A short year needs a day beside it, and 15 Jan 21 is never taken for the year 2015.
    may_be_short = "d" in order and (order != "ymd" or month.isdecimal())
    if len(year) == 4 or (len(year) == 2 and may_be_short):
        return _Form(len(year), not month.isdecimal())
    return None


def _day_seconds(day: str, order: str) -> float:
    """Return NaN unless this is a date with its fields in that order."""
    fields = day.split(" ")
    moment = _parse("/".join(fields), dayfirst=order[0] == "d", yearfirst=order[0] == "y")
    if moment is None:
        return np.nan
    for initial, field in zip(order, fields, strict=True):
        if not field.isdecimal():
            agrees = initial == "m" and _CALENDAR.month(field) == moment.month
        elif initial == "y":
            agrees = int(field) == moment.year % 10 ** len(field)
        else:
            agrees = len(field) <= 2 and int(field) == (
                moment.day if initial == "d" else moment.month
            )
        if not agrees:
            return np.nan
    return moment.timestamp()


def _clock_seconds(clock: str) -> float:
    moment = _parse(clock) if clock else _EPOCH
    return np.nan if moment is None else moment.timestamp()


def _parse(text: str, dayfirst: bool = False, yearfirst: bool = False) -> datetime | None:
    try:
        return parser.parse(
            text, _CALENDAR, default=_EPOCH, dayfirst=dayfirst, yearfirst=yearfirst, ignoretz=True
        )
    except (ValueError, OverflowError):
        return None


def _iso_seconds(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return np.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
