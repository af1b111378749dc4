"""Components stay on evidence, and the options that steer the choice keep their meaning."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from clearsum_training.recipe import RECIPE
from clearsum_training.selection.bars import Bars
from clearsum_training.solver import penalised_fit
from support import component_names, trained, trained_model, uniform_frame

TRUE_MAINS = {"a", "b", "c"}


def planted(rows=2000, seed=0):
    """Three main effects, the pair of the first two, and five idle features."""
    random = np.random.default_rng(seed)
    data = uniform_frame(random, rows, "abcdefgh")
    mains = np.sin(5 * data.a) + data.b + 3 * (data.c - 0.5) ** 2
    return data.assign(y=mains + 4 * (data.a - 0.5) * (data.b - 0.5) + random.normal(0, 0.5, rows))


def evidence_of(result):
    return {each.name: each.evidence for each in result.metadata.components}


def kept(result):
    """The names of the components, but for the flat one of a constant model."""
    return {name for name, each in evidence_of(result).items() if each.kept_for != "nothing"}


@pytest.mark.parametrize("classes", [None, 2, 4])
def test_pure_noise_keeps_almost_nothing(device, classes):
    counts = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        target = random.integers(classes, size=1000) if classes else random.normal(size=1000)
        data = uniform_frame(random, 1000, "abcdefghij").assign(y=target)
        counts.append(len(kept(trained(data, device=device.type))))
    assert np.mean(counts) <= 1


def test_a_model_without_evidence_is_a_constant_and_says_so():
    data = pd.DataFrame({"x": [0, 0, 1, 1] * 100, "y": [1.5, 2.5] * 200})
    model = trained_model(data, task="regression")
    assert not kept(model) and "the model is a constant" in model.metadata.training.notes[-1]
    np.testing.assert_allclose(model.predict(data), 2, atol=1e-5)


def test_components_that_find_no_room_draw_a_warning():
    tight = replace(RECIPE, evidence=replace(RECIPE.evidence, most_functions=55))
    for recipe, has_room in ((tight, False), (RECIPE, True)):
        result = trained(planted(), recipe=recipe)
        assert ("a & b" in kept(result)) == has_room
        assert ("limit of size" in " ".join(result.metadata.training.notes)) != has_room


def test_a_fit_that_runs_out_of_steps_says_so(monkeypatch):
    assert "ran out of steps" not in " ".join(trained(planted()).metadata.training.notes)
    monkeypatch.setattr(penalised_fit, "MOST_STEPS", 0)
    assert "ran out of steps" in " ".join(trained(planted()).metadata.training.notes)


def test_a_row_that_is_fitted_exactly_counts_with_its_error_if_left_out():
    random = np.random.default_rng(0)
    level = np.append(random.choice(["a", "b"], 499), "alone")
    data = pd.DataFrame({"level": level, "y": np.append(random.normal(size=499), 40)})

    def z_of_level(most_rows):
        with mock.patch.object(penalised_fit, "MOST_ROWS_FOR_LEVERAGE", most_rows):
            evidence = evidence_of(trained(data, min_level_rows=1, keep=["level"]))
        return evidence["level"].z

    assert z_of_level(len(data)) < z_of_level(0) / 2


def test_evidence_is_measured_against_the_noise_that_the_fit_leaves():
    random = np.random.default_rng(0)
    level = random.integers(2, size=400)
    data = pd.DataFrame({"x": level, "y": 10 * level + random.normal(size=400)})
    standard_error = np.sqrt(1 / level.sum() + 1 / (400 - level.sum()))
    assert evidence_of(trained(data))["x"].z == pytest.approx(10 / standard_error, rel=0.15)


def test_very_few_events_keep_few_components():
    counts = []
    for seed in range(3):
        random = np.random.default_rng(seed)
        data = uniform_frame(random, 3000, "abcdefghijkl")
        events = np.argsort(6 * data.a + random.gumbel(size=3000))[-22:]
        names = kept(trained(data.assign(y=data.index.isin(events))))
        assert "a" in names
        counts.append(len(names))
    assert np.mean(counts) <= 2


def test_a_weighted_gamma_fit_keeps_its_one_effect():
    counts = []
    for seed in range(3):
        random = np.random.default_rng(seed)
        data, claims = uniform_frame(random, 3000, "abcdefghi"), random.geometric(0.4, 3000)
        mean_cost = random.gamma(0.7 * claims, 1000 * np.exp(data.a) / (0.7 * claims))
        names = kept(trained(data.assign(y=mean_cost, w=claims), task="gamma", weight="w"))
        assert "a" in names
        counts.append(len(names))
    assert np.mean(counts) <= 2


def test_of_two_copies_of_a_feature_one_stays_and_names_the_other():
    data = planted()
    data["copy"] = data.c + np.random.default_rng(1).normal(0, 1e-3, len(data))
    (own,) = [each for each in trained(data).metadata.components if each.name in ("c", "copy")]
    assert {own.name, own.stand_ins[0].feature} == {"c", "copy"}


def test_the_seed_changes_neither_the_components_nor_the_predictions(device):
    data = planted()
    first, second = (trained_model(data, seed=seed, device=device.type) for seed in (1, 2))
    assert kept(first) == kept(second) >= TRUE_MAINS | {"a & b"}
    assert np.std(first.predict(data) - second.predict(data)) < 0.01 * data.y.std()
    assert all(each.z > each.needed > 0 for each in evidence_of(first).values())


def test_the_evidence_of_a_switch_is_its_usual_z():
    random = np.random.default_rng(0)
    x = random.random(2000) < 0.5
    y = 0.3 * x + random.normal(size=2000)
    error = np.sqrt(y[x].var() / x.sum() + y[~x].var() / (~x).sum())
    evidence = evidence_of(trained(pd.DataFrame({"x": x, "y": y})))["x"]
    assert evidence.z == pytest.approx((y[x].mean() - y[~x].mean()) / error, rel=0.05)


def test_repeated_rows_of_a_group_are_not_new_evidence():
    once = planted(300)[["b", "y"]].assign(customer=range(300))
    alone = evidence_of(trained(once, ignore="customer"))["b"].z
    repeated = evidence_of(trained(pd.concat([once] * 9), group="customer"))["b"].z
    assert repeated == pytest.approx(alone, rel=0.2)


def test_the_bar_rises_with_the_candidates_and_is_lowest_for_pairs_of_real_features():
    found = [((0,), 9), ((1,), 9)]
    few, many = (Bars(found, count, at_stake=0, recipe=RECIPE.evidence) for count in (10, 1000))
    assert few((2,)) < many((2,)) and few((2, 3)) < many((2, 3))
    assert many((0, 1)) < many((0, 2)) < many((2, 3))


@pytest.mark.parametrize(("hierarchy", "mains"), [("strong", 2), ("weak", 1), ("none", 0)])
def test_a_pure_pair_brings_only_the_main_effects_that_the_hierarchy_needs(hierarchy, mains):
    # On a full grid, with every row's noise mirrored, neither feature has any effect of its own.
    a, b = (each.ravel() for each in np.meshgrid(*[np.linspace(-1, 1, 30)] * 2))
    noise = np.random.default_rng(0).normal(0, 0.3, len(a))
    data = pd.concat(
        [pd.DataFrame({"a": a, "b": b, "y": a * b + each}) for each in (noise, -noise)]
    )
    evidence = evidence_of(trained(data, hierarchy=hierarchy))
    assert evidence.pop("a & b").kept_for == "evidence"
    assert [each.kept_for for each in evidence.values()] == ["hierarchy"] * mains


def test_what_the_user_keeps_is_marked_unless_it_has_evidence():
    evidence = evidence_of(trained(planted(), keep=["a", "h"], joint=[["e", "f", "g"]]))
    reasons = [evidence[name].kept_for for name in ("a", "h", "e & f & g")]
    assert reasons == ["evidence", "user", "user"]


def test_a_budget_keeps_the_strongest():
    assert component_names(trained(planted(), max_components=1)) == ["a"]
    assert kept(trained(planted(), max_components=3, hierarchy="none")) == {"a", "b", "a & b"}


@pytest.mark.parametrize("hierarchy", ["strong", "weak", "none"])
def test_no_penalty_fills_the_budget(hierarchy):
    names = kept(trained(planted(1000), penalty=0, max_components=9, hierarchy=hierarchy))
    assert len(names) == 9 and names >= TRUE_MAINS | {"a & b"}


def test_the_penalty_is_what_a_component_must_gain():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(3000, 3)), columns=list("abc"))
    # The target's variance is 1, so each feature gains half of its share: 0.25, 0.05 and 0.005.
    data["y"] = data @ np.sqrt([0.5, 0.1, 0.01]) + random.normal(0, 0.39**0.5, 3000)
    for penalty, names in ((0.002, "abc"), (0.016, "ab"), (0.2, "a")):
        assert kept(trained(data, penalty=penalty)) == set(names)


def test_depth_decides_how_far_a_smooth_shape_can_bend():
    random = np.random.default_rng(0)
    data = uniform_frame(random, 2000, "a")
    truth = np.sin(14 * data.a)
    data["y"] = truth + random.normal(0, 0.3, 2000)
    shallow, usual, deep = (
        np.std(trained_model(data, depth=depth, detail="none").predict(data) - truth)
        for depth in (1, 4, 6)
    )
    assert shallow > 0.5 and max(usual, deep) < 0.05


@pytest.mark.parametrize("depth", [1, 6])
def test_the_extreme_depths_find_free_and_monotone_pairs(depth):
    for options in ({}, {"increasing": "b"}):
        data = planted(1000).assign(y=lambda rows: rows.y + 2 * rows.b)
        assert kept(trained(data, depth=depth, **options)) >= {"a", "b", "a & b"}
