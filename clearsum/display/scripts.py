"""The scripts that draw charts in a browser: Plotly's, from its Python package, and our own."""

import base64
import gzip
from functools import cache
from importlib.resources import files

from clearsum.display.rendering import TEMPLATES


def plotly_script() -> str:
    return files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8")


def drawing_script() -> str:
    return (TEMPLATES / "charts.js").read_text("utf-8")


@cache
def packed_plotly() -> str:
    """A notebook stores a copy with each output, so there it is compressed."""
    return base64.b64encode(gzip.compress(plotly_script().encode(), 6, mtime=0)).decode()
