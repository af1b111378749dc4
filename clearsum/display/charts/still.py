"""Draw a chart with Matplotlib, for a figure that needs no browser and no script.

It reads the chart's data for Plotly, so that a saved picture and the report cannot differ. It knows
the marks that components and their importance use.
"""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import SubFigure

from clearsum.display.charts.chart import GREY, GRID, Chart, Spec

# Labels along the bottom are turned if, side by side, they would take more characters than this.
CHARACTERS_ACROSS = 64
MARKERS = {"circle": "o", "diamond": "D"}


def as_text(text: str) -> str:
    """Undo `plain`. Matplotlib would read what lies between two dollar signs as a formula."""
    return html.unescape(text.replace("<br>", "\n")).replace("$", r"\$")


def draw_still(chart: Chart, figure: SubFigure) -> None:
    layout = chart.layout
    across, up = ([name for name in (on, f"{on}2") if _key(name) in layout] for on in "xy")
    grid = figure.subplots(
        len(up),
        len(across),
        sharex="col",
        sharey="row",
        squeeze=False,
        width_ratios=[_extent(layout[_key(name)]) for name in across],
        height_ratios=[_extent(layout[_key(name)]) for name in up],
    )
    for trace in chart.traces:
        x, y = trace.get("xaxis", "x"), trace.get("yaxis", "y")
        places = {on: _places(trace[on], layout[_key(name)]) for on, name in (("x", x), ("y", y))}
        _draw_trace(grid[up.index(y), across.index(x)], trace | places)
    for shape in layout["shapes"]:
        if shape["x0"] == shape["x1"]:
            grid[0, 0].axvline(shape["x0"], color=GREY, linewidth=0.7)
        else:
            for axes in grid[0]:
                axes.axhline(shape["y0"], color=GREY, linewidth=0.7)
    for axes, name in zip(grid[-1], across, strict=True):
        _label_axis(axes.xaxis, layout[_key(name)])
    for axes, name in zip(grid[:, 0], up, strict=True):
        _label_axis(axes.yaxis, layout[_key(name)])
    for axes in grid.flat:
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        axes.set_axisbelow(True)
        if not axes.images:
            axes.grid(color=GRID)
    if layout["showlegend"]:
        entries = grid[0, 0].get_legend_handles_labels()
        figure.legend(*entries, loc="outside lower center", ncols=3, frameon=False)


def _key(name: str) -> str:
    """Return the layout's key for the axis that a trace calls "x" or "y2"."""
    return f"{name[0]}axis{name[1:]}"


def _extent(axis: Spec) -> float:
    start, end = axis.get("domain", (0, 1))
    return float(end - start)


def _places(values: Sequence[Any], axis: Spec) -> Sequence[float]:
    if "categoryarray" not in axis:
        return values
    place_of = {label: place for place, label in enumerate(axis["categoryarray"])}
    return [place_of[each] for each in values]


def _colour(css: str) -> str | tuple[float, float, float, float]:
    if css.startswith("#"):
        return css
    red, green, blue, opacity = map(float, css.removeprefix("rgba(").removesuffix(")").split(","))
    return red / 255, green / 255, blue / 255, opacity


def _draw_trace(axes: Axes, trace: Spec) -> None:
    if trace["type"] == "heatmap":
        colours = LinearSegmentedColormap.from_list("", list(map(tuple, trace["colorscale"])))
        ends = {"vmin": trace["zmin"], "vmax": trace["zmax"]}
        image = axes.imshow(
            trace["z"], colours, aspect="auto", interpolation="none", origin="lower", **ends
        )
        bar = axes.figure.colorbar(image, ax=axes, aspect=30)
        _write_numbers(bar.ax.yaxis, trace["colorbar"])
    elif trace["type"] == "bar":
        _draw_bars(axes, trace)
    elif "fill" in trace:
        axes.fill(trace["x"], trace["y"], color=_colour(trace["fillcolor"]), linewidth=0)
    else:
        _draw_series(axes, trace)


def _draw_bars(axes: Axes, trace: Spec) -> None:
    is_upright = trace["orientation"] == "v"
    places, sizes = (np.array(trace[on]) for on in ("xy" if is_upright else "yx"))
    nearest = np.diff(np.unique(places)).min() if np.ptp(places) else 1
    widths = np.array(trace.get("width", 0.8 * nearest))
    starts = places + trace.get("offset", -widths / 2)
    draw = axes.bar if is_upright else axes.barh
    draw(starts, sizes, widths, align="edge", color=trace["marker"]["color"])


def _draw_series(axes: Axes, trace: Spec) -> None:
    line, x, y = trace["line"], trace["x"], trace["y"]
    for on in "xy":
        if bars := trace.get(f"error_{on}"):
            lengths: Spec = {f"{on}err": np.abs([bars["arrayminus"], bars["array"]])}
            style = {"ecolor": _colour(bars["color"]), "elinewidth": 0.7 * bars["thickness"]}
            axes.errorbar(x, y, fmt="none", **lengths, **style)
    axes.plot(
        x,
        y,
        color=line["color"],
        linestyle=line["dash"].replace("dot", "dotted") if "lines" in trace["mode"] else "none",
        drawstyle="steps-mid" if line["shape"] == "hvh" else "default",
        marker=MARKERS[trace["marker"]["symbol"]] if "markers" in trace["mode"] else "none",
        markersize=4,
        label=f" {as_text(trace['name'])}",  # Matplotlib would hide one that starts with "_".
    )


def _label_axis(axis: Axis, spec: Spec) -> None:
    axis.set_label_text(as_text(spec["title"]["text"]))
    if "ticktext" in spec:
        _set_ticks(axis, _places(spec["tickvals"], spec), spec["ticktext"], _extent(spec))
    elif labels := spec.get("categoryarray"):
        step = -(-len(labels) // spec.get("nticks", len(labels)))
        _set_ticks(axis, range(0, len(labels), step), labels[::step], _extent(spec))
    elif "tickvals" in spec:
        axis.set_ticks(spec["tickvals"])
        _write_numbers(axis, spec)
    else:
        steps, is_whole = [1, 2, 5, 10], "dtick" in spec
        axis.set_major_locator(
            ticker.MaxNLocator(spec.get("nticks", 7), steps=steps, integer=is_whole)
        )
        _write_numbers(axis, spec)
    if "range" in spec:
        (axis.axes.set_xlim if isinstance(axis, XAxis) else axis.axes.set_ylim)(*spec["range"])
    if spec.get("autorange") == "reversed":
        axis.set_inverted(True)


def _set_ticks(axis: Axis, places: Sequence[float], labels: Sequence[str], extent: float) -> None:
    texts = list(map(as_text, labels))
    needed = len(texts) * (1 + max(map(len, texts), default=0))
    is_turned = isinstance(axis, XAxis) and len(texts) > 1 and needed > CHARACTERS_ACROSS * extent
    axis.set_ticks(places, texts, rotation=90 * is_turned)


def _write_numbers(axis: Axis, spec: Spec) -> None:
    if spec.get("tickformat") == "~%":
        axis.set_major_formatter(ticker.PercentFormatter(1))
    elif spec.get("tickformat") == "~s" or spec.get("exponentformat") == "B":
        short = ticker.EngFormatter(sep="")
        axis.set_major_formatter(lambda value, _: short(value).replace("G", "B"))
    else:
        axis.set_major_formatter(ticker.ScalarFormatter(useOffset=False))
