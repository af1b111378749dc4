"""Training rows, dealt into bags."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from clearsum.arrays import Bools, Floats, Ints
from clearsum_training.engine.folds import assign_folds
from clearsum_training.losses.likelihoods import Loss, effective_weights
from clearsum_training.specification import FitContext, Validation

# Enough to find an intercept to float32's precision, among the widest offsets allowed.
BISECTIONS = 32


@dataclass(frozen=True)
class Sample:
    """Rows in random order, on the device.

    positions: [features, rows], on the fine axes
    folds: [rows], the one bag that leaves the row out
    groups: [rows], if the user named a column of groups
    offsets: [rows], if the loss sees them added to the scores. The fit's scores never hold them.
    """

    positions: Tensor
    target: Tensor
    weights: Tensor
    folds: Tensor
    groups: Tensor | None
    bags: int
    loss: Loss
    offsets: Tensor | None = None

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
            offsets=None if self.offsets is None else self.offsets[chosen],
        )

    def bag_weights(self, rows: slice) -> Tensor:
        """Return [rows, bags]: the row's weight, or 0 in the bag that leaves it out."""
        bags = torch.arange(self.bags, device=self.device)
        return self.weights[rows, None] * (self.folds[rows, None] != bags)

    def intercept(self) -> Tensor:
        """Return the scores of a model with no components, as [outputs, 1]."""
        constant = self.loss.best_constant(self.target, self.weights)[:, None]
        if self.offsets is None:
            return constant
        # At `low` no row's score is above the constant, and at `high` none is below it.
        low, high = constant - self.offsets.max(), constant - self.offsets.min()
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            gradient = self.derivatives(middle.expand(len(self), 1, 1))[0]
            is_above = (gradient[:, 0, 0] * self.weights).sum(dtype=torch.float64) > 0
            low, high = torch.where(is_above, low, middle), torch.where(is_above, middle, high)
        return (low + high) / 2

    def losses(self, scores: Tensor) -> Tensor:
        """`scores` is [rows, outputs, bags], and the result is [rows, bags]."""
        return self.loss.value(add_offsets(scores, self.offsets), self.target)

    def derivatives(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """`scores` is [rows, outputs, bags], and may cover only the first rows."""
        return self.loss.derivatives(add_offsets(scores, self.offsets), self.target[: len(scores)])


def add_offsets(scores: Tensor, offsets: Tensor | None) -> Tensor:
    """`scores` is [rows, outputs, bags], and may cover only the first rows of `offsets`."""
    return scores if offsets is None else scores + offsets[: len(scores), None, None]


def deal_rows(
    positions: Tensor,
    target: Floats,
    weights: Floats,
    loss: Loss,
    validation: Validation,
    context: FitContext,
    offsets: Floats | None = None,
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
        offsets=None if offsets is None else tensor(offsets[shuffle]),
    )
    return sample, held_out, shuffle[held_out]
