"""Training rows, dealt into bags."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle, pairwise

import numpy as np
import torch
from torch import Tensor

from clearsum.arrays import Bools, Floats
from clearsum_training.fit.losses import Loss

ALL_ROWS = slice(None)
# Enough rows to follow the held-out loss by, where reading them all would cost more than a step.
WATCHED_ROWS = slice(0, 16384)
BATCH_ROWS = 4096


@dataclass(frozen=True)
class Sample:
    """Rows in random order. Each is held out by one bag, its fold, and trained on by the others.

    values:   [rows, features]
    training: [rows, bags], the row's weight, or 0 in its fold
    stopping: [rows], the row's weight in the held-out loss that steers the fit
    """

    values: Floats
    target: Tensor
    weights: Tensor
    folds: Tensor
    training: Tensor
    stopping: Tensor
    loss: Loss

    def __len__(self) -> int:
        return len(self.values)

    @property
    def bags(self) -> int:
        return self.training.shape[1]

    @property
    def device(self) -> torch.device:
        return self.target.device

    def subset(self, rows: Bools) -> "Sample":
        tensors = ("target", "weights", "folds", "training", "stopping")
        chosen = torch.from_numpy(rows).to(self.device)
        narrowed = {name: getattr(self, name)[chosen] for name in tensors}
        return replace(self, values=np.asfortranarray(self.values[rows]), **narrowed)

    def batches(self, size: int = BATCH_ROWS) -> Iterator[slice]:
        """Cycle for ever through equal parts of at most `size` rows."""
        edges = np.linspace(0, len(self), -(-len(self) // size) + 1).astype(int)
        return cycle(slice(first, end) for first, end in pairwise(edges.tolist()))

    def derivatives(self, scores: Tensor, rows: slice = ALL_ROWS) -> tuple[Tensor, Tensor]:
        return self.loss.derivatives(scores, self.target[rows])

    def objective(self, scores: Tensor, rows: slice) -> Tensor:
        """Return a number whose gradient is that of the bags' mean training losses, summed."""
        gradient, _ = self.derivatives(scores.detach(), rows)
        weights = self.training[rows, None]
        return (scores * (gradient * (weights / weights.sum(0).clamp(min=1e-12)))).sum()

    def held_out(self, scores: Tensor, rows: slice = ALL_ROWS) -> Tensor:
        """Pick each row's score from the bag that never trained on it: [rows, outputs, 1]."""
        return scores.take_along_dim(self.folds[rows, None, None], dim=2)

    def held_out_loss(self, scores: Tensor, rows: slice = ALL_ROWS) -> float:
        losses = self.loss.value(self.held_out(scores, rows), self.target[rows])[:, 0]
        return float(losses @ self.stopping[rows] / self.stopping[rows].sum().clamp(min=1e-12))


def deal_rows(
    values: Floats,
    target: Floats,
    weights: Floats,
    loss: Loss,
    bags: int,
    random: np.random.Generator,
    device: torch.device,
) -> tuple[Sample, Bools]:
    """Shuffle rows into folds, and set an eighth aside for the reported metric.

    Both are stratified by the target. The rows set aside, which the second result marks, take no
    part in any choice: only the final refit trains on them, and then never in their own fold.
    """
    shuffle = random.permutation(len(target))
    values, target, weights = np.asfortranarray(values[shuffle]), target[shuffle], weights[shuffle]
    by_target = np.argsort(target, kind="stable")
    aside = np.zeros(len(target), bool)
    aside[by_target[4::8]] = True
    folds = np.empty(len(target), np.int64)
    for part in (by_target[aside[by_target]], by_target[~aside[by_target]]):
        folds[part] = np.arange(len(part)) % bags

    # Weights sum to Kish's effective sample size, so their unit has no effect on significance.
    weights = weights / weights.max()
    weights = weights * weights.sum() / np.square(weights).sum()

    def tensor(array: Floats) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=device)

    sample = Sample(
        values=values,
        target=tensor(target),
        weights=tensor(weights),
        folds=torch.tensor(folds, device=device),
        training=tensor(weights[:, None] * (folds[:, None] != np.arange(bags))),
        stopping=tensor(weights * ~aside),
        loss=loss,
    )
    return sample, aside
