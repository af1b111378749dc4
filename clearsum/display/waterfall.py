"""One decision, as steps from the intercept to the score."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from clearsum.display import canvas
from clearsum.display.canvas import chart, new_axes, number, shorten, signed, text_width
from clearsum.format.metadata import Metadata

MOST_STEPS = 12
SCALES = {
    "identity": "score, in the target's units",
    "logit": "score, in log-odds",
    "softmax": "score of the predicted class",
    "log": "score, as a logarithm",
}


@chart
def draw_waterfall(
    metadata: Metadata,
    values: Mapping[str, Any],
    intercept: float,
    offset: float | None,
    contributions: Sequence[float],
) -> Axes:
    """`values` holds each feature as it was interpreted."""
    names = [_step_name(each.name, each.features, values) for each in metadata.components]
    ranked = sorted(zip(names, contributions, strict=True), key=lambda step: -abs(step[1]))
    steps = ranked if len(ranked) <= MOST_STEPS + 1 else ranked[:MOST_STEPS]
    if rest := ranked[len(steps) :]:
        steps.append((f"{len(rest)} other components", sum(size for _, size in rest)))
    if offset is not None:
        width = 36 if len(metadata.offsets) == 1 else 22
        known = [shorten(f"{each.kind}: {each.name}", width) for each in metadata.offsets]
        steps.insert(0, (", ".join(known), offset))

    labels = ["intercept", *(name for name, _ in steps), "score"]
    sizes = np.array([size for _, size in steps])
    running = intercept + np.concatenate([[0], sizes.cumsum()])
    rows = np.arange(len(labels))
    is_log = metadata.link == "log"
    axes = new_axes(0.27 * len(rows), text_width(labels) + 0.2, right=1.0 + 0.6 * is_log, width=7.2)
    colours = np.where(sizes > 0, canvas.RED, canvas.BLUE).tolist()
    axes.barh(rows[1:-1], sizes, 0.66, running[:-1], color=colours)
    axes.vlines(running, rows[:-1], rows[1:], color=canvas.GREY, linewidth=0.7, zorder=0)
    axes.plot(running[[0, -1]], rows[[0, -1]], "D", color=canvas.INK, markersize=5)
    texts = [number(running[0]), *map(signed, sizes), number(running[-1])]
    for row, text, size in zip(rows, texts, [running[0], *sizes, running[-1]], strict=True):
        factor = f"  (×{number(np.exp(size), 3)})" if is_log and row < rows[-1] else ""
        axes.text(1.02, int(row), text + factor, transform=axes.get_yaxis_transform(), va="center")
    axes.set_yticks(rows, labels)
    axes.use_sticky_edges = False
    axes.locator_params("x", nbins=4)
    axes.xaxis.set_major_formatter(lambda value, _: number(value))
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=SCALES[metadata.link])
    return axes


def _step_name(name: str, features: Sequence[str], values: Mapping[str, Any]) -> str:
    if len(features) > 1:
        return shorten(name, 38)
    value = values[name]
    if value is None:
        return f"{shorten(name)} is missing"
    return f"{shorten(name)} = {shorten(value, 16) if isinstance(value, str) else number(value, 7)}"
