"""Piecewise-linear calibration, which maps each input to [0, 1] ahead of a lattice."""

from collections.abc import Collection, Sequence
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn


class Calibration(nn.Module):
    """Maps [..., inputs] to the same shape, each column by its own curve. Curves start straight.

    Args:
        end_points: For each column, where its pieces end. Beyond them the curve is flat.
        monotone: The columns whose curves rise from 0 to 1, for every value of the parameters.
            They never fall, so a decreasing input gets its direction from the lattice.
    """

    starts: Tensor
    widths: Tensor
    is_piece: Tensor
    is_monotone: Tensor

    def __init__(self, end_points: Sequence[ArrayLike], monotone: Collection[int] = ()) -> None:
        super().__init__()
        columns = [np.unique(np.asarray(each, np.float32)) for each in end_points]
        if not columns or not all(len(each) and np.isfinite(each).all() for each in columns):
            raise ValueError("every column needs end points, and they must be finite")
        if not set(monotone) <= set(range(len(columns))):
            raise ValueError(f"monotone must name columns from 0 to {len(columns) - 1}")
        points = max(2, *map(len, columns))
        ends = torch.tensor(
            np.array([np.pad(each, (0, points - len(each)), "edge") for each in columns])
        )
        is_piece = ends.diff() > 0
        self.register_buffer("starts", ends[:, :-1].clone())
        self.register_buffer("widths", torch.where(is_piece, ends.diff(), 1.0))
        self.register_buffer("is_piece", is_piece)
        self.register_buffer(
            "is_monotone", torch.tensor([each in monotone for each in range(len(columns))])
        )
        self.weights = nn.Parameter(torch.zeros(len(columns), points))

    @classmethod
    def uniform(
        cls,
        inputs: int,
        points: int = 100,
        *,
        low: float = 0.0,
        high: float = 1.0,
        monotone: Collection[int] = (),
    ) -> Self:
        """Space every column's end points evenly from `low` to `high`."""
        if points < 2 or not low < high:
            raise ValueError("there must be 2 or more points, and low must be below high")
        return cls([np.linspace(low, high, points)] * inputs, monotone)

    @classmethod
    def from_quantiles(
        cls, data: ArrayLike | Tensor, points: int = 100, *, monotone: Collection[int] = ()
    ) -> Self:
        """Put the end points at the quantiles of `data`, [rows, inputs]. Ties count once."""
        rows = np.asarray(data.detach().cpu() if isinstance(data, Tensor) else data)
        if points < 2 or rows.ndim != 2:
            raise ValueError("there must be 2 or more points, and data must be [rows, inputs]")
        return cls(list(np.nanquantile(rows, np.linspace(0, 1, points), axis=0).T), monotone)

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[-1] != len(self.starts):
            raise ValueError(f"expected {len(self.starts)} columns, not {x.shape[-1]}")
        heights = self._heights()
        passed = ((x[..., None] - self.starts) / self.widths).clamp(0, 1)
        return heights[:, 0] + (passed * (heights[:, 1:] - heights[:, :-1]) * self.is_piece).sum(-1)

    def _heights(self) -> Tensor:
        """Return the curves' values at their end points."""
        rises = self.weights[:, 1:].masked_fill(~self.is_piece, -1e30).softmax(1)
        rising = nn.functional.pad(rises.cumsum(1), (1, 0))
        passed = nn.functional.pad(self.is_piece.to(rises).cumsum(1), (1, 0))
        free = torch.sigmoid(self.weights + torch.logit((passed + 0.5) / (passed[:, -1:] + 1)))
        return torch.where(self.is_monotone[:, None], rising, free)
