"""Training rows, dealt into bags."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from clearsum.arrays import Bools, Floats, Ints
from clearsum_training.engine.folds import assign_folds
from clearsum_training.losses.likelihoods import Loss, effective_weights
from clearsum_training.specification import FitContext, Validation


@dataclass(frozen=True)
class Sample:
    """Rows in random order. Each is out of bag for one bag, its fold, and trains the others.

    positions: [features, rows], on the fine axes
    training: [rows, bags], the row's weight, or 0 in its fold
    stopping: [rows], the row's weight in the out-of-bag loss that steers the fit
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
        return self.loss.reported(self.out_of_bag_loss(scores))

    def derivatives(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """`scores`, here and below, may cover only the first rows."""
        return self.loss.derivatives(scores, self.target[: len(scores)])

    def out_of_bag(self, scores: Tensor) -> Tensor:
        """Pick each row's score from the bag that never trained on it: [rows, outputs, 1]."""
        return scores.gather(
            2, self.folds[: len(scores), None, None].expand(-1, scores.shape[1], 1)
        )

    def out_of_bag_loss(self, scores: Tensor) -> float:
        losses = self.loss.value(self.out_of_bag(scores), self.target[: len(scores)])[:, 0]
        weights = self.stopping[: len(scores)]
        return float(losses @ weights / weights.sum().clamp(min=1e-12))


def deal_rows(
    positions: Tensor,
    target: Floats,
    weights: Floats,
    loss: Loss,
    validation: Validation,
    context: FitContext,
) -> tuple[Sample, Bools, Ints]:
    """Shuffle rows into folds. Also return which are held out, and where those came from.

    Held-out rows take no part in any choice: only the final refit trains on them, and then
    never in their own fold.
    """
    bags, every = context.options.bags, context.recipe.engine.hold_out_every
    shuffle = context.random.permutation(len(target))
    folds, held_out = assign_folds(validation, target, shuffle, bags, every)
    device, target, weights = positions.device, target[shuffle], effective_weights(weights[shuffle])

    def tensor(array: Floats | Ints) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=device)

    sample = Sample(
        positions=positions.index_select(1, torch.from_numpy(shuffle).to(device)),
        target=tensor(target),
        weights=tensor(weights),
        folds=torch.tensor(folds, device=device),
        training=tensor(weights)[:, None] * (tensor(folds)[:, None] != tensor(np.arange(bags))),
        stopping=tensor(weights * ~held_out),
        loss=loss,
    )
    return sample, held_out, shuffle[held_out]
