"""Model files of every release load, verify and give the results that they gave then."""

import json

import pytest

import clearsum
from release import results
from release.recording import FIXTURES, cases, differences, recorded


@pytest.fixture(params=cases("models"), ids=" ".join)
def stored(request):
    release, name = request.param
    return recorded(release, "models")[name] | {"path": FIXTURES / name}


def test_a_stored_model_passes_verify(stored, cli):
    status, output, _ = cli("verify", stored["path"])
    assert status == 0 and stored["python"]["model"]["id"] in output


def test_python_gives_the_same_results(stored):
    now = results.of_model(clearsum.load(stored["path"]), stored["records"])
    assert differences(stored["python"], now) == []


def test_the_score_command_writes_the_same_columns(stored, tmp_path):
    now = results.of_score_command(stored["path"], stored["records"], tmp_path)
    assert differences(stored["score"], now) == []


def test_inspect_says_the_same(stored):
    assert differences(stored["inspect"], results.of_inspect_command(stored["path"])) == []


def test_the_tables_are_the_same(stored, tmp_path):
    assert differences(stored["tables"], results.of_tables_command(stored["path"], tmp_path)) == []


@pytest.mark.parametrize(("release", "name"), cases("reviews"))
def test_edits_are_still_accepted_and_reviews_keep_their_keys(release, name):
    stored = recorded(release, "reviews")[name]
    now = results.of_review(clearsum.load(FIXTURES / name), stored["protected"], stored["changes"])
    assert differences(stored["results"], now) == []


@pytest.mark.parametrize("task", ["binary", "multiclass", "poisson", "regression"])
def test_the_results_stored_with_format_1_still_hold(task):
    old = json.loads((FIXTURES / "format-1" / f"{task}.json").read_text())
    model = clearsum.load(FIXTURES / "format-1" / f"{task}.onnx")
    now = results.of_explanation(model.explain(old.pop("records")))
    now["reasons"] = [[reason["text"] for reason in row] for row in now["reasons"]]
    assert differences(old, now) == []
