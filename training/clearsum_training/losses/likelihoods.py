"""Losses. Scores are [rows, outputs, bags], targets are [rows], and losses are [rows, bags].

A target is a class's index, or a number that `standardise` has scaled.
"""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor

from clearsum.arrays import Floats


def effective_weights(weights: Floats) -> Floats:
    """Scale weights to Kish's effective sample size, so their unit cannot sway significance."""
    weights = weights / weights.max()
    return np.asarray(weights * weights.sum() / np.square(weights).sum())


def mean_and_spread(target: Floats, weights: Floats) -> tuple[float, float]:
    mean = np.average(target, weights=weights)
    largest = np.abs(target - mean).max()  # Dividing by it keeps the squares within range.
    spread = np.sqrt(np.average(((target - mean) / largest) ** 2, weights=weights))
    return float(mean), float(largest * spread)


class Loss(ABC):
    """The model's scores are the fit's, times `scale`, plus `shift`."""

    outputs = 1
    shift, scale = 0.0, 1.0
    # A class's probability fixes its variance. Any other target's has to be estimated.
    has_known_noise = False
    # A user's code may read from the device or keep state, and a CUDA graph would replay neither.
    can_be_captured = True

    @abstractmethod
    def value(self, scores: Tensor, target: Tensor) -> Tensor: ...

    @abstractmethod
    def derivatives(self, scores: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Return the gradient and the diagonal of the Hessian, both shaped like the scores."""

    @abstractmethod
    def best_constant(self, target: Tensor, weights: Tensor) -> Tensor:
        """Return the scores, [outputs], of a model with no components."""

    def curvature_along(self, scores: Tensor, change: Tensor, curvature: Tensor) -> float:
        """Return the loss's second derivative as the scores move. All are [rows, outputs]."""
        return float((curvature * change * change).sum())

    def standardise(self, target: Floats, weights: Floats) -> Floats:
        """Adapt the loss to the training rows, and return the target that the fit works on."""
        return target


class SquaredLoss(Loss):
    def value(self, scores: Tensor, target: Tensor) -> Tensor:
        return 0.5 * (scores[:, 0] - target[:, None]).square()

    def derivatives(self, scores: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        return scores - target[:, None, None], torch.ones_like(scores)

    def best_constant(self, target: Tensor, weights: Tensor) -> Tensor:
        return ((target * weights).sum() / weights.sum())[None]

    def standardise(self, target: Floats, weights: Floats) -> Floats:
        self.shift, self.scale = mean_and_spread(target, weights)
        return (target - self.shift) / self.scale


class LogisticLoss(Loss):
    has_known_noise = True

    def value(self, scores: Tensor, target: Tensor) -> Tensor:
        return -torch.nn.functional.logsigmoid(scores[:, 0] * (2 * target[:, None] - 1))

    def derivatives(self, scores: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        probability = torch.sigmoid(scores)
        return probability - target[:, None, None], probability * (1 - probability)

    def best_constant(self, target: Tensor, weights: Tensor) -> Tensor:
        return torch.logit((target * weights).sum() / weights.sum(), eps=1e-6)[None]


class SoftmaxLoss(Loss):
    has_known_noise = True

    def __init__(self, classes: int) -> None:
        self.outputs = classes

    def value(self, scores: Tensor, target: Tensor) -> Tensor:
        rows = torch.arange(len(scores), device=scores.device)
        return -torch.log_softmax(_classes_first(scores), dim=0)[target.long(), rows]

    def derivatives(self, scores: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        probability = torch.softmax(scores, dim=1)
        observed = target[:, None] == torch.arange(self.outputs, device=scores.device)
        return probability - observed[:, :, None].float(), probability * (1 - probability)

    def curvature_along(self, scores: Tensor, change: Tensor, curvature: Tensor) -> float:
        """A change that all classes share does nothing, so only its variance among them counts."""
        probability, change = torch.softmax(_classes_first(scores), dim=0), _classes_first(change)
        weights = curvature.sum(1) / (probability * (1 - probability)).sum(0).clamp(min=1e-12)
        centred = change - (probability * change).sum(0)
        return float(weights @ (probability * centred * centred).sum(0))

    def best_constant(self, target: Tensor, weights: Tensor) -> Tensor:
        totals = torch.bincount(target.long(), weights, minlength=self.outputs)
        return (totals / totals.sum()).clamp(min=1e-6).log()


def _classes_first(scores: Tensor) -> Tensor:
    """The CPU's softmax and sums are several times slower along a short last axis."""
    return scores.transpose(0, 1).contiguous()
