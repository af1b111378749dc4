"""One component's charts on one figure, for `Model.plot`."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from clearsum.display import canvas
from clearsum.display.effects import Panel, every_panel
from clearsum.format.model_file import ModelFile

CHARACTERS_IN_AN_INCH = 13
MARGIN = 0.1


class Plot(Figure):
    """A figure that pyplot does not know, so it opens no window and a notebook shows it once."""

    def _repr_svg_(self) -> str:
        with canvas.styled():
            return str(canvas.as_svg(self))


def plot_component(file: ModelFile, place: int) -> Figure:
    panels = list(every_panel(file, place))
    with canvas.styled():
        figure = Plot()
        _lay_out(figure, panels)
    return figure


def _lay_out(figure: Figure, panels: Sequence[Panel]) -> None:
    """Each panel sizes the figure as if it were alone. Then all move to their cells of a grid."""
    drawn: list[tuple[Axes, Bbox, float]] = []
    width = height = 0.0
    for panel in panels:
        axes = panel.draw(figure)
        own_width, own_height = figure.get_size_inches()
        box = Bbox(axes.get_position().get_points() * (own_width, own_height))
        drawn.append((axes, box, own_height))
        width, height = max(width, own_width), max(height, own_height)
    captions = [_caption(panel, width) for panel in panels]
    caption_height = MARGIN + canvas.LINE * max(map(len, captions))
    height += caption_height

    columns = len(panels) if len(panels) < 3 else 2 if len(panels) < 9 else 3
    size = np.array([columns * width, -(-len(panels) // columns) * height])
    figure.set_size_inches(*size)
    for place, ((axes, box, own_height), caption) in enumerate(zip(drawn, captions, strict=True)):
        left, top = place % columns * width, size[1] - place // columns * height
        moved = box.translated(left, top - caption_height - own_height)
        axes.set_position(Bbox(moved.get_points() / size))
        x, y = (left + MARGIN, top - MARGIN) / size
        figure.text(x, y, "\n".join(caption), va="top", linespacing=1.3)


def _caption(panel: Panel, width: float) -> list[str]:
    longest = int(width * CHARACTERS_IN_AN_INCH)
    return [canvas.shorten(panel.title, longest), *textwrap.wrap(panel.note, longest)]
