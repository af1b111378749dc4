"""An interval from the rows' pulls is as wide as the figure really varies."""

import numpy as np
import pytest

from clearsum.review.estimates import Ranking
from clearsum.review.metrics import estimate

ROWS, DRAWS = 1000, 200


def figures(task, random):
    """Return the estimates of one sample, and their differences from a slightly worse model's."""
    parameter = {"poisson": 1, "quantile": 0.8}.get(task)
    scores = random.normal(0, 0.7, (ROWS, 3 if task == "multiclass" else 1))
    weights, score = random.uniform(0.2, 2, ROWS), scores[:, 0]
    target = {
        "binary": lambda: random.logistic(score) > 0,
        "multiclass": lambda: random.gumbel(scores).argmax(axis=1),
        "poisson": lambda: random.poisson(np.exp(score)),
    }.get(task, lambda: random.normal(score))() * 1.0

    def of(own):
        found = estimate(task, parameter, own, target, weights)
        if task == "binary":
            found["ks"] = Ranking.of(
                own[:, 0], weights * target, weights * (1 - target)
            ).widest_gap()
        if task == "poisson":
            found["area"] = Ranking.of(own[:, 0], weights * target, weights).area()
        return found

    good, worse = of(scores), of(scores + random.normal(0, 0.3, scores.shape))
    return good | {f"change in {name}": good[name] - worse[name] for name in good if name != "ks"}


@pytest.mark.parametrize("task", ["binary", "multiclass", "poisson", "regression", "quantile"])
def test_intervals_cover_the_long_run_value(task):
    random = np.random.default_rng(0)
    samples = [figures(task, random) for _ in range(DRAWS)]
    for name in samples[0]:
        values = np.array([each[name].value for each in samples])
        low, high = np.transpose([each[name].interval() for each in samples])
        assert np.mean(high - low) / 2 == pytest.approx(1.96 * values.std(), rel=0.2), name
        assert np.mean((low <= values.mean()) & (values.mean() <= high)) > 0.9, name
