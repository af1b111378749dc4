"""Losses with no natural unit: the Tweedie family, and any function of the user's.

The fit weighs evidence in units of log-likelihood. So each of these is scaled until, for a model
with no components, the variance of its gradient equals its curvature, as in a likelihood.
"""

import math
from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from clearsum.arrays import Floats
from clearsum.errors import ClearsumError
from clearsum_training.losses.likelihoods import (
    Loss,
    SoftmaxLoss,
    effective_weights,
    mean_and_spread,
)
from clearsum_training.losses.own import LossFunction, OwnLoss
from clearsum_training.recipe import OwnLossRecipe

# On the scale of the standardised scores.
FAR = 20.0
BISECTIONS = 40


class _ScaledLoss(Loss):
    _factor = 1.0

    @abstractmethod
    def _rescale(self, target: Floats, weights: Floats) -> Floats:
        """Set `shift` and `scale`, and return the target that the fit works on."""

    def standardise(self, target: Floats, weights: Floats) -> Floats:
        target, self._factor = self._rescale(target, weights), 1.0
        targets, shares = torch.tensor(target), torch.tensor(effective_weights(weights))
        scores = self.best_constant(targets, shares)[:, None].expand(len(target), -1, 1)
        gradient, curvature = self.derivatives(scores, targets)
        shares = shares[:, None, None]
        factor = float((shares * curvature).sum() / (shares * gradient).square().sum())
        mean = float((shares[:, 0] * self.value(scores, targets)).sum() / shares.sum())
        if not (0 < factor < math.inf and 0 < mean < math.inf):
            raise ClearsumError(
                "the loss must be finite, differentiable, and least for a perfect prediction"
            )
        self._factor = factor
        return target


class TweedieLoss(_ScaledLoss):
    """Half the deviance under a log link. Power 1 is Poisson, and 2 is Gamma."""

    def __init__(self, power: float) -> None:
        self._power = power

    def _rescale(self, target: Floats, weights: Floats) -> Floats:
        mean = float(np.average(target, weights=weights))
        self.shift = math.log(mean)
        return target / mean

    def value(self, scores: Tensor, target: Tensor) -> Tensor:
        scores, target = scores[:, 0].clamp(-FAR, FAR).double(), target[:, None].double()
        return self._factor * half_deviance(scores, target, self._power).float()

    def derivatives(self, scores: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        scores = scores.clamp(-FAR, FAR)
        expected_curvature = self._factor * torch.exp((2 - self._power) * scores)
        ratio = target[:, None, None] * torch.exp(-scores)
        return expected_curvature * (1 - ratio), expected_curvature

    def best_constant(self, target: Tensor, weights: Tensor) -> Tensor:
        return ((target * weights).sum() / weights.sum()).clamp(min=1e-6).log()[None]


def half_deviance(scores: Tensor, target: Tensor, power: float) -> Tensor:
    if power == 1:
        return torch.xlogy(target, target) - target * scores - target + scores.exp()
    if power == 2:
        return scores - target.log() + target * torch.exp(-scores) - 1
    low, high = 1 - power, 2 - power
    fitted = torch.exp(high * scores) / high - target * torch.exp(low * scores) / low
    return fitted + target**high / (low * high)


def pinball(quantile: float) -> LossFunction:
    def loss(scores: Tensor, target: Tensor) -> Tensor:
        return torch.maximum(quantile * (target - scores), (quantile - 1) * (target - scores))

    return loss


def evaluate(function: LossFunction, scores: Floats, target: Floats) -> Floats:
    """Return each row's loss, for a finished model's [rows, outputs]."""
    targets = torch.tensor(target, dtype=torch.long if scores.shape[1] > 1 else torch.float64)
    return function(torch.tensor(scores).squeeze(1), targets).detach().numpy()


class FunctionLoss(_ScaledLoss):
    """`function` sees float64 scores, [rows] or [rows, classes], and targets in their own units.

    Its gradient comes from autograd. Its curvature is the gradient's change across a short
    stretch, which also suits a loss with a kink.
    """

    def __init__(
        self, function: LossFunction, link: str, outputs: int, recipe: OwnLossRecipe
    ) -> None:
        self._recipe, self.has_known_noise = recipe, link in ("logit", "softmax")
        self._function, self._link, self.outputs = function, link, outputs
        self.can_be_captured = not isinstance(function, OwnLoss)

    def _rescale(self, target: Floats, weights: Floats) -> Floats:
        if self._link == "identity":
            self.shift, self.scale = mean_and_spread(target, weights)
            return (target - self.shift) / self.scale
        if self._link == "log":
            self.shift = math.log(np.average(target, weights=weights))
        return target

    def value(self, scores: Tensor, target: Tensor) -> Tensor:
        """The excess over a perfect prediction, since the fit compares losses by their ratio."""
        excess = self._evaluate(scores, target) - self._evaluate(self._perfect(target), target)
        return (self._factor * excess).float()

    def derivatives(self, scores: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        errors = scores - self._perfect(target) if self._link == "identity" else scores.new_ones(())
        width = self._recipe.secant_width * errors.abs().mean().double() + 1e-9
        steps = width * torch.eye(self.outputs, device=scores.device)[:, :, None]
        changes = scores.new_empty(scores.shape, dtype=torch.float64)
        for each, step in enumerate(steps.double()):
            above, below = (self._gradient(scores + way, target)[:, each] for way in (step, -step))
            changes[:, each] = above - below
        curvature = (changes / (2 * width)).clamp(min=0)
        curvature = torch.lerp(curvature, curvature.mean(0), self._recipe.shared_curvature)
        return self._gradient(scores, target).to(scores), curvature.to(scores)

    def best_constant(self, target: Tensor, weights: Tensor) -> Tensor:
        if self.outputs > 1:
            return SoftmaxLoss(self.outputs).best_constant(target, weights)
        score, step = target.new_zeros(1), FAR / 2
        for _ in range(BISECTIONS):
            slope = self._gradient(score.expand(len(target), 1, 1), target)[:, 0, 0]
            score, step = score - step * (slope * weights).sum().sign().to(score), step / 2
        return score

    def _perfect(self, target: Tensor) -> Tensor:
        target = target[:, None, None]
        if self._link == "identity":
            return target
        if self._link == "log":
            return (target.log() - self.shift).clamp(min=-FAR)
        classes = torch.arange(self.outputs, device=target.device)[:, None] + (self.outputs == 1)
        return torch.where(target == classes, FAR, -FAR)

    def _evaluate(self, scores: Tensor, target: Tensor) -> Tensor:
        rows, _, bags = scores.shape
        flat = scores.double().transpose(1, 2).reshape(rows * bags, -1).squeeze(1)
        targets = target.double()[:, None].expand(-1, bags).reshape(-1)
        if self._link == "identity":
            targets = targets * self.scale + self.shift
        losses = self._function(
            flat * self.scale + self.shift, targets.long() if self.outputs > 1 else targets
        )
        if not isinstance(losses, Tensor) or losses.shape != (rows * bags,):
            raise ClearsumError("the loss must return a tensor with one value for each row")
        return losses.view(rows, bags)

    @torch.enable_grad()
    def _gradient(self, scores: Tensor, target: Tensor) -> Tensor:
        scores = scores.detach().double().requires_grad_()
        if not (total := self._evaluate(scores, target).sum()).requires_grad:
            raise ClearsumError("the loss must be differentiable by PyTorch in the scores")
        return self._factor * torch.autograd.grad(total, scores)[0]
