"""Training rows, dealt into bags."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from clearsum.arrays import Bools, Floats, Ints
from clearsum_training.fit.folds import Validation, assign_folds
from clearsum_training.fit.losses import Loss, effective_weights


@dataclass(frozen=True)
class Sample:
    """Rows in random order. Each is held out by one bag, its fold, and trained on by the others.

    positions: [features, rows], on the fine axes
    training: [rows, bags], the row's weight, or 0 in its fold
    stopping: [rows], the row's weight in the held-out loss that steers the fit
    """

    positions: Tensor
    target: Tensor
    weights: Tensor
    folds: Tensor
    training: Tensor
    stopping: Tensor
    loss: Loss

    def __len__(self) -> int:
        return len(self.target)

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
        return replace(self, positions=self.positions[:, chosen], **narrowed)

    def intercept(self) -> Tensor:
        """Return the scores of a model with no components, as [outputs, 1]."""
        return self.loss.best_constant(self.target, self.weights)[:, None]

    def loss_of_nothing(self) -> float:
        scores = self.intercept().expand(len(self), -1, self.bags)
        return self.loss.reported(self.held_out_loss(scores))

    def derivatives(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """`scores`, here and below, may cover only the first rows."""
        return self.loss.derivatives(scores, self.target[: len(scores)])

    def held_out(self, scores: Tensor) -> Tensor:
        """Pick each row's score from the bag that never trained on it: [rows, outputs, 1]."""
        return scores.gather(
            2, self.folds[: len(scores), None, None].expand(-1, scores.shape[1], 1)
        )

    def held_out_loss(self, scores: Tensor) -> float:
        losses = self.loss.value(self.held_out(scores), self.target[: len(scores)])[:, 0]
        weights = self.stopping[: len(scores)]
        return float(losses @ weights / weights.sum().clamp(min=1e-12))


def deal_rows(
    positions: Tensor,
    target: Floats,
    weights: Floats,
    loss: Loss,
    bags: int,
    random: np.random.Generator,
    validation: Validation,
) -> tuple[Sample, Bools, Ints]:
    """Shuffle rows into folds. Also return which are set aside, and where those came from.

    The rows set aside take no part in any choice: only the final refit trains on them, and then
    never in their own fold.
    """
    shuffle = random.permutation(len(target))
    folds, aside = assign_folds(validation, target, shuffle, bags)
    device, target, weights = positions.device, target[shuffle], effective_weights(weights[shuffle])

    def tensor(array: Floats | Ints) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=device)

    sample = Sample(
        positions=positions.index_select(1, torch.from_numpy(shuffle).to(device)),
        target=tensor(target),
        weights=tensor(weights),
        folds=torch.tensor(folds, device=device),
        training=tensor(weights)[:, None] * (tensor(folds)[:, None] != tensor(np.arange(bags))),
        stopping=tensor(weights * ~aside),
        loss=loss,
    )
    return sample, aside, shuffle[aside]
