"""What the rows say about one block's coefficients, and the evidence and variances that follow.

Near the fit the log-likelihood is quadratic. With every other block's coefficients integrated out
under their priors, it is -βᵀAβ/2 + bᵀβ in this block's coefficients β, for each output. If those
have the prior N(0, V), the log of the Bayes factor against a table of zeros is

    gain = bᵀ(A + V⁻¹)⁻¹b / 2 - log det(I + VA) / 2.

V is chosen to make that large, by the fixed point of MacKay (Bayesian Interpolation, 1992).
"""

import math
from dataclasses import dataclass

import numpy as np

from clearsum.arrays import Bools, Floats, Ints

# A variance stays where its term is neither nothing nor beyond float32, as a multiple of the
# variance with which the rows measure it. No effect on a standardised score needs over the last.
LEAST_RATIO, MOST_RATIO, MOST_VARIANCE = 1e-3, 1e6, 25.0
# Bounds on a variance's factor in one iteration.
SLOWEST, FASTEST = 0.05, 30.0


@dataclass(frozen=True)
class Posterior:
    """In units of the prior's standard deviations. Shapes are [outputs, count] and [..., count]."""

    mean: Floats
    covariance: Floats


@dataclass(frozen=True)
class Likelihood:
    """`information` is A, [outputs, count, count], and `pull` is b, [outputs, count]."""

    information: Floats
    pull: Floats

    @property
    def freedom(self) -> float:
        """K classes' scores have only K - 1 degrees of freedom between them."""
        return max(len(self.pull) - 1, 1) / len(self.pull)

    def only(self, kept: Bools) -> "Likelihood":
        """Hold the other coefficients at 0."""
        if kept.all():
            return self
        return Likelihood(self.information[:, kept][:, :, kept], self.pull[:, kept])

    def posterior(self, variances: Floats) -> Posterior:
        scales = np.sqrt(variances)
        precision = self.information * scales * scales[:, None] + np.eye(len(scales))
        covariance = np.asarray(np.linalg.inv(precision), np.float64)
        return Posterior(np.einsum("kij,kj->ki", covariance, self.pull * scales), covariance)

    def gain(self, variances: Floats) -> float:
        posterior = self.posterior(variances)
        fit = (posterior.mean * self.pull * np.sqrt(variances)).sum()
        return float(self.freedom * (fit + np.linalg.slogdet(posterior.covariance)[1].sum()) / 2)

    def best_variances(self, owners: Ints, start: Floats, steps: int, lift: float) -> Floats:
        """Return one variance for each term. `owners` holds each coefficient's term.

        `lift` is a weak prior against a variance of 0, which would claim that a curve is exactly
        straight, and would let a small change in the rows make a large one in the fit.
        """
        information = np.einsum("kii->i", self.information).clip(0) / len(self.pull)
        measured = 1 / (np.bincount(owners, information) + 1e-9)
        highest = np.minimum(MOST_RATIO * measured, MOST_VARIANCE)
        lowest = np.minimum(LEAST_RATIO * measured, highest)
        variances = start.clip(lowest, highest)
        for _ in range(steps):
            posterior = self.posterior(variances[owners])
            used = np.bincount(owners, (1 - np.einsum("kii->ki", posterior.covariance)).sum(0))
            size = np.bincount(owners, np.square(posterior.mean).sum(0))
            factors = ((size + lift) / used.clip(1e-9)).clip(SLOWEST, FASTEST)
            variances = (variances * factors).clip(lowest, highest)
        return np.asarray(variances)


def gain_of(z: float) -> float:
    """Return the gain of one coefficient that lies z standard errors from 0."""
    return (z * z - 1 - math.log(z * z)) / 2 if z > 1 else 0.0


def z_of(gain: float) -> float:
    """The inverse of `gain_of`. A gain below 0, which no z has, goes on down to a z of 0."""
    if gain <= 0:
        return max(0.0, 1 + gain)
    square = 2 * gain + 2
    for _ in range(8):
        square = 2 * gain + 1 + math.log(square)
    return math.sqrt(square)
