"""The main effects that screening and the gates start from."""

from dataclasses import dataclass

from torch import Tensor

from clearsum_training.engine.layout import Layout


@dataclass(frozen=True)
class Start:
    """`layout` holds every main effect and joint lattice, with zeros for those without evidence.

    tables: [cells, outputs]; intercept: [outputs]; scores: [rows, outputs]
    `noise` is the loss that one unit of log-likelihood is worth.
    """

    layout: Layout
    tables: Tensor
    intercept: Tensor
    scores: Tensor
    noise: float
