"""Real servers whose workers, or whose parent, are killed or stuck."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from http.client import HTTPConnection

import httpx
import psutil
import pytest

import clearsum
from clearsum_service import deadlines, reports
from support import ROOT, import_path_with, is_ready, metric, server, wait_until

STORE_MODELS = """
import shutil, sys, bentoml
for tag, *files in map(str.split, sys.argv[1:]):
    with bentoml.models.create(tag) as stored:
        for number, file in enumerate(files):
            shutil.copy(file, stored.path_of(f"{number}.onnx"))
"""
# The pause after starting a worker is drawn out, so that the signal is sure to fall in it.
SIGTERM_WHILE_STARTING = """
import signal
from bentoml._internal.utils.circus import create_standalone_arbiter
from circus.watcher import Watcher
from clearsum_service.supervision import supervise_workers

supervise_workers(None)
arbiter = create_standalone_arbiter([Watcher("worker", "sleep 90", warmup_delay=1)], sockets=[])
arbiter.loop.call_later(0.1, signal.raise_signal, signal.SIGTERM)
arbiter.start()
"""


def workers_of(client):
    return [each for each in psutil.Process(client.process.pid).children() if is_alive(each)]


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def runs_a_job(process):
    return any(each.endswith("jobs.runner") for each in process.cmdline())


def all_are_ready(client):
    with suppress(httpx.TransportError):
        return metric(client, "clearsum_ready_workers") == metric(client, "clearsum_workers")
    return False


def port_is_free(port):
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False


def with_deadlines(folder, **seconds):
    """Return the variables that give every process of a server these deadlines."""
    code = f"from clearsum_service import deadlines\nvars(deadlines).update({seconds})"
    (folder / "sitecustomize.py").write_text(code)
    return {"PYTHONPATH": import_path_with(folder), "CLEARSUM_MAX_PAUSE_SECONDS": 600}


def stall_a_request(client):
    connection = HTTPConnection("127.0.0.1", client.base_url.port, timeout=20)
    connection.request("POST", "/predict", b"{", {"Content-Length": 9})
    assert is_ready(client)  # By now the server has taken the request.
    return connection


@contextmanager
def killed_afterwards(processes):
    try:
        yield processes
    finally:
        for each in filter(is_alive, processes):
            each.kill()


def test_a_worker_that_is_replaced_after_a_file_was_truncated_agrees(
    model_folder, tmp_path, records
):
    """As in a container, where BentoML would not replace it."""
    models = shutil.copytree(model_folder, tmp_path / "models")
    served, body = clearsum.load(models / "binary.onnx").id, {"records": records}
    variables = {
        "BENTOML_CONTAINERIZED": "true",
        "BENTOML_HOST": "127.0.0.1",
        "CLEARSUM_MODELS": models,
        "CLEARSUM_DEFAULT": "binary",
        "CLEARSUM_WORKERS": 2,
    }
    with server(module="bentoml", folder=ROOT, **variables) as client:
        client.headers["Connection"] = "close"
        assert wait_until(lambda: all_are_ready(client))
        client.post("/predict", json=body).raise_for_status()
        assert wait_until(lambda: metric(client, "clearsum_score_count") == len(records))
        os.truncate(models / "binary.onnx", 999)
        assert wait_until(lambda: metric(client, "clearsum_refused_models") == 1)

        killed, old = workers_of(client)
        killed.kill()
        assert wait_until(lambda: killed not in (now := workers_of(client)) and len(now) == 2)
        old.suspend()  # So that the new worker is the one that answers.
        try:
            assert client.post("/predict", json=body).json()["model"]["id"] == served
            assert is_ready(client)
            assert metric(client, "clearsum_score_count") == 2 * len(records)
        finally:
            old.resume()
        assert wait_until(lambda: all_are_ready(client))
        assert metric(client, "clearsum_model_info", model="binary") == 1


def test_workers_and_jobs_end_with_a_killed_parent(model_folder, tmp_path, frame):
    """Though a caller holds the worker, which would wait for them for longer than this test."""
    variables = with_deadlines(tmp_path, DRAIN_SECONDS=600, EXIT_SECONDS=3)
    with server(model_folder / "binary.onnx", TMPDIR=tmp_path, **variables) as client:
        parent = psutil.Process(client.process.pid)
        (worker,) = workers_of(client)
        client.post("/jobs", content=frame.to_csv(index=False)).raise_for_status()
        (runner,) = wait_until(lambda: [each for each in worker.children() if runs_a_job(each)])
        runner.suspend()
        with killed_afterwards([worker, runner]) as family:
            assert runner.net_connections() == []
            _held = stall_a_request(client)
            parent.kill()
            assert wait_until(lambda: not any(map(is_alive, family)), 60)
        assert port_is_free(client.base_url.port)
        assert "main process has died" in client.output()


def test_a_frozen_worker_cannot_hold_up_shutdown(model_folder, tmp_path):
    variables = with_deadlines(tmp_path, KILL_SECONDS=1)
    with (
        server(model_folder / "binary.onnx", TMPDIR=tmp_path, **variables) as client,
        killed_afterwards(workers_of(client)) as (worker,),
    ):
        assert list(tmp_path.glob(".clearsum-*"))
        worker.suspend()
        client.process.terminate()
        assert client.process.wait(60) == 0
        assert not is_alive(worker) and not list(tmp_path.glob(".clearsum-*"))


def test_a_report_that_hangs_is_cancelled_at_shutdown(model_folder, tmp_path):
    variables = with_deadlines(tmp_path, DRAIN_SECONDS=0.5)
    with server(model_folder / "binary.onnx", TMPDIR=tmp_path, **variables) as client:
        (worker,) = workers_of(client)
        caller = HTTPConnection("127.0.0.1", client.base_url.port, timeout=20)
        caller.request("GET", "/report")

        def drawers():
            return [each for each in worker.children() if reports.__name__ in each.cmdline()]

        with killed_afterwards(wait_until(drawers)) as (drawer,):
            assert wait_until(lambda: drawer.suspend() or drawer.status() == psutil.STATUS_STOPPED)
            client.process.terminate()
            assert client.process.wait(60) == 0
            assert wait_until(lambda: not is_alive(drawer), 30)
        assert "Cancel 1 running task" in client.output()
        assert "most recent call" not in client.output()


def test_a_sigterm_is_not_lost_while_a_worker_is_being_started():
    subprocess.run([sys.executable, "-c", SIGTERM_WHILE_STARTING], check=True, timeout=60)


def test_the_deadlines_of_shutdown_come_in_order_within_thirty_seconds():
    closed = deadlines.DRAIN_SECONDS + deadlines.CANCEL_SECONDS + deadlines.CLOSE_LOG_SECONDS
    assert deadlines.DRAIN_SECONDS < closed < deadlines.EXIT_SECONDS < deadlines.KILL_SECONDS < 30


def test_a_container_with_no_keys_does_not_start(tmp_path):
    variables = {"BENTOML_CONTAINERIZED": "true", "BENTOML_HOME": str(tmp_path)}
    # The port is taken, so that nothing could listen widely even if the check were broken.
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = subprocess.run(
            [sys.executable, "-m", "bentoml", "serve", f"--port={taken.getsockname()[1]}"],
            cwd=ROOT,
            env=os.environ | variables | {"CLEARSUM_AUDIT": "off"},
            capture_output=True,
            text=True,
            timeout=120,
        )
    assert result.returncode
    assert "could reach 0.0.0.0, so set CLEARSUM_KEYS" in result.stdout + result.stderr


@pytest.fixture(scope="module")
def store(model_folder, tmp_path_factory):
    home = tmp_path_factory.mktemp("bentoml")
    stored = ["credit:v1 regression.onnx", "credit:v2 binary.onnx", "grades:v1 multiclass.onnx"]
    subprocess.run(
        [sys.executable, "-c", STORE_MODELS, *stored, "empty:v1"],
        cwd=model_folder,
        env=os.environ | {"BENTOML_HOME": str(home)},
        check=True,
    )
    return home


def test_models_are_served_from_bentomls_store_by_tag(store, model_folder, records):
    tags = "credit:latest,grades:v1"
    with server(tags, "--default=credit", BENTOML_HOME=store) as client:
        served = {each["name"]: each["id"] for each in client.get("/models").json()["models"]}
        reply = client.post("/predict", json={"records": records}).json()
    assert served == {
        name: clearsum.load(model_folder / f"{file}.onnx").id
        for name, file in (("credit", "binary"), ("grades", "multiclass"))
    }
    assert reply["model"]["name"] == "credit"
    assert not (store / "prometheus_multiproc_dir").exists()  # Another server may be using it.


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        ("credit:v9", "credit:v9 is no file or folder, nor a stored model"),
        ("empty:v1", "must hold one .onnx file"),
        ("credit:v1,credit:v2", "only one version of credit"),
    ],
)
def test_a_tag_that_cannot_be_served_is_explained(store, cli, monkeypatch, tags, message):
    monkeypatch.setenv("BENTOML_HOME", str(store))
    from bentoml._internal.configuration.containers import BentoMLContainer
    from bentoml._internal.models import ModelStore

    with BentoMLContainer.model_store.patch(ModelStore(store / "models")):
        status, _, error = cli("serve", tags)
    assert status == 2 and message in error
