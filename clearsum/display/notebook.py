"""What an explanation shows in a notebook."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from clearsum.display.rendering import make_environment
from clearsum.display.waterfall import draw_waterfall
from clearsum.format.metadata import Metadata

ROWS_SHOWN = 3


def show_predictions(metadata: Metadata, rows: Iterable[dict[str, Any]], count: int) -> str:
    """Draw the first few of `rows`, which come from a batch of `count`."""
    shown = []
    for row in islice(rows, ROWS_SHOWN):
        waterfall = draw_waterfall(
            metadata, row["values"], row["intercept"], row["offset"], row["contributions"]
        )
        shown.append(row | {"labels": metadata.labels, "waterfall": waterfall})
    template = make_environment().get_template("notebook_explanation.html")
    return template.render(rows=shown, count=count)
