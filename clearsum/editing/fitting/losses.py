"""The tasks' losses in NumPy, for scores that are [rows, outputs] and have no offset in them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, softmax

from clearsum.arrays import Bools, Floats, Ints
from clearsum.core.tasks import Link
from clearsum.editing.rows import Examples
from clearsum.format.metadata import Metadata

# A quantile's loss has a kink, which is rounded over this share of the mean absolute error.
KINK_WIDTH = 0.1
LARGEST_EXPONENT = 300


@dataclass(frozen=True)
class Loss:
    """`target` is [rows, outputs]: a probability for each class, or an amount for each exposure.

    `power` is of the Tweedie family. A `quantile` comes with the `width` of its kink.
    """

    link: Link
    target: Floats
    weights: Floats
    offsets: Floats
    power: float = 1
    quantile: float | None = None
    width: float = 1

    def only(self, rows: Bools | Ints | slice) -> "Loss":
        own = self.target[rows], self.weights[rows], self.offsets[rows]
        return replace(self, target=own[0], weights=own[1], offsets=own[2])

    def mean(self, scores: Floats) -> Floats:
        scores = scores + self.offsets
        if self.link == "log":
            return np.asarray(np.exp(scores.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)))
        if self.link == "identity":
            return scores
        return np.asarray(expit(scores) if self.link == "logit" else softmax(scores, axis=1))

    def derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        """Return minus the gradient, and the expected curvature, both weighted."""
        mean = self.mean(scores)
        descent, curvature = self.target - mean, np.ones_like(mean)
        if self.quantile is not None:
            below = expit(-descent / self.width)
            descent = self.quantile - below
            curvature *= np.average(below * (1 - below), weights=self.weights) / self.width
        elif self.link == "log":
            descent, curvature = descent * mean ** (1 - self.power), mean ** (2 - self.power)
        elif self.link != "identity":
            curvature = mean * (1 - mean)
        return descent * self.weights, curvature * self.weights

    def scaled(self, factor: float) -> "Loss":
        return replace(self, weights=self.weights * factor)


def _loss(metadata: Metadata, rows: Examples, target: Floats) -> Loss:
    weights = rows.volumes / rows.volumes.max()
    offsets = rows.offsets - np.log(rows.exposures)
    return Loss(
        metadata.link, target, weights[:, None], offsets[:, None], metadata.task_parameter or 1
    )


def loss_on_outcomes(metadata: Metadata, rows: Examples, scores: Floats) -> Loss:
    """Return the task's own loss, in units of log-likelihood near `scores`.

    In those units the gradient's variance equals the curvature. Scaling to that allows at once for
    the target's unit, for uneven weights, and for rows of one group that repeat each other.
    """
    target = (rows.target / rows.exposures)[:, None]
    if metadata.outputs > 1:
        target = (target == np.arange(metadata.outputs)).astype(float)
    loss = _loss(metadata, rows, target)
    if metadata.task == "quantile":
        width = KINK_WIDTH * np.abs(target - loss.mean(scores)).mean() + 1e-300
        loss = replace(loss, quantile=metadata.task_parameter, width=float(width))
    descent, curvature = loss.derivatives(scores)
    unit = max(np.abs(descent).max(), 1e-150)
    by_group = [np.bincount(rows.groups, each) for each in descent.T / unit]
    scatter = max(np.square(descent / unit).sum(), np.square(by_group).sum(), 1e-16)
    return loss.scaled(curvature.sum() / unit**2 / scatter)


def loss_on_predictions(metadata: Metadata, rows: Examples, scores: Floats) -> Loss:
    """Return the loss whose target is what another model's `scores` predict. Its curvature adds up
    to 1 for each output, so it is half a mean squared distance from those scores."""
    loss = _loss(metadata, rows, scores)
    loss = replace(loss, target=loss.mean(scores))
    return loss.scaled(scores.shape[1] / max(loss.derivatives(scores)[1].sum(), 1e-300))
