"""The known part of a log-link score: an offset, or the logarithm of an exposure."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from clearsum.arrays import Bools, Floats
from clearsum.cells.levels import read_level
from clearsum.errors import quote

# These keep the prediction finite.
LARGEST_OFFSET, LARGEST_EXPOSURE = 200, 1e80


@dataclass(frozen=True)
class Offset:
    """`name` is the column that holds it."""

    name: str
    kind: Literal["exposure", "offset"]

    def is_valid(self, cells: Floats) -> Bools:
        if self.kind == "exposure":
            return (cells > 0) & (cells <= LARGEST_EXPOSURE)
        return np.abs(cells) <= LARGEST_OFFSET

    def why_invalid(self, cell: object) -> str:
        given = "missing" if read_level(cell) is None else quote(cell)
        if self.kind == "exposure":
            return f"an exposure must be above 0 and at most {LARGEST_EXPOSURE:g}, not {given}"
        return f"an offset is a logarithm, within ±{LARGEST_OFFSET}, not {given}"

    def on_score_scale(self, cells: Floats) -> Floats:
        # Arrow takes one number at a time, where NumPy's last bit depends on the processor.
        return np.asarray(pc.ln(cells) if self.kind == "exposure" else cells, np.float64)
