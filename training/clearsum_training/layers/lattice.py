"""The hierarchical lattice layer of Yanagisawa, Miyaguchi and Katsuki (2022)."""

from collections.abc import Mapping
from math import prod
from typing import Literal

import torch
from torch import Tensor, nn

from clearsum_training.layers.interpolation import multilinear, simplex
from clearsum_training.layers.placement import Placement

MOST_VERTICES = 4096
INTERPOLATIONS = {"multilinear": multilinear, "simplex": simplex}


class HierarchicalLattice(nn.Module):
    """A layer that is monotone in chosen columns, for every value of its parameters.

    It maps [..., inputs] to [..., 1], between 0 and 1. The monotone columns span a grid of
    vertices. An auxiliary network reads the other, free, columns and gives one logit for each
    vertex. The logit says where the vertex's value lies between those of the vertices below and
    above it, so the values are always in order. The output interpolates them. A plain optimiser
    can therefore train the layer, with no projection.

    Parameters
    ----------
    inputs : int
        The number of columns.
    monotone : dict of int to int
        For each monotone column, 1 if the output never falls as it rises, and -1 if the output
        never rises. These columns are read between 0 and 1, and held at the edge beyond. A
        `Calibration` ahead of the layer brings them into that range.
    size : int, or dict of int to int, default 2
        Vertices along each monotone column: one number, or one for each column. More allow more
        bends. Each is 2 or more, and their product may not pass 4,096.
    width : int, default 64
        The width of the two hidden layers of the default auxiliary network.
    auxiliary : torch.nn.Module, optional
        Your own network, from the free columns, [rows, free], to logits, [rows, vertices], with
        the vertices in row-major order.
    interpolation : "multilinear" or "simplex", default "multilinear"
        With m monotone columns, "multilinear" weighs all 2^m corners of the cell that holds a row,
        and "simplex" only m + 1 of them.

    Attributes
    ----------
    vertices : int
        The number of vertices, and so of the auxiliary network's outputs.
    auxiliary : torch.nn.Module
        The auxiliary network, which holds all of the layer's parameters.

    Examples
    --------
    >>> import torch
    >>> from clearsum_training.layers import HierarchicalLattice
    >>> layer = HierarchicalLattice(inputs=3, monotone={0: 1}, size=4)
    >>> low, high = layer(torch.tensor([[0.2, 5.0, -1.0], [0.7, 5.0, -1.0]]))
    >>> bool(0 <= low <= high <= 1)
    True
    """

    monotone_columns: Tensor
    free_columns: Tensor
    origins: Tensor
    slopes: Tensor

    def __init__(
        self,
        inputs: int,
        monotone: Mapping[int, int],
        size: int | Mapping[int, int] = 2,
        *,
        width: int = 64,
        auxiliary: nn.Module | None = None,
        interpolation: Literal["multilinear", "simplex"] = "multilinear",
    ) -> None:
        super().__init__()
        if not isinstance(monotone, Mapping):
            raise ValueError("monotone must map columns to directions, as in {0: 1, 3: -1}")
        if not monotone or not set(monotone) <= set(range(inputs)):
            raise ValueError(f"monotone must name one or more columns from 0 to {inputs - 1}")
        if not set(monotone.values()) <= {1, -1}:
            raise ValueError("a direction must be 1 (increasing) or -1 (decreasing)")
        if interpolation not in INTERPOLATIONS:
            raise ValueError(f"interpolation must be multilinear or simplex, not {interpolation!r}")
        columns = sorted(monotone)
        free = [column for column in range(inputs) if column not in monotone]
        if auxiliary is not None and not free:
            raise ValueError("an auxiliary network needs at least one free column")

        self.inputs = inputs
        self.interpolation = interpolation
        self._sizes = _sizes_of(columns, size)
        self.vertices = prod(self._sizes)
        self.placement = Placement(self._sizes)
        self.auxiliary = (
            _default_network(len(free), width, self.vertices) if auxiliary is None else auxiliary
        )
        ends = torch.tensor(self._sizes) - 1.0
        directions = torch.tensor([monotone[column] for column in columns])
        for name, constant in (
            ("monotone_columns", torch.tensor(columns)),
            ("free_columns", torch.tensor(free, dtype=torch.long)),
            ("origins", ends * (directions < 0)),
            ("slopes", ends * directions),
        ):
            self.register_buffer(name, constant, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        """Map [..., inputs] to [..., 1]. A row with NaN in a monotone column gives NaN."""
        if x.shape[-1] != self.inputs:
            raise ValueError(f"expected {self.inputs} columns, not {x.shape[-1]}")
        rows = x.reshape(-1, self.inputs)
        logits = self.auxiliary(rows.index_select(1, self.free_columns))
        if logits.dim() != 2 or logits.shape[1] != self.vertices:
            raise ValueError(f"the auxiliary network must return [rows, {self.vertices}]")
        values = self.placement(logits.T).T.expand(rows.shape[0], -1)
        held = rows.index_select(1, self.monotone_columns).clamp(0, 1)
        positions = torch.addcmul(self.origins, held.masked_fill(held.isnan(), 0), self.slopes)
        result = INTERPOLATIONS[self.interpolation](values, positions, self._sizes)
        result = result.masked_fill(held.isnan().any(1), torch.nan)
        return result.reshape(*x.shape[:-1], 1)


def _sizes_of(columns: list[int], size: int | Mapping[int, int]) -> list[int]:
    by_column = size if isinstance(size, Mapping) else dict.fromkeys(columns, size)
    if set(by_column) != set(columns) or min(by_column.values()) < 2:
        raise ValueError("size must be 2 or more for each monotone column, and name no others")
    if (vertices := prod(by_column.values())) > MOST_VERTICES:
        raise ValueError(f"the lattice has {vertices:,} vertices; the limit is {MOST_VERTICES:,}")
    return [by_column[column] for column in columns]


def _default_network(free: int, width: int, vertices: int) -> nn.Module:
    if not free:
        return _Constant(vertices)
    hidden = [nn.Linear(free, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(width, vertices))


class _Constant(nn.Module):
    """With no free columns, all rows share one lattice."""

    def __init__(self, vertices: int) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(1, vertices))

    def forward(self, _: Tensor) -> Tensor:
        return self.logits
