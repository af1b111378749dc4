"""Put rows into named groups: by a feature, by a ranking, or by a column of the user's."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from unicodedata import normalize

import numpy as np
import pyarrow.compute as pc

from clearsum.arrays import Bools, Floats, Ints
from clearsum.cells.dates import DATE_LIKE, read_dates
from clearsum.cells.frame import Frame, is_text
from clearsum.cells.levels import distinct_cells, read_level
from clearsum.cells.numbers import read_numbers
from clearsum.cells.text import USUALLY_MISSING, loose_name
from clearsum.core.baseline import Bins
from clearsum.core.features import Feature, NumericFeature
from clearsum.core.policy import code_name
from clearsum.core.slots import decode_value, slot_label
from clearsum.errors import ClearsumError, InputError, quote

MISSING = slot_label("missing")
TENTHS = 10
MOST_LEVELS = 100
# A column with more numbers than this is cut into `BANDS`. Fewer may well be codes.
MOST_NUMBERS, BANDS = 20, 5
FEWEST_DIGITS = 3
SECONDS_IN_A_DAY = 86_400
PADDED = r"^\s*0[0-9]+\s*$"


@dataclass(frozen=True)
class Groups:
    """`places` has each row's place in `names`. Of all the rows, every group has some."""

    names: list[str]
    places: Ints

    def sums(self, values: Floats | Bools) -> Floats:
        return np.asarray(np.bincount(self.places, values, len(self.names)), np.float64)

    def means(self, values: Floats | Bools, weights: Floats) -> Floats:
        return self.sums(weights * values) / self.sums(weights)

    @property
    def rows(self) -> Ints:
        return np.asarray(np.bincount(self.places, minlength=len(self.names)), np.int64)

    def only(self, rows: Bools) -> "Groups":
        filled, places = _without_gaps(self.places[rows])
        return Groups([self.names[each] for each in filled], places)


def _without_gaps(places: Ints) -> tuple[Ints, Ints]:
    """Return the places that have rows, and each row's place among those."""
    is_filled = np.bincount(places) > 0
    return np.flatnonzero(is_filled), (is_filled.cumsum() - 1)[places]


def distribution(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the distinct values in order, and the share of the weight at or below each."""
    order = np.argsort(values)
    ordered, running = values[order], weights[order].cumsum()
    del order
    is_last = np.append(ordered[1:] != ordered[:-1], True)
    return ordered[is_last], running[is_last] / running[-1]


def quantiles(values: Floats, weights: Floats, count: int) -> Floats:
    """Return the values at or below which lie 1, 2, ... of `count` equal parts of the weight.

    A value that would end two parts gets one to itself, or it would hide those below it.
    """
    distinct, shares = distribution(values, weights)
    # The allowance keeps rounding from moving a row across an edge that it meets exactly.
    ends = np.searchsorted(shares, np.arange(1, count + 1) / count * (1 - 1e-12))
    return np.asarray(distinct[np.unique((ends[:-1] - (ends[:-1] == ends[1:])).clip(0))])


def by_rank(values: Floats, weights: Floats) -> Groups:
    """Cut into tenths of the weight, from the lowest value. Equal values stay together."""
    return _by_bins(Bins(cuts=tuple(quantiles(values, weights, TENTHS))), values)


def by_feature(feature: Feature, bins: Bins, values: Floats) -> Groups:
    if feature.kind == "numeric":
        return _by_bins(bins, values)
    if isinstance(feature, NumericFeature):
        groups = _by_bins(bins, values)
        words = {"0": "false", "1": "true"}
        return Groups([words.get(each, each) for each in groups.names], groups.places)
    codes, places = np.unique(np.minimum(values, MOST_LEVELS), return_inverse=True)
    names = (
        "(other levels)" if code == MOST_LEVELS else decode_value(feature, code) for code in codes
    )
    return Groups([str(name or MISSING) for name in names], places)


def by_column(frame: Frame, column: str, special: tuple[float, ...] | None) -> Groups:
    """Group by level, or in bands with each `special` code apart. None means a category."""
    (name,) = frame.find([column])
    if special is None or _has_padded_codes(frame, name):
        return _by_level(frame, name)
    numbers = read_numbers(frame, name, codes=special)
    ordinary = numbers.values[~np.isnan(numbers.values) & ~np.isin(numbers.values, special)]
    if len(np.unique(ordinary)) <= MOST_NUMBERS:
        return _by_level(frame, name)
    if numbers.problems:
        raise InputError(numbers.problems, "A column of numbers is cut into bands.")
    return _by_bins(_bands(ordinary, special), numbers.values)


def _bands(ordinary: Floats, special: tuple[float, ...] = ()) -> Bins:
    return Bins(cuts=tuple(quantiles(ordinary, np.ones(len(ordinary)), BANDS)), special=special)


def _has_padded_codes(frame: Frame, name: str) -> bool:
    cells = frame.readable(name)
    return is_text(cells) and bool(pc.any(pc.match_substring_regex(cells, PADDED)).as_py())


def _by_level(frame: Frame, name: str) -> Groups:
    """Spellings of one level, such as Male and MALE, go under the commonest."""
    cells, places = distinct_cells(frame, name)
    levels = [normalize("NFC", read_level(cell) or MISSING) for cell in cells]
    counted = zip(np.bincount(places, minlength=len(cells)).tolist(), levels, strict=True)
    spellings = {loose_name(level): level for _, level in sorted(counted)}
    if len(spellings) > MOST_LEVELS:
        if 2 * sum(bool(re.match(DATE_LIKE, each)) for each in levels) > len(levels):
            return _by_date(frame, name, levels, places)
        raise ClearsumError(
            f"{quote(name)} has {len(spellings):,} different values, and can be split into "
            f"{MOST_LEVELS} groups at most"
        )
    names = sorted(spellings.values(), key=lambda each: (each == MISSING, _natural_order(each)))
    order = np.array([names.index(spellings[loose_name(level)]) for level in levels])
    return Groups(names, order[places])


def _natural_order(level: str) -> str:
    """Put 2 before 10, and 5-17 before 18-25."""
    return re.sub(r"(?<![.0-9])[0-9]+", lambda digits: digits[0].zfill(20), level.casefold())


def _by_date(frame: Frame, name: str, levels: list[str], places: Ints) -> Groups:
    """Cut dates, such as those of birth, into bands of whole days."""
    is_date = np.array([each.casefold() not in {MISSING, *USUALLY_MISSING} for each in levels])
    dated, days = is_date[places], np.full(len(places), np.nan)
    texts, among_dates = np.array(levels)[is_date].tolist(), is_date.cumsum() - 1
    seconds = read_dates(frame.filter(dated), name, texts, among_dates[places[dated]])
    days[dated] = seconds // SECONDS_IN_A_DAY
    return _by_bins(
        _bands(days[dated]), days, lambda ends: [str(np.datetime64(int(end), "D")) for end in ends]
    )


def _by_bins(
    bins: Bins, values: Floats, write: Callable[[list[float]], list[str]] | None = None
) -> Groups:
    """A range is named by the lowest and highest values that its rows have."""
    filled, places = _without_gaps(bins.locate(values))
    ranges = filled[filled <= len(bins.cuts)]
    inside = (values[places == place] for place in range(len(ranges)))
    ends = (write or _told_apart)([end for each in inside for end in (each.min(), each.max())])
    names = [" to ".join(dict.fromkeys(pair)) for pair in zip(ends[::2], ends[1::2], strict=True)]
    others = [*(f"code {code_name(code)}" for code in bins.special), MISSING]
    return Groups(
        names + [others[each - len(bins.cuts) - 1] for each in filled[len(ranges) :]], places
    )


def _told_apart(ends: list[float]) -> list[str]:
    """Write the ends of rising ranges with the fewest digits that give each range its own start."""

    def write(end: float, digits: int) -> str:
        is_plain = 10 ** (digits - 1) <= abs(end) < 1e15
        return f"{end:.0f}" if is_plain else f"{end + 0.0:.{digits}g}"

    digits = FEWEST_DIGITS
    while len({write(each, digits) for each in ends[::2]}) < len(ends) // 2:
        digits += 1
    return [write(each, digits) for each in ends]
