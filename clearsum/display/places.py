"""Put a feature's slots in a reader's order and words: as a curve, as bands or as levels."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from clearsum.arrays import Floats, Ints
from clearsum.core.features import CategoricalFeature, Feature
from clearsum.core.policy import MISSING_CODE, code_name
from clearsum.core.slots import Slot, slot_label
from clearsum.display.numerals import as_given, told_apart

# Knots avoid special codes and subnormal numbers, so a step may span a few floats, or 0 to TINY.
FLOATS_IN_A_STEP, TINY = 4, np.finfo(np.float64).tiny
# As a share of a table's largest value. Centring leaves rounding noise within a band.
FLAT = 1e-9
# An edge is not rounded, since the reader must know on which side a value falls.
EDGE_DIGITS = 12


@dataclass(frozen=True)
class Place:
    """One place on an axis. All of its `slots` have one value. `wording` is the policy's."""

    slots: tuple[int, ...]
    label: str
    wording: str = ""

    @property
    def name(self) -> str:
        return f"{self.label}: {self.wording}" if self.wording else self.label


@dataclass(frozen=True)
class Places:
    """The feature's `own` values, and those that stand `apart`, such as codes and missing.

    Bands have the `edges` between them. A curve has `knots`, where the two of a step are equal.
    """

    kind: Literal["curve", "bands", "levels"]
    own: list[Place]
    apart: list[Place]
    edges: Sequence[str] = ()
    knots: Sequence[float] = ()


def places_of(
    feature: Feature, slots: Sequence[Slot], values: Floats, wording: Mapping[str, str]
) -> Places:
    """The first axis of `values` is by slot. `wording` is the feature's part of `code_wording`."""
    own, apart = [], []
    codes = feature.special if isinstance(feature, CategoricalFeature) else ()
    for at, (kind, value) in enumerate(slots):
        if value is None:
            key = MISSING_CODE if kind == "missing" else None
            apart.append(Place((at,), slot_label(kind), wording.get(key or "", "")))
        elif kind == "special" or value in codes:
            label = f"code {code_name(value)}".replace(" -", " −")
            apart.append(Place((at,), label, wording.get(code_name(value), "")))
        elif kind == "level":
            own.append(Place((at,), str(value)))
    if isinstance(feature, CategoricalFeature):
        own = own if feature.monotone else sorted(own, key=lambda each: natural_key(each.label))
        return Places("levels", own, apart)

    knots = np.array([value for kind, value in slots if kind == "knot"], np.float64)
    if feature.kind == "boolean":  # A step adds a knot just below 1, which counts as false.
        sides = {"false": np.flatnonzero(knots < 1), "true": np.flatnonzero(knots >= 1)}
        own = [Place(tuple(at.tolist()), label) for label, at in sides.items() if len(at)]
        return Places("levels", own, apart)
    knots = np.where(np.abs(knots) <= TINY, 0.0, knots)
    jumps = np.diff(knots) <= FLOATS_IN_A_STEP * np.spacing(np.abs(knots[1:]))
    moves = np.abs(np.diff(values[: len(knots)], axis=0))[~jumps]
    steps = np.flatnonzero(jumps).tolist()
    if (steps or len(knots) == 1) and (moves <= FLAT * np.abs(values).max()).all():
        edges = [as_given(_edge(knots, each), EDGE_DIGITS) for each in steps]
        return Places("bands", _bands(knots, steps), apart, edges)
    drawn = knots.copy()
    for below in steps:
        drawn[below : below + 2] = _edge(knots, below)
    labels = told_apart(drawn.tolist())
    for below in steps:
        under, over = _sides(knots, below)
        # A knot between two steps is a spike, at one exact value.
        labels[below] = over.split()[-1] if below - 1 in steps else under
        labels[below + 1] = over
    own = [Place((at,), label) for at, label in enumerate(labels)]
    return Places("curve", own, apart, knots=drawn.tolist())


def describe_codes(places: Iterable[Place]) -> str:
    """Say what the codes mean, for a chart whose axis has no room for that."""
    return " ".join(f"{p.name[0].upper()}{p.name[1:]}." for p in places if p.wording)


def natural_key(label: str) -> list[tuple[int, float, str]]:
    """Sorts "2 years" before "10 years", and numbers by their values."""
    parts = re.split(r"(^-?\d+\.?\d*|\d+)", label.casefold(), flags=re.ASCII)
    return [
        (0, float(part), "") if at % 2 else (1, 0, part) for at, part in enumerate(parts) if part
    ]


def first_slots(places: Sequence[Place]) -> Ints:
    return np.array([each.slots[0] for each in places], np.int64)


def sums_at(places: Sequence[Place], by_slot: Floats) -> Floats:
    return np.array([sum(by_slot[slot] for slot in each.slots) for each in places], np.float64)


def _edge(knots: Floats, below: int) -> float:
    """A step's edge is the rounder of its two knots."""
    low, high = map(float, knots[below : below + 2])
    return low if len(repr(low)) < len(repr(high)) else high


def _sides(knots: Floats, below: int) -> tuple[str, str]:
    """Name what is under a step and what is over it."""
    edge = _edge(knots, below)
    text = as_given(edge, EDGE_DIGITS)
    if edge < knots[below + 1]:
        return f"up to {text}", f"over {text}"
    return f"under {text}", f"from {text}"


def _bands(knots: Floats, steps: Sequence[int]) -> list[Place]:
    sides = [("", ""), *(_sides(knots, each) for each in steps), ("", "")]
    runs = np.split(np.arange(len(knots)), [each + 1 for each in steps])
    return [
        Place(tuple(run.tolist()), _range(start, end))
        for run, ((_, start), (end, _)) in zip(runs, pairwise(sides), strict=True)
    ]


def _range(start: str, end: str) -> str:
    if start and end:
        return f"{start} {'to ' * end.startswith('under')}{end}"
    return start or end or "any number"
