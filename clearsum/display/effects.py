"""A component's table: a curve for a main effect, and heat maps for the others."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, cycle

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from clearsum.arrays import Floats, Ints
from clearsum.core.features import Feature, NumericFeature
from clearsum.core.formula import coarse_shares
from clearsum.display import canvas
from clearsum.display.canvas import LINE, Ticks, chart, new_axes, number, shorten, text_width
from clearsum.display.ruler import make_ruler, slot_labels
from clearsum.display.steps import Steps
from clearsum.format.metadata import Metadata
from clearsum.format.model_file import ModelFile

UNITS = {"identity": "contribution", "logit": "log-odds", "softmax": "score", "log": "relativity"}
DENSITY_HEIGHT = 0.16
KNOTS_LABELLED = 6
# As a share of a table's largest value. Centring leaves rounding noise within a band.
FLAT = 1e-9


@dataclass(frozen=True)
class Picture:
    title: str
    svg: Markup
    note: str = ""


@dataclass(frozen=True)
class Panel:
    """A chart that is yet to be drawn. `draw` sizes the figure for it, and adds its axes."""

    title: str
    draw: Callable[[Figure], Axes]
    note: str


def draw_component(file: ModelFile, place: int) -> Iterator[Picture]:
    """Of a multiclass model's classes, draw only those that this component moves most."""
    metadata, table = file.metadata, file.formula.tables[place]
    outputs = np.argsort(-table.reshape(-1, metadata.outputs).std(axis=0), kind="stable")
    if len(file.formula.components[place]) == 1:
        shown = np.sort(outputs[: len(canvas.SERIES)])
        panels = [_curve_panel(file, place, shown)]
        some = f"The {len(shown)} classes that it moves most." * (len(shown) < len(outputs))
    else:
        panels = list(_heat_map_panels(file, place, outputs[:1]))
        label = metadata.labels[outputs[0]] if metadata.outputs > 1 else None
        some = f"For {label}, the class that it moves most." * (label is not None)
    for panel in panels:
        yield Picture(panel.title, chart(panel.draw)(Figure()), f"{panel.note} {some}".strip())


def every_panel(file: ModelFile, place: int) -> Iterator[Panel]:
    """Cover every class, with notes that need no page around them."""
    metadata, outputs = file.metadata, np.arange(file.metadata.outputs)
    features = metadata.components[place].features
    if len(features) > 1:
        for panel, output in zip(_heat_map_panels(file, place, outputs), cycle(outputs)):
            of_class = f"For {shorten(metadata.labels[output])}." if len(outputs) > 1 else ""
            yield replace(panel, note=f"{panel.note} {of_class}".strip())
        return
    legend = "Grey bars: training rows."
    if features[0] in metadata.standard_errors:
        legend = f"Shading: 95% interval. {legend}"
    elif features[0] in metadata.spreads:
        legend = f"Shading: one standard deviation across the bags, not an interval. {legend}"
    for some in np.array_split(outputs, -(-len(outputs) // len(canvas.SERIES))):
        panel = _curve_panel(file, place, some)
        yield replace(panel, note=f"{panel.note} {legend}".strip())


def _curve_panel(file: ModelFile, place: int, outputs: Ints) -> Panel:
    feature = file.formula.features[file.formula.components[place][0]]
    draw = partial(_curve, file.metadata, feature, file.formula.tables[place], outputs)
    return Panel(
        feature.name, draw, {1: "Never falls.", -1: "Never rises.", 0: ""}[feature.monotone]
    )


def _heat_map_panels(file: ModelFile, place: int, outputs: Ints) -> Iterator[Panel]:
    """For each two of the features, yield a map for each of `outputs`, on one scale of colours."""
    metadata = file.metadata
    features = [file.formula.features[each] for each in file.formula.components[place]]
    shares = [coarse_shares(each, 2, np.array(metadata.shares[each.name])) for each in features]
    for first, second in combinations(range(len(features)), 2):
        cells, notes = file.formula.tables[place][..., outputs], []
        for other in sorted(set(range(len(features))) - {first, second}, reverse=True):
            cells = np.average(cells, axis=other, weights=shares[other])
            notes.append(f"Averaged over {features[other].name}.")
        across = _Side(features[first], shares[first], cells)
        up = _Side(features[second], shares[second], cells.swapaxes(0, 1))
        cells = cells[np.ix_(across.slots, up.slots)]
        largest = float(np.abs(cells).max()) or 1.0
        for own in cells.T:
            draw = partial(_heat_map, metadata, own, largest, across, up)
            yield Panel(metadata.components[place].name, draw, " ".join(notes))


def _curve(
    metadata: Metadata, feature: Feature, table: Floats, outputs: Ints, figure: Figure
) -> Axes:
    ruler = make_ruler(feature, np.array(metadata.shares[feature.name]))
    margins = metadata.margins(feature.name)
    if margins is None:  # The caption in macros.html says which of the two is drawn.
        margins = np.reshape(metadata.spreads.get(feature.name, 0 * table), table.shape)
    bands = np.stack([table - margins, table, table + margins])
    bands, neutral = (np.exp(bands), 1) if metadata.link == "log" else (bands, 0)
    legend_lines = 0 if metadata.outputs == 1 else 1 + (len(outputs) > 3)
    top = 0.15 + 1.3 * LINE * legend_lines
    axes = new_axes(2.1, bottom=ruler.ticks.height + 0.25, top=top, figure=figure)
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
    """One side of a heat map: the slots that training filled, each as wide as the next.

    `slots` are those shown, of which the first `knots` are in order. `marks` are the places of the
    `labels`: the middle of a cell, or for a step the border between two.
    """

    def __init__(self, feature: Feature, shares: Floats, cells: Floats) -> None:
        """The first axis of `cells` is this feature's."""
        self.title = shorten(feature.name, 32)
        labels, first_other = slot_labels(feature, 2), 0
        knots: Ints = np.empty(0, np.int64)
        named: dict[float, str] = {}
        if isinstance(feature, NumericFeature):
            first_other = len(feature.pair_knots)
            knots, named = _knots_shown(feature, labels, cells[:first_other])
        others = first_other + np.flatnonzero(shares[first_other:] > 0)
        named |= {place: labels[slot] for place, slot in enumerate(others, start=len(knots))}
        self.knots, self.slots = len(knots), np.concatenate([knots, others])
        self.marks = np.array(sorted(named), np.float64)
        self.labels = [named[each] for each in self.marks]
        self.is_dense = bool((np.diff(self.marks) <= 1).any())


def _knots_shown(
    feature: NumericFeature, labels: list[str], cells: Floats
) -> tuple[Ints, dict[float, str]]:
    """Return the knots that get a cell, and the labels by their places among those cells."""
    knots, steps = np.arange(len(cells)), Steps(feature.pair_knots)
    if feature.kind == "boolean":
        ends = np.unique(knots[[0, -1]])
        return ends, {place: labels[knot] for place, knot in enumerate(ends)}
    changes = np.abs(np.diff(cells, axis=0)[~steps.jumps])
    if steps.are_bands and (changes <= FLAT * np.abs(cells).max()).all():
        edges = steps.stop_of[1:][steps.jumps]
        firsts = knots[np.concatenate([[True], steps.jumps])]
        return firsts, {place + 0.5: steps.label(stop) for place, stop in enumerate(edges)}
    named: dict[float, str] = {
        knots[steps.stop_of == stop].mean(): steps.label(stop)
        for stop in np.flatnonzero(steps.is_edge).tolist()
    }
    some = np.linspace(0, len(knots) - 1, min(len(knots), KNOTS_LABELLED)).round().astype(int)
    clear = [knot for knot in some.tolist() if all(abs(knot - edge) > 1 for edge in named)]
    return knots, named | {knot: labels[knot] for knot in clear}


def _heat_map(
    metadata: Metadata, cells: Floats, largest: float, across: _Side, up: _Side, figure: Figure
) -> Axes:
    """`cells` is [up, across], and `largest` is the size that gets the deepest colour."""
    left, right = text_width(up.labels) + 0.45, 1.15
    columns = len(across.slots)
    width = max(canvas.WIDTH, left + right + 0.135 * columns * across.is_dense)
    ticks = Ticks(across.marks, across.labels, (-0.5, columns - 0.5), width - left - right)
    height = max(2.3, 0.135 * len(up.slots) * up.is_dense)
    axes = new_axes(height, left, ticks.height + 0.25, right, width=width, figure=figure)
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
    bar = figure.colorbar(image, axes.inset_axes((1 + 0.1 / span, 0, 0.12 / span, 1)))
    marks = np.array([-largest, 0, largest])
    shown = np.exp(marks) if metadata.link == "log" else marks
    bar.set_ticks(marks.tolist(), labels=[number(each, 3) for each in shown])
    bar.set_label(UNITS[metadata.link])
    return axes
