"""Draw actual against expected outcomes."""

import numpy as np
from matplotlib.axes import Axes

from clearsum.display import canvas
from clearsum.display.canvas import LINE, Ticks, chart, new_axes, shorten
from clearsum.display.effects import add_density
from clearsum.review.evaluation import Comparison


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
