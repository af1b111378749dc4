"""What an explanation shows in a notebook."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from clearsum.display.prediction import Prediction
from clearsum.display.rendering import make_environment
from clearsum.display.waterfall import breakdown

ROWS_SHOWN, STEPS_SHOWN = 3, 12


class PlacedRow(NamedTuple):
    """`label` is from the index of a pandas frame, or None."""

    place: int
    label: object
    prediction: Prediction


def show_predictions(rows: Iterable[PlacedRow], count: int) -> str:
    """Show the first few of `rows`, which come from a batch of `count`."""
    shown = [(row, breakdown(row.prediction, STEPS_SHOWN)) for row in islice(rows, ROWS_SHOWN)]
    template = make_environment().get_template("notebook_explanation.html")
    return template.render(rows=shown, count=count)
