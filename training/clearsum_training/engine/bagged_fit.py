"""Fitted tables, one set for each bag."""

from dataclasses import dataclass

from torch import Tensor

from clearsum_training.engine.layout import Layout


@dataclass(frozen=True)
class BaggedFit:
    """tables: [cells, outputs, bags]; intercept: [outputs, 1]; scores: [rows, outputs, bags]"""

    layout: Layout
    tables: Tensor
    intercept: Tensor
    scores: Tensor
