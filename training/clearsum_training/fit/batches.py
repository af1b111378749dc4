"""Feed rows to a step, and watch the held-out loss."""

from dataclasses import replace
from itertools import cycle

import torch
from torch import Tensor

from clearsum_training.fit.sample import Sample
from clearsum_training.kernels.table_index import TableIndex
from clearsum_training.kernels.table_read import read_tables

# Enough rows to follow the held-out loss by, where reading them all would cost more than a step.
WATCHED_ROWS = 16384
# For steps of Adam. A GPU needs more rows to be kept busy.
BATCH_ROWS = {"cpu": 4096, "cuda": 65536}


class Batches:
    """Cycles through equal parts of a sample. Each arrives in the same tensors, for `Replay`."""

    def __init__(self, sample: Sample, index: TableIndex, most_rows: int) -> None:
        self._sample = sample
        parts = -(-len(sample) // most_rows)
        self.size = -(-len(sample) // parts)
        self.is_whole = parts == 1
        self._firsts = cycle(
            min(part * self.size, len(sample) - self.size) for part in range(parts)
        )
        self._target = sample.target[: self.size].clone()
        self.weights = sample.training[: self.size, None].clone()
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
            self.weights.copy_(self._sample.training[rows, None])

    def derivatives(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """Return the weighted gradient and curvature of each row's loss."""
        gradient, curvature = self._sample.loss.derivatives(scores, self._target)
        return gradient * self.weights, curvature * self.weights

    def objective(self, scores: Tensor) -> Tensor:
        """Return a number whose gradient is that of the bags' mean training losses, summed."""
        gradient, _ = self._sample.loss.derivatives(scores.detach(), self._target)
        return (scores * (gradient * (self.weights / self.weights.sum(0).clamp(min=1e-12)))).sum()


@torch.no_grad()
def watched_loss(
    tables: Tensor, intercept: Tensor, index: TableIndex, sample: Sample, rows: int = WATCHED_ROWS
) -> float:
    """Return the held-out loss on the first rows, which are a random sample."""
    return sample.held_out_loss(read_tables(tables, index.rows(slice(rows))) + intercept)
