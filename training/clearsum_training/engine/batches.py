"""Feed rows to the steps of the gated fit."""

from dataclasses import replace
from itertools import cycle

import torch
from torch import Tensor

from clearsum_training.engine.sample import Sample, add_offsets
from clearsum_training.kernels.table_index import TableIndex
from clearsum_training.kernels.table_read import add_into_tables


class Batches:
    """Cycles through equal parts of a sample. A captured step finds each in the same tensors.

    Only a batch ever has a value for each row and bag, so memory does not grow with their product.
    """

    def __init__(self, sample: Sample, index: TableIndex, most_rows: int) -> None:
        self._sample = sample
        parts = -(-len(sample) // most_rows)
        self.size = -(-len(sample) // parts)
        self.is_whole = parts == 1
        # The last batch may start early, and so repeat a few rows of the one before.
        self._firsts = [min(part * self.size, len(sample) - self.size) for part in range(parts)]
        self._turns = cycle(self._firsts)
        self._target = sample.target[: self.size].clone()
        self._offsets = None if sample.offsets is None else sample.offsets[: self.size].clone()
        self.weights = sample.bag_weights(slice(self.size))[:, None]
        self.rows_in_a_bag = torch.stack(
            [
                sample.bag_weights(slice(first, first + self.size)).sum(0)
                for first in range(0, len(sample), self.size)
            ]
        ).sum(0)
        self.use(index)

    def use(self, index: TableIndex) -> None:
        """Go on with another index of the same rows."""
        self._positions = index.positions
        self.index = replace(
            index,
            positions=index.positions[:, : self.size].clone(memory_format=torch.contiguous_format),
        )

    def advance(self) -> None:
        if not self.is_whole:
            self._load(next(self._turns))

    def means_by_cell(self, values: Tensor) -> Tensor:
        """Spread each bag's weighted mean of [rows, outputs, 1] over the tables' cells."""
        total = values.new_zeros(self.index.cells, values.shape[1], self._sample.bags)
        for part, first in enumerate(self._firsts):
            self._load(first)
            shares = self.weights / self.rows_in_a_bag
            shares[: part * self.size - first] = 0
            total += add_into_tables(values[first : first + self.size] * shares, self.index)
        return total

    def objective(self, scores: Tensor) -> Tensor:
        """Return a number whose gradient is that of the bags' mean training losses, summed."""
        whole_scores = add_offsets(scores.detach(), self._offsets)
        gradient, _ = self._sample.loss.derivatives(whole_scores, self._target)
        return (scores * (gradient * (self.weights / self.weights.sum(0).clamp(min=1e-12)))).sum()

    def _load(self, first: int) -> None:
        rows = slice(first, first + self.size)
        self.index.positions.copy_(self._positions[:, rows])
        self._target.copy_(self._sample.target[rows])
        self.weights.copy_(self._sample.bag_weights(rows)[:, None])
        if self._offsets is not None and self._sample.offsets is not None:
            self._offsets.copy_(self._sample.offsets[rows])
