"""Models with an offset, or with an exposure too, from their files to the decision log."""

import csv

import numpy as np
import pandas as pd
import pytest

import clearsum
from clearsum.core.features import NumericFeature
from clearsum.core.formula import Formula
from clearsum.core.policy import Policy, Scorecard
from clearsum.format.model_file import write_model_file
from clearsum.scoring.offset import Offset
from support import app_in_process, as_records, finished, form_for, tensors_of

AGE = NumericFeature(name="age", knots=(20, 60), pair_knots=(20, 60))
FORMULA = Formula((AGE,), ((0,),), (np.array([[-1.0], [1], [0]]),), np.array([0.5]))
YEARS, TARIFF = Offset("years", "exposure"), Offset("tariff", "offset")
BINARY = {"task": "binary", "labels": (0, 1), "offsets": (Offset("tariff", "offset", "logit"),)}
MODELS = {
    "both": {"task": "poisson", "task_parameter": 1, "offsets": (YEARS, TARIFF)},
    "binary": BINARY,
    "amount": {"offsets": (Offset("tariff", "offset", "identity"),)},
}
ROWS = pd.DataFrame(
    {"tariff": [0.25, -2, 1], "age": [20, 30, 60], "years": [0.5, 1, 3], "y": [1, 0, 1]}
)


def offset_of(name):
    return ROWS.tariff + np.log(ROWS.years) * (name == "both")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("offsets")
    for name, declared in MODELS.items():
        write_model_file(finished(FORMULA, **declared), folder / f"{name}.onnx")
    return folder


@pytest.mark.parametrize("name", MODELS)
def test_the_commands_add_every_offset(name, folder, cli, tmp_path):
    path, data = folder / f"{name}.onnx", tmp_path / "rows.csv"
    ROWS.to_csv(data, index=False)
    assert cli("score", path, data, "--contributions", "--out", tmp_path / "scores.csv")[0] == 0
    scores = pd.read_csv(tmp_path / "scores.csv")
    np.testing.assert_allclose(scores.offset, offset_of(name))
    np.testing.assert_allclose(scores.score, 0.5 + (ROWS.age - 40) / 20 + offset_of(name))

    assert cli("verify", path)[0] == cli("tables", path, "--out", tmp_path / "tables")[0] == 0
    (facts,) = csv.DictReader((tmp_path / "tables" / "model.csv").read_text().splitlines())
    assert (facts["offset"], facts.get("exposure")) == ("tariff", {"both": "years"}.get(name))
    assert cli("report", path, "--data", data, "--out", tmp_path / "report.html")[0] == 0
    assert "the offset is tariff" in (tmp_path / "report.html").read_text()


def test_the_description_keeps_its_single_offset(folder, claims_path):
    exposure, offset = {"name": "years", "kind": "exposure"}, {"name": "tariff", "kind": "offset"}
    old, new = (clearsum.load(each).describe() for each in (claims_path, folder / "both.onnx"))
    assert (old["offset"], old["offsets"]) == (exposure, [exposure])
    assert (new["offset"], new["offsets"]) == (exposure, [exposure, offset])


def test_actual_against_expected_is_per_unit_of_exposure_alone(folder):
    model = clearsum.load(folder / "both.onnx")
    figures = clearsum.evaluate(model, ROWS.assign(age=30))
    (by_age,), years = figures["by_feature"]["age"], ROWS.years.sum()
    assert figures["quantity"] == "y / years"
    assert by_age["weight"] == pytest.approx(years)
    assert by_age["actual"] == pytest.approx(ROWS.y.sum() / years)
    assert by_age["expected"] == pytest.approx(np.exp(offset_of("both")).sum() / years)


def test_the_bounds_suit_the_link(folder):
    large = ROWS.assign(tariff=1e6)
    for rows in (large, as_records(large)):
        assert clearsum.load(folder / "amount.onnx").predict(rows)[0] == pytest.approx(1e6 - 0.5)
        for name, meaning in (("binary", "log-odds"), ("both", "a logarithm")):
            with pytest.raises(clearsum.InputError, match=f"is {meaning}, within ±200"):
                clearsum.load(folder / f"{name}.onnx").predict(rows)
    with pytest.raises(clearsum.InputError) as raised:
        clearsum.load(folder / "both.onnx").predict([{"age": 30, "years": 0, "tariff": None}])
    assert [each.column for each in raised.value.problems] == ["years", "tariff"]


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        (MODELS["both"] | {"offsets": (TARIFF, YEARS)}, "an exposure and then an offset"),
        (MODELS["both"] | {"offsets": (YEARS, Offset("years", "offset"))}, "a column of its own"),
        (MODELS["both"] | {"offsets": (Offset("age", "offset"),)}, "a column of its own"),
        ({"offsets": (YEARS,)}, "needs a log link"),
        ({"offsets": (TARIFF,)}, "does not suit the link"),
        (BINARY | {"policy": Policy(points=Scorecard())}, "cannot have points"),
    ],
)
def test_no_file_has_offsets_that_cannot_work(declared, message):
    with pytest.raises(ValueError, match=message):
        finished(FORMULA, **declared)


@pytest.mark.parametrize("name", MODELS)
def test_a_decision_is_served_logged_shown_and_replayed(name, folder, cli, tmp_path):
    model, records = clearsum.load(folder / f"{name}.onnx"), as_records(ROWS)
    local, names = model.explain(ROWS), model.encoder.names
    with app_in_process(folder, audit=str(tmp_path / "log")) as client:
        results = client.post("/predict", json={"model": name, "records": records}).json()[
            "results"
        ]
        assert [each["offset"] for each in results] == pytest.approx(offset_of(name).tolist())
        assert [each["score"] for each in results] == local.score.tolist()

        logged = client.get(f"/decisions/{results[0]['decision_id']}").json()
        assert logged["received"] == logged["interpreted"] == {n: records[0][n] for n in names}
        assert (logged["offset"], logged["score"]) == (local.offset[0], local.score[0])
        assert (
            "offset: tariff" in client.get("/decision", params={"id": logged["decision_id"]}).text
        )

        request = {"inputs": tensors_of(records), "outputs": [{"name": "offset"}]}
        (output,) = client.post(f"/v2/models/{name}/infer", json=request).json()["outputs"]
        assert output["data"] == local.offset.tolist()

        form = form_for(model, records[0])
        page = client.post(f"/?model={name}", data=form, follow_redirects=True).text
        assert "offset: tariff" in page and ("exposure: years" in page) == (name == "both")
    status, text, _ = cli("audit", "replay", "--audit", tmp_path / "log")
    assert status == 0 and text.startswith("7 the same bit for bit")
