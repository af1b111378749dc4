"""Lay a feature's values out along the bottom of a chart."""

from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator

from clearsum.arrays import Floats, Ints
from clearsum.core.features import CategoricalFeature, Feature, NumericFeature
from clearsum.core.policy import code_name
from clearsum.core.slots import slot_label, slots_of
from clearsum.display.canvas import Ticks, distinct_numbers, shorten

MOST_LEVELS = 24
DENSITY_BARS = 30
CURVE_POINTS = 60
# If nine rows in ten fill less than this share of the range, the tails are compressed.
CROWDED = 0.2


@dataclass(frozen=True)
class Ruler:
    """A line joins the values `along`, at `line_places`. The `slots` that stand apart are dots."""

    title: str
    ticks: Ticks
    along: Floats
    line_places: Floats
    slots: Ints
    dot_places: Floats
    bar_places: Floats
    bar_shares: Floats
    bar_width: float


def slot_labels(feature: Feature, order: int) -> list[str]:
    slots = slots_of(feature, order)
    knots: list[str] = []
    if isinstance(feature, NumericFeature):
        is_boolean = feature.kind == "boolean"
        knots = ["false", "true"] if is_boolean else distinct_numbers(feature.axis(order).knots)
    return knots + [
        slot_label(kind)
        if value is None
        else shorten("code " * (kind == "special") + code_name(value))
        for kind, value in slots[len(knots) :]
    ]


def make_ruler(feature: Feature, shares: Floats) -> Ruler:
    labels, title = slot_labels(feature, 1), shorten(feature.name, 40)
    if isinstance(feature, NumericFeature) and len(feature.knots) > 2:
        return _of_numbers(feature, shares, labels, title)
    slots = np.arange(len(labels))
    if isinstance(feature, CategoricalFeature) and len(feature.levels) > MOST_LEVELS:
        commonest = np.argsort(-shares[: len(feature.levels)], kind="stable")[:MOST_LEVELS]
        slots = np.concatenate([np.sort(commonest), slots[len(feature.levels) :]])
        title += f" ({MOST_LEVELS} of {len(feature.levels)} levels)"
    places, nothing = np.arange(len(slots), dtype=float), np.empty(0)
    ticks = Ticks(places, [labels[each] for each in slots], (-0.6, len(slots) - 0.4))
    return Ruler(title, ticks, nothing, nothing, slots, places, places, shares[slots], 0.6)


def _of_numbers(feature: NumericFeature, shares: Floats, labels: list[str], title: str) -> Ruler:
    """The range runs from 0 to 1, and the special codes and missing come after it."""
    knots, count = np.array(feature.knots), len(feature.knots)
    below = shares[:count].cumsum()
    low, middle, high = knots[np.searchsorted(below, below[-1] * np.array([0.05, 0.5, 0.95]))]
    is_crowded = high - low < CROWDED * np.ptp(knots)
    unit = (high - low) / 4 or np.abs(knots[knots != middle] - middle).min()

    def place_of(values: Floats) -> Floats:
        ends, own = knots[[0, -1]], values
        if is_crowded:
            ends, own = np.arcsinh((ends - middle) / unit), np.arcsinh((values - middle) / unit)
        return np.asarray((own - ends[0]) / (ends[1] - ends[0]))

    def value_at(places: Floats) -> Floats:
        ends = np.arcsinh((knots[[0, -1]] - middle) / unit)
        return np.asarray(middle + unit * np.sinh(ends[0] + places * (ends[1] - ends[0])))

    along = knots
    marks = np.array(
        MaxNLocator(4, integer=bool((knots % 1 == 0).all())).tick_values(knots[0], knots[-1])
    )
    if is_crowded:
        along = np.union1d(knots, value_at(np.linspace(0, 1, CURVE_POINTS)[1:-1]))
        marks = np.unique([float(f"{each:.2g}") for each in value_at(np.linspace(0, 0.95, 5))])
        title += " (tails compressed)"
    marks = marks[np.abs(place_of(marks) - 0.5) <= 0.53]
    marks = marks if len(marks) > 1 else knots[[0, -1]]

    slots = np.arange(count, len(labels))
    dots = 1.25 + min(0.26, 1 / len(slots)) * np.arange(len(slots))
    if count <= DENSITY_BARS:
        bars, heights = place_of(knots), shares[:count]
    else:
        borders = np.concatenate([[0], place_of(knots[1:] / 2 + knots[:-1] / 2), [1]])
        edges = np.linspace(0, 1, DENSITY_BARS + 1)
        bars, heights = (
            (edges[1:] + edges[:-1]) / 2,
            np.diff(np.interp(edges, borders, [0, *below])),
        )
    # The range's bars are thin slices, so the tallest stands for the range's whole share.
    heights = heights / heights.max() * below[-1]
    texts = distinct_numbers(marks.tolist()) + labels[count:]
    return Ruler(
        title=title,
        ticks=Ticks(np.concatenate([place_of(marks), dots]), texts, (-0.05, dots[-1] + 0.1)),
        along=along,
        line_places=place_of(along),
        slots=slots,
        dot_places=dots,
        bar_places=np.concatenate([bars, dots]),
        bar_shares=np.concatenate([heights, shares[slots]]),
        bar_width=0.85 / DENSITY_BARS,
    )
