"""Read each component's table into columns of its own, as the solver's design matrix has them."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from clearsum.arrays import Floats
from clearsum_training.kernels.bridge import uses_numba
from clearsum_training.kernels.table_index import TableIndex
from clearsum_training.kernels.table_read_cpu import column_reader_on_cpu

# Maps some rows to [rows, 1 + the counts of all tables]. The first column holds ones.
ColumnReader = Callable[[TableIndex], Tensor]


def column_reader(tables: Sequence[Floats], index: TableIndex) -> ColumnReader:
    """Each table is [cells, count]. The reader takes any of the rows of `index`."""
    if uses_numba(index.positions):
        return column_reader_on_cpu(tables)
    return column_reader_with_torch(tables, index.positions.device)


def column_reader_with_torch(tables: Sequence[Floats], device: torch.device) -> ColumnReader:
    tensors = [
        torch.from_numpy(np.ascontiguousarray(each, np.float32)).to(device) for each in tables
    ]

    def read(index: TableIndex) -> Tensor:
        columns = [_read_one(table, index, place) for place, table in enumerate(tensors)]
        return torch.cat([torch.ones(index.positions.shape[1], 1, device=device), *columns], dim=1)

    return read


def _read_one(table: Tensor, index: TableIndex, place: int) -> Tensor:
    """Interpolate [cells, count] at the rows. Only axes with rows between slots add corners."""
    cells = weights = None
    for axis, stride, is_sloped in zip(
        index.axes[place], index.strides[place].tolist(), index.sloped[place], strict=True
    ):
        if not stride:
            continue
        positions = index.positions[axis, :, None]
        first = positions.int() * stride
        cells = first if cells is None else cells + first
        if is_sloped:
            fractions = positions.frac()
            weights = torch.ones_like(fractions) if weights is None else weights
            cells = torch.cat([cells, torch.where(fractions > 0, cells + stride, cells)], dim=1)
            weights = torch.cat([weights * (1 - fractions), weights * fractions], dim=1)
    assert cells is not None
    return torch.nn.functional.embedding_bag(cells, table, per_sample_weights=weights, mode="sum")
