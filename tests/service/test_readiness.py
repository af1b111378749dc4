"""Readiness follows the truth, probes wait for nothing, and a swapped model leaves nothing."""

import asyncio
import gc
import logging
import os
import shutil
import threading
import time
import weakref
from dataclasses import replace
from types import SimpleNamespace

import anyio.to_thread
import numpy as np
import pytest
from prometheus_client import Histogram

import clearsum
from clearsum.format.model_file import parse, serialize
from clearsum_service.deadlines import SILENT_WORKER_SECONDS
from clearsum_service.monitoring.roll_call import RollCall, Standing
from support import app_in_process, as_records, metric, refusal, wait_until

PROBES = ["/readyz", "/v2/health/ready", "/v2/models/binary/ready"]


@pytest.fixture
def models(model_folder, tmp_path):
    return shutil.copytree(model_folder, tmp_path / "models")


@pytest.fixture
def app(models, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", str(tmp_path))
    monkeypatch.setattr("clearsum_service.worker.CHORE_SECONDS", 0.02)
    # BentoML, once imported, may have kept its loggers from the root's handlers.
    logger = logging.getLogger("bentoml.clearsum")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    caplog.set_level(logging.INFO, logger.name)
    with app_in_process(models) as client:
        client.worker = client.app.default._worker
        yield client


def statuses(client):
    return [client.get(path).status_code for path in PROBES]


def test_each_change_of_readiness_is_shown_and_logged_once(app, monkeypatch, caplog):
    def changes():
        return [each for each in caplog.messages if each.startswith("this worker is")]

    assert statuses(app) == [200] * 3 and metric(app, "clearsum_ready_workers") == 1
    caplog.clear()
    with monkeypatch.context() as patch:
        # Only for this worker: those of the session's fixtures write to the same logger.
        patch.setattr(app.worker.readiness, "_log", SimpleNamespace(problem="the disk is full"))
        assert wait_until(changes, 30)  # No probe has asked.
        assert statuses(app) == [503] * 3 and metric(app, "clearsum_ready_workers") == 0
        assert refusal(app.get("/readyz")) == (503, "log_unavailable")
        assert app.get("/livez").is_success
    assert statuses(app) == [200] * 3
    app.portal.call(app.worker.begin_stopping)
    assert refusal(app.get("/readyz")) == (503, "stopping")

    down, up, stopping = changes()
    assert "not ready: the disk is full" in down and "is ready" in up and "stopping" in stopping


def test_a_worker_that_lacks_a_model_is_not_ready(app, models, records, caplog):
    (models / "new.onnx").write_bytes(b"broken")
    assert wait_until(lambda: app.get("/v2/models/new/ready").status_code == 503, 30)
    assert statuses(app) == [200] * 3  # Nobody has ever been served it.

    app.worker.catalogue._last_good.path("new").write_bytes(b"")  # Now another worker has it.
    assert wait_until(lambda: statuses(app) == [503, 503, 200], 30)
    assert refusal(app.get("/readyz")) == (503, "model_unavailable")
    assert "new" not in app.get("/readyz").text
    assert any("not ready: cannot load" in each and "new.onnx" in each for each in caplog.messages)
    for name, status in (("new", 503), ("binary", 200)):
        assert app.post("/predict", json={"model": name, "records": records}).status_code == status

    shutil.copy(models / "binary.onnx", models / "new.onnx")
    assert wait_until(lambda: statuses(app) == [200] * 3, 30)


def test_a_dead_or_frozen_worker_is_not_counted(tmp_path):
    standing, roll_call = Standing(True, {"a": "1"}, 0), RollCall(tmp_path)
    roll_call.answer(standing)
    own, living = tmp_path / f"{os.getpid()}.json", tmp_path / f"{os.getppid()}.json"
    dead = shutil.copy(own, tmp_path / f"{2**30}.json")
    shutil.copy(own, living)
    assert roll_call.others() == [standing] and not dead.exists()
    os.utime(living, (0, time.time() - SILENT_WORKER_SECONDS - 1))
    assert roll_call.others() == []


def test_probes_metrics_and_swaps_need_no_shared_thread(app, models):
    release = threading.Event()

    async def fill_the_pools():
        for run in (asyncio.to_thread, anyio.to_thread.run_sync) * 50:
            app.stuck.append(asyncio.ensure_future(run(release.wait, 60)))
        await asyncio.sleep(0.1)

    app.stuck = []
    app.portal.call(fill_the_pools)
    try:
        assert all(app.get(path).is_success for path in (*PROBES, "/livez", "/metrics"))
        shutil.copy(models / "binary.onnx", models / "new.onnx")
        assert wait_until(lambda: app.get("/v2/models/new/ready").is_success, 30)
        assert not any(each.done() for each in app.stuck)
    finally:
        release.set()


def test_a_swapped_model_leaves_nothing_behind(app, models, records):
    original, swapped_out, sizes = clearsum.load(models / "binary.onnx").file, [], []
    for version in range(1, 6):
        swapped_out.append(weakref.ref(app.worker.catalogue.models["binary"]))
        formula = replace(original.formula, intercept=original.formula.intercept + version)
        file = parse(serialize(formula, original.metadata))
        (models / "binary.onnx").write_bytes(file.content)
        assert wait_until(lambda new=file.id: app.worker.catalogue.models["binary"].id == new, 30)
        app.post("/predict", json={"model": "binary", "records": records}).raise_for_status()
        assert metric(app, "clearsum_score_count", model="binary") == len(records)
        files = list(app.worker._tallies._folder.iterdir())
        sizes.append((app.get("/metrics").text.count("\n"), len(files)))
    assert len(set(sizes)) == 1
    gc.collect()
    assert [each() for each in swapped_out] == [None] * 5


def test_the_histogram_of_scores_equals_prometheuss_own(app, models, frame):
    model = clearsum.load(models / "multiclass.onnx")
    app.post("/predict", json={"model": "multiclass", "records": as_records(frame[:300])})
    scores = np.transpose(model.explain(frame[:300]).score)
    for label, bins, own in zip(model.labels, model.metadata.baseline.scores, scores, strict=True):
        reference = Histogram("clearsum_score", "", buckets=bins.cuts, registry=None)
        for score in own:
            reference.observe(score)
        samples = [each for each in reference.collect()[0].samples if "created" not in each.name]
        assert len(samples) > 10
        for each in samples:
            assert metric(app, each.name, label=label, **each.labels) == pytest.approx(each.value)
        assert metric(app, "clearsum_score_sum", label=label) == pytest.approx(own.sum())
