import json

import pandas as pd
import pytest

import clearsum
from clearsum_cli import arguments
from clearsum_cli.commands.making import train


@pytest.fixture
def data(tmp_path, frame):
    frame.drop(columns=["grade", "amount"]).to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


def test_train_then_inspect(cli, data, tmp_path):
    config, model = tmp_path / "config.yaml", tmp_path / "credit.onnx"
    config.write_text("target: approved\nmax_components: 2\nhierarchy: weak\n")
    flags = ["--config", config, "--max-components", 4, "--special", "months=-9,-7"]
    status, output, error = cli("train", data, "--out", model, *flags)
    assert status == 0
    assert "binary" in error and "the positive class is yes" in error
    assert "Components: 4" in output and "Features used:" in output and "Held out: AUC 0." in output

    described = json.loads(cli("inspect", model, "--json")[1])
    wanted = {"format_version": 2, "task": "binary", "link": "logit", "hierarchy": "weak"}
    assert described.items() >= {**wanted, "id": clearsum.load(model).id}.items()
    assert all(each["name"] == " & ".join(each["features"]) for each in described["components"])
    assert described["id"] in cli("inspect", model)[1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "aproved"], "did you mean 'approved'"),
        ([], "target is required"),
        (["--target", "approved", "--max-components", "0"], "1 or more"),
        (["--target", "approved", "--special", "months"], "COL=V1,V2"),
        (["--target", "approved", "--task", "regression"], "row 1 (line 2), column 'approved'"),
        (["--target", "approved", "--config", "absent.yaml"], "cannot read absent.yaml"),
    ],
)
def test_bad_training_input_leaves_the_old_model(cli, data, tmp_path, flags, message):
    model = tmp_path / "model.onnx"
    model.write_bytes(b"the old model")
    status, output, error = cli("train", data, "--out", model, *flags)
    assert (status, output) == (2, "")
    assert message in error
    assert model.read_bytes() == b"the old model"


def test_the_columns_of_scores(cli, data, tmp_path, model_folder):
    def columns(task, *flags):
        assert (
            cli(
                "score", model_folder / f"{task}.onnx", data, "--out", tmp_path / "out.csv", *flags
            )[0]
            == 0
        )
        return list(pd.read_csv(tmp_path / "out.csv"))

    assert columns("binary", "--keep", "region") == [
        "region",
        "prediction",
        "probability",
        "score",
        "flags",
    ]
    assert columns("regression", "--contributions")[:4] == [
        "prediction",
        "score",
        "intercept",
        "contribution:income",
    ]
    assert {"probability:Mid", "score:Mid", "intercept:Mid", "contribution:income:Mid"} < set(
        columns("multiclass", "--contributions")
    )


def test_rows_keep_their_order_across_parts_and_threads(cli, frame, tmp_path, model_folder):
    rows = pd.concat([frame] * 50, ignore_index=True).reset_index()
    rows.to_parquet(tmp_path / "in.parquet")
    model = model_folder / "regression.onnx"
    cli(
        "score",
        model,
        tmp_path / "in.parquet",
        "--out",
        tmp_path / "out.parquet",
        "--keep=index",
        "--threads=3",
    )
    scored = pd.read_parquet(tmp_path / "out.parquet")
    assert scored["index"].equals(rows["index"])
    assert (scored["score"] == clearsum.load(model).explain(rows).score).all()


def test_a_late_bad_row_leaves_the_old_output(cli, frame, tmp_path, model_folder):
    rows = pd.concat([frame] * 30, ignore_index=True).astype({"months": object})
    rows.loc[44_000, "months"] = "soon"
    rows.to_csv(tmp_path / "in.csv", index=False)
    (tmp_path / "out.csv").write_text("old")
    status, _, error = cli(
        "score", model_folder / "binary.onnx", tmp_path / "in.csv", "--out", tmp_path / "out.csv"
    )
    assert (status, "row 44001 (line 44002), column 'months': 'soon'" in error) == (2, True)
    assert (tmp_path / "out.csv").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("change", "out", "flags", "message"),
    [
        (lambda rows: rows.drop(columns="debt"), "out.csv", [], "'debt': is not in the data"),
        (lambda rows: rows.assign(score=1), "out.csv", ["--keep=score"], "named 'score'"),
        (lambda rows: rows, "in.csv", [], "also an input"),
        (lambda rows: rows, "out.txt", [], "must end in"),
        (lambda rows: rows, "absent/out.csv", [], "no folder"),
    ],
)
def test_scoring_refusals(cli, frame, tmp_path, model_folder, change, out, flags, message):
    change(frame).to_csv(tmp_path / "in.csv", index=False)
    status, _, error = cli(
        "score", model_folder / "binary.onnx", tmp_path / "in.csv", "--out", tmp_path / out, *flags
    )
    assert (status, message in error) == (2, True)
    assert len(list(tmp_path.iterdir())) == 1


def test_formulas_stay_text_in_csv(cli, frame, tmp_path, model_folder):
    frame[:3].assign(note=["=1+1", "@SUM(A1)", "-5"]).to_csv(tmp_path / "in.csv", index=False)
    cli(
        "score",
        model_folder / "binary.onnx",
        tmp_path / "in.csv",
        "--out",
        tmp_path / "out.csv",
        "--keep=note",
    )
    assert pd.read_csv(tmp_path / "out.csv")["note"].tolist() == ["'=1+1", "'@SUM(A1)", "-5"]


def test_suspicious_gaps_are_counted_aloud(cli, frame, tmp_path, model_folder):
    frame[:9].assign(income=None, months=[None, *range(8)]).to_csv(tmp_path / "a.csv", index=False)
    _, _, error = cli(
        "score", model_folder / "binary.onnx", tmp_path / "a.csv", "--out", tmp_path / "b.csv"
    )
    assert "'income' is missing in every row" in error
    assert "'months' is missing in 1 row, and never was" in error


def test_unseen_levels_are_counted_aloud(cli, frame, tmp_path, model_folder):
    frame[:3].assign(region=["west", "north.", "north"]).to_csv(tmp_path / "in.csv", index=False)
    error = cli(
        "score", model_folder / "binary.onnx", tmp_path / "in.csv", "--out", tmp_path / "out.csv"
    )[2]
    assert "'region' has a level that training never saw in 2 rows" in error


def test_lines_of_separators_are_counted_aloud(cli, frame, tmp_path, model_folder):
    (tmp_path / "in.csv").write_text(frame[:2].to_csv(index=False) + ",,,,,,,\n\n")
    _, output, error = cli(
        "score", model_folder / "binary.onnx", tmp_path / "in.csv", "--out", tmp_path / "out.csv"
    )
    assert "2 rows" in output and "skipped 1 line" in error


def test_flags_for_detail_override_and_add_to_the_config(cli, monkeypatch, tmp_path):
    given = {}
    monkeypatch.setattr(train, "train_file", lambda data, out, values, _: given.update(values))
    (config := tmp_path / "c.yaml").write_text("detail: auto\nsmooth: a")
    flags = ["--detail=none", "--smooth=b", "--smooth=c"]
    cli("train", "x.csv", "--out=m.onnx", "--config", config, *flags)
    assert (given["detail"], given["smooth"]) == ("none", ["a", "b", "c"])


def test_flags_add_to_the_configs_constraints(cli, monkeypatch, tmp_path):
    given = {}
    monkeypatch.setattr(
        train, "train_file", lambda data, out, values, dry_run: given.update(values)
    )
    (tmp_path / "c.yaml").write_text("increasing: [a, b]")
    cli(
        "train",
        "x.csv",
        "--out=m.onnx",
        "--config",
        tmp_path / "c.yaml",
        "--increasing=c",
        "--decreasing=B",
        "--order=c=<0,>=0",
    )
    assert (given["increasing"], given["decreasing"]) == (["a", "c"], ["B"])
    assert given["order"] == {"c": ["<0", ">=0"]}


def test_a_missing_extra_is_named(cli, data, monkeypatch):
    monkeypatch.setitem(arguments.EXTRAS, "train", ("not_installed",))
    status, _, error = cli("train", data, "--target=approved", "--out=model.onnx")
    assert (status, "clearsum[train]" in error) == (2, True)


def test_the_demo_trains_serves_and_explains(cli, tmp_path):
    status, output, _ = cli("demo", "--out", tmp_path)
    assert status == 0
    assert "Generated" in output and "Prediction: default" in output
    assert "No bureau record" in output.split("Reasons:")[1]
    assert "debt_ratio & utilisation" in output.split("Prediction:")[1]
    assert clearsum.load(tmp_path / "loans.onnx").describe()["training"]["held_out"]["auc"] > 0.75


def test_a_dry_run_shows_how_each_column_is_understood(cli, frame, tmp_path):
    frame.assign(branch=1).to_csv(tmp_path / "data.csv", index=False)
    flags = ["--target", "approved", "--ignore", "grade", "--special", "months=-9,-7", "--dry-run"]
    status, output, _ = cli("train", tmp_path / "data.csv", "--out", tmp_path / "m.onnx", *flags)
    lines = {line.split()[0]: " ".join(line.split()[1:]) for line in output.splitlines() if line}
    assert status == 0 and not (tmp_path / "m.onnx").exists()
    assert lines["months"] == "number 0 to 59; special: -9, -7"
    assert lines["region"].startswith("category 3 levels") and lines["region"].endswith("missing")
    assert (lines["approved"], lines["grade"]) == ("target", "left out ignored")
    assert lines["branch"].startswith("left out") and lines["owner"].startswith("boolean")


@pytest.mark.parametrize(
    ("flags", "suggestion"),
    [
        (["--increasing", "incme"], "income"),
        (["--max-compnents", "3"], "--max-components"),
        (["--task", "poison"], "poisson"),
        (["--config", "config.yaml"], "forbidden_pairs"),
    ],
)
def test_a_slip_gets_a_suggestion(cli, data, monkeypatch, flags, suggestion):
    monkeypatch.chdir(data.parent)
    data.with_name("config.yaml").write_text("forbiden_pairs: [income, debt]")
    status, _, error = cli("train", data, "--target", "approved", "--out", "m.onnx", *flags)
    assert status == 2 and f"did you mean '{suggestion}'" in error
