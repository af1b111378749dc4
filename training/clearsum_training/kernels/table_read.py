"""Read every component's table at a set of rows and sum, and the gradient of that read."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from clearsum_training.kernels.bridge import uses_numba
from clearsum_training.kernels.gpu_paths import in_use
from clearsum_training.kernels.table_index import TableIndex
from clearsum_training.kernels.table_read_cpu import add_on_cpu, read_on_cpu

CORNERS_AT_ONCE = 2**24


def read_tables(tables: Tensor, index: TableIndex) -> Tensor:
    """Map [cells, outputs, bags] to [rows, outputs, bags]. Differentiable in the tables."""
    scores: Tensor = _TableRead.apply(tables, index)
    return scores


def add_into_tables(values: Tensor, index: TableIndex) -> Tensor:
    """The transpose of `read_tables`: spread each row's values over the cells that it reads."""
    if uses_numba(values):
        return add_on_cpu(values, index)
    return (add_with_triton if in_use().triton else add_with_torch)(values, index)


class _TableRead(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tables: Tensor, index: TableIndex) -> Tensor:
        ctx.index = index
        if uses_numba(tables):
            return read_on_cpu(tables, index)
        return (read_with_triton if in_use().triton else read_with_torch)(tables, index)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return add_into_tables(gradient, ctx.index), None


def read_with_triton(tables: Tensor, index: TableIndex) -> Tensor:
    from clearsum_training.kernels.table_read_triton import read

    scores: Tensor = read(tables, index.positions, index.plans)
    return scores


def add_with_triton(values: Tensor, index: TableIndex) -> Tensor:
    from clearsum_training.kernels.table_read_triton import add

    tables: Tensor = add(values, index.positions, index.plans, index.busiest, index.cells)
    return tables


def read_with_torch(tables: Tensor, index: TableIndex) -> Tensor:
    parts = [
        torch.nn.functional.embedding_bag(
            cells, tables.flatten(1), per_sample_weights=weights, mode="sum"
        )
        for _, cells, weights in _corners(index, lanes=1)
    ]
    return torch.cat(parts).view(-1, *tables.shape[1:])


def add_with_torch(values: Tensor, index: TableIndex) -> Tensor:
    tables = values.new_zeros(index.cells, *values.shape[1:])
    for part, cells, weights in _corners(index, lanes=values[0].numel()):
        shares = weights[:, :, None, None] * values[part, None]
        tables.index_add_(0, cells.flatten(), shares.flatten(0, 1))
    return tables


def _corners(index: TableIndex, lanes: int) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Yield the cells that rows read and their weights, as [rows, corners], in bounded parts."""
    width = index.axes.shape[1]
    starts, axes, strides = index.plans.long().split([1, width, width], dim=1)
    corners, bits = (torch.arange(each, device=axes.device) for each in (2**width, width))
    steps = (corners[:, None] >> bits & 1).bool()
    length = max(1, CORNERS_AT_ONCE // (len(starts) * len(steps) * lanes))
    for first in range(0, index.positions.shape[1], length):
        part = slice(first, first + length)
        positions = index.positions[:, part].T[:, axes, None].transpose(2, 3)
        fractions = positions.frac()
        slots = positions.long() + (steps & (fractions > 0))
        cells = starts + (slots * strides[:, None]).sum(-1)
        weights = torch.where(steps, fractions, 1 - fractions).prod(-1)
        yield part, cells.flatten(1), weights.flatten(1)
