"""What every chart shares: its form as plain data, its style, and the handling of users' text.

Charts are dicts in Plotly's JSON schema. Plotly's own classes check each attribute as it is set,
which is too slow for hundreds of charts; the tests put every kind through them instead.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup
from pydantic_core import to_json

from clearsum.arrays import Floats
from clearsum.display.charts.wrapping import wrap

# Okabe and Ito's colours, which readers with any common kind of colour blindness can tell apart.
BLUE, RED, GREEN = "#0072B2", "#D55E00", "#009E73"
COLOURS = (BLUE, RED, GREEN, "#CC79A7", "#E69F00", "#56B4E9", "#222222")
INK, GREY, PALE, GRID = "#222222", "#777777", "#c5cad1", "#eceef0"

# In pixels.
HEIGHT, LINE, BUTTONS = 310, 15, 26
PHONE, CHARACTER, LEGEND_MARK = 340, 6, 45
LABEL_COLUMNS, TITLE_COLUMNS, HOVER_COLUMNS = 24, 28, 44
# From this size on, an axis writes 200k or 5M. Years stay whole.
LARGE = 1e5

# Plotly reads tags and entities in any text, % in templates, and $ where a page has MathJax.
_ENTITIES = str.maketrans({each: f"&#{ord(each)};" for each in "&<>%$"})

Spec = dict[str, Any]


@dataclass(frozen=True)
class Chart:
    """`title` and `note` are plain text, which stands above the chart.

    `keywords` are further names under which a reader may look for it.
    """

    title: str
    traces: list[Spec]
    layout: Spec
    note: str = ""
    keywords: tuple[str, ...] = ()

    @property
    def height(self) -> int:
        return int(self.layout["height"])

    def as_json(self) -> Markup:
        return script_json({"data": self.traces, "layout": self.layout})


def script_json(value: object) -> Markup:
    """Return JSON in which nothing can end a script element."""
    return Markup(to_json(value, inf_nan_mode="null").decode().replace("<", "\\u003c"))


def plain(text: str, columns: int = HOVER_COLUMNS) -> str:
    """Make text that Plotly shows as it is. A long one is wrapped, and never cut."""
    return "<br>".join(line.translate(_ENTITIES) for line in wrap(text, columns))


def lines_in(text: str) -> int:
    return text.count("<br>") + 1


def categories(labels: Iterable[str], columns: int = LABEL_COLUMNS) -> list[str]:
    """Plotly would merge equal labels, so a repeat gets spaces of no width."""
    texts: dict[str, None] = {}
    for label in labels:
        text = plain(label, columns)
        while not text or text in texts:
            text += "\u200b"
        texts[text] = None
    return list(texts)


def axis(title: str = "", /, **options: Any) -> Spec:
    return {
        "title": {"text": plain(title, TITLE_COLUMNS), "standoff": 6, "font": {"size": 12}},
        "automargin": True,
        "gridcolor": GRID,
        "zeroline": False,
        "ticklabelstandoff": 3,
    } | options


def number_style(values: Floats) -> Spec:
    """Return how an axis or a colour bar writes numbers like these. Small ones get no µ."""
    if np.abs(values[~np.isnan(values)]).max(initial=0) >= LARGE:
        return {"exponentformat": "B"}
    return {"exponentformat": "e", "minexponent": 6}


def ends_of(arrays: Iterable[Floats]) -> tuple[float, float]:
    """Return the lowest and the highest number that is known."""
    every = np.concatenate([each.ravel() for each in arrays])
    return float(np.nanmin(every)), float(np.nanmax(every))


def fits_upright(title: str) -> bool:
    """Whether a title leaves room for the chart, if it stands along the left side."""
    return lines_in(plain(title, TITLE_COLUMNS)) <= 2


def _legend_height(names: Sequence[str]) -> int:
    """It is tallest on a phone, where Plotly gives every entry the width of the longest."""
    entries = [plain(each) for each in names]
    longest = min(max(map(len, names)), HOVER_COLUMNS)
    across = max(PHONE // (LEGEND_MARK + CHARACTER * longest), 1)
    return -(-len(names) // across) * (5 + LINE * max(map(lines_in, entries)))


def layout(series: Sequence[str], height: int = HEIGHT, /, **parts: Any) -> Spec:
    """Several `series` get a legend, for which the chart grows."""
    if has_legend := len(series) > 1:
        height += _legend_height(series)
    # It has the whole width, under Plotly's buttons.
    legend = {"xref": "container", "x": 0.02, "yref": "container", "y": 1 - BUTTONS / height}
    return {
        "height": height,
        "font": {"family": "system-ui, sans-serif", "size": 11, "color": INK},
        "margin": {"l": 10, "r": 14, "t": BUTTONS, "b": 10},
        "showlegend": has_legend,
        "legend": legend | {"orientation": "h", "yanchor": "top", "traceorder": "normal"},
        "hovermode": "closest",
        "hoverdistance": 80,
        "hoverlabel": {"bgcolor": "white", "font": {"color": INK}, "align": "left"},
    } | parts


def rule(on: str, value: float | None) -> list[Spec]:
    """Return a line right across the chart, at a value on the axis "x" or "y"."""
    if value is None:
        return []
    other = "y" if on == "x" else "x"
    ends = {f"{on}0": value, f"{on}1": value, f"{other}0": 0, f"{other}1": 1}
    style = {"type": "line", "line": {"color": tint(INK, 0.35), "width": 1}}
    return [style | ends | {f"{on}ref": on, f"{other}ref": "paper"}]


def tint(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"
