"""Lay a feature's values out along the bottom of a chart."""

from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator

from clearsum.arrays import Floats, Ints
from clearsum.core.features import CategoricalFeature, Feature, NumericFeature
from clearsum.core.policy import code_name
from clearsum.core.slots import slot_label, slots_of
from clearsum.display.canvas import Ticks, distinct_numbers, shorten
from clearsum.display.steps import Steps

MOST_LEVELS = 24
DENSITY_BARS = 30
CURVE_POINTS = 60
# If nine rows in ten fill less than this share of the range, the tails are compressed.
CROWDED = 0.2
# As shares of the range: how near to a step's label an ordinary one may be, and another step's.
NEAREST_MARK, NEAREST_EDGE = 0.1, 0.04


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
    if isinstance(feature, NumericFeature) and feature.kind == "boolean":
        knots = ["true" if knot >= 1 else "false" for knot in feature.axis(order).knots]
    elif isinstance(feature, NumericFeature):
        steps = Steps(feature.axis(order).knots)
        texts = distinct_numbers(steps.values.tolist())
        knots = [texts[stop] for stop in steps.stop_of]
    return knots + [
        slot_label(kind)
        if value is None
        else shorten("code " * (kind == "special") + code_name(value))
        for kind, value in slots[len(knots) :]
    ]


def make_ruler(feature: Feature, shares: Floats) -> Ruler:
    labels, title = slot_labels(feature, 1), shorten(feature.name, 40)
    slots = np.arange(len(labels))
    if isinstance(feature, NumericFeature):
        steps, count = Steps(feature.knots), len(feature.knots)
        if feature.kind == "boolean":  # A step adds a knot just below 1, which counts as false.
            slots = np.delete(slots, slice(1, count - 1))
            shares = np.concatenate([[shares[: max(count - 1, 1)].sum()], shares[1:]])
        elif steps.are_bands:
            return _of_bands(feature, steps, shares, labels, title)
        elif count > 2:
            return _of_numbers(feature, steps, shares, labels, title)
    if isinstance(feature, CategoricalFeature) and len(feature.levels) > MOST_LEVELS:
        commonest = np.argsort(-shares[: len(feature.levels)], kind="stable")[:MOST_LEVELS]
        slots = np.concatenate([np.sort(commonest), slots[len(feature.levels) :]])
        title += f" ({MOST_LEVELS} of {len(feature.levels)} levels)"
    places, nothing = np.arange(len(slots), dtype=float), np.empty(0)
    ticks = Ticks(places, [labels[each] for each in slots], (-0.6, len(slots) - 0.4))
    return Ruler(title, ticks, nothing, nothing, slots, places, places, shares[slots], 0.6)


def _of_bands(
    feature: NumericFeature, steps: Steps, shares: Floats, labels: list[str], title: str
) -> Ruler:
    """Each band is one unit wide, so that every edge has room for its label."""
    knots, count = np.array(feature.knots), len(feature.knots)
    # Where the outermost knot is a step's, the band beyond it has no knot to end it.
    first, last = 0 - int(steps.is_edge[0]), steps.stop_of[-1] + int(steps.is_edge[-1])
    starts_band = np.concatenate([[not steps.is_edge[0]], steps.jumps])
    bars, band_of = np.unique(steps.stop_of + np.where(starts_band, 0.5, -0.5), return_inverse=True)
    slots = np.arange(count, len(labels))
    dots = last + 1.0 + np.arange(len(slots))
    marks = np.flatnonzero(steps.is_edge)
    marks = marks[:: -(-len(marks) // MOST_LEVELS)]
    texts = [*map(steps.label, marks.tolist()), *labels[count:]]
    return Ruler(
        title=f"{title} (not to scale)",
        ticks=Ticks(np.concatenate([marks, dots]), texts, (first - 0.1, dots[-1] + 0.6)),
        along=np.concatenate([knots[:1], knots, knots[-1:]]),
        line_places=np.concatenate([[first], steps.stop_of, [last]], dtype=float),
        slots=slots,
        dot_places=dots,
        bar_places=np.concatenate([bars, dots]),
        bar_shares=np.concatenate([np.bincount(band_of, shares[:count]), shares[slots]]),
        bar_width=0.6,
    )


def _of_numbers(
    feature: NumericFeature, steps: Steps, shares: Floats, labels: list[str], title: str
) -> Ruler:
    """The range runs from 0 to 1, and the special codes and missing come after it."""
    knots, count = steps.values, len(feature.knots)
    knot_shares = np.bincount(steps.stop_of, shares[:count])
    below = knot_shares.cumsum()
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

    along = np.array(feature.knots)
    marks = np.array(
        MaxNLocator(4, integer=bool((knots % 1 == 0).all())).tick_values(knots[0], knots[-1])
    )
    if is_crowded:
        along = np.union1d(along, value_at(np.linspace(0, 1, CURVE_POINTS)[1:-1]))
        marks = np.unique([float(f"{each:.2g}") for each in value_at(np.linspace(0, 0.95, 5))])
        title += " (tails compressed)"
    marks = marks[np.abs(place_of(marks) - 0.5) <= 0.53]
    marks = marks if len(marks) > 1 else knots[[0, -1]]
    usual = dict(zip(place_of(marks).tolist(), distinct_numbers(marks.tolist()), strict=True))
    named = _with_edges(usual, steps, place_of(knots))
    places = sorted(named)

    slots = np.arange(count, len(labels))
    dots = 1.25 + min(0.26, 1 / len(slots)) * np.arange(len(slots))
    if len(knots) <= DENSITY_BARS:
        bars, heights = place_of(knots), knot_shares
    else:
        borders = np.concatenate([[0], place_of(knots[1:] / 2 + knots[:-1] / 2), [1]])
        edges = np.linspace(0, 1, DENSITY_BARS + 1)
        bars, heights = (
            (edges[1:] + edges[:-1]) / 2,
            np.diff(np.interp(edges, borders, [0, *below])),
        )
    # The range's bars are thin slices, so the tallest stands for the range's whole share.
    heights = heights / heights.max() * below[-1]
    texts = [named[place] for place in places] + labels[count:]
    return Ruler(
        title=title,
        ticks=Ticks(np.concatenate([places, dots]), texts, (-0.05, dots[-1] + 0.1)),
        along=along,
        line_places=place_of(along),
        slots=slots,
        dot_places=dots,
        bar_places=np.concatenate([bars, dots]),
        bar_shares=np.concatenate([heights, shares[slots]]),
        bar_width=0.85 / DENSITY_BARS,
    )


def _with_edges(usual: dict[float, str], steps: Steps, stop_places: Floats) -> dict[float, str]:
    """Return labels by place: those of the steps, and those of `usual` that still have room."""
    edges: dict[float, str] = {}
    for stop in np.flatnonzero(steps.is_edge).tolist():
        if all(abs(stop_places[stop] - other) > NEAREST_EDGE for other in edges):
            edges[stop_places[stop]] = steps.label(stop)
    return edges | {
        place: text
        for place, text in usual.items()
        if all(abs(place - edge) > NEAREST_MARK for edge in edges)
    }
