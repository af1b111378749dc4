"""What all charts share: their style, their margins, and the way that they write labels."""

import io
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from clearsum.arrays import Floats

# Okabe and Ito's colours, which readers with any common kind of colour blindness can tell apart.
BLUE, RED, GREEN = "#0072B2", "#D55E00", "#009E73"
PINK, ORANGE, SKY = "#CC79A7", "#E69F00", "#56B4E9"
SERIES = (BLUE, RED, GREEN, PINK, ORANGE, SKY)
INK, GREY, PALE = "#222222", "#777777", "#d0d4d9"

# Lengths are in inches.
WIDTH, LINE, POINTS = 5.6, 0.17, 9
LONGEST_LABEL = 24
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # Text stays text, which the browser can search and draw in any script.
    "svg.hashsalt": "clearsum",
    "text.parse_math": False,
    "font.size": POINTS,
    "font.family": ["DejaVu Sans", "sans-serif"],
    "font.sans-serif": ["DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
}

_Arguments = ParamSpec("_Arguments")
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
    with _drawing, matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
        yield


def as_svg(figure: Figure) -> Markup:
    file = io.StringIO()
    figure.savefig(
        file, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    return Markup("<svg" + file.getvalue().partition("<svg")[2])


def chart(draw: Callable[_Arguments, Axes]) -> Callable[_Arguments, Markup]:
    """Make a function that draws on new axes return their figure as SVG."""

    @wraps(draw)
    def drawn(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> Markup:
        with styled():
            figure = draw(*arguments, **options).figure
            assert isinstance(figure, Figure)
            return as_svg(figure)

    return drawn


def new_axes(
    height: float,
    left: float = 0.85,
    bottom: float = 0.5,
    right: float = 0.35,
    top: float = 0.1,
    width: float = WIDTH,
    figure: Figure | None = None,
) -> Axes:
    """`height` is that of the axes. Margins are given, since Matplotlib's own layout is slow."""
    total = bottom + height + top
    box = left / width, bottom / total, 1 - (left + right) / width, height / total
    figure = figure or Figure()
    figure.set_size_inches(width, total)
    return figure.add_axes(box)


def text_width(labels: Sequence[str]) -> float:
    font = FontProperties(size=POINTS)
    lines = [line for label in labels for line in label.splitlines()]
    widths = (text_to_path.get_text_width_height_descent(each, font, False)[0] for each in lines)
    return float(max(widths, default=0)) / 72


class Ticks:
    """Labels along the bottom, turned if they would touch. `span` is the axes' width."""

    def __init__(
        self,
        places: Floats,
        labels: Sequence[str],
        limits: tuple[float, float],
        span: float = WIDTH - 1.2,
    ) -> None:
        self._places, self._labels, self._limits = places, labels, limits
        inches = (places - limits[0]) * span / (limits[1] - limits[0])
        widths, gaps = np.array([text_width([each]) for each in labels]), np.diff(inches)
        if ((widths[1:] + widths[:-1]) / 2 + 0.06 <= gaps).all():
            self._angle, self.height = 0, LINE + 0.15
            return
        has_room = gaps.min() > 1.7 * LINE and (widths * 0.82 < inches + 0.5).all()
        self._angle = 35 if has_room else 90
        self.height = widths.max() * np.sin(np.radians(self._angle)) + 0.25

    def draw(self, axes: Axes) -> None:
        axes.set_xticks(self._places, self._labels, rotation=self._angle)
        for label in axes.get_xticklabels() if self._angle else ():
            label.set(ha="right", va="center", rotation_mode="anchor")
        axes.set_xlim(self._limits)


def add_legend(axes: Axes) -> None:
    """Needs a top margin of one line, and of another for each further three entries."""
    handles = axes.get_legend_handles_labels()[0]
    labels = [str(each.get_label()).removeprefix(" ") for each in handles]
    axes.legend(handles, labels, loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0)


def shorten(text: object, longest: int = LONGEST_LABEL) -> str:
    """Cut from the middle, since long names often differ only at their ends."""
    text = "".join(each if each.isprintable() else " " for each in str(text))
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"


def number(value: float, digits: int = 4) -> str:
    rounded = float(f"{value:.{digits}g}") + 0.0
    is_plain = 1e-4 <= abs(rounded) < 1e9
    text = (
        f"{rounded:,.{digits + 4}f}".rstrip("0").rstrip(".")
        if is_plain
        else f"{rounded:.{digits}g}"
    )
    return text.replace("-", "−")


def signed(value: float) -> str:
    return ("+" if value > 0 else "") + number(value, 3)


def distinct_numbers(values: Sequence[float]) -> list[str]:
    """Write numbers with as few digits as tell them apart."""
    for digits in range(3, 18):
        if len(set(texts := [number(each, digits) for each in values])) == len(set(values)):
            break
    return texts
