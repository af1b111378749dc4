"""Every metric agrees with scikit-learn's, with weights and with ties."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clearsum.review.metrics import measure
from references import reference_metrics

CASES = [
    ("binary", None, 1),
    ("multiclass", None, 3),
    ("multiclass", None, 5),
    ("regression", None, 1),
    ("poisson", 1, 1),
    ("gamma", 2, 1),
    ("tweedie", 1.1, 1),
    ("tweedie", 1.9, 1),
    ("quantile", 0.1, 1),
    ("quantile", 0.5, 1),
]


def draw_target(random, task, rows, outputs):
    if task in ("binary", "multiclass"):
        classes = max(outputs, 2)
        return random.permutation([*range(classes), *random.integers(classes, size=rows - classes)])
    if task in ("regression", "quantile"):
        return random.normal(size=rows).round(1)  # Rounded, so that some equal their scores.
    return random.gamma(2, size=rows) * (1 if task == "gamma" else random.poisson(1, rows))


@pytest.mark.parametrize(("task", "parameter", "outputs"), CASES)
@given(
    seed=st.integers(0, 2**32), rows=st.integers(8, 200), ties=st.booleans(), weighted=st.booleans()
)
def test_metrics_equal_scikit_learns(task, parameter, outputs, seed, rows, ties, weighted):
    random = np.random.default_rng(seed)
    target = draw_target(random, task, rows, outputs).astype(float)
    scores = random.normal(size=(rows, outputs))
    if ties:
        scores = scores[random.integers(4, size=rows)].round(1 if outputs == 1 else 9)
    weights = random.lognormal(size=rows) if weighted else np.ones(rows)

    exponentials = np.exp(scores)
    predicted = {
        "binary": exponentials[:, 0] / (1 + exponentials[:, 0]),
        "multiclass": exponentials / exponentials.sum(axis=1, keepdims=True),
        "regression": scores[:, 0],
        "quantile": scores[:, 0],
    }.get(task, exponentials[:, 0])
    expected = reference_metrics(task, parameter, target, predicted, weights)
    assert measure(task, parameter, scores, target, weights) == pytest.approx(expected, rel=1e-9)


def test_a_metric_that_the_rows_cannot_give_is_left_out():
    scores, ones = np.array([[0.5], [-1.0]]), np.ones(2)
    assert set(measure("binary", None, scores, ones, ones)) == {"log_loss"}
    assert set(measure("regression", None, scores, ones, ones)) == {"rmse"}
    assert measure("binary", None, scores[:0], ones[:0], ones[:0]) == {}
