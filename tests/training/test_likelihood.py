"""The evidence for one block, against the normal distributions that define it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from clearsum.core.likelihood import Likelihood, gain_of, z_of

SEEDS = st.integers(0, 2**32)


def regression(random, outputs=1, size=0.5):
    """Targets with a noise of 1, and what they say of five coefficients."""
    matrix = random.normal(size=(30, 5))
    targets = random.normal(0, size, (outputs, 5)) @ matrix.T + random.normal(size=(outputs, 30))
    return matrix, targets, Likelihood(np.stack([matrix.T @ matrix] * outputs), targets @ matrix)


@given(SEEDS, st.sampled_from([(1, 1), (3, 2 / 3)]))
def test_the_gain_is_the_logarithm_of_the_bayes_factor(seed, outputs_and_freedom):
    random, (outputs, freedom) = np.random.default_rng(seed), outputs_and_freedom
    matrix, targets, likelihood = regression(random, outputs)
    variances = 10 ** random.uniform(-4, 1, 5)
    with_block = multivariate_normal(cov=np.eye(30) + matrix * variances @ matrix.T)
    expected = np.sum(
        with_block.logpdf(targets) - multivariate_normal(cov=np.eye(30)).logpdf(targets)
    )
    assert likelihood.gain(variances) == pytest.approx(freedom * expected)


@given(SEEDS)
def test_the_posterior_of_some_coefficients_is_their_ridge_solution(seed):
    random = np.random.default_rng(seed)
    matrix, targets, likelihood = regression(random)
    kept, variances = np.array([True, False, True, True, False]), 10 ** random.uniform(-4, 1, 3)
    covariance = np.linalg.inv(matrix[:, kept].T @ matrix[:, kept] + np.diag(1 / variances))
    posterior, scales = likelihood.only(kept).posterior(variances), np.sqrt(variances)
    np.testing.assert_allclose(
        posterior.mean[0] * scales, covariance @ (targets[0] @ matrix[:, kept])
    )
    np.testing.assert_allclose(posterior.covariance[0] * np.outer(scales, scales), covariance)


@given(SEEDS)
def test_the_best_variances_beat_a_grid(seed):
    _, _, likelihood = regression(np.random.default_rng(seed))
    owners, grid = np.array([0, 0, 1, 1, 1]), np.geomspace(1e-3, 10, 15)
    best = likelihood.best_variances(owners, np.full(2, 0.03), steps=100, lift=0)
    gains = [likelihood.gain(np.array([a, b])[owners]) for a in grid for b in grid]
    assert likelihood.gain(best[owners]) > max(gains) - 1e-3


@given(st.floats(1.5, 1000))
def test_one_coefficient_gets_its_usual_z(z):
    likelihood = Likelihood(np.array([[[4.0]]]), np.array([[2 * z]]))
    assert likelihood.gain(np.array([(z * z - 1) / 4])) == pytest.approx(gain_of(z))
    assert z_of(gain_of(z)) == pytest.approx(z, rel=1e-3)


def test_z_rises_with_the_gain_from_zero():
    zs = [z_of(gain) for gain in np.linspace(-2, 5, 701)]
    assert zs[0] == 0 and np.diff(zs).min() >= 0 and np.diff(zs).max() < 0.25


def test_information_that_rounding_has_made_negative_counts_as_none():
    likelihood = Likelihood(np.array([[[3.0, 0], [0, -2]]]), np.array([[1.0, 0]]))
    posterior = likelihood.posterior(np.ones(2))
    np.testing.assert_allclose(posterior.covariance[0], np.diag([0.25, 1]))
    np.testing.assert_allclose(posterior.mean[0], [0.25, 0])
