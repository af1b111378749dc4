"""Put rows into named groups: by a feature, by a ranking, or by a column of the user's."""

from dataclasses import dataclass
from unicodedata import normalize

import numpy as np

from clearsum.arrays import Bools, Floats, Ints
from clearsum.cells.frame import Frame
from clearsum.cells.levels import distinct_cells, read_level
from clearsum.cells.numbers import read_numbers
from clearsum.cells.text import loose_name
from clearsum.core.baseline import Bins
from clearsum.core.features import Feature, NumericFeature
from clearsum.core.policy import code_name
from clearsum.core.slots import decode_value, slot_label
from clearsum.errors import ClearsumError, InputError, quote

MISSING = slot_label("missing")
TENTHS = 10
MOST_LEVELS = 100
# A column of numbers with more values than this is cut into `BANDS`.
MOST_NUMBERS, BANDS = 10, 5
FEWEST_DIGITS = 3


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
        filled, places = np.unique(self.places[rows], return_inverse=True)
        return Groups([self.names[each] for each in filled], places)


def quantiles(values: Floats, weights: Floats, count: int) -> Floats:
    """Return the values at or below which lie 1, 2, ... of `count` equal parts of the weight."""
    order = np.argsort(values)
    running = weights[order].cumsum()
    # The allowance keeps rounding from moving a row across an edge that it meets exactly.
    shares = np.arange(1, count) / count * (1 - 1e-12)
    return np.asarray(values[order[np.searchsorted(running, shares * running[-1])]])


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
    if special is None:
        return _by_level(frame, name)
    numbers = read_numbers(frame, name, codes=special)
    ordinary = numbers.values[~np.isnan(numbers.values) & ~np.isin(numbers.values, special)]
    if len(np.unique(ordinary)) <= MOST_NUMBERS:
        return _by_level(frame, name)
    if numbers.problems:
        raise InputError(numbers.problems, "A column of numbers is cut into bands.")
    cuts = quantiles(ordinary, np.ones(len(ordinary)), BANDS)
    return _by_bins(Bins(cuts=tuple(cuts), special=special), numbers.values)


def _by_level(frame: Frame, name: str) -> Groups:
    """Spellings of one level, such as Male and MALE, go under the commonest."""
    cells, places = distinct_cells(frame, name)
    levels = [normalize("NFC", read_level(cell) or MISSING) for cell in cells]
    counted = zip(np.bincount(places, minlength=len(cells)).tolist(), levels, strict=True)
    spellings = {loose_name(level): level for _, level in sorted(counted)}
    if len(spellings) > MOST_LEVELS:
        raise ClearsumError(
            f"{quote(name)} has {len(spellings):,} different values, and can be split into "
            f"{MOST_LEVELS} groups at most"
        )
    names = sorted(spellings.values(), key=lambda each: (each == MISSING, each.casefold()))
    order = np.array([names.index(spellings[loose_name(level)]) for level in levels])
    return Groups(names, order[places])


def _by_bins(bins: Bins, values: Floats) -> Groups:
    """A range is named by the lowest and highest values that its rows have."""
    filled, places = np.unique(bins.locate(values), return_inverse=True)
    ranges = filled[filled <= len(bins.cuts)]
    inside = (values[places == place] for place in range(len(ranges)))
    ends = _told_apart([end for each in inside for end in (each.min(), each.max())])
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
