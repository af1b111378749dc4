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
from scipy.linalg.lapack import dpotrf, dtrtri

from clearsum.arrays import Bools, Floats, Ints

# A variance stays where its term is neither nothing nor beyond float32, as a multiple of the
# variance with which the rows measure it. No effect on a standardised score needs over the last.
LEAST_RATIO, MOST_RATIO, MOST_VARIANCE = 1e-3, 1e6, 25.0
# Bounds on a variance's factor in one iteration.
SLOWEST, FASTEST = 0.05, 30.0


@dataclass(frozen=True)
class Posterior:
    """In units of the prior's standard deviations. `mean` is [outputs, count], and `spread` is the
    triangular S, [outputs, count, count], for which the covariance is SSᵀ."""

    mean: Floats
    spread: Floats

    @property
    def covariance(self) -> Floats:
        return self.spread @ self.spread.swapaxes(1, 2)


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
        precision = self.information * (scales * scales[:, None]) + np.eye(len(scales))
        spread = _inverse_roots(precision)
        whitened = (self.pull * scales)[:, None] @ spread
        return Posterior((whitened @ spread.swapaxes(1, 2))[:, 0], spread)

    def gain(self, variances: Floats) -> float:
        posterior = self.posterior(variances)
        fit = (posterior.mean * self.pull * np.sqrt(variances)).sum()
        return float(self.freedom * (fit / 2 + np.log(posterior.spread.diagonal(0, 1, 2)).sum()))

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
            left = np.einsum("kij,kij->i", posterior.spread, posterior.spread)
            used = np.bincount(owners, len(self.pull) - left)
            size = np.bincount(owners, np.square(posterior.mean).sum(0))
            factors = ((size + lift) / used.clip(1e-9)).clip(SLOWEST, FASTEST)
            variances = (variances * factors).clip(lowest, highest)
        return np.asarray(variances)


def _inverse_roots(precisions: Floats) -> Floats:
    """Return U⁻¹ for each precision UᵀU. That takes a third of the time of a general inverse."""
    roots = np.array(precisions, np.float64, order="C")
    # LAPACK reads by columns, so it works in place on the transposes.
    for root, precision in zip(roots.swapaxes(1, 2), precisions, strict=True):
        if dpotrf(root, lower=True, overwrite_a=True)[1]:
            # Rounding has left less than no information in some direction. It counts as none.
            values, vectors = np.linalg.eigh(precision)
            root[:] = np.linalg.cholesky(vectors * values.clip(1) @ vectors.T)
        dtrtri(root, lower=True, overwrite_c=True)
    return roots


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
