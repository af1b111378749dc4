"""Training rows, dealt into bags."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from clearsum.arrays import Bools, Floats, Ints
from clearsum_training.engine.folds import assign_folds
from clearsum_training.losses.likelihoods import Loss, effective_weights
from clearsum_training.specification import FitContext, Validation


@dataclass(frozen=True)
class Sample:
    """Rows in random order, on the device.

    positions: [features, rows], on the fine axes
    folds: [rows], the one bag that leaves the row out
    groups: [rows], if the user named a column of groups
    """

    positions: Tensor
    target: Tensor
    weights: Tensor
    folds: Tensor
    groups: Tensor | None
    bags: int
    loss: Loss

    def __len__(self) -> int:
        return len(self.target)

    @property
    def device(self) -> torch.device:
        return self.target.device

    def subset(self, rows: Ints) -> "Sample":
        if len(rows) == len(self):
            return self
        chosen = torch.from_numpy(rows).to(self.device)
        return replace(
            self,
            positions=self.positions[:, chosen],
            target=self.target[chosen],
            weights=self.weights[chosen],
            folds=self.folds[chosen],
            groups=None if self.groups is None else self.groups[chosen],
        )

    def bag_weights(self) -> Tensor:
        """Return [rows, bags]: the row's weight, or 0 in the bag that leaves it out."""
        bags = torch.arange(self.bags, device=self.device)
        return self.weights[:, None] * (self.folds[:, None] != bags)

    def intercept(self) -> Tensor:
        """Return the scores of a model with no components, as [outputs, 1]."""
        return self.loss.best_constant(self.target, self.weights)[:, None]

    def derivatives(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """`scores` is [rows, outputs, bags], and may cover only the first rows."""
        return self.loss.derivatives(scores, self.target[: len(scores)])


def deal_rows(
    positions: Tensor,
    target: Floats,
    weights: Floats,
    loss: Loss,
    validation: Validation,
    context: FitContext,
) -> tuple[Sample, Bools, Ints]:
    """Shuffle rows into folds. Also return which are held out, and where those came from."""
    bags, every = context.options.bags, context.recipe.engine.hold_out_every
    shuffle = context.random.permutation(len(target))
    folds, held_out = assign_folds(validation, target, shuffle, bags, every)
    device, target, weights = positions.device, target[shuffle], effective_weights(weights[shuffle])

    def tensor(array: Floats | Ints) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=device)

    groups = validation.keys if validation.kind == "group" else None
    sample = Sample(
        positions=positions.index_select(1, torch.from_numpy(shuffle).to(device)),
        target=tensor(target),
        weights=tensor(weights),
        folds=torch.tensor(folds, device=device),
        groups=None if groups is None else torch.tensor(groups[shuffle], device=device).long(),
        bags=bags,
        loss=loss,
    )
    return sample, held_out, shuffle[held_out]
