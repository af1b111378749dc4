"""Charts of the whole model: importance, loss against size, and actual against expected."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from clearsum.evaluation import Comparison
from clearsum.format.metadata import Metadata
from clearsum.pictures import canvas
from clearsum.pictures.canvas import LINE, Ticks, chart, new_axes, number, shorten, text_width
from clearsum.pictures.effects import add_density

MOST_BARS = 20
LOSS_NAMES = {"binary": "log loss", "multiclass": "log loss", "regression": "RMSE"}


@chart
def draw_importance(metadata: Metadata) -> Axes:
    ranked = sorted(metadata.components, key=lambda each: -each.importance)[:MOST_BARS]
    names = [shorten(each.name, 32) for each in ranked]
    axes = new_axes(0.22 * len(ranked), left=text_width(names) + 0.2, right=0.7, bottom=0.3)
    colours = [canvas.BLUE if len(each.features) == 1 else canvas.ORANGE for each in ranked]
    bars = axes.barh(range(len(ranked)), [each.importance for each in ranked], 0.7, color=colours)
    axes.bar_label(bars, [number(each.importance, 3) for each in ranked], padding=3)
    axes.set_yticks(range(len(ranked)), names)
    axes.set(xticks=[], ylim=(len(ranked) - 0.5, -0.5), xlabel="mean |contribution|")
    axes.spines["bottom"].set_visible(False)
    return axes


@chart
def draw_path(metadata: Metadata) -> Axes:
    axes, path = new_axes(2.1, top=0.3), metadata.training.path
    sizes, losses = [each.components for each in path], [each.loss for each in path]
    axes.plot(sizes, losses, "o-", color=canvas.BLUE, markersize=4, label="sizes tried")
    axes.axvline(len(metadata.components), color=canvas.RED, linestyle="--", label="this model")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(lambda value, _: number(value))
    name = "loss" if metadata.training.loss else LOSS_NAMES.get(metadata.task, "loss")
    axes.set(xlabel="components", ylabel=f"held-out {name}")
    canvas.add_legend(axes)
    return axes


@chart
def draw_comparison(comparison: Comparison, quantity: str) -> Axes:
    groups = comparison.groups
    places = np.arange(len(groups), dtype=float)
    ticks = Ticks(places, [_group_label(each) for each in groups], (-0.6, len(groups) - 0.4))
    axes = new_axes(2.1, bottom=ticks.height + 0.25, top=0.1 + 1.3 * LINE)
    actual, error = comparison.actual, 2 * comparison.standard_error
    axes.vlines(places, actual - error, actual + error, color=canvas.BLUE, alpha=0.35, linewidth=4)
    axes.plot(places, actual, "o", color=canvas.BLUE, markersize=5, label="actual")
    axes.plot(places, comparison.expected, "x", color=canvas.RED, markersize=6, label="expected")
    canvas.add_legend(axes)
    add_density(axes, places, comparison.weight, 0.6)
    ticks.draw(axes)
    axes.set(xlabel=shorten(comparison.name, 40), ylabel=shorten(quantity, 32))
    return axes


def _group_label(group: str | tuple[float, float]) -> str:
    if isinstance(group, str):
        return shorten(group)
    return " to ".join(dict.fromkeys(canvas.distinct_numbers(group)))
