"""Charts on one Matplotlib figure, for `Model.plot` and for a model in a notebook."""

import io
import os
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names

from clearsum.display.charts.chart import LINE, Chart, lines_in, plain
from clearsum.display.charts.still import as_text, draw_still
from clearsum.display.effects import Effects
from clearsum.display.purpose import describe_heat_maps, describe_main_effects, describe_values
from clearsum.format.model_file import ModelFile

# In pixels, as a chart's height is.
WIDTH, INCH = 560, 96
CAPTION_COLUMNS = 74
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # Text stays text, which the browser can search and draw in any script.
    "font.size": 9,
}
# Matplotlib's own font has no Chinese, Japanese or Korean. These come with common systems.
FALLBACK_FONTS = (
    *("Noto Sans CJK JP", "Hiragino Sans", "PingFang SC", "Apple SD Gothic Neo"),
    *("Yu Gothic", "Microsoft YaHei", "Malgun Gothic"),
)

# Matplotlib's settings are global.
_drawing = threading.RLock()
if sys.platform != "win32":
    # A fork waits for the chart in hand. Otherwise its child would find the lock held for ever.
    os.register_at_fork(
        before=_drawing.acquire, after_in_parent=_drawing.release, after_in_child=_drawing.release
    )


@contextmanager
def styled() -> Iterator[None]:
    """Draw in this block. Matplotlib's settings are put back after it."""
    installed = set(get_font_names())
    fonts = ["DejaVu Sans", *(each for each in FALLBACK_FONTS if each in installed), "sans-serif"]
    with _drawing, matplotlib.style.context(["default", STYLE, {"font.family": fonts}]):
        yield


class Plot(Figure):
    """A figure that pyplot does not know, so it opens no window and a notebook shows it once."""

    def _repr_svg_(self) -> str:
        return str(self.as_svg())

    def as_svg(self) -> Markup:
        file = io.StringIO()
        with styled(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser has its own fonts.
            unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
            self.savefig(file, format="svg", metadata=unsigned)
        return Markup("<svg" + file.getvalue().partition("<svg")[2])


def plot_component(file: ModelFile, place: int) -> Figure:
    metadata = file.metadata
    is_main = len(file.formula.components[place]) == 1
    marks = (describe_main_effects if is_main else describe_heat_maps)(metadata)
    return plot_charts(Effects(file).charts(place), f"{describe_values(metadata)} {marks}")


def plot_charts(charts: Sequence[Chart], footnote: str = "") -> Plot:
    columns = min(len(charts), 2 if len(charts) < 9 else 3)
    rows = -(-len(charts) // columns)
    captions = [
        "<br>".join(plain(text, CAPTION_COLUMNS) for text in (each.title, each.note) if text)
        for each in charts
    ]
    footnote = plain(footnote, CAPTION_COLUMNS * columns)
    tallest = max(each.height for each in charts) + LINE * max(map(lines_in, captions))
    size = WIDTH * columns / INCH, (tallest * rows + LINE * lines_in(footnote)) / INCH
    with styled():
        figure = Plot(size, layout="constrained")
        cells = figure.add_gridspec(rows, columns)
        for place, (chart, caption) in enumerate(zip(charts, captions, strict=True)):
            cell = figure.add_subfigure(cells[place])
            cell.suptitle(as_text(caption), x=0.01, ha="left", size="medium")
            draw_still(chart, cell)
        figure.supxlabel(as_text(footnote), x=0.01 / columns, ha="left", size="small")
    return figure
