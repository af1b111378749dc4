"""`edit`, `band` and `train --from` as commands, and what other commands make of their models."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import clearsum
from clearsum.format.figures import check_figures
from clearsum.format.model_file import parse, read_model_file, serialize
from example_models.renew import MARKUP, STORED
from support import ROOT, app_in_process, as_records

MODEL = STORED / "mixed/binary.onnx"
CHANGES = f"""
- {{flatten: income, from: 1.2, to: 99, why: too few applicants}}
- {{drop: "owner & income", why: no business reason}}
- Policy: {{cutoff: 0.2}}
  Why: '{MARKUP}'
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, frame, fresh):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "changes.yaml").write_text(CHANGES)
    frame.to_csv("old.csv", index=False)
    fresh.to_csv("new.csv", index=False)


def succeed(cli, *arguments):
    status, output, error = cli(*arguments)
    assert status == 0, error
    return output


def test_a_model_carries_its_history_back_to_the_first_fit(cli, tmp_path):
    output = succeed(cli, "edit", MODEL, "--changes=changes.yaml", "--data=old.csv", "--out=a.onnx")
    assert (
        "Held-out cost, on 300 of the 1,500 training rows" in output and "log loss from" in output
    )
    succeed(cli, "band", "a.onnx", "--data=old.csv", "--out=b.onnx")
    succeed(cli, "train", "new.csv", "--from=b.onnx", "--out=c.onnx")

    history = json.loads(succeed(cli, "inspect", "c.onnx", "--json"))["history"]
    parents = [clearsum.load(each).id for each in (MODEL, "a.onnx", "b.onnx")]
    assert [(each["action"], each["parent"]) for each in history] == list(
        zip(["edit", "band", "refit"], parents, strict=True)
    )
    assert history[0]["changes"][0]["entry"] == {"flatten": "income", "from": 1.2, "to": 99}
    succeed(cli, "report", "c.onnx", "--out=report.html")
    page = (tmp_path / "report.html").read_text()
    for text in (succeed(cli, "inspect", "c.onnx"), page):
        assert all(each in text for each in (*parents, "too few applicants", "dropped income &"))
    assert MARKUP not in page
    assert "FAILED" not in succeed(cli, "verify", "c.onnx")


def test_edited_and_banded_models_are_served_and_replayed(cli, tmp_path, fresh):
    (tmp_path / "models").mkdir()
    succeed(cli, "edit", MODEL, "--changes=changes.yaml", "--out=models/edited.onnx")
    succeed(cli, "band", MODEL, "--data=old.csv", "--out=models/banded.onnx")
    with app_in_process(tmp_path / "models", audit=str(tmp_path / "audit")) as client:
        for name in ("edited", "banded"):
            body = {"model": name, "records": as_records(fresh[:600])}
            results = client.post("/predict", json=body).json()["results"]
            expected = clearsum.load(f"models/{name}.onnx").explain(fresh[:600])
            assert [each["score"] for each in results] == expected.score.tolist()
            assert client.get(f"/decision?id={results[0]['decision_id']}").is_success
            assert client.get(f"/?model={name}").is_success
        assert [each["points"] for each in results] == expected.points.total.tolist()
    assert "1,200" in succeed(cli, "audit", "replay", "--audit=audit").replace("1200", "1,200")


def test_with_no_data_nothing_shows_a_stale_figure(cli, tmp_path):
    assert "Held out: not known" in succeed(
        cli, "edit", MODEL, "--changes=changes.yaml", "--out=a.onnx"
    )
    drifts = json.loads(succeed(cli, "drift", "a.onnx", "new.csv", "--json"))
    assert [each["of"] for each in drifts] == ["feature"] * 5
    succeed(cli, "report", "a.onnx", "--data=new.csv", "--out=report.html")
    assert "Loss against size" not in (tmp_path / "report.html").read_text()
    assert "Held-out loss" not in succeed(cli, "inspect", "a.onnx")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("{flatten: income, from: 1}", "change 2 (flatten 'income'): it needs its reason"),
        ("{flatten: income, why: }", "it needs its reason"),
        ("{flaten: income, why: x}", "did you mean 'flatten'?"),
        ("{flatten: incme, why: x}", "no feature 'incme' (did you mean 'income'?)"),
        ("{flatten: income, form: 1, why: x}", "there is no key 'form' (did you mean 'from'?)"),
        ("{flatten: income, from: 1,000, why: x}", "'000' stands alone"),
        ("{flatten: income, from: '0,5', why: x}", "from: input should be a valid number"),
        ("{flatten: income, from: , why: x}", "from: input should be a valid number"),
        ("{flatten: income, from: .nan, why: x}", "from: input should be a valid number"),
        ("{flatten: income, from: 2, to: 1, why: x}", "from (2) is above to (1)"),
        ("{flatten: income, from: 70, why: x}", "the range is outside the feature's"),
        ("{flatten: region, why: x}", "it is a category"),
        ("{flatten: income, drop: debt, why: x}", "it is both flatten and drop"),
        ("{drop: debt, why: weak, really}", "'really' stands alone"),
        ("{drop: debt, why: a, why: b}", "'why' is given twice, in what starts at line 2"),
        ("{drop: debt & months, why: x}", "no feature or component 'debt & months'"),
        ("{flatten: owner, why: x}", "no feature 'owner'"),
        ("{set: region, levels: west, value: 1, why: x}", "it has no level 'west'"),
        ("{set: months, levels: -8, value: 1, why: x}", "it has no special code '-8'"),
        ("{set: months, from: -9, to: -9, value: 1, why: x}", "outside the feature's"),
        ("{set: region, levels: east, why: x}", "one of value, relativity and points"),
        ("{set: region, levels: east, relativity: 2, why: x}", "only a model with a log link"),
        ("{set: region, levels: east, value: 1e9, why: x}", "beyond ±100"),
        ("{set: income, value: 1, why: x}", "either a range"),
        ("{merge: region, levels: [east, EAST], why: x}", "its levels are all one"),
        ("{monotone: region, direction: increasing, why: x}", "its levels have no order"),
        ("{monotone: debt, why: x}", "it needs the key 'direction'"),
        (
            "{policy: {cutoff: 20}, why: x}",
            "change 2 (policy): policy.cutoff: input should be less",
        ),
        ("{policy: {cutof: 0.2}, why: x}", "did you mean 'cutoff'?"),
        ("{policy: {actions: {region: {move: up}}}, why: x}", "'region' has no order"),
        ("drop debt", "change 2: 'drop debt' is not of the form"),
        ("{drop: debt", "cannot read changes.yaml"),
    ],
)
def test_a_bad_entry_is_named_with_its_cause_and_nothing_is_overwritten(
    cli, tmp_path, entry, cause
):
    (tmp_path / "changes.yaml").write_text(f"- {{drop: owner, why: x}}\n- {entry}\n")
    (tmp_path / "a.onnx").write_text("the model in use")
    status, output, error = cli("edit", MODEL, "--changes=changes.yaml", "--out=a.onnx")
    assert (status, output) == (2, "") and cause in error
    assert (tmp_path / "a.onnx").read_text() == "the model in use"


@pytest.mark.parametrize("text", ["", "[]", "drop: debt\nwhy: x"])
def test_changes_that_are_no_list_are_refused(cli, tmp_path, text):
    (tmp_path / "changes.yaml").write_text(text)
    assert "must be a list" in cli("edit", MODEL, "--changes=changes.yaml", "--out=a.onnx")[2]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_changes_as_windows_saves_them_give_the_same_model(cli, tmp_path, encoding):
    (tmp_path / "saved.yaml").write_bytes(CHANGES.replace("\n", "\r\n").encode(encoding))
    for name in ("changes", "saved"):
        succeed(cli, "edit", MODEL, f"--changes={name}.yaml", f"--out={name}.onnx")
    assert clearsum.load("saved.onnx").id == clearsum.load("changes.onnx").id


@pytest.mark.parametrize(
    "command",
    [
        "edit a.onnx --changes=changes.yaml",
        "band a.onnx --data=old.csv",
        "train new.csv --from=a.onnx",
    ],
)
def test_a_parent_is_never_replaced_and_data_needs_its_target(cli, tmp_path, frame, command):
    (tmp_path / "a.onnx").write_bytes(MODEL.read_bytes())
    assert "it is also an input" in cli(*command.split(), "--out=a.onnx")[2]
    for name in ("old.csv", "new.csv"):
        frame.drop(columns="approved").to_csv(name, index=False)
    data = ["--data=old.csv"] * command.startswith("edit")
    status, _, error = cli(*command.split(), *data, "--out=b.onnx")
    assert status == 2 and "'approved'" in error and not (tmp_path / "b.onnx").exists()


def test_a_refit_takes_the_old_options_again_but_no_others(cli, fresh):
    same = "--target=APPROVED --task=binary --positive=yes --special=months=-7,-9 "
    same += "--ignore=amount --ignore=grade"
    succeed(cli, "train", "new.csv", "--from", MODEL, *same.split(), "--out=a.onnx")
    status, _, error = cli("train", "new.csv", "--from", MODEL, "--increasing=debt", "--out=b.onnx")
    assert status == 2 and "its increasing is [], not ['debt']" in error
    assert "3,000 rows" in succeed(
        cli, "train", "new.csv", "--from", MODEL, "--dry-run", "--out=b.onnx"
    )

    fresh.assign(Month=np.arange(len(fresh)) // 300).to_csv("new.csv", index=False)
    output = succeed(cli, "train", "new.csv", "--from", MODEL, "--time=month", "--out=b.onnx")
    assert "the latest 300 of 3,000 rows" in output


def patched(content, name, change):
    proto = onnx.load_model_from_string(content)
    (tensor,) = (each for each in proto.graph.initializer if each.name == name)
    tensor.CopyFrom(numpy_helper.from_array(change(numpy_helper.to_array(tensor)), name))
    return proto.SerializeToString()


@pytest.mark.parametrize("format_version", [1, 2])
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("tables", lambda cells: cells + 0.01 * (np.arange(len(cells)) == 20)[:, None]),
        ("tables", lambda cells: 2 * cells),
    ],
    ids=["one cell", "all doubled"],
)
def test_verify_says_when_tables_do_not_match_their_figures(
    cli, tmp_path, format_version, name, change
):
    file = read_model_file(ROOT / "tests/fixtures/format-1/binary.onnx")
    if format_version == 2:
        file = clearsum.edit(
            clearsum.Model(file, "a"), [{"policy": {"reasons": 3}, "why": "x"}]
        ).file
    (tmp_path / "a.onnx").write_bytes(patched(file.content, name, change))
    status, output, _ = cli("verify", "a.onnx")
    assert status == 1 and output.count("FAILED") == 1 and "FAILED  figures" in output
    assert (
        "fails clearsum verify"
        in cli("edit", "a.onnx", "--changes=changes.yaml", "--out=b.onnx")[2]
    )


def test_a_moved_intercept_or_a_patched_card_is_noticed(binary, frame):
    file = clearsum.band(binary, frame).file
    assert (
        "intercept"
        in check_figures(parse(patched(file.content, "intercept", lambda x: x + 1e-6))).failure
    )
    card = file.metadata.card
    metadata = file.metadata.model_copy(update={"card": card.model_copy(update={"base_points": 1})})
    assert "do not add up" in check_figures(replace(file, metadata=metadata)).failure
    metadata = file.metadata.model_copy(update={"card": card.model_copy(update={"points": {}})})
    with pytest.raises(clearsum.ModelFileError, match="the card does not match"):
        parse(serialize(file.formula, metadata))


def test_every_stored_model_matches_its_figures():
    paths = [*(ROOT / "tests").rglob("*.onnx"), *(ROOT / "exported_models").glob("*.onnx")]
    assert len(paths) > 20
    assert [path for path in paths if check_figures(read_model_file(path)).failure] == []
