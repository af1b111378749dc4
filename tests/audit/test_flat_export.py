"""The flat export, and the commands that read it as it is."""

import csv
import json
import re
import uuid
from contextlib import closing
from dataclasses import replace
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

import clearsum
from clearsum.core.features import CategoricalFeature, NumericFeature
from clearsum.core.formula import Formula
from clearsum.core.log_columns import DECLINED_NOTE
from clearsum.files.formulas import disarm, make_reversible, restore
from clearsum.files.parts import FileOptions
from clearsum.files.reading import read_file
from clearsum.format.model_file import write_model_file
from clearsum_service import log
from clearsum_service.audit import flat
from clearsum_service.audit.shadows import ShadowResult, ShadowWriter
from clearsum_training.refitting import inherit_options, refit, refit_file
from decision_logs import append
from support import as_records, finished

each_format = pytest.mark.parametrize("ending", [".csv", ".parquet"])
on_sqlite = pytest.mark.parametrize("location", ["sqlite"], indirect=True)

LEVELS = ("007", "7", "=1+1", "'=1+1", "-5", "'-5", "@x", "NA", "true", "1,5", 'a"b,\nc', "1e3")
CELLS = {
    "-code": [
        *LEVELS,
        "rare",
        "new",
        " =1+1 ",
        "\t+x",
        7,
        7.0,
        True,
        None,
        "",
        "n/a",
        "a\0",
        "x;y",
    ],
    "comma": ["1,5", "2,5", "2,5"],
    "comma too": ["1,5", "2,5"],
    "commas": ["2,5", "1,5"],
    "size": [None, -9, 0.1 + 0.2, 1.234, -1e-300, 1e300, 2**60 + 1, 1234],
    "owner": [True, False, None, "TRUE", 1, 0.25],
}


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """A model in which every way of misreading a cell changes the score."""
    features = (
        CategoricalFeature(name="-code", levels=LEVELS, rare=("rare",), pair_levels=0),
        *(
            CategoricalFeature(name=name, levels=("1,5", "2,5"), pair_levels=0)
            for name in CELLS
            if "comma" in name
        ),
        NumericFeature(name="size", knots=(-1.0, 2.0, 1e19), pair_knots=(2.0,), special=(-9.0,)),
        NumericFeature(name="owner", kind="boolean", knots=(0.0, 1.0), pair_knots=(0.0,)),
    )
    random = np.random.default_rng(0)
    tables = tuple(random.normal(size=(each.axis().size, 1)) for each in features)
    components = tuple((place,) for place in range(len(features)))
    path = tmp_path_factory.mktemp("awkward") / "awkward.onnx"
    write_model_file(finished(Formula(features, components, tables, np.zeros(1))), path)
    return path


@pytest.fixture
def export(audit, tmp_path, monkeypatch):
    monkeypatch.setattr(flat, "ROWS_AT_ONCE", 7)

    def run(ending, *flags):
        path = tmp_path / f"export{ending}"
        status, run.output, run.error = audit("export", "--out", path, *flags)
        assert status == 0, run.error
        return path

    return run


def column(path, name):
    return read_file(path, FileOptions()).column(name).to_pylist()


def scores(cli, model, path):
    out = path.with_name("scores.jsonl")
    status, _, error = cli("score", model, path, "--out", out)
    assert status == 0, error
    return [json.loads(line)["score"] for line in out.read_text().splitlines()]


def logged(audit, *flags):
    return [json.loads(line) for line in audit("export", *flags)[1].splitlines()]


def shadow(location, model, ids, records):
    result, names = model.explain(records), model.encoder.names
    rows = zip(ids, records, result.score.tolist(), result.prediction.tolist(), strict=True)
    results = [ShadowResult(uuid.UUID(own), [r[n] for n in names], *rest) for own, r, *rest in rows]
    with closing(ShadowWriter(location)) as writer:
        writer.write(model.file, model.name, results)
    return result.score.tolist()


def awkward_records():
    return [
        {name: cells[row % len(cells)] for name, cells in CELLS.items()}
        for row in range(len(CELLS["-code"]))
    ]


@each_format
def test_scoring_the_export_gives_the_logged_bits(
    cli, audit, location, open_log, awkward, export, ending
):
    records = awkward_records()
    append(open_log(location), clearsum.load(awkward), None, records, ["=cmd\0"] * len(records))
    path, expected = export(ending), [each["score"] for each in logged(audit)]
    assert scores(cli, awkward, path) == expected
    assert list(map(float, column(path, "decision:score"))) == expected


@on_sqlite
def test_text_stays_text_in_a_spreadsheet(location, open_log, awkward, export):
    records = awkward_records()
    append(open_log(location), clearsum.load(awkward), None, records, ["=cmd"] * len(records))
    with export(".csv").open(newline="") as file:
        rows = list(csv.reader(file))
    risky = [cell for row in rows for cell in row if re.match(r"\s*[=+\-@]|\t", cell)]
    assert risky and all(np.isfinite(float(cell)) for cell in risky)
    assert (rows[0][5], rows[1][2]) == ("'-code", "'=cmd")


@on_sqlite
def test_one_huge_cell_leaves_the_file_readable(cli, audit, location, open_log, awkward, export):
    records = awkward_records()[:3]
    records[0]["-code"] = "x;\n" * 2**16
    append(open_log(location), clearsum.load(awkward), records=records)
    assert scores(cli, awkward, export(".csv")) == [each["score"] for each in logged(audit)]


@given(st.lists(st.text("'=-+@ \t\r1a.", max_size=5), min_size=1))
def test_disarming_an_export_can_be_undone(texts):
    assert restore(disarm(make_reversible(pa.array(texts)))).to_pylist() == texts


@on_sqlite
@each_format
def test_models_of_different_inputs_and_targets_share_a_file(
    cli,
    audit,
    location,
    open_log,
    decide,
    frame,
    model_folder,
    claims_path,
    awkward,
    export,
    ending,
):
    writer, policies = open_log(location), [{"age": 30, "area": "city", "years": 0.3}] * 2
    for first in (0, 3):
        for name in ("binary", "multiclass"):
            decide(as_records(frame[first : first + 3]), name)
        append(writer, clearsum.load(claims_path), records=policies)
        append(writer, clearsum.load(awkward), records=awkward_records()[first : first + 3])
    path, decisions = export(ending), logged(audit)
    assert column(path, "decision:id") == [each["decision_id"] for each in decisions]
    assert "several models decided" in export.error
    assert {"approved", "grade", "claims", "y", "years", "decision:score:Mid"} < set(
        read_file(path, FileOptions()).names
    )
    for model in (model_folder / "binary.onnx", awkward):
        pairs = zip(scores(cli, model, path), decisions, strict=True)
        own = [(new, old["score"]) for new, old in pairs if old["model"]["name"] == model.stem]
        assert len(own) == 6 and all(new == old for new, old in own)
    only = "--model", clearsum.load(claims_path).id
    expected = [each["score"] for each in logged(audit, *only)]
    assert scores(cli, claims_path, export(ending, *only)) == expected


@each_format
def test_outcomes_and_a_challengers_own_inputs_have_columns(
    cli, audit, location, results, awkward, export, ending
):
    ids, decisions = [each["decision_id"] for each in results], logged(audit)
    records = [
        own | {"owner": each["received"]["owner"]}
        for own, each in zip(awkward_records(), decisions[:8], strict=False)
    ]
    challenger = clearsum.load(awkward)
    expected = shadow(location, challenger, ids[:8], records)
    with closing(ShadowWriter(location)) as writer:
        failed = ShadowResult(uuid.UUID(ids[8]), problem="size: is absent")
        writer.write(challenger.file, challenger.name, [failed])
    log.record_outcomes({"id": ids[:3], "outcome": ["yes", "no", "yes"]}, location)
    log.record_outcomes({"id": ids[2:3]}, location, withdraw=True)

    path = export(ending)
    assert export.output.endswith("10 decisions, 2 with an outcome, 9 with a shadow result\n")
    assert read_file(path, FileOptions()).names == [
        *(f"decision:{each}" for each in ("id", "time", "reference", "model", "model_id")),
        *("income", "debt", "months", "region", "owner", *list(CELLS)[:-1], "approved"),
        *("outcome:time", "decision:prediction", "decision:score"),
        *(f"shadow:{each}" for each in ("model", "model_id", "prediction", "score", "problem")),
        "decision:unread",
    ]
    filled = {
        name: [each or None for each in column(path, name)]
        for name in ("approved", "outcome:time", "shadow:score", "shadow:problem")
    }
    assert filled["approved"] == ["yes", "No", *[None] * 8]
    assert list(map(bool, filled["outcome:time"])) == [True] * 2 + [False] * 8
    assert [each and float(each) for each in filled["shadow:score"]] == [*expected, None, None]
    assert filled["shadow:problem"] == [None] * 8 + ["size: is absent", None]
    assert scores(cli, awkward, path)[:8] == expected
    unread = [json.loads(each or "[]") for each in column(path, "decision:unread")]
    assert unread == [[]] * 8 + [list(CELLS)[:-1]] * 2
    status, output, notes = cli("compare", awkward, awkward, "--data", path, "--json")
    assert (status, json.loads(output)["rows"]) == (0, 8) and "were logged without" in notes
    status, output, notes = cli("drift", awkward, path, "--json")
    assert (status, json.loads(output)[0]["rows"]) == (0, 8) and "left out 2 of the" in notes
    times = [each["time"] for each in decisions]
    as_read = times if ending == ".csv" else list(map(datetime.fromisoformat, times))
    assert column(path, "decision:time") == as_read
    assert log.record_outcomes(path, location).unchanged == 2

    lines = logged(audit)
    assert [each["shadows"][0].get("score") for each in lines[:9]] == [*expected, None]
    assert "shadows" not in lines[9] and "shadow" not in audit("show", ids[0])[1]
    audit("purge", "--reference=case-0")
    assert len(column(export(ending), "decision:id")) == 8 and "2 more were purged" in export.output


@on_sqlite
def test_an_empty_selection_has_a_header_and_other_endings_are_refused(audit, results, export):
    assert parquet.read_table(export(".parquet", "--reference=none")).shape == (0, 5)
    assert export(".csv", "--reference=none").read_text().startswith('"decision:id",')
    assert "must end in .csv or .parquet or .jsonl" in audit("export", "--out=log.xlsx")[2]


@pytest.fixture
def year(location, decide, frame):
    """400 decisions, of which the first 300 have outcomes."""
    ids = [each["decision_id"] for each in decide(as_records(frame[:400]))]
    log.record_outcomes({"id": ids[:300], "outcome": frame["approved"][:300]}, location)


@on_sqlite
@each_format
def test_training_and_drift_read_an_export_as_it_is(cli, year, export, model_folder, ending):
    path, model = export(ending), model_folder / "binary.onnx"
    assert cli("drift", model, path)[0] == 0
    out = "--out", path.with_name("new.onnx")
    fresh = ["train", path, "--target=approved", "--time=decision:time", "--dry-run"]
    for arguments in (fresh, ["train", path, "--from", model]):
        status, output, error = cli(*arguments, *out)
        assert status == 0, error
        assert "dropped 100 of 400 rows" in output + error and DECLINED_NOTE in output + error
    _, output, error = cli(*fresh, *out)
    assert (output + error).count("decision:score") == 1
    assert "left out the decision log's own columns: decision:id, decision:reference" in error
    assert re.findall(r"^(\S+) +(?:number|category|boolean)", output, re.M) == [
        *("income", "debt", "months", "region", "owner")
    ]


@on_sqlite
@pytest.mark.parametrize(("option", "held_out"), [("time", "time"), ("group", "random")])
def test_a_refit_does_without_columns_that_the_log_never_had(year, export, model, option, held_out):
    training = model.metadata.training
    options = training.options | {"weight": "balance", option: "opened"}
    changed = {"training": training.model_copy(update={"options": options})}
    parent = replace(model.file, metadata=model.metadata.model_copy(update=changed))
    rows = read_file(export(".csv"), FileOptions())
    new = refit_file(parent, rows, inherit_options(parent.metadata, {}), None).metadata
    assert new.training.validation == held_out
    assert sum("the decision log keeps no" in note for note in new.history[-1].notes) == 2


def test_a_refit_to_the_approved_is_still_measured_against_all_applicants(model, frame):
    rows = frame.assign(**{"decision:id": "x"})
    rows["approved"] = rows.approved.where(model.predict(rows) == "No")
    new = refit(model, rows)
    assert new.metadata.training.rows == rows.approved.count() < 0.7 * len(rows)
    assert new.metadata.baseline.features == model.metadata.baseline.features
    assert new.metadata.shares["income"] == pytest.approx(model.metadata.shares["income"])
    assert not any("unit" in note for note in new.metadata.history[-1].notes)
