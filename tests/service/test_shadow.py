"""A challenger scores live requests, and no caller sees it, waits for it or fails because of it."""

import json
import logging
import re
import shutil
import threading
import uuid
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest

import clearsum
from clearsum.format.model_file import serialize
from clearsum_service.audit.reader import LogReader
from clearsum_service.audit.shadows import ShadowWriter, shadows_of
from clearsum_service.audit.stores.database import LogError
from clearsum_service.audit.stores.store import open_store
from clearsum_service.deciding import shadow
from clearsum_service.deciding.challenge import can_challenge
from clearsum_service.monitoring import instruments
from clearsum_service.web.inputs.large_json import PIECE_BYTES
from clearsum_service.web.inputs.records import example_record
from example_models.renew import STORED
from support import (
    app_in_process,
    as_records,
    form_for,
    free_port,
    metric,
    refusal,
    server,
    tensors_of,
    wait_until,
)

# The stored model joint.onnx predicts `amount` too, and reads this where the others read `region`.
OTHER = "@../region"
COUNTERS = {
    "scored": instruments.SHADOW_SCORED,
    "shed": instruments.SHADOW_SHED,
    "failed": instruments.SHADOW_FAILED,
    "agreed": instruments.SHADOW_AGREEMENTS,
}


def shifted(path, amount):
    file = clearsum.load(path).file
    formula = replace(file.formula, intercept=file.formula.intercept + amount)
    return serialize(formula, file.metadata)


@pytest.fixture
def models(model_folder, tmp_path):
    (folder := tmp_path / "models").mkdir()
    shutil.copy(model_folder / "regression.onnx", folder / "champion.onnx")
    shutil.copy(STORED / "joint.onnx", folder / "challenger.onnx")
    return folder


@pytest.fixture
def rows(frame):
    """Records that both models can read."""
    return as_records(
        frame[:450].assign(**{OTHER: frame.region}).replace({OTHER: {"north": "=1+1"}})
    )


class Shadowed:
    """The app with a shadow, and what that has counted and logged since it started."""

    def __init__(self, client, audit):
        self.client, self._audit, self.worker = client, audit, client.app.default._worker
        self._before = {name: each._value.get() for name, each in COUNTERS.items()}

    def predict(self, records, headers=None, **fields):
        reply = self.client.post("/predict", json={"records": records, **fields}, headers=headers)
        return reply.raise_for_status().json()["results"]

    def counts(self):
        return {name: each._value.get() - self._before[name] for name, each in COUNTERS.items()}

    def settled(self, records):
        """Return how many were scored, shed and failed, once those add up to `records`."""

        def outcomes():
            return tuple(self.counts()[name] for name in ("scored", "shed", "failed"))

        assert wait_until(lambda: sum(outcomes()) >= records, 30), outcomes()
        return outcomes()

    def logged(self, results):
        ids = [uuid.UUID(each["decision_id"]).bytes for each in results]
        with LogReader(open_store(str(self._audit))) as reader:
            found = shadows_of(reader, ids)
        return [each for own in ids for each in found.get(own, [])]

    def challenger_becomes(self, wanted):
        catalogue = self.worker.catalogue
        assert wait_until(lambda: getattr(catalogue.challenger, "id", None) == wanted, 30)


@pytest.fixture
def start(models, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", str(tmp_path))
    monkeypatch.setattr("clearsum_service.worker.CHORE_SECONDS", 0.02)
    monkeypatch.setattr(shadow, "GATHER_SECONDS", 0.01)
    logger = logging.getLogger("bentoml.clearsum")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    with ExitStack() as stack:

        def started():
            audit = tmp_path / "audit"
            running = app_in_process(models, shadow="challenger", audit=str(audit))
            return Shadowed(stack.enter_context(running), audit)

        started.stop = stack.close
        yield started


@pytest.fixture
def app(start):
    return start()


@pytest.fixture
def held_table(monkeypatch):
    """The shadow's table takes nothing until `release` is set."""
    reached, release, write = threading.Event(), threading.Event(), ShadowWriter.write

    def held(*arguments):
        reached.set()
        release.wait(60)
        return write(*arguments)

    monkeypatch.setattr(ShadowWriter, "write", held)
    yield reached, release
    release.set()


def scores_of(shadows):
    return [each.result.score for each in shadows]


def own_scores(models, records):
    return clearsum.load(models / "challenger.onnx").explain(records).score.tolist()


def infer(app, tensors):
    reply = app.client.post("/v2/models/champion/infer", json={"inputs": tensors})
    outputs = {each["name"]: each["data"] for each in reply.raise_for_status().json()["outputs"]}
    return [{"decision_id": each} for each in outputs["decision_id"]]


def without_ids(results):
    return [each | {"decision_id": None} for each in results]


@pytest.mark.parametrize("count", [1, 450])
@pytest.mark.parametrize("padding", [0, PIECE_BYTES], ids=["small body", "large body"])
def test_a_challenger_with_other_features_scores_both_routes(app, models, rows, count, padding):
    records = rows[:count]
    unused = {"name": "unused", "shape": [1], "datatype": "BYTES", "data": ["x" * padding]}
    padded = [records[0] | {"unused": "x" * padding}, *records[1:]]
    results = app.predict(padded) + infer(app, [*tensors_of(records), unused])
    assert app.settled(2 * count) == (2 * count, 0, 0)
    logged, challenger = app.logged(results), clearsum.load(models / "challenger.onnx")
    assert scores_of(logged) == own_scores(models, records) * 2
    assert {(each.name, each.model) for each in logged} == {("challenger", challenger.id)}
    assert logged[0].result.received == [records[0][name] for name in challenger.encoder.names]


def test_the_form_does_not_ask_for_a_challengers_features_and_its_shadow_says_so(app, models):
    champion = clearsum.load(models / "champion.onnx")
    assert f"input:{OTHER}" not in app.client.get("/").text
    form = form_for(champion, example_record(champion))
    page = app.client.post("/", data=form, follow_redirects=True).raise_for_status()
    assert app.settled(1) == (0, 0, 1)
    (logged,) = app.logged([{"decision_id": page.url.params["id"]}])
    assert logged.result.score is None and "absent" in logged.result.problem


def test_the_form_is_shadowed_and_a_what_if_is_not(start, models):
    (models / "challenger.onnx").write_bytes(shifted(models / "champion.onnx", 1))
    app, champion = start(), clearsum.load(models / "champion.onnx")
    form = form_for(champion, example_record(champion))
    page = app.client.post("/", data=form, follow_redirects=True).raise_for_status()
    own = page.url.params["id"]
    app.client.post(f"/what-if?id={own}", data=form | {"input:debt": "1"}).raise_for_status()
    assert app.settled(1) == (1, 0, 0) and "challenger" not in page.text
    decided = app.client.get(f"/decisions/{own}").json()["score"]
    assert scores_of(app.logged([{"decision_id": own}])) == [pytest.approx(decided + 1)]


def test_callers_cannot_see_the_challenger(app, models, rows):
    with app_in_process(models / "champion.onnx") as alone:
        plain = alone.post("/predict", json={"records": rows[:3]}).json()["results"]
    assert without_ids(app.predict(rows[:3])) == without_ids(plain)
    app.settled(3)
    for path in ("/models", "/", "/docs.json", "/decisions?model=champion"):
        assert "challenger" not in app.client.get(path).raise_for_status().text
    named = app.client.post("/predict", json={"model": "challenger", "records": rows[:1]})
    assert refusal(named) == (404, "unknown_model")
    for path in ("/models/challenger", "/report?model=challenger", "/v2/models/challenger/ready"):
        assert app.client.get(path).status_code == 404
    assert app.client.post("/jobs?model=challenger", content="a\n1\n").status_code == 404


def test_results_are_never_decisions(app, rows, cli, tmp_path):
    app.predict(rows[:5], references=["r"] * 5)
    app.settled(5)
    assert len(app.client.get("/decisions?reference=r").json()["decisions"]) == 5
    assert not app.client.get("/decisions?model=challenger").json().get("decisions")
    assert metric(app.client, "clearsum_drift_rows") == 5
    assert metric(app.client, "clearsum_score_count") == 5
    assert 'model="challenger"' not in app.client.get("/metrics").text
    status, output, _ = cli("audit", "verify", "--audit", tmp_path / "audit")
    assert status == 0 and re.search(r"\b5 ", output)


def test_a_record_that_the_challenger_cannot_read_fails_alone(app, models, rows, caplog):
    lacking = {name: cell for name, cell in rows[1].items() if name != OTHER}
    respelled = lacking | {OTHER.upper(): rows[1][OTHER]}
    results = app.predict([rows[0], lacking, rows[2] | {OTHER: ["secret"]}, respelled])
    assert app.settled(4) == (2, 0, 2)
    first, absent, unreadable, last = (each.result for each in app.logged(results))
    assert [first.score, last.score] == own_scores(models, rows[:2])
    assert absent.problem.startswith(f"{OTHER}: is absent") and absent.score is None
    assert unreadable.problem.startswith(f"{OTHER}: must be a single value")
    assert "secret" not in caplog.text


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"name": "unused"}, "needs exactly one tensor"),
        ({"shape": [1], "data": ["east"]}, "differs from the other tensors in length"),
        ({"shape": [10**9]}, "differs from the other tensors in length"),
        ({"shape": [2, 2]}, "its shape must be"),
        ({"data": ["east"]}, "it holds 1 values"),
    ],
)
def test_a_bad_tensor_for_the_challenger_fails_no_caller(app, rows, change, problem):
    tensors = [each | change if each["name"] == OTHER else each for each in tensors_of(rows[:2])]
    results = infer(app, tensors)
    assert app.settled(2) == (0, 0, 2)
    assert [problem in each.result.problem for each in app.logged(results)] == [True] * 2


def test_a_repeat_is_not_shadowed_again(app, rows):
    key = {"Idempotency-Key": "once"}
    results = app.predict(rows, key)
    assert app.predict(rows, key) == results
    app.predict(rows[:1])
    assert app.settled(len(rows) + 1) == (len(rows) + 1, 0, 0)
    assert len(app.logged(results)) == len(rows)


def test_only_models_with_the_challengers_target_are_shadowed(start, models, model_folder, rows):
    shutil.copy(model_folder / "binary.onnx", models)
    shutil.copy(STORED / "joint_with_levels.onnx", models / "second.onnx")
    app = start()
    names = ("binary", "champion", "second")
    results = [app.predict(rows[:1], model=name) for name in names]
    assert app.settled(2) == (2, 0, 0)
    assert [len(app.logged(each)) for each in results] == [0, 1, 1]
    assert [metric(app.client, "clearsum_shadow_info", model=name) for name in names] == [0, 1, 1]


def test_a_challenger_needs_the_same_labels(model_folder):
    binary, relabelled = map(
        clearsum.load, (model_folder / "binary.onnx", STORED / "marked_up.onnx")
    )
    assert binary.metadata.target == relabelled.metadata.target
    assert can_challenge(binary, binary) and not can_challenge(relabelled, binary)


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_agreement_is_counted(start, models, model_folder, rows, task):
    shutil.copy(model_folder / f"{task}.onnx", models / "champion.onnx")
    shift = np.array([0, 1, 2]) if task == "multiclass" else 0.2
    (models / "challenger.onnx").write_bytes(shifted(models / "champion.onnx", shift))
    old, new = (
        clearsum.load(models / f"{each}.onnx").predict(rows) for each in ("champion", "challenger")
    )
    agreeing = np.isclose(new, old, rtol=0.1, atol=0) if task == "regression" else old == new
    app = start()
    results = app.predict(rows)
    assert app.settled(len(rows)) == (len(rows), 0, 0)
    assert 0 < app.counts()["agreed"] == agreeing.sum() < len(rows)
    assert [each.result.prediction for each in app.logged(results)] == new.tolist()


def test_the_challengers_file_may_change_under_traffic(app, models, model_folder, rows, caplog):
    path, newer = models / "challenger.onnx", shifted(models / "challenger.onnx", 1)

    def shadowed_by():
        before = app.settled(0)[0]
        results = app.predict(rows[:1])
        assert app.client.get("/readyz").is_success
        if app.worker.catalogue.challengers:
            app.settled(before + 1)
        return [each.model for each in app.logged(results)]

    path.write_bytes(newer)
    app.challenger_becomes(newer_id := clearsum.load(path).id)
    assert shadowed_by() == [newer_id]

    path.write_bytes(newer[:1000])
    assert wait_until(lambda: metric(app.client, "clearsum_refused_models") == 1, 30)
    assert shadowed_by() == [newer_id]

    shutil.copy(model_folder / "binary.onnx", path)
    app.challenger_becomes(clearsum.load(path).id)
    assert shadowed_by() == []
    assert wait_until(lambda: "challenger predicts approved" in caplog.text, 30)

    path.unlink()
    app.challenger_becomes(None)
    assert shadowed_by() == [] and metric(app.client, "clearsum_refused_models") == 0

    path.write_bytes(newer)
    app.challenger_becomes(newer_id)
    assert shadowed_by() == [newer_id]


def test_the_last_model_outlasts_its_file_beside_a_challenger(app, models, rows):
    (models / "champion.onnx").unlink()
    assert wait_until(lambda: app.worker.catalogue.refused, 30)
    assert app.predict(rows[:1]) and app.settled(1) == (1, 0, 0)


def test_moving_the_challengers_file_promotes_it(app, models, rows):
    expected = own_scores(models, rows[:2])
    (models / "challenger.onnx").replace(models / "champion.onnx")
    assert wait_until(lambda: [each["score"] for each in app.predict(rows[:2])] == expected, 30)
    app.challenger_becomes(None)


def test_behind_a_slow_table_records_are_shed_and_nobody_waits(app, rows, held_table, monkeypatch):
    reached, release = held_table
    monkeypatch.setattr(shadow, "MOST_WAITING_BYTES", 10_000)
    results = app.predict(rows[:1])
    assert reached.wait(30)
    for row in rows[1:40]:
        results += app.predict([row])
    waiting = app.worker._shadow._waiting
    assert 0 < sum(each.size for each in waiting) <= 10_000
    kept = len(waiting) + 1
    assert app.settled(0) == (0, 40 - kept, 0) and kept < 40
    release.set()
    assert app.settled(40) == (kept, 40 - kept, 0)
    assert len(app.logged(results)) == kept
    app.predict(rows[:1])
    assert app.settled(41)[0] == kept + 1


def test_a_huge_record_is_shed(app, rows):
    app.predict([rows[0] | {OTHER: "x" * shadow.ROUND_BYTES}])
    app.predict(rows[:1])
    assert app.settled(2) == (1, 1, 0)


@pytest.mark.parametrize("error", [LogError("the disk is full"), RuntimeError("secret")])
def test_a_failing_table_is_counted_and_logged_once(app, rows, monkeypatch, caplog, error):
    def fail(*_):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(ShadowWriter, "write", fail)
        for count in (1, 2):
            app.predict(rows[:1])
            assert app.settled(count) == (0, 0, count)
        assert app.client.get("/readyz").is_success
    app.predict(rows[:1])
    assert app.settled(3) == (1, 0, 2)
    assert caplog.text.count("are being lost") == 1 and "secret" not in caplog.text


def test_a_damaged_file_of_results_fails_no_caller(app, rows, tmp_path):
    (tmp_path / "audit" / "shadows.sqlite").write_bytes(b"no database" * 1000)
    key = {"Idempotency-Key": "once"}
    results = app.predict(rows[:2], key)
    assert app.settled(2) == (0, 0, 2)
    assert app.predict(rows[:2], key) == results
    assert app.client.get(f"/decisions/{results[0]['decision_id']}").is_success
    assert app.client.get("/readyz").is_success


def test_a_stopping_worker_scores_what_is_waiting(start, rows, monkeypatch):
    monkeypatch.setattr(shadow, "GATHER_SECONDS", 600)
    monkeypatch.setattr(shadow, "FINISH_SHADOW_SECONDS", 30)
    app = start()
    results = app.predict(rows[:3])
    start.stop()
    assert len(app.logged(results)) == 3


def test_a_stuck_shadow_does_not_hold_up_a_stop(start, rows, held_table, monkeypatch, caplog):
    monkeypatch.setattr(shadow, "FINISH_SHADOW_SECONDS", 0.01)
    app, (reached, release) = start(), held_table
    app.predict(rows[:1])
    assert reached.wait(30)
    app.predict(rows[:3])
    start.stop()
    assert app.settled(0) == (0, 3, 0) and "shed 3 records" in caplog.text
    release.set()
    app.worker._shadow._thread.join(30)


@pytest.mark.parametrize(
    ("served", "flags", "message"),
    [
        ("", ["--shadow=other"], "no model 'other' .* The models are: challenger, champion"),
        ("champion.onnx", ["--shadow=challenger"], "serve a folder that holds it too"),
        ("challenger.onnx", ["--shadow=challenger"], "is the only model"),
        ("", ["--shadow=challenger", "--default=challenger"], "both the default and the shadow"),
        ("", ["--shadow=challenger", "--audit=off"], "decision log, so that cannot be off"),
        ("other", ["--shadow=binary"], r"binary predicts approved \(No, yes\); .* predicts amount"),
        ("broken", ["--shadow=binary"], "cannot load .*binary.onnx"),
    ],
)
def test_a_shadow_that_cannot_work_stops_the_start(
    cli, models, model_folder, served, flags, message
):
    for name in ("other", "broken"):
        shutil.copytree(model_folder, models / name)
    (models / "broken" / "binary.onnx").write_bytes(b"half")
    status, _, error = cli("serve", models / served, f"--port={free_port()}", *flags)
    assert status == 2 and re.search(message, error), error


def test_a_real_server_shadows_by_its_variable_on_every_worker(models, rows):
    lacking = {name: cell for name, cell in rows[0].items() if name != OTHER}
    with server(models, "--workers=2", CLEARSUM_SHADOW="challenger") as client:
        for record in [*rows[:19], lacking]:
            body, closing = json.dumps({"records": [record]}), {"Connection": "close"}
            client.post("/predict", content=body, headers=closing).raise_for_status()
        assert wait_until(lambda: metric(client, "clearsum_shadow_records_total") == 20, 30)
        assert metric(client, "clearsum_shadow_records_total", outcome="scored") == 19
        assert metric(client, "clearsum_shadow_unreadable_total", feature=OTHER) == 1
        assert metric(client, "clearsum_shadow_info", challenger="challenger") == 1
        assert metric(client, "clearsum_log_records_total") == 20
