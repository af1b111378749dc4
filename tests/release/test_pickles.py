"""Pickles of every release load, though they name the modules that their classes were in then."""

import pickle

import pytest
import torch
from sklearn.base import clone

import clearsum
from release import results
from release.recording import FIXTURES, RELEASES, cases, differences, recorded

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def unpickled(release, name):
    return pickle.loads((FIXTURES / release / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize(("release", "name"), cases("estimators"))
def test_a_pickled_estimator_gives_the_same_results(release, name):
    stored = recorded(release, "estimators")[name]
    now = results.of_estimator(unpickled(release, name), stored["records"])
    assert differences(stored["results"], now) == []


@pytest.mark.parametrize(("release", "name"), cases("estimators"))
def test_a_pickled_estimator_can_be_exported_cloned_and_pickled_again(release, name, tmp_path):
    stored, estimator = recorded(release, "estimators")[name]["results"], unpickled(release, name)
    estimator.export(tmp_path / "model.onnx")
    assert clearsum.load(tmp_path / "model.onnx").id == stored["model id"]
    assert differences(stored["parameters"], clone(estimator).get_params()) == []
    assert pickle.loads(pickle.dumps(estimator)).model_.id == stored["model id"]


@pytest.mark.parametrize("release", RELEASES)
def test_a_pickled_model_gives_the_same_results(release):
    stored, model = recorded(release, "model"), unpickled(release, "model")
    assert isinstance(model, clearsum.Model)
    assert differences(stored["results"], results.of_model(model, stored["records"])) == []


def assert_same_outputs(network, stored):
    rows, outputs = (torch.tensor(stored[key], dtype=torch.float64) for key in ("rows", "outputs"))
    torch.testing.assert_close(network(rows), outputs, rtol=0, atol=1e-12)


@pytest.mark.parametrize(("release", "name"), cases("networks"))
def test_a_pickled_network_gives_the_same_outputs(release, name):
    network = torch.load(FIXTURES / release / f"{name}.pt", weights_only=False)
    assert_same_outputs(network, recorded(release, "networks")[name])


@pytest.mark.parametrize(("release", "name"), cases("networks"))
def test_a_state_dict_fills_a_new_network(release, name):
    stored = recorded(release, "networks")[name]
    rows = torch.tensor(stored["rows"], dtype=torch.float64)
    network = results.untrained_network(rows, stored["points"], stored["lattice"])
    network.load_state_dict(torch.load(FIXTURES / release / f"{name}-state.pt"))
    assert_same_outputs(network, stored)


@pytest.mark.parametrize(("release", "name"), cases("estimators"))
def test_a_pickled_estimator_has_feature_importances(release, name):
    estimator = unpickled(release, name)
    importances = dict(
        zip(estimator.feature_names_in_, estimator.feature_importances_, strict=True)
    )
    assert {name for name, each in importances.items() if each > 0} == {*estimator.model_.features}
    assert sum(importances.values()) == pytest.approx(1)
