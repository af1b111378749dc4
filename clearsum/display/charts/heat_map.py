"""A grid of values, as colours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clearsum.arrays import Floats
from clearsum.display.charts.chart import (
    BLUE,
    HEIGHT,
    INK,
    LABEL_COLUMNS,
    LINE,
    RED,
    Chart,
    Spec,
    axis,
    categories,
    fits_upright,
    layout,
    lines_in,
    number_style,
    plain,
)

# Along an order, about this many places are labelled. So are levels, past this many lines across.
SOME_LABELS, MOST_LINES_ACROSS = 7, 16


@dataclass(frozen=True)
class Side:
    """The first `ordered` places lie in order, so that not each needs its label.

    `labels` stand on the axis, and `names` in the hovers.
    """

    title: str
    labels: Sequence[str]
    names: Sequence[str]
    ordered: int

    @property
    def widths(self) -> list[int]:
        """Each place's cells. One that follows a long order gets several, as room for its label."""
        apart = len(self.labels) - self.ordered
        return [1] * self.ordered + [self.ordered // 16 * 2 + 1] * apart


@dataclass(frozen=True)
class Colours:
    """White is at `neutral`, and red is the adverse side of it."""

    quantity: str
    lowest: float
    neutral: float
    highest: float
    is_high_adverse: bool


def heat_map(
    title: str, across: Side, up: Side, cells: Floats, colours: Colours, note: str = ""
) -> Chart:
    """`cells` is [up, across]."""
    x, y = (categories(np.repeat(each.names, each.widths).tolist()) for each in (across, up))
    low, high = (BLUE, RED) if colours.is_high_adverse else (RED, BLUE)
    white = (colours.neutral - colours.lowest) / (colours.highest - colours.lowest)
    hover = [f"<b>{plain(across.title)}: %{{x}}</b>", f"<b>{plain(up.title)}: %{{y}}</b>"]
    hover.append(f"{plain(colours.quantity)}: %{{z:,.6~r}}<extra></extra>")
    trace = {
        "type": "heatmap",
        "x": x,
        "y": y,
        "z": cells.repeat(up.widths, axis=0).repeat(across.widths, axis=1).tolist(),
        "zmin": colours.lowest,
        "zmax": colours.highest,
        "colorscale": [[0, low], [white, "#fafafa"], [1, high]],
        "colorbar": {"thickness": 10, "outlinewidth": 0, "xpad": 4} | number_style(cells),
        "hovertemplate": "<br>".join(hover),
    }
    axes = {"xaxis": _axis(across, x), "yaxis": _axis(up, y)}
    if not fits_upright(up.title):
        axes["yaxis"]["title"]["text"], note = "", f"The rows show {up.title}. {note}"
    if not up.ordered:
        axes["yaxis"]["autorange"] = "reversed"
    lines = max(map(lines_in, x))
    if not across.ordered and lines * len(x) > MOST_LINES_ACROSS:
        # Plotly then labels some, and more of them as the reader zooms in.
        axes["xaxis"] |= {"tickmode": "auto", "nticks": max(MOST_LINES_ACROSS // lines, 2)}
    rows = 0 if up.ordered else len(y) * max(map(lines_in, y))
    turned = min(max(map(len, across.labels)), LABEL_COLUMNS)
    height = max(HEIGHT, LINE * rows + 90) + turned * LINE // 2
    shapes = [*_border(across, "x", "y"), *_border(up, "y", "x")]
    note = f"Colour shows {colours.quantity}. {note}".strip()
    return Chart(title, [trace], layout((), height, shapes=shapes, **axes), note)


def _axis(side: Side, cells: list[str]) -> Spec:
    """What has no order is always labelled."""
    step = -(-side.ordered // SOME_LABELS) if side.ordered > MOST_LINES_ACROSS - 4 else 1
    shown = [*range(0, side.ordered - step // 2, step), *range(side.ordered, len(side.labels))]
    middles = np.cumsum(side.widths) - np.array(side.widths) // 2 - 1
    return axis(
        side.title,
        type="category",
        categoryorder="array",
        categoryarray=cells,
        tickvals=[cells[middles[each]] for each in shown],
        ticktext=[plain(side.labels[each], LABEL_COLUMNS) for each in shown],
        showgrid=False,
        autotickangles=[0, 90],
        ticks="outside",
        ticklen=3,
    )


def _border(side: Side, on: str, other: str) -> list[Spec]:
    if not 0 < side.ordered < len(side.labels):
        return []
    at = side.ordered - 0.5
    ends = {f"{on}0": at, f"{on}1": at, f"{other}0": 0, f"{other}1": 1}
    references = {f"{on}ref": on, f"{other}ref": f"{other} domain"}
    return [{"type": "line", "line": {"color": INK, "width": 1}, **ends, **references}]
