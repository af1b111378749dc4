"""Read lattices between their vertices.

values:    [rows, vertices], each row's own lattice, in row-major order
positions: [rows, axes], each from 0 to its size − 1
"""

from collections.abc import Sequence
from math import prod

import torch
from torch import Tensor


def multilinear(values: Tensor, positions: Tensor, sizes: Sequence[int]) -> Tensor:
    """Weigh all corners of the cell that holds each row."""
    weights = torch.ones_like(positions[:, :1])
    for position, size in zip(positions.unbind(1), sizes, strict=True):
        weights = (weights[:, :, None] * hat_weights(position, size)[:, None]).flatten(1)
    return (values * weights).sum(1)


def hat_weights(positions: Tensor, size: int) -> Tensor:
    """Return each vertex's share of each position, along a new last axis."""
    # As differences of steps, the shares have the right gradient on a vertex too.
    starts = torch.arange(-1, size, device=positions.device, dtype=positions.dtype)
    cells = positions.detach().floor().clamp(max=size - 2)[..., None]
    passed = torch.where(
        starts == cells, positions[..., None] - starts, (starts < cells).to(starts)
    )
    return passed[..., :-1] - passed[..., 1:]


def simplex(values: Tensor, positions: Tensor, sizes: Sequence[int]) -> Tensor:
    """Walk from the cell's lowest corner to its highest, along the largest fraction first."""
    strides = [prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    steps = torch.tensor(strides, device=positions.device)
    cells = torch.minimum(positions.detach().floor(), positions.new_tensor(sizes) - 2)
    fractions, axes = (positions - cells).sort(dim=1, descending=True)
    lowest = (cells.long() * steps).sum(1, keepdim=True)
    path = values.gather(1, torch.cat([lowest, lowest + steps[axes].cumsum(1)], dim=1))
    return path[:, 0] + ((path[:, 1:] - path[:, :-1]) * fractions).sum(1)
