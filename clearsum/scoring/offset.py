"""The known part of a score: an offset, the logarithm of an exposure, or the sum of both."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from clearsum.arrays import Bools, Floats
from clearsum.cells.levels import read_level
from clearsum.core.tasks import Link
from clearsum.errors import quote

# These keep the prediction finite, also when a model has both.
LARGEST_EXPOSURE = 1e80
LARGEST_OFFSETS = {"log": 200, "logit": 200, "identity": 1e100}
MEANINGS = {"log": "a logarithm", "logit": "log-odds", "identity": "in the target's units"}
POINTS_WITH_OFFSET = (
    "a model with an offset cannot have points, since the points of its components would not add "
    "up to its score; leave out the points, or the offset"
)


@dataclass(frozen=True)
class Offset:
    """`name` is the column that holds it, and `link` is the model's.

    Files that give no link are from when only a log link could have an offset.
    """

    name: str
    kind: Literal["exposure", "offset"]
    link: Link = "log"

    @property
    def largest(self) -> float:
        return LARGEST_EXPOSURE if self.kind == "exposure" else LARGEST_OFFSETS[self.link]

    def is_valid(self, cells: Floats) -> Bools:
        if self.kind == "exposure":
            return (cells > 0) & (cells <= self.largest)
        return np.abs(cells) <= self.largest

    def why_invalid(self, cell: object) -> str:
        given = "missing" if read_level(cell) is None else quote(cell)
        if self.kind == "exposure":
            return f"an exposure must be above 0 and at most {self.largest:g}, not {given}"
        return f"an offset is {MEANINGS[self.link]}, within ±{self.largest:g}, not {given}"

    def on_score_scale(self, cells: Floats) -> Floats:
        # Arrow takes one number at a time, where NumPy's last bit depends on the processor.
        return np.asarray(pc.ln(cells) if self.kind == "exposure" else cells, np.float64)


def total_offset(offsets: Sequence[Offset], inputs: Floats) -> Floats | None:
    """Return what is added to each row's score, or None for a model with no offsets.

    `inputs` is [rows, columns], and its last columns hold the cells of `offsets`.
    """
    if not offsets:
        return None
    columns = inputs[:, -len(offsets) :].T
    return reduce(np.add, map(Offset.on_score_scale, offsets, columns))


def check_offsets(offsets: Sequence[Offset], link: Link, features: set[str]) -> None:
    """Raise ValueError unless a model with this link and these features can have them."""
    kinds, names = [each.kind for each in offsets], {each.name for each in offsets}
    if kinds not in ([], ["exposure"], ["offset"], ["exposure", "offset"]):
        raise ValueError("a model has at most an exposure and then an offset")
    if "exposure" in kinds and link != "log":
        raise ValueError("an exposure needs a log link")
    if any(each.link != link or link not in LARGEST_OFFSETS for each in offsets):
        raise ValueError("the offset does not suit the link")
    if len(names - features) < len(offsets):
        raise ValueError("an exposure or offset needs a column of its own")
