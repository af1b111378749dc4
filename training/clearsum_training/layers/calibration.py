"""Piecewise-linear calibration, which maps each input to [0, 1] ahead of a lattice."""

from collections.abc import Collection, Sequence
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn


class Calibration(nn.Module):
    """A layer that takes each column through its own learned, piecewise-linear curve.

    It maps [..., inputs] to the same shape, between 0 and 1, which is the range that a
    `HierarchicalLattice` reads. Each curve starts by rising equally over each of its pieces.
    `Calibration.uniform` and `Calibration.from_quantiles` choose the end points for you.

    Parameters
    ----------
    end_points : list of arrays
        For each column, where its pieces end. Columns may have different numbers of them. Beyond
        the first and the last, the curve is flat.
    monotone : collection of int, default ()
        The columns whose curves rise from 0 to 1, for every value of the parameters. They never
        fall, so a decreasing input gets its direction from the lattice. The lattice's own
        `monotone` dict can be passed as it is.

    Attributes
    ----------
    weights : torch.nn.Parameter [inputs, end points]
        What is learned. The curves' heights are worked out from it.

    Examples
    --------
    >>> import torch
    >>> from clearsum_training.layers import Calibration
    >>> layer = Calibration([[0, 10, 100]], monotone=[0])
    >>> layer(torch.tensor([[-5.0], [10.0], [55.0], [500.0]])).flatten().tolist()
    [0.0, 0.5, 0.75, 1.0]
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
        """Return a layer whose end points are evenly spaced, and the same in every column.

        Parameters
        ----------
        inputs : int
            The number of columns.
        points : int, default 100
            End points for each column: 2 or more.
        low, high : float, default 0 and 1
            The first and the last end point.
        monotone : collection of int, default ()
            The columns whose curves never fall.
        """
        if points < 2 or not low < high:
            raise ValueError("there must be 2 or more points, and low must be below high")
        return cls([np.linspace(low, high, points)] * inputs, monotone)

    @classmethod
    def from_quantiles(
        cls, data: ArrayLike | Tensor, points: int = 100, *, monotone: Collection[int] = ()
    ) -> Self:
        """Return a layer whose end points are quantiles, so that its pieces hold equal shares.

        Parameters
        ----------
        data : array or tensor [rows, inputs]
            The training rows. NaN is ignored.
        points : int, default 100
            Quantiles for each column: 2 or more. Those that are equal count once.
        monotone : collection of int, default ()
            The columns whose curves never fall.
        """
        rows = np.asarray(data.detach().cpu() if isinstance(data, Tensor) else data)
        if points < 2 or rows.ndim != 2:
            raise ValueError("there must be 2 or more points, and data must be [rows, inputs]")
        return cls(list(np.nanquantile(rows, np.linspace(0, 1, points), axis=0).T), monotone)

    def forward(self, x: Tensor) -> Tensor:
        """Map [..., inputs] to the same shape, each column through its curve."""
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
