"""Charts of the whole model: importance, and loss against size."""

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from clearsum.display import canvas
from clearsum.display.canvas import chart, new_axes, number, shorten, text_width
from clearsum.format.metadata import Metadata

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
    axes.plot(sizes, losses, "o-", color=canvas.BLUE, markersize=4)
    axes.axvline(len(metadata.components), color=canvas.RED, linestyle="--", label="this model")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(lambda value, _: number(value))
    name = "loss" if metadata.training.loss else LOSS_NAMES.get(metadata.task, "loss")
    axes.set(xlabel="components", ylabel=f"held-out {name}")
    canvas.add_legend(axes)
    return axes
