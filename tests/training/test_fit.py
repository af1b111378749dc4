"""What the whole fit finds, on planted and on real data."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import datasets
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import train_test_split

import clearsum
from clearsum.core.formula import is_allowed
from clearsum.format.model_file import read_model_file
from clearsum_training.recipe import RECIPE, ByDevice
from support import TASK_OPTIONS, component_names, mixed_frame, train_to, trained


def planted(rows=3000, features=12, seed=0):
    """x0, x1 and x2 have main effects. One pair has both parents, one has one, and one has none."""
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, (features, rows))
    y = np.sin(3 * x[0]) + 2 * x[1] ** 2 + (x[2] > 0.3)
    y += 2 * (x[0] * x[1] + x[2] * x[3] + x[4] * x[5]) + random.normal(0, 0.5, rows)
    return pd.DataFrame({**{f"x{place}": column for place, column in enumerate(x)}, "y": y})


PLANTED = {"x0", "x1", "x2", "x0 & x1", "x2 & x3", "x4 & x5"}


def assert_hierarchy(model, hierarchy):
    mains = {each[0] for each in model.components if len(each) == 1}
    assert all(is_allowed(each, mains, hierarchy) for each in model.components)


@pytest.mark.parametrize(("hierarchy", "needed"), [("none", 6), ("weak", 7), ("strong", 9)])
def test_planted_components_are_recovered_among_noise(device, hierarchy, needed):
    exact = trained(planted(), hierarchy=hierarchy, max_components=needed, device=device.type)
    assert set(component_names(exact)) >= PLANTED
    assert {feature.name for feature in exact.formula.features} == {f"x{each}" for each in range(6)}
    assert_hierarchy(exact.formula, hierarchy)

    free = trained(planted(), hierarchy=hierarchy, device=device.type)
    assert set(component_names(free)) >= PLANTED
    assert len(free.formula.components) <= needed + 3
    assert_hierarchy(free.formula, hierarchy)
    assert free.metadata.training.held_out["rmse"] < 0.6


@pytest.mark.parametrize("hierarchy", ["none", "weak", "strong"])
@pytest.mark.parametrize("most", [1, 2, 4])
def test_max_components_is_never_exceeded(hierarchy, most):
    result = trained(planted(600, 6), hierarchy=hierarchy, max_components=most)
    assert 1 <= len(result.formula.components) <= most
    assert_hierarchy(result.formula, hierarchy)


def test_a_larger_penalty_keeps_fewer_components():
    sizes = [
        len(trained(planted(800, 6), penalty=each).formula.components) for each in (0, 0.01, 5)
    ]
    assert sizes[0] == 21
    assert sizes[0] > sizes[1] > sizes[2] == 1


def test_dear_pairs_are_left_out():
    result = trained(planted(800, 6), penalty=0.002, pair_penalty=1000)
    assert set(component_names(result)) >= {"x0", "x1", "x2"}
    assert all(len(each) == 1 for each in result.formula.components)


def test_screening_finds_the_pairs_among_many_features():
    result = trained(planted(2000, 150), hierarchy="none", max_components=6, candidate_pairs=20)
    assert set(component_names(result)) == PLANTED


def test_the_path_shows_what_a_smaller_model_costs():
    result = trained(planted())
    losses = {point.components: point.loss for point in result.metadata.training.path}
    assert list(losses) == sorted(losses)
    assert losses[0] > losses[1] > losses[4] > losses[max(losses)] == pytest.approx(0.55, abs=0.06)
    assert losses[max(losses)] == result.metadata.training.held_out["rmse"]


def test_choosing_components_on_some_rows_fits_as_well_as_on_all(device):
    data, fresh = planted(6000, 6), planted(seed=1, features=6)

    def error(recipe):
        formula = trained(data, recipe=recipe, device=device.type).formula
        values = fresh[[feature.name for feature in formula.features]].to_numpy()
        return np.sqrt(np.mean((formula.scores(values)[:, 0] - fresh.y) ** 2))

    few = replace(RECIPE, engine=replace(RECIPE.engine, search_scores=ByDevice(2000, 2000)))
    assert error(few) < 1.03 * error(RECIPE)


@pytest.mark.parametrize("load", [datasets.load_breast_cancer, datasets.load_wine])
def test_real_classes(tmp_path, load):
    fit_rows, test_rows = train_test_split(load(as_frame=True).frame, random_state=0)
    result = train_to(tmp_path / "real.onnx", fit_rows, target="target").explain(test_rows)
    assert roc_auc_score(test_rows.target, result.probability, multi_class="ovo") > 0.985


def test_real_amounts_are_predicted_as_well_as_by_a_forest(tmp_path):
    x, test_x, y, test_y = train_test_split(
        *datasets.load_diabetes(return_X_y=True, as_frame=True), random_state=0
    )
    ours = train_to(tmp_path / "real.onnx", x.assign(y=y)).predict(test_x)
    assert (
        r2_score(test_y, ours)
        > RandomForestRegressor(random_state=0).fit(x, y).score(test_x, test_y)
        > 0
    )


def test_the_held_out_metric_finds_nothing_in_noise():
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.normal(size=(4000, 40))).assign(y=random.random(4000) < 0.5)
    assert trained(noise).metadata.training.held_out["auc"] == pytest.approx(0.5, abs=0.06)


def test_the_held_out_metric_matches_new_data(model_folder):
    model, fresh = clearsum.load(model_folder / "regression.onnx"), mixed_frame(5000, seed=1)
    error = np.sqrt(np.mean((model.predict(fresh) - fresh.amount) ** 2))
    assert model.describe()["training"]["held_out"]["rmse"] == pytest.approx(error, rel=0.2)


@pytest.mark.parametrize("threads", [1, 2])
def test_the_same_seed_gives_the_same_file(frame, threads):
    def content(seed):
        options = TASK_OPTIONS["binary"] | {"threads": threads, "device": "cpu"}
        return trained(frame, **options, seed=seed).content

    assert content(1) == content(1) != content(2)


def test_training_leaves_the_callers_torch_as_it_was():
    before = torch.get_num_threads(), torch.get_rng_state().tolist()
    trained(planted(100, 6), threads=1)
    assert (torch.get_num_threads(), torch.get_rng_state().tolist()) == before


@pytest.mark.parametrize("options", [{"bags": 2}, {"bags": 11, "depth": 2}, {"candidate_pairs": 0}])
def test_rarer_options(options):
    assert set(component_names(trained(planted(800, 6), **options))) >= {"x0", "x1", "x2"}


def test_weights_count_and_their_unit_does_not(tmp_path):
    random = np.random.default_rng(0)
    heavy = random.random(2000) < 0.5
    x = random.integers(2, size=2000)
    data = pd.DataFrame({"x": x, "y": x * np.where(heavy, 10.0, 2.0), "w": np.where(heavy, 3, 1)})
    predictions = [
        train_to(
            tmp_path / "w.onnx", data.assign(w=data.w * unit), weight="w", task="regression"
        ).predict({"x": [1]})[0]
        for unit in (1, 1e-7, 3e9)
    ]
    ones = data[data.x == 1]
    assert predictions[0] == pytest.approx(np.average(ones.y, weights=ones.w), abs=0.1)
    assert predictions == pytest.approx([predictions[0]] * 3, rel=1e-6)


@pytest.mark.parametrize(("shift", "scale"), [(2e10, 1), (0, 1e10), (0, 1e-9)])
def test_the_targets_scale_makes_no_difference(tmp_path, shift, scale):
    data, fresh = planted(1500, 6), planted(1000, 6, seed=1)
    result = train_to(tmp_path / "m.onnx", data.assign(y=data.y * scale + shift)).explain(fresh)
    assert np.std((result.prediction - shift) / scale - fresh.y) < 0.6
    np.testing.assert_allclose(
        result.intercept + result.contributions.sum(1),
        result.score,
        rtol=0,
        atol=1e-12 * max(shift, scale),
    )


def test_a_region_of_one_class_gets_a_moderate_contribution(tmp_path):
    random = np.random.default_rng(0)
    x = random.random(3000)
    data = pd.DataFrame({"x": x, "y": (x > 0.98) | (random.random(3000) < 0.3)})
    assert 1.5 < train_to(tmp_path / "m.onnx", data).explain({"x": [0.995]}).contributions[0, 0] < 8


def test_a_model_of_noise_is_pointed_out():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 3)), columns=["a", "b", "y"])
    assert "better than a constant" in trained(data).metadata.training.notes[-1]


def test_a_leaked_target_is_pointed_out():
    data = planted(400, 6).assign(y=lambda rows: rows.y > 1, paid_out=lambda rows: rows.y)
    assert "paid_out" in trained(data).metadata.training.notes[-1]


def test_components_are_centred_and_pairs_hold_no_main_effect(model_path, frame):
    model = read_model_file(model_path).formula
    values = clearsum.load(model_path).encode(frame)
    assert any(len(each) == 2 for each in model.components)
    for feature in range(len(model.features)):
        # One feature runs through its training values while the others stay at one row's.
        varied = np.repeat(values[:1], len(values), axis=0)
        varied[:, feature] = values[:, feature]
        own = [feature in each for each in model.components]
        np.testing.assert_allclose(model.contributions(varied)[:, own].mean(0), 0, atol=1e-12)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_cuda_without_a_gpu_is_refused():
    with pytest.raises(clearsum.ClearsumError, match="no usable GPU"):
        trained(planted(100, 6), device="cuda")
