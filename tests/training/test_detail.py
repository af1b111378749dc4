"""Steps, spikes, corners and grain appear where they are real, and nowhere else."""

import numpy as np
import pandas as pd
import pytest

from support import trained_model, uniform_frame


def sharp(rows=4000):
    """Age has a step at 40, cover a spike at 7, and the pair of the two a smooth effect."""
    random = np.random.default_rng(0)
    age, cover = random.integers(18, 80, rows), random.integers(0, 30, rows)
    y = age / 50 + 1.0 * (age >= 40) + np.sin(cover / 10) + 1.5 * (cover == 7)
    y += (age - 49) * (cover - 15) / 800
    return pd.DataFrame({"age": age, "cover": cover, "y": y + random.normal(0, 0.5, rows)})


def cornered(rows=4000):
    random = np.random.default_rng(0)
    a, b = random.integers(0, 20, (2, rows))
    y = 2.0 * ((a >= 12) & (b >= 6)) + random.normal(0, 0.5, rows)
    return pd.DataFrame({"a": a, "b": b, "y": y})


def detail_of(model):
    return {
        (component.name, each.kind, *each.at)
        for component in model.metadata.components
        for each in component.evidence.detail
    }


def rise(model, name, low, high):
    table = model.table(name).to_pandas().set_index(name).contribution
    return table[high] - table[low]


def turns(values):
    """Count the changes of direction, leaving out those too small to see."""
    changes = np.diff(values)
    return np.count_nonzero(np.diff(np.sign(changes[np.abs(changes) > 1e-4 * np.ptp(values)])))


def test_a_real_step_and_a_real_spike_are_found_and_named(device):
    model = trained_model(sharp(), device=device.type)
    # Each detail that is found makes a false one a little likelier.
    assert detail_of(model) >= {("age", "step", 40), ("cover", "spike", 7)}
    assert len(detail_of(model)) <= 3
    assert rise(model, "age", 39, 40) == pytest.approx(1, abs=0.15)
    assert rise(model, "cover", 6, 7) == pytest.approx(1.6, abs=0.15)


def test_a_step_is_found_in_classes_and_along_a_monotone_feature():
    data = sharp().assign(y=lambda rows: rows.y > 2.3)
    for options in ({}, {"increasing": "age"}):
        assert ("age", "step", 40) in detail_of(trained_model(data, **options))


def test_no_step_or_spike_rests_on_one_row():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.integers(100, size=1000)})
    data["y"] = data.x / 100 + random.normal(0, 0.3, 1000)
    data.loc[0] = (-50, 20)
    assert detail_of(trained_model(data)).isdisjoint({("x", "step", 0), ("x", "spike", -50)})


def test_a_corner_of_a_pair_is_found_and_named():
    assert ("a & b", "corner", 12, 6) in detail_of(trained_model(cornered()))


def test_structure_all_along_a_feature_becomes_grain():
    random = np.random.default_rng(0)
    x = random.integers(0, 100, 6000)
    truth = (np.linspace(0, 3, 100) + random.normal(0, 0.2, 100))[x]
    data = pd.DataFrame({"x": x, "y": truth + random.normal(0, 0.5, 6000)})
    model = trained_model(data)
    assert ("x", "grain") in detail_of(model)
    assert np.std(model.predict(data) - truth) < 0.13


def test_smooth_curves_get_no_detail_and_no_false_turns():
    details, false_turns = [], []
    for seed in range(4):
        random = np.random.default_rng(seed)
        data = uniform_frame(random, 3000, "abc")
        y = data.a + np.exp(data.b) + 4 * (data.c - 0.5) ** 2 + random.normal(0, 0.5, 3000)
        model = trained_model(data.assign(y=y))
        details += detail_of(model)
        for name, true_turns in (("a", 0), ("b", 0), ("c", 1)):
            curve = model.table(name).to_pandas().dropna().contribution
            false_turns.append(turns(curve) - true_turns)
    assert len(details) <= 1 and np.mean(false_turns) <= 0.5


def test_one_wild_target_is_not_a_spike():
    data = sharp().assign(y=lambda rows: rows.age / 20 + np.random.default_rng(1).normal(size=4000))
    data.loc[data.index[data.age == 50][0], "y"] = 60
    assert not detail_of(trained_model(data))


def test_no_detail_leaves_every_shape_smooth():
    model = trained_model(sharp(), detail="none")
    assert not detail_of(model) and not detail_of(trained_model(cornered(), detail="none"))
    assert rise(model, "age", 39, 40) < 0.4 and rise(model, "cover", 6, 7) < 0.8


def test_a_smooth_feature_gets_no_detail_while_the_others_do():
    model = trained_model(sharp(), smooth=["age"])
    assert detail_of(model) == {("cover", "spike", 7)}
    assert rise(model, "age", 39, 40) < 0.4
    assert {name for name, *_ in detail_of(trained_model(cornered(), smooth=["a"]))} == {"b"}
