"""Draw actual against expected outcomes."""

from dataclasses import astuple

import numpy as np
from matplotlib.axes import Axes

from clearsum.display import canvas
from clearsum.display.canvas import LINE, Ticks, chart, new_axes, shorten
from clearsum.display.effects import add_density
from clearsum.review.calibration import Agreement


@chart
def draw_comparison(name: str, groups: list[Agreement], quantity: str) -> Axes:
    places = np.arange(len(groups), dtype=float)
    ticks = Ticks(places, [shorten(each.group) for each in groups], (-0.6, len(groups) - 0.4))
    axes = new_axes(2.1, bottom=ticks.height + 0.25, top=0.1 + 1.3 * LINE)
    weight, actual, expected, low, high = np.transpose([astuple(each)[2:] for each in groups])
    axes.vlines(places, low, high, color=canvas.BLUE, alpha=0.35, linewidth=4)
    axes.plot(places, actual, "o", color=canvas.BLUE, markersize=5, label="actual")
    axes.plot(places, expected, "x", color=canvas.RED, markersize=6, label="expected")
    canvas.add_legend(axes)
    add_density(axes, places, weight, 0.6)
    ticks.draw(axes)
    axes.set(xlabel=shorten(name, 40), ylabel=shorten(quantity, 32))
    return axes
