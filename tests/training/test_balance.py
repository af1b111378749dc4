"""On the training rows, the mean prediction is the mean outcome."""

import numpy as np
import pytest
from scipy.special import expit

from clearsum.format.probes import probe_rows
from clearsum_training import training
from clearsum_training.prepare.dataset import Examples
from core_support import random_formula
from support import trained_model, uniform_frame

OUTCOMES = {
    "regression": lambda random, mean: mean + random.normal(size=len(mean)),
    "binary": lambda random, mean: random.random(len(mean)) < expit(np.log(mean) - 2),
    "poisson": lambda random, mean: random.poisson(mean),
    "gamma": lambda random, mean: random.gamma(2, mean / 2),
    "tweedie": lambda random, mean: random.gamma(2 * random.poisson(mean), 0.5),
}
# The second direction is true in part, and the third is false, so both constraints bind.
DIRECTIONS = {"increasing": ["a", "b", "c"]}


def rows_and_means(random):
    data = uniform_frame(random, 1200, "abc")
    mean = np.exp(2 * data.a * data.b + np.sin(5 * data.b) - data.c)
    return data.assign(w=0.2 + 3 * data.a**2, years=random.uniform(0.1, 1, 1200)), mean


@pytest.mark.parametrize("task", OUTCOMES)
@pytest.mark.parametrize("directions", [{}, DIRECTIONS], ids=["free", "monotone"])
@pytest.mark.parametrize("is_weighted", [False, True], ids=["plain", "weighted"])
def test_one_output(device, task, directions, is_weighted):
    random = np.random.default_rng(0)
    data, mean = rows_and_means(random)
    options = {"task": task, "device": device.type, **directions}
    if is_weighted:
        options["weight"] = "w"
    if is_weighted and task not in ("regression", "binary"):
        options["exposure"], mean = "years", mean * data.years
    data["y"] = OUTCOMES[task](random, mean)
    unused = [name for name in ("w", "years") if name not in options.values()]
    result = trained_model(data, ignore=unused, **options).explain(data)
    predicted = result.probability if task == "binary" else result.prediction
    weights = data.w if is_weighted else None
    assert np.average(predicted, weights=weights) == pytest.approx(
        np.average(data.y, weights=weights), rel=1e-3
    )


@pytest.mark.parametrize("weight", [None, "w"])
def test_each_class(device, weight):
    random = np.random.default_rng(0)
    data, mean = rows_and_means(random)
    data["y"] = np.digitize(np.log(mean) + random.logistic(size=len(mean)), [-1, 1, 4])
    model = trained_model(data, task="multiclass", weight=weight, device=device.type)
    weights = data.w if weight else None
    np.testing.assert_allclose(
        np.average(model.explain(data).probability, axis=0, weights=weights),
        np.average(np.eye(4)[data.y], axis=0, weights=weights),
        atol=1e-3,
    )


@pytest.mark.parametrize("directions", [{}, DIRECTIONS], ids=["free", "monotone"])
def test_beside_a_category_of_many_levels(directions):
    random = np.random.default_rng(0)
    data = uniform_frame(random, 4000, "abc")
    shop = random.integers(300, size=4000)
    score = 2 * data.a + np.sin(5 * data.b) + random.normal(size=300)[shop] - 3
    data = data.assign(shop=shop, y=random.random(4000) < expit(score))
    model = trained_model(data, categorical="shop", **directions)
    assert model.explain(data).probability.mean() == pytest.approx(data.y.mean(), rel=1e-3)


def test_many_parts_on_many_threads_balance_exactly(monkeypatch):
    random = np.random.default_rng(0)
    formula = random_formula(random)
    values = probe_rows(formula.features)
    target, weights, offsets = random.random((3, len(values)))
    rows = Examples(values, target, weights, offsets, offsets)
    monkeypatch.setattr(training, "ROWS_IN_CACHE", len(values) // 7)
    scores = training.balanced(formula, rows, threads=3).scores(values)[:, 0]
    assert weights @ np.exp(scores + offsets) == pytest.approx(weights @ target, rel=1e-12)
