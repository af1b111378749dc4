"""How the solver reads the rows, on the device.

The design matrix X has a row for each row of data and a column for each function of each block. It
is never kept: `products.py` reads it a chunk at a time.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from clearsum.arrays import Floats
from clearsum.core.features import Feature
from clearsum.core.formula import Component
from clearsum_training.engine.layout import Layout
from clearsum_training.engine.sample import Sample
from clearsum_training.kernels.table_columns import column_reader
from clearsum_training.kernels.table_read import add_into_tables, read_tables
from clearsum_training.solver.products import Columns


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
        self.components, self._layout = components, Layout(features, components)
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
        return read_tables(self._tensor(table)[:, None], self._index.only(place, len(table)))[:, 0]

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

    def columns(self, functions: Sequence[Floats]) -> Columns:
        """Return X, given each component's functions as [cells, count]."""
        if (index := self._index) is None:
            return Columns(
                lambda rows: torch.ones(rows.stop - rows.start, 1, device=self._device), 1
            )
        read, width = column_reader(functions, index), 1 + sum(each.shape[1] for each in functions)
        return Columns(lambda rows: read(index.rows(rows)), width)

    def _tensor(self, array: Floats) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array, np.float32)).to(self._device)
