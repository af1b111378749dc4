"""Charts with a row for each name, which has room however long it is."""

import math
from dataclasses import replace

import numpy as np

from clearsum.display.charts.chart import (
    LABEL_COLUMNS,
    LINE,
    Chart,
    Spec,
    axis,
    ends_of,
    layout,
    lines_in,
    plain,
    rule,
)
from clearsum.display.charts.readings import Readings, Volumes, traces, volume_bars

# In lines of text. A chart of this many fits a printed page.
MOST_LINES, GAP = 52, 0.35
AXIS_HEIGHT = 65
# In columns. On a phone, a wider title would run into that of the grey bars.
NARROW_TITLE = 20


def row_charts(title: str, readings: Readings, note: str = "") -> list[Chart]:
    """Many rows go on into further charts, all on one scale."""
    labels = [plain(each, LABEL_COLUMNS) for each in readings.labels]
    least = max(1, 0.3 * len(readings.series))
    heights = np.array([max(lines_in(each), least) + GAP for each in labels])
    count = int(-(-heights.sum() // MOST_LINES))
    chart_of = (heights.cumsum() - heights / 2) * count // heights.sum()
    parts = [np.flatnonzero(chart_of == each) for each in np.unique(chart_of)]
    charts = []
    for number, rows in enumerate(parts, start=1):
        own = [labels[each] for each in rows]
        chart = _row_chart(title, readings.only(rows), own, heights[rows].tolist(), note)
        if len(parts) > 1:
            chart = replace(chart, title=f"{title} ({number} of {len(parts)})")
            _scale_as_whole(chart, readings)
        charts.append(chart)
    return charts


def _row_chart(
    title: str, readings: Readings, labels: list[str], heights: list[float], note: str
) -> Chart:
    places = (np.cumsum(heights) - np.array(heights) / 2).tolist()
    is_overlaid = len({each.mark for each in readings.series}) > 1
    is_bars = readings.series[0].mark == "bars"
    drawn = traces(readings, places, "y", 0 if is_overlaid or is_bars else 0.7 * min(heights))
    axes = {
        "xaxis": axis(readings.quantity, nticks=5, tickangle=0, **readings.number_style),
        "yaxis": axis(type="linear", tickvals=places, ticktext=labels, range=[sum(heights), 0]),
    }
    if volumes := readings.volumes:
        drawn.append(volume_bars(volumes, readings.names, "y", y=places, xaxis="x2", width=0.9))
        axes["xaxis"]["domain"] = [0, 0.8]
        axes["xaxis"]["title"]["text"] = plain(readings.quantity, NARROW_TITLE)
        axes["xaxis2"] = _volume_axis(volumes)
    around = lines_in(axes["xaxis"]["title"]["text"])
    height = round(LINE * (sum(heights) + around)) + AXIS_HEIGHT
    shapes = rule("x", readings.neutral)
    whole = layout([each.name for each in readings.series], height, shapes=shapes, **axes)
    return Chart(title, drawn, whole, note, tuple(readings.labels))


def _scale_as_whole(chart: Chart, whole: Readings) -> None:
    intervals = [each.ends for each in whole.series if each.ends is not None]
    low, high = ends_of([*intervals, *(each.values for each in whole.series)])
    margin = 0.08 * (high - low) or 1
    chart.layout["xaxis"]["range"] = [low - margin, high + margin]
    if whole.volumes:
        chart.layout["xaxis2"] |= _volume_axis(whole.volumes)


def _volume_axis(volumes: Volumes) -> Spec:
    """It is so narrow that it has room for one tick, at a round number near its end."""
    largest = float(volumes.values.max()) or 1
    unit = 10 ** math.floor(math.log10(largest))
    ticks = {"tickvals": [largest // unit * unit], "tickangle": 0} | volumes.number_style
    return axis(volumes.name, domain=[0.85, 1], anchor="y", range=[0, 1.02 * largest], **ticks)
