"""Charts that are read from left to right, with the data's volume in bars below them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from clearsum.arrays import Floats
from clearsum.display.charts.chart import (
    GREY,
    LABEL_COLUMNS,
    Chart,
    Spec,
    axis,
    categories,
    ends_of,
    fits_upright,
    layout,
    number_style,
    rule,
)
from clearsum.display.charts.readings import Readings, Volumes, traces, volume_bars
from clearsum.display.numerals import told_apart

MOST_BARS, MOST_WHOLE_BARS = 32, 130
# If nine rows in ten fill less than this share of the range, the knots are spaced evenly.
CROWDED = 0.25
EVENLY_SPACED = "Not to scale: the axis is stretched where the rows lie."
# The intervals of tails and codes may make an axis this many times as long as it is without them.
MOST_GROWTH = 1.75
CUT_OFF = "The widest intervals run off the chart."
# Past this many places, Plotly labels only some of them until the reader zooms in.
MOST_LABELS, SOME_LABELS = 16, 8
# In pixels: what a slanted label needs for each of its characters.
SLANT = 5
# The share of the width for each place that stands apart, and the most for all of them.
APART, MOST_APART = 0.085, 0.45


def column_chart(title: str, readings: Readings, across: str = "", note: str = "") -> Chart:
    """Each place is as wide as the next. `across` names them."""
    labels = categories(readings.labels, 2 * LABEL_COLUMNS)
    drawn = traces(readings, labels)
    if readings.volumes and len(labels) <= MOST_WHOLE_BARS:
        drawn.append(volume_bars(readings.volumes, readings.names, "x", x=labels, yaxis="y2"))
    chart = _chart(title, readings, drawn, _category_axis(across, labels), note, None)
    chart.layout["height"] += SLANT * min(max(map(len, readings.labels)), 2 * LABEL_COLUMNS)
    return chart


def step_chart(
    title: str, edges: Sequence[str], readings: Readings, note: str, apart: Readings
) -> Chart:
    """Each band is as wide as the next, and the axis names the `edges` between them."""
    places = list(range(len(readings)))
    drawn = traces(readings, places)
    if readings.volumes:
        drawn.append(volume_bars(readings.volumes, readings.names, "x", x=places, yaxis="y2"))
    step = len(edges) // MOST_LABELS + 1
    ticks = {"tickvals": [each + 0.5 for each in places[:-1:step]], "ticktext": edges[::step]}
    bottom = axis(range=[-0.5, len(places) - 0.5], autotickangles=[0, 90], **ticks)
    return _chart(title, readings, drawn, bottom, note, apart)


def curve_chart(
    title: str, knots: Floats, readings: Readings, note: str = "", apart: Readings | None = None
) -> Chart:
    """`readings` are at the `knots`, and straight between them. A step has its knot twice."""
    assert readings.volumes
    volumes, is_whole = readings.volumes, bool((knots % 1 == 0).all())
    distinct, firsts, place_of = np.unique(knots, return_index=True, return_inverse=True)
    volumes = replace(volumes, values=np.add.reduceat(volumes.values, firsts))
    labels, turned = told_apart(distinct.tolist()), 0
    if _is_crowded(distinct, volumes.values):
        drawn = traces(readings, [labels[each] for each in place_of])
        drawn.append(_bars_by_knots(volumes, labels))
        bottom, note = _category_axis("", labels), f"{note} {EVENLY_SPACED}".strip()
        turned = max(map(len, labels))
    else:
        drawn = traces(readings, knots.tolist())
        if is_whole and np.ptp(knots) <= MOST_WHOLE_BARS:
            drawn.append(volume_bars(volumes, labels, "x", x=distinct.tolist(), yaxis="y2"))
        else:
            drawn.append(_bars_by_width(distinct, volumes))
        bottom = axis(type="linear", **number_style(knots))
        bottom |= {"dtick": 1} if is_whole and np.ptp(knots) <= 8 else {}
    bottom["autotickangles"] = [0, 90]  # A slanted label would run into those that stand apart.
    if view := _view(readings, apart):
        note = f"{note} {CUT_OFF}".strip()
    chart = _chart(title, readings, drawn, bottom, note, apart)
    chart.layout["height"] += SLANT * turned
    chart.layout["yaxis"] |= {"range": view} if view else {}
    return chart


def line_chart(
    title: str,
    places: Floats,
    readings: Readings,
    bottom: Spec,
    note: str = "",
    diagonal: float | None = None,
) -> Chart:
    """`bottom` is the axis of the `places`. A `diagonal` runs from 0 to that value on both axes."""
    chart = _chart(title, readings, traces(readings, places.tolist()), bottom, note, None)
    if diagonal is not None:
        line = {"color": GREY, "width": 1, "dash": "dot"}
        ends = {"x0": 0, "y0": 0, "x1": diagonal, "y1": diagonal}
        chart.layout["shapes"].append({"type": "line", "line": line, "layer": "below", **ends})
    return chart


def _chart(
    title: str,
    readings: Readings,
    drawn: list[Spec],
    bottom: Spec,
    note: str,
    apart: Readings | None,
) -> Chart:
    quantity = readings.quantity
    if not fits_upright(quantity):
        quantity, note = "", f"The height shows {quantity}. {note}".strip()
    axes = {"xaxis": bottom, "yaxis": axis(quantity, **readings.number_style)}
    if readings.volumes and any(each.get("yaxis") == "y2" for each in drawn):
        volumes = readings.volumes
        axes["yaxis"]["domain"] = [0.27, 1]
        axes["yaxis2"] = axis(volumes.name, domain=[0, 0.2], nticks=3, **volumes.number_style)
        bottom["anchor"] = "y2"
    if apart:
        labels, start = categories(apart.labels), 1 - min(APART * len(apart) + 0.02, MOST_APART)
        dots = traces(apart.marked("dots"), range(len(apart)), dodge=0.7)
        drawn = [*drawn, *(each | {"xaxis": "x2", "showlegend": False} for each in dots)]
        ticks = {"tickvals": list(range(len(apart))), "ticktext": labels}
        if apart.volumes and "yaxis2" in axes:
            placing = {"x": ticks["tickvals"], "xaxis": "x2", "yaxis": "y2", "width": 0.6}
            drawn.append(volume_bars(apart.volumes, apart.names, "x", **placing))
        bottom["domain"] = [0, start - 0.06]
        axes["xaxis2"] = axis(
            domain=[start, 1],
            anchor=bottom.get("anchor", "y"),
            range=[-0.5, len(apart) - 0.5],
            fixedrange=True,
            autotickangles=[0, 90],
            **ticks,
        )
    names, shapes = [each.name for each in readings.series], rule("y", readings.neutral)
    return Chart(title, drawn, layout(names, shapes=shapes, **axes), note)


def _category_axis(title: str, labels: list[str]) -> Spec:
    some = {"dtick": 1} if len(labels) <= MOST_LABELS else {"nticks": SOME_LABELS}
    order = {"categoryorder": "array", "categoryarray": labels}
    return axis(title, type="category", autotickangles=[0, 45, 90], **order, **some)


def _bulk(volumes: Floats) -> tuple[int, int]:
    """Return the first and the last place of the middle nine rows in ten."""
    below = volumes.cumsum()
    first, last = np.searchsorted(below, below[-1] * np.array([0.05, 0.95])).tolist()
    return first, last


def _is_crowded(knots: Floats, volumes: Floats) -> bool:
    first, last = _bulk(volumes)
    is_narrow = knots[last] - knots[first] < CROWDED * np.ptp(knots)
    return bool(is_narrow and np.ptp(np.diff(knots)) > 0)


def _view(curve: Readings, apart: Readings | None) -> list[float] | None:
    """Return a range for the values if the widest intervals would flatten the curve.

    It holds every value, and the intervals of the bulk of the rows.
    """
    assert curve.volumes
    first, last = _bulk(curve.volumes.values)
    series = [*curve.series, *(apart.series if apart else ())]
    needed = [each.values for each in series]
    needed += [each.ends[:, first : last + 1] for each in curve.series if each.ends is not None]
    low, high = ends_of(needed)
    lowest, highest = ends_of([*needed, *(each.ends for each in series if each.ends is not None)])
    if high == low or highest - lowest <= MOST_GROWTH * (high - low):
        return None
    room, margin = (high - low) * (MOST_GROWTH - 1) / 2, (high - low) / 20
    return [max(low - room, lowest - margin), min(high + room, highest + margin)]


def _bars_by_knots(volumes: Volumes, labels: list[str]) -> Spec:
    firsts = np.arange(0, len(labels), -(-len(labels) // MOST_BARS))
    lasts = np.append(firsts[1:], len(labels)) - 1
    names = [
        " to ".join(dict.fromkeys([labels[first], labels[last]]))
        for first, last in zip(firsts, lasts, strict=True)
    ]
    sums = replace(volumes, values=np.add.reduceat(volumes.values, firsts))
    placing = {"offset": -0.4, "width": (lasts - firsts + 0.8).tolist(), "yaxis": "y2"}
    return volume_bars(sums, names, "x", x=[labels[each] for each in firsts], **placing)


def _bars_by_width(knots: Floats, volumes: Volumes) -> Spec:
    """Each knot's volume is spread over the stretch that is nearest to it."""
    borders = np.concatenate([knots[:1], knots[1:] / 2 + knots[:-1] / 2, knots[-1:]])
    edges = np.linspace(knots[0], knots[-1], min(len(knots), MOST_BARS) + 1)
    below = np.interp(edges[1:], borders, np.append(0, volumes.values.cumsum()))
    texts = told_apart(edges.tolist())
    names = [f"about {low} to {high}" for low, high in pairwise(texts)]
    middles = (edges[1:] / 2 + edges[:-1] / 2).tolist()
    sums = replace(volumes, values=np.diff(below, prepend=0))
    return volume_bars(sums, names, "x", x=middles, yaxis="y2")
