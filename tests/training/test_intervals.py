"""The 95% intervals of main effects, against curves that are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from support import trained_model, uniform_frame

CURVES = {"a": lambda x: np.sin(5 * x), "b": lambda x: 1.5 * x, "c": lambda x: 2 * x**3}
OUTCOMES = {
    "regression": lambda random, score: 100 * (score + random.normal(size=len(score))),
    "binary": lambda random, score: random.random(len(score)) < expit(score - 1),
    "poisson": lambda random, score: random.poisson(np.exp(score - 2)),
}


def fitted(task, rows, seed, **options):
    random = np.random.default_rng(seed)
    data = uniform_frame(random, rows, CURVES)
    score = sum(curve(data[name]) for name, curve in CURVES.items())
    data["y"] = OUTCOMES[task](random, score)
    return trained_model(data, task=task, candidate_pairs=0, **options)


def seen_slots(model, name):
    return model.table(name).to_pandas().query("share > 0")


def width(model, name):
    table = seen_slots(model, name)
    return table.share @ (table.upper - table.lower)


@pytest.mark.parametrize(
    ("task", "options"),
    [*((task, {}) for task in OUTCOMES), ("regression", {"increasing": ["b", "c"]})],
)
def test_intervals_cover_the_true_curves(device, task, options):
    covered, widths, errors = [], [], []
    for seed in range(8):
        model = fitted(task, 1500, seed, device=device.type, **options)
        for name, curve in CURVES.items():
            table = seen_slots(model, name)
            truth = curve(table[name]) * (100 if task == "regression" else 1)
            truth -= table.share @ truth
            covered.append(table.share @ truth.between(table.lower, table.upper))
            widths.append(width(model, name))
            errors.append(table.share @ (truth - table.contribution).abs())
    assert np.mean(covered) > 0.88
    # A normal error's 95% interval is 4.9 times its mean size. Far more would say too little.
    assert np.mean(widths) < 8 * np.mean(errors)


def test_intervals_shrink_with_the_root_of_the_rows():
    few, many = (fitted("regression", rows, seed=0) for rows in (500, 8000))
    before, after = (np.array([width(each, name) for name in CURVES]) for each in (few, many))
    # More rows also let a curve bend more, so the factor falls a little short of 4.
    assert (after < before / 1.5).all() and 2.5 < before.sum() / after.sum() < 5


def test_a_levels_interval_is_that_of_its_mean():
    random = np.random.default_rng(0)
    level = np.repeat(["common", "middling", "scarce"], [3000, 900, 100])
    y = pd.Series(level).map({"common": 0, "middling": 5, "scarce": -5}) + random.normal(0, 2, 4000)
    table = seen_slots(trained_model(pd.DataFrame({"level": level, "y": y})), "level")
    # Centring subtracts the mean of all rows, which has an error too.
    expected = 2 * np.sqrt((1 / table.share - 1) / 4000)
    np.testing.assert_allclose(table.upper - table.contribution, 1.96 * expected, rtol=0.05)


def test_each_class_is_covered():
    covered, slopes = [], np.array([-1.5, 0, 1.5])
    for seed in range(8):
        random = np.random.default_rng(seed)
        data = uniform_frame(random, 1500, "a")
        scores = np.outer(np.sin(4 * data.a), slopes) + random.gumbel(size=(1500, 3))
        model = trained_model(data.assign(y=scores.argmax(1)), task="multiclass")
        for label, table in seen_slots(model, "a").groupby("class"):
            truth = np.sin(4 * table.a) * slopes[int(label)]
            truth -= table.share @ truth
            covered.append(table.share @ truth.between(table.lower, table.upper))
    assert 0.88 < np.mean(covered) < 1


def test_a_slot_that_training_never_saw_has_no_interval():
    table = fitted("regression", 500, seed=0).table("a").to_pandas()
    assert table.a.isna().sum() == 1
    assert table.lower.isna().equals(table.a.isna()) and table.upper.isna().equals(table.a.isna())
