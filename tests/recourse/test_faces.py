"""Python, `score --recourse`, `POST /recourse` and jobs give the same answers."""

import io
import json
import re
import shutil

import pandas as pd
import pytest
import yaml

import clearsum
from clearsum_service.web.routes import recourse as route
from support import ROOT, app_in_process, as_records, refusal, wait_until

ACTIONS = {"debt": {"at_most": 0.3}, "months": {"move": "down"}, "owner": {}, "region": {}}
CHANGE = [{"policy": {"actions": ACTIONS}, "why": "recourse"}]


@pytest.fixture(scope="module")
def folder(model_folder, tmp_path_factory):
    folder = shutil.copytree(model_folder, tmp_path_factory.mktemp("recourse") / "models")
    clearsum.edit(clearsum.load(folder / "binary.onnx"), CHANGE).export(folder / "active.onnx")
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return clearsum.load(folder / "active.onnx")


@pytest.fixture(scope="module")
def rows(frame):
    return frame[:80]


@pytest.fixture(scope="module")
def answers(model, rows):
    found = model.recourse(rows)
    assert {each["status"] for each in found} == {"favourable", "found", "none"}
    return found


@pytest.fixture(scope="module")
def client(folder):
    with app_in_process(folder, default="active") as running:
        yield running


def check_options(model, rows):
    """An option, put into its record as it is written, gives what it says."""
    checked = 0
    for record, answer in zip(as_records(rows), model.recourse(rows), strict=True):
        for option in answer["options"]:
            result = model.explain([record | option["changes"]])
            assert (result.prediction[0], result.score[0]) == (
                option["prediction"],
                option["score"],
            )
            assert option["prediction"] != answer["prediction"]
            assert option["from"] == {name: record[name] for name in option["changes"]}
            for name, value in option["changes"].items():
                assert type(value) is {"months": int, "owner": bool, "region": str}.get(name, float)
                assert name != "debt" or value == round(value, 3)
            checked += 1
    assert checked > 10


def from_columns(scored):
    options = scored[["recourse:1", "recourse:2", "recourse:3"]].fillna("").to_numpy()
    return [
        (status, [json.loads(each) for each in texts if each])
        for status, texts in zip(scored["recourse"], options, strict=True)
    ]


def brief(answers):
    return [(each["status"], each["options"]) for each in answers]


def test_options_hold_values_that_a_record_could(model, rows):
    check_options(model, rows)
    assert model.recourse(rows[:0]) == []


@pytest.mark.parametrize("stored", ["format-1/binary.onnx", "format-2/binary.onnx"])
def test_stored_files_have_recourse(stored, rows):
    check_options(clearsum.edit(clearsum.load(ROOT / "tests/fixtures" / stored), CHANGE), rows)


def test_a_scorecard_has_recourse(model, frame, rows):
    with_points = clearsum.edit(model, [{"policy": {"points": {}}, "why": "a card"}])
    check_options(clearsum.band(with_points, frame), rows)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("binary", "has no actions.*clearsum edit"),
        ("regression", "needs a binary model"),
        ("multiclass", "needs a binary model"),
    ],
)
def test_a_model_without_recourse_says_why(name, words, folder, rows, cli, client, tmp_path):
    with pytest.raises(clearsum.ClearsumError, match=words) as raised:
        clearsum.load(folder / f"{name}.onnx").recourse(rows)
    rows.to_csv(data := tmp_path / "rows.csv", index=False)
    out = tmp_path / "out.csv"
    status, _, error = cli("score", folder / f"{name}.onnx", data, "--out", out, "--recourse")
    assert status == 2 and str(raised.value) in error and not out.exists()
    for reply in (
        client.post("/recourse", json={"model": name, "records": as_records(rows[:1])}),
        client.post(f"/jobs?model={name}&recourse=true", content=data.read_bytes()),
    ):
        assert refusal(reply) == (422, "recourse_not_offered")
        assert reply.json()["error"]["message"] == str(raised.value)


def test_score_writes_the_same_answers_and_counts_them(folder, rows, answers, cli, tmp_path):
    data, out = tmp_path / "rows.csv", tmp_path / "out.csv"
    pd.concat([rows[:1].assign(debt="abc"), rows]).to_csv(data, index=False)
    more = ("--recourse", "--rejects", tmp_path / "bad.csv")
    status, text, _ = cli("score", folder / "active.onnx", data, "--out", out, *more)
    assert status == 0 and from_columns(pd.read_csv(out)) == brief(answers)
    counts = pd.Series([each["status"] for each in answers]).value_counts().to_dict()
    assert f"found for {counts['found']}, and none exists for {counts['none']}" in text
    assert (
        json.loads(out.with_name("out.csv.receipt.json").read_text())["rows"]["recourse"] == counts
    )


def test_score_warns_of_rows_past_the_limit(folder, rows, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("clearsum.recourse.search.MOST_PARTS", 0)
    rows.to_csv(data := tmp_path / "rows.csv", index=False)
    out = tmp_path / "out.csv"
    status, _, error = cli("score", folder / "active.onnx", data, "--out", out, "--recourse")
    past = (pd.read_csv(out)["recourse"] == "search_limit").sum()
    assert status == 0 and past and f"passed its limit in {past} rows" in error


def test_a_job_gives_the_same_answers(client, rows, answers):
    job = client.post("/jobs?recourse=true", content=rows.to_csv(index=False)).headers["Location"]
    assert wait_until(lambda: client.get(job).json()["status"] in ("succeeded", "failed"))
    scored = pd.read_csv(io.BytesIO(client.get(f"{job}/result").content))
    assert from_columns(scored) == brief(answers)


def test_the_route_gives_the_same_answers_and_logs_nothing(client, model, rows, answers):
    records = as_records(rows)
    reply = client.post("/recourse", json={"records": records}).json()
    assert reply["results"] == answers and reply["model"]["id"] == model.id
    route.RecourseReply.model_validate(reply)
    body = {"records": records[:1], "references": ["A-1"]}
    assert client.post("/recourse", json=body).json()["results"][0]["reference"] == "A-1"
    assert client.get("/decisions?reference=A-1").json()["decisions"] == []
    client.post("/predict", json=body)
    assert len(client.get("/decisions?reference=A-1").json()["decisions"]) == 1


def test_the_route_refuses_what_it_cannot_take(client, rows, monkeypatch):
    def refused(records, **more):
        return refusal(client.post("/recourse", json={"records": records, **more}))

    (record,) = as_records(rows[:1])
    assert client.post("/recourse", json={"records": [record] * 100}).status_code == 200
    assert refused([record] * 101) == (422, "too_many_records")
    assert refused([record | {"debt": "1,200"}]) == (422, "invalid_record")
    assert refused([record], references=[1, 2]) == (422, "invalid_request")
    assert refused([record], model="other") == (404, "unknown_model")
    monkeypatch.setattr(route, "RECOURSE_SECONDS", 0)
    assert refused(as_records(rows)) == (503, "recourse_unavailable")


def test_openapi_has_a_working_example_for_each_model_with_actions(client):
    operation = client.get("/docs.json").json()["paths"]["/recourse"]["post"]
    examples = operation["requestBody"]["content"]["application/json"]["examples"]
    assert list(examples) == ["active"]
    assert client.post("/recourse", json=examples["active"]["value"]).status_code == 200


def test_the_examples_in_the_docs_run_as_shown(monkeypatch, capsys):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/recourse.md").read_text(), re.S))
    monkeypatch.chdir(ROOT)
    exec(blocks["python"], names := {})
    assert capsys.readouterr().out == blocks["text"]
    edited = clearsum.edit(names["model"], yaml.safe_load(blocks["yaml"]))
    assert edited.metadata.policy.actions["purpose"].to == ("car", "home improvement")
