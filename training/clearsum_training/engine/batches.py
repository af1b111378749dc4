"""Feed rows to the steps of the gated fit."""

from dataclasses import replace
from itertools import cycle

import torch
from torch import Tensor

from clearsum_training.engine.sample import Sample, add_offsets
from clearsum_training.kernels.table_index import TableIndex


class Batches:
    """Cycles through equal parts of a sample. A captured step finds each in the same tensors."""

    def __init__(self, sample: Sample, index: TableIndex, most_rows: int) -> None:
        self._sample = sample
        parts = -(-len(sample) // most_rows)
        self.size = -(-len(sample) // parts)
        self.is_whole = parts == 1
        self._firsts = cycle(
            min(part * self.size, len(sample) - self.size) for part in range(parts)
        )
        self._target = sample.target[: self.size].clone()
        self._offsets = None if sample.offsets is None else sample.offsets[: self.size].clone()
        self._training = sample.bag_weights()[:, None]
        self.weights = self._training[: self.size].clone()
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
            rows = slice(first := next(self._firsts), first + self.size)
            self.index.positions.copy_(self._positions[:, rows])
            self._target.copy_(self._sample.target[rows])
            self.weights.copy_(self._training[rows])
            if self._offsets is not None and self._sample.offsets is not None:
                self._offsets.copy_(self._sample.offsets[rows])

    def objective(self, scores: Tensor) -> Tensor:
        """Return a number whose gradient is that of the bags' mean training losses, summed."""
        whole_scores = add_offsets(scores.detach(), self._offsets)
        gradient, _ = self._sample.loss.derivatives(whole_scores, self._target)
        return (scores * (gradient * (self.weights / self.weights.sum(0).clamp(min=1e-12)))).sum()
