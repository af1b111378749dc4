"""The numbers that a chart shows, and the traces and hover texts that are made from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from clearsum.arrays import Floats, Ints
from clearsum.display.charts.chart import BLUE, INK, PALE, Spec, number_style, plain, tint
from clearsum.display.numerals import amount, percent, span, whole

Mark = Literal["dots", "rings", "line", "joined", "steps", "bars"]

HOVER_DIGITS = 6
# With more series than this, a hover tells only of the one under the pointer.
MOST_TOGETHER = 3
MODES = {"line": "lines", "steps": "lines+markers", "joined": "lines+markers"}


@dataclass(frozen=True)
class Series:
    """NaN is a value that is not known. `ends` is [2, places], and `ends_name` says what it is."""

    name: str
    values: Floats
    colour: str = BLUE
    mark: Mark = "dots"
    ends: Floats | None = None
    ends_name: str = "95% interval"
    is_dashed: bool = False

    def only(self, places: Ints) -> "Series":
        ends = None if self.ends is None else self.ends[:, places]
        return replace(self, values=self.values[places], ends=ends)

    def describe(self, is_share: bool) -> list[str]:
        scale, sign = (100, "%") if is_share else (1, "")
        name, values = plain(self.name), (scale * self.values).tolist()
        texts = [f"{name}: {amount(each, HOVER_DIGITS)}{sign}" for each in values]
        if self.ends is not None:
            for place in np.flatnonzero(~np.isnan(self.ends[0])).tolist():
                ends = span((scale * self.ends[:, place]).tolist())
                texts[place] += f"<br>{plain(self.ends_name)}: {ends}{sign}"
        return texts


@dataclass(frozen=True)
class Volumes:
    """How much data lies at each place: `name` is "rows", "exposure" or "share"."""

    name: str
    values: Floats

    def describe(self) -> list[str]:
        write = {"rows": whole, "share": percent}.get(self.name, amount)
        return [f"{self.name}: {write(each)}" for each in self.values.tolist()]

    @property
    def number_style(self) -> Spec:
        is_large = self.values.max() >= 1000
        return {"tickformat": "~%" if self.name == "share" else "~s" if is_large else ""}


@dataclass(frozen=True)
class Readings:
    """Some series at the same places.

    `labels` stand on the axis, and `names` head the hovers. `remarks` are further lines for those.
    `quantity` says what the series measure. Shares are shown as percentages.
    """

    labels: Sequence[str]
    names: Sequence[str]
    series: Sequence[Series]
    quantity: str
    volumes: Volumes | None = None
    remarks: Sequence[Sequence[str]] = ()
    neutral: float | None = None
    is_share: bool = False

    def __len__(self) -> int:
        return len(self.labels)

    def only(self, places: Ints) -> "Readings":
        return replace(
            self,
            labels=[self.labels[each] for each in places],
            names=[self.names[each] for each in places],
            series=[each.only(places) for each in self.series],
            volumes=self.volumes and replace(self.volumes, values=self.volumes.values[places]),
            remarks=[self.remarks[each] for each in places] if self.remarks else (),
        )

    def marked(self, mark: Mark) -> "Readings":
        return replace(self, series=[replace(each, mark=mark) for each in self.series])

    @property
    def number_style(self) -> Spec:
        values = np.concatenate([each.values for each in self.series])
        return {"tickformat": "~%"} if self.is_share else number_style(values)

    def hovers(self) -> list[list[str]]:
        """Return each series' text for each place."""
        heads = [f"<b>{plain(each)}</b>" for each in self.names]
        tails = [self.volumes.describe()] if self.volumes else []
        if self.remarks:
            tails.append(["<br>".join(map(plain, each)) for each in self.remarks])

        def join(*middles: list[str]) -> list[str]:
            places = zip(heads, *middles, *tails, strict=True)
            return ["<br>".join(filter(None, lines)) for lines in places]

        own = [each.describe(self.is_share) for each in self.series]
        return [join(*own)] * len(own) if len(own) <= MOST_TOGETHER else list(map(join, own))


def traces(
    readings: Readings, places: Sequence[object] | Floats, along: str = "x", dodge: float = 0
) -> list[Spec]:
    """`places` lie `along` the axis "x" or "y". `dodge` spreads the series over that width."""
    across, count, made = "y" if along == "x" else "x", len(readings.series), []
    for rank, (series, hovers) in enumerate(zip(readings.series, readings.hovers(), strict=True)):
        own = list(places)
        if dodge:
            own = (np.array(places) + dodge * ((rank + 0.5) / count - 0.5)).tolist()
        trace = _trace(series, along) | {along: own, across: series.values.tolist()}
        if series.ends is not None and series.mark != "line":
            trace[f"error_{across}"] = _error_bars(series, series.ends, thickness=6 / count + 1)
        elif series.ends is not None and count <= MOST_TOGETHER:
            made.append(_shading(series, series.ends, own))
        made.append(trace | {"hovertext": hovers, "hoverinfo": "text"})
    return made


def volume_bars(volumes: Volumes, names: Sequence[str], along: str, **placing: object) -> Spec:
    hovers = zip(names, volumes.describe(), strict=True)
    return {
        "type": "bar",
        "name": volumes.name,
        "orientation": "v" if along == "x" else "h",
        "y" if along == "x" else "x": volumes.values.tolist(),
        "marker": {"color": PALE},
        "hovertext": [f"<b>{plain(name)}</b><br>{text}" for name, text in hovers],
        "hoverinfo": "text",
        "showlegend": False,
    } | placing


def _trace(series: Series, along: str) -> Spec:
    shared = {"name": plain(series.name), "legendgroup": plain(series.name)}
    if series.mark == "bars":
        orientation = "v" if along == "x" else "h"
        return shared | {
            "type": "bar",
            "orientation": orientation,
            "marker": {"color": series.colour},
        }
    symbol = (
        "circle-open" if series.mark == "rings" else "diamond" if series.is_dashed else "circle"
    )
    return shared | {
        "type": "scatter",
        "mode": MODES.get(series.mark, "markers"),
        "marker": {
            "color": series.colour,
            "symbol": symbol,
            "size": 9 if series.mark == "rings" else 6,
            "line": {"color": INK, "width": 1.5 * (series.mark == "rings")},
        },
        "line": {
            "color": series.colour,
            "width": 2,
            "shape": "hvh" if series.mark == "steps" else "linear",
            "dash": "dot" if series.is_dashed else "solid",
        },
    }


def _error_bars(series: Series, ends: Floats, thickness: float) -> Spec:
    return {
        "type": "data",
        "symmetric": False,
        "array": (ends[1] - series.values).tolist(),
        "arrayminus": (series.values - ends[0]).tolist(),
        "color": tint(series.colour, 0.35),
        "thickness": thickness,
        "width": 0,
    }


def _shading(series: Series, ends: Floats, places: list[object]) -> Spec:
    """One outline, out along the low ends and back along the high ones."""
    low, high = np.where(np.isnan(ends), series.values, ends).tolist()
    return {
        "type": "scatter",
        "mode": "none",
        "x": places + places[::-1],
        "y": low + high[::-1],
        "fill": "toself",
        "fillcolor": tint(series.colour, 0.18),
        "hoverinfo": "skip",
        "showlegend": False,
        "legendgroup": plain(series.name),
    }
