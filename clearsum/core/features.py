"""Features, and the axes that place their values in a table.

A feature reaches a table as one float: a number as itself, a level as its code, missing as NaN.
It has two axes: a fine one for its main effect, and a coarser one for every other component.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, Self

import numpy as np

from clearsum.arrays import Floats, Ints
from clearsum.caching import cached_property

UNSEEN_CODE = -1.0
LARGEST_KNOT = 1e300

Direction = Literal[-1, 0, 1]


@dataclass(frozen=True)
class NumericAxis:
    """Slots: the knots in rising order, then each special code, then missing."""

    knots: tuple[float, ...]
    special: tuple[float, ...]

    @property
    def ordered(self) -> int:
        """How many of the leading slots have an order."""
        return len(self.knots)

    @property
    def size(self) -> int:
        return len(self.knots) + len(self.special) + 1

    def locate(self, values: Floats) -> tuple[Ints, Floats]:
        """Return each value's slot, and how far it lies towards the next slot, from 0 to 1."""
        knots = np.array(self.knots)
        held = np.fmin(np.fmax(values, knots[0]), knots[-1])  # Unlike `clip`, these drop NaN.
        slots = np.searchsorted(knots, held, side="right") - 1
        fractions = (held - knots[slots]) / np.append(np.diff(knots), np.inf)[slots]
        outside_order = [*(values == code for code in self.special), np.isnan(values)]
        for slot, rows in enumerate(outside_order, start=len(knots)):
            slots[rows] = slot
            fractions[rows] = 0.0
        return slots, fractions

    def slot_values(self) -> Floats:
        """Return a value that lands on each slot."""
        return np.array([*self.knots, *self.special, np.nan])


@dataclass(frozen=True)
class CategoricalAxis:
    """Slots: the first `own` codes, one for all later codes if any, then unseen, then missing."""

    codes: int
    own: int
    ordered: int = 0

    @property
    def size(self) -> int:
        return min(self.own + 1, self.codes) + 2

    def locate(self, values: Floats) -> tuple[Ints, Floats]:
        known = (values >= 0) & (values < self.codes)
        slots = np.where(known, np.minimum(values, self.own), self.size - 2)
        slots[np.isnan(values)] = self.size - 1
        return slots.astype(np.int64), np.zeros(len(values))

    def slot_values(self) -> Floats:
        return np.array([*range(self.size - 2), UNSEEN_CODE, np.nan])


Axis = NumericAxis | CategoricalAxis


@dataclass(frozen=True, kw_only=True)
class NumericFeature:
    """A number, or a boolean read as 0 and 1.

    `resolution` is the step between its training values. Earlier files do not record it.
    """

    name: str
    kind: Literal["numeric", "boolean"] = "numeric"
    knots: tuple[float, ...]
    pair_knots: tuple[float, ...]
    special: tuple[float, ...] = ()
    missing_seen: bool = False
    monotone: Direction = 0
    resolution: float | None = None

    def __post_init__(self) -> None:
        if self.resolution is not None and not 0 < self.resolution <= LARGEST_KNOT:
            raise ValueError("a resolution must be above 0")
        if not (np.abs([*self.knots, *self.special]) <= LARGEST_KNOT).all():
            raise ValueError(f"knots and special codes must lie within ±{LARGEST_KNOT:g}")
        for knots in (self.knots, self.pair_knots):
            if not knots or any(low >= high for low, high in pairwise(knots)):
                raise ValueError("knots must rise strictly")
        if not set(self.pair_knots) <= set(self.knots) - set(self.special):
            raise ValueError("pair knots must be among the knots")
        if len({*self.knots, *self.special}) < len(self.knots) + len(self.special):
            raise ValueError("special codes must differ from each other and from the knots")

    @property
    def special_values(self) -> tuple[float, ...]:
        return self.special

    def axis(self, order: int = 1) -> NumericAxis:
        """Return the axis that this feature has in a component of `order` features."""
        return NumericAxis(self.knots if order == 1 else self.pair_knots, self.special)

    def with_pair_knots(self, most: int) -> Self:
        count = len(self.pair_knots)
        places = np.linspace(0, count - 1, min(most, count)).round().astype(int)
        return replace(self, pair_knots=tuple(self.pair_knots[place] for place in places))


@dataclass(frozen=True, kw_only=True)
class CategoricalFeature:
    """A category. A level's code is its place in `levels`; the `rare` ones share the next code.

    If it is monotone, `levels` are in their declared order, and then come the special codes.
    """

    name: str
    kind: Literal["categorical"] = "categorical"
    levels: tuple[str, ...]
    rare: tuple[str, ...] = ()
    pair_levels: int
    special: tuple[str, ...] = ()
    missing_seen: bool = False
    monotone: Direction = 0

    def __post_init__(self) -> None:
        if len(self.codes) < len(self.levels) + len(self.rare):
            raise ValueError("levels must differ")
        if not 0 <= self.pair_levels <= len(self.levels):
            raise ValueError("pair_levels must not exceed the number of levels")
        if not set(self.special) <= set(self.levels):
            raise ValueError("special codes must be among the levels")
        if self.monotone and (self.rare or self.pair_levels < len(self.levels)):
            raise ValueError("a monotone category cannot have rare levels")
        if self.monotone and not set(self.special).isdisjoint(self.levels[: self.axis().ordered]):
            raise ValueError("the special codes of a monotone category must come last")

    @cached_property
    def codes(self) -> dict[str, int]:
        own = {level: code for code, level in enumerate(self.levels)}
        return own | dict.fromkeys(self.rare, len(self.levels))

    @property
    def special_values(self) -> tuple[float, ...]:
        return tuple(self.codes[level] for level in self.special)

    def axis(self, order: int = 1) -> CategoricalAxis:
        return CategoricalAxis(
            codes=len(self.levels) + bool(self.rare),
            own=len(self.levels) if order == 1 else self.pair_levels,
            ordered=len(self.levels) - len(self.special) if self.monotone else 0,
        )


Feature = NumericFeature | CategoricalFeature
