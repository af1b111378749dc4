"""A column of dates is read in one form, or refused."""

from datetime import UTC, datetime

import numpy as np
import pytest

from clearsum import ClearsumError, InputError
from clearsum.cells.dates import read_dates
from clearsum.cells.frame import as_frame

DAYS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%y-%m-%d", "%d.%m.%Y", "%d/%m/%y", "%m/%d/%Y", "%m-%d-%y"),
    *("%d %b %Y", "%d-%b-%y", "%d. %B %Y", "%d %B %y", "%b %d, %Y", "%B %d %Y"),
    *("%Y-%m", "%Y.%m", "%m/%Y", "%b %Y", "%B %Y"),
]
CLOCKS = ["", " %H:%M", " %H:%M:%S", ", %I:%M %p", " %I:%M:%S %p"]


def read(*texts):
    return read_dates(as_frame({"day": list(texts)}), "day", texts, np.arange(len(texts))).tolist()


@pytest.mark.parametrize("day", DAYS)
def test_each_form_gives_the_moment_that_was_written(day):
    # The first of them fits every order, so only the others can settle it.
    seconds = [1_012_608_000, *np.random.default_rng(0).integers(0, 3e9, 60).tolist()]
    for form in (day + clock for clock in CLOCKS):
        texts = [datetime.fromtimestamp(each, UTC).strftime(form) for each in seconds]
        written = [datetime.strptime(each, form).replace(tzinfo=UTC).timestamp() for each in texts]
        assert read(*texts) == written


def test_zones_count():
    assert read("1970-01-01T03:00+02:00", "1970-01-01T02:00Z", "1970-01-02") == [3600, 7200, 86400]


def test_the_years_that_stand_for_never_and_always_stay_at_the_ends():
    assert np.argsort(read("31/12/9999", "01/01/0001", "13/01/1970")).tolist() == [1, 2, 0]


@pytest.mark.parametrize("texts", [("1/2/2020", "2/1/2020"), ("21-01-22", "22-01-21")])
def test_the_order_is_never_guessed(texts):
    with pytest.raises(ClearsumError, match="more than one order"):
        read(*texts)


@pytest.mark.parametrize(
    "odd",
    [
        *("01/15/2020", "2020/01/15", "15/01/20", "15 Jan 2020", "01/2020", "15/01", "31/02/2020"),
        *("15/01/2020 25:00", "15/01/2020 10:00 EST", "Mon 01 2020", "10:30", "soon"),
    ],
)
def test_a_cell_in_another_form_is_named(odd):
    with pytest.raises(InputError, match=r"row 3.*not a date in the same form") as caught:
        read("13/01/2020", "14/01/2020", odd, "16/01/2020")
    assert len(caught.value.problems) == 1
