"""A component's table: a curve for a main effect, and heat maps for the others."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from clearsum.arrays import Floats, Ints
from clearsum.core.features import Feature, NumericFeature
from clearsum.core.formula import coarse_shares
from clearsum.display import canvas
from clearsum.display.canvas import LINE, Ticks, chart, new_axes, number, shorten, text_width
from clearsum.display.ruler import make_ruler, slot_labels
from clearsum.format.metadata import Metadata
from clearsum.format.model_file import ModelFile

UNITS = {"identity": "contribution", "logit": "log-odds", "softmax": "score", "log": "relativity"}
DENSITY_HEIGHT = 0.16
KNOTS_LABELLED = 6


@dataclass(frozen=True)
class Picture:
    title: str
    svg: Markup
    note: str = ""


def draw_component(file: ModelFile, place: int) -> Iterator[Picture]:
    metadata, table = file.metadata, file.formula.tables[place]
    name = metadata.components[place].name
    features = [file.formula.features[each] for each in file.formula.components[place]]
    # Of a multiclass model's outputs, those that this component moves most.
    outputs = np.argsort(-table.reshape(-1, metadata.outputs).std(axis=0), kind="stable")
    if len(features) == 1:
        shown = np.sort(outputs[: len(canvas.SERIES)])
        direction = {1: "Never falls.", -1: "Never rises.", 0: ""}[features[0].monotone]
        some = f" The {len(shown)} classes that it moves most." * (len(shown) < len(outputs))
        yield Picture(name, _curve(metadata, features[0], table, shown), direction + some)
        return

    shares = [coarse_shares(each, 2, np.array(metadata.shares[each.name])) for each in features]
    for pair in combinations(range(len(features)), 2):
        cells, notes = table[..., outputs[0]], []
        for other in sorted(set(range(len(features))) - set(pair), reverse=True):
            cells = np.average(cells, axis=other, weights=shares[other])
            notes.append(f"Averaged over {features[other].name}.")
        if metadata.outputs > 1:
            notes.append(f"For {metadata.labels[outputs[0]]}, the class that it moves most.")
        across, up = (_Side(features[each], shares[each]) for each in pair)
        yield Picture(name, _heat_map(metadata, cells, across, up), " ".join(notes))


@chart
def _curve(metadata: Metadata, feature: Feature, table: Floats, outputs: Ints) -> Axes:
    ruler = make_ruler(feature, np.array(metadata.shares[feature.name]))
    margins = metadata.margins(feature.name)
    if margins is None:  # The caption in macros.html says which of the two is drawn.
        margins = np.reshape(metadata.spreads.get(feature.name, 0 * table), table.shape)
    bands = np.stack([table - margins, table, table + margins])
    bands, neutral = (np.exp(bands), 1) if metadata.link == "log" else (bands, 0)
    legend_lines = 0 if metadata.outputs == 1 else 1 + (len(outputs) > 3)
    axes = new_axes(2.1, bottom=ruler.ticks.height + 0.25, top=0.15 + 1.3 * LINE * legend_lines)
    axes.axhline(neutral, color=canvas.GREY, linewidth=0.6)
    for rank, output in enumerate(outputs):
        own, colour = bands[..., output], canvas.SERIES[rank]
        if isinstance(feature, NumericFeature) and len(ruler.along):
            knots = feature.knots
            low, line, high = (np.interp(ruler.along, knots, each[: len(knots)]) for each in own)
            axes.fill_between(ruler.line_places, low, high, color=colour, alpha=0.2, linewidth=0)
            axes.plot(ruler.line_places, line, color=colour, linewidth=1.6)
        dots = ruler.dot_places + ruler.bar_width * ((rank + 0.5) / len(outputs) - 0.5)
        low, middle, high = own[:, ruler.slots]
        axes.vlines(dots, low, high, color=colour, alpha=0.35, linewidth=4)
        label = f" {shorten(metadata.labels[output], 14)}" if legend_lines else None
        axes.plot(dots, middle, "os^Dv<"[rank], color=colour, markersize=4.5, label=label)
    if legend_lines:
        canvas.add_legend(axes)
    add_density(axes, ruler.bar_places, ruler.bar_shares, ruler.bar_width)
    ruler.ticks.draw(axes)
    axes.set(xlabel=ruler.title, ylabel=UNITS[metadata.link])
    return axes


def add_density(axes: Axes, places: Floats, shares: Floats, width: float) -> None:
    """Make room for grey bars below what has been drawn, and label the heights above them."""
    low, high = axes.get_ylim()
    marks = [
        each
        for each in axes.yaxis.get_major_locator().tick_values(low, high)
        if low <= each <= high
    ]
    marks = [0.0 if abs(each) < 1e-9 * (high - low) else float(each) for each in marks]
    axes.set_yticks(marks, canvas.distinct_numbers(marks))
    axes.set_ylim(low - (high - low) * DENSITY_HEIGHT * 1.3, high)
    heights = DENSITY_HEIGHT * shares / shares.max()
    corners = [
        [(x - width / 2, 0), (x - width / 2, y), (x + width / 2, y), (x + width / 2, 0)]
        for x, y in zip(places, heights, strict=True)
    ]
    bars = PolyCollection(corners, color=canvas.PALE, linewidth=0)
    bars.set_transform(axes.get_xaxis_transform())
    axes.add_collection(bars, autolim=False)


class _Side:
    """One side of a heat map: the slots that training filled, each as wide as the next."""

    def __init__(self, feature: Feature, shares: Floats) -> None:
        self.title = shorten(feature.name, 32)
        self.knots = len(feature.pair_knots) if isinstance(feature, NumericFeature) else 0
        self.slots = np.flatnonzero((shares > 0) | (np.arange(len(shares)) < self.knots))
        some = np.linspace(0, self.knots - 1, min(self.knots, KNOTS_LABELLED)).round().astype(int)
        self.marks = np.concatenate([some, np.arange(self.knots, len(self.slots))])
        labels = slot_labels(feature, 2)
        self.labels = [labels[each] for each in self.slots[self.marks]]


@chart
def _heat_map(metadata: Metadata, cells: Floats, across: _Side, up: _Side) -> Axes:
    cells = cells[np.ix_(across.slots, up.slots)].T
    left, right = text_width(up.labels) + 0.45, 1.15
    columns = len(across.slots)
    width = max(canvas.WIDTH, left + right + 0.135 * columns * (np.diff(across.marks) == 1).any())
    ticks = Ticks(across.marks, across.labels, (-0.5, columns - 0.5), width - left - right)
    height = max(2.3, 0.135 * len(up.slots) * (np.diff(up.marks) == 1).any())
    axes = new_axes(height, left, ticks.height + 0.25, right, width=width)
    largest = float(np.abs(cells).max()) or 1.0
    image = axes.imshow(
        cells,
        "RdBu_r",
        vmin=-largest,
        vmax=largest,
        aspect="auto",
        interpolation="none",
        origin="lower",
    )
    for side, draw_line in ((across, axes.axvline), (up, axes.axhline)):
        if 0 < side.knots < len(side.slots):
            draw_line(side.knots - 0.5, color=canvas.INK, linewidth=0.8)
    ticks.draw(axes)
    axes.set_yticks(up.marks, up.labels)
    axes.set(xlabel=across.title, ylabel=up.title)

    span = width - left - right
    bar = axes.figure.colorbar(image, axes.inset_axes((1 + 0.1 / span, 0, 0.12 / span, 1)))
    marks = np.array([-largest, 0, largest])
    shown = np.exp(marks) if metadata.link == "log" else marks
    bar.set_ticks(marks.tolist(), labels=[number(each, 3) for each in shown])
    bar.set_label(UNITS[metadata.link])
    return axes
