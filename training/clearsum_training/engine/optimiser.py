"""Parameters that belong to components, with the Adam state that leaves when they do."""

import torch
from torch import Tensor

from clearsum_training.recipe import EngineRecipe


class ComponentParameter:
    """A tensor [rows, ..., bags], each of whose rows belongs to one component.

    Adam's second moment is shared within a component and bag. One for each coefficient would move
    thinly supported leaves and levels as fast as well supported ones, and overfit. With
    `shares_moment`, all components' mean is added, so that those with little gradient move slowly.
    """

    def __init__(
        self,
        value: Tensor,
        owners: Tensor,
        rate: float,
        recipe: EngineRecipe,
        shares_moment: bool = False,
    ) -> None:
        self.value = value.requires_grad_()
        self.owners = owners
        self.rate = rate
        self._momentum_decay, self._moment_decay = recipe.momentum, recipe.moment_decay
        self._shares_moment = shares_moment
        self.steps = value.new_zeros(())
        self.momentum = torch.zeros_like(value)
        self.row_counts = torch.bincount(owners)[:, None]
        self.second_moment = value.new_zeros(len(self.row_counts), value.shape[-1])

    @torch.no_grad()
    def step(self, gradient: Tensor) -> None:
        self.steps += 1
        self.momentum.lerp_(gradient, 1 - self._momentum_decay)
        by_row = gradient.square().reshape(len(gradient), -1, gradient.shape[-1]).mean(1)
        squares = torch.zeros_like(self.second_moment).index_add_(0, self.owners, by_row)
        self.second_moment.lerp_(squares / self.row_counts, 1 - self._moment_decay)
        moment = self.second_moment
        if self._shares_moment:
            moment = moment + moment.mean(0)
        spread = (moment / (1 - self._moment_decay**self.steps)).sqrt_().add_(1e-12)
        spread = spread.mul_(1 - self._momentum_decay**self.steps).index_select(0, self.owners)
        shape = (len(spread), *[1] * (gradient.dim() - 2), -1)
        self.value.addcdiv_(self.momentum, spread.view(shape), value=-self.rate)

    def keep(self, kept: Tensor) -> None:
        """Drop the rows and the optimiser state of the components that `kept` leaves out."""
        rows = kept[self.owners]
        self.value = self.value.detach()[rows].requires_grad_()
        self.momentum = self.momentum[rows]
        self.second_moment = self.second_moment[kept]
        self.row_counts = self.row_counts[kept]
        self.owners = (kept.cumsum(0) - 1)[self.owners[rows]]


def descend(objective: Tensor, parameters: list[ComponentParameter]) -> None:
    gradients = torch.autograd.grad(objective, [each.value for each in parameters])
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.step(gradient)
