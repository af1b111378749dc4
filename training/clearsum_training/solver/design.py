"""Everything that the solver does with rows. This is the part of it that runs on the device.

The design matrix X has a row for each row of data and a column for each function of each block. It
is built a chunk at a time and never kept, so memory does not grow with the rows.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from clearsum.arrays import Floats
from clearsum.core.features import Feature
from clearsum.core.formula import Component
from clearsum_training.engine.layout import Layout
from clearsum_training.engine.sample import Sample
from clearsum_training.kernels.table_index import TableIndex
from clearsum_training.kernels.table_read import add_into_tables, read_tables
from clearsum_training.solver.blocks import Block
from clearsum_training.solver.matrices import add_upper_product, mirror, whitened, zeros

VALUES_AT_ONCE = {"cpu": 2**22, "cuda": 2**28}
# X's products are summed in float32. Raising their diagonal by this share keeps them positive.
ROUNDING = 4e-6
# Among many classes, most rows are plainly not of a given one, and have next to no curvature for
# it. Its products leave out the rows that have less than this share of its mean curvature.
import os
LEAST_CURVATURE = float(os.environ.get("LC", 0.01))


@dataclass(frozen=True)
class CellSums:
    """Sums over the rows that read each cell of one table, each [outputs, cells]. `descent` is
    minus the loss's gradient, and `scatter` is its square, row by row. `rows` is [1, cells]."""

    descent: Floats
    curvature: Floats
    scatter: Floats
    rows: Floats

    def noise_ratio(self, weights: Floats) -> float:
        """Return how far the scatter in the weighted cells exceeds what the loss expects."""
        expected = (self.curvature @ weights).sum()
        return max(1.0, float((self.scatter @ weights).sum() / max(expected, 1e-300)))


class Design:
    """The rows of a sample, as they fall in the tables of some components."""

    def __init__(
        self, features: Sequence[Feature], components: Sequence[Component], sample: Sample
    ) -> None:
        self._layout = Layout(features, components)
        self._rows, self._device = len(sample), sample.device
        self._index = self._layout.index(sample.positions) if components else None

    def scores(self, tables: Sequence[Floats], outputs: int) -> Tensor:
        """Sum one table for each component, [cells, outputs], to [rows, outputs]."""
        if self._index is None:
            return torch.zeros(self._rows, outputs, device=self._device)
        return read_tables(self._tensor(np.concatenate(tables))[:, None], self._index)[:, 0]

    def contribution(self, place: int, table: Floats) -> Tensor:
        """Read one component's table alone."""
        assert self._index is not None
        return _read_one(self._tensor(table), self._index, place)

    def by_cell(self, values: Tensor) -> list[Floats]:
        """The transpose of `scores`: spread [rows, count] over each table, as [cells, count]."""
        if self._index is None:
            return []
        sums = add_into_tables(values[:, None], self._index)[:, 0].cpu().double().numpy()
        return np.split(sums, self._layout.starts[1:])

    def cell_sums(self, descent: Tensor, curvature: Tensor) -> list[CellSums]:
        summed = descent, curvature, descent.square(), torch.ones_like(descent[:, :1])
        sums, ends = self.by_cell(torch.cat(summed, dim=1)), descent.shape[1] * np.arange(1, 4)
        return [CellSums(*np.split(each.T, ends)) for each in sums]

    def chunks(self, blocks: Sequence[Block], rows: int, length: int) -> Iterator[Tensor]:
        """Yield the first `rows` of X, `length` at a time, after a column of ones."""
        functions = [self._tensor(block.functions) for block in blocks]
        for first in range(0, rows, length):
            last = min(first + length, rows)
            columns = [torch.ones(last - first, 1, device=self._device)]
            if self._index is not None:
                index = self._index.rows(slice(first, last))
                columns += [_read_one(each, index, at) for at, each in enumerate(functions)]
            yield torch.cat(columns, dim=1)

    def hessian(self, blocks: Sequence[Block], curvature: Tensor) -> Tensor:
        """Return Xᵀ·diag(curvature)·X for each output, over the rows that `curvature` covers."""
        width = 1 + sum(block.width for block in blocks)
        total = zeros((curvature.shape[1], width, width), self._device)
        chunks = self.chunks(blocks, len(curvature), chunk_length(width, self._device))
        for output, (rows,) in weighted_rows(zip(chunks, strict=True), curvature):
            add_upper_product(total[output], rows)
        mirror(total)
        total.diagonal(dim1=1, dim2=2).mul_(1 + ROUNDING)
        return total

    def variances(self, blocks: Sequence[Block], root: Tensor) -> Tensor:
        """Return the variance of each row's score, given one output's `PenalisedFit.root`."""
        chunks = self.chunks(blocks, self._rows, chunk_length(len(root), self._device))
        return torch.cat([whitened(chunk, root).square().sum(1) for chunk in chunks])

    def _tensor(self, array: Floats) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array, np.float32)).to(self._device)


def chunk_length(width: int, device: torch.device) -> int:
    return max(1024, VALUES_AT_ONCE[device.type] // width)


def weighted_rows(
    chunks: Iterable[Sequence[Tensor]], curvature: Tensor
) -> Iterator[tuple[int, list[Tensor]]]:
    """Yield each output, with the rows that count for it times the root of their curvature.

    Each item of `chunks` has the next rows of one or more matrices. They may be overwritten.
    """
    least, first = LEAST_CURVATURE * curvature.mean(0), 0
    for matrices in chunks:
        own = curvature[first : first + len(matrices[0])]
        first += len(own)
        if own.shape[1] == 1:
            yield 0, [each.mul_(own.sqrt()) for each in matrices]
            continue
        for output, counts in enumerate((own >= least).T):
            rows = counts.nonzero()[:, 0]
            roots = own[rows, output, None].sqrt()
            yield output, [each.index_select(0, rows).mul_(roots) for each in matrices]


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
