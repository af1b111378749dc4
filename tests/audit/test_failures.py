"""A real server under load, while things break."""

import json
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest

from support import app_in_process, is_ready, server, wait_until

RECORD = {
    "income": 0.123456789,
    "debt": None,
    "months": 12,
    "region": "private-level",
    "owner": True,
}


def predict(client):
    return client.post("/predict", json={"records": [RECORD], "references": ["private-reference"]})


@contextmanager
def load(client, connections=8):
    """Yield the ids of the decisions answered so far, and the statuses of other replies."""
    answered, refused, stop = [], [], threading.Event()

    def call():
        with httpx.Client(base_url=client.base_url, trust_env=False, timeout=60) as own:
            while not stop.is_set():
                try:
                    reply = predict(own)
                except httpx.TransportError:
                    stop.wait(0.05)
                    continue
                if reply.is_success:
                    answered.append(reply.json()["results"][0]["decision_id"])
                else:
                    refused.append((reply.status_code, reply.json()["error"]["code"]))

    threads = [threading.Thread(target=call) for _ in range(connections)]
    for thread in threads:
        thread.start()
    try:
        assert wait_until(lambda: len(answered) > 200)
        yield answered, refused
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def assert_all_logged(cli, location, answered):
    status, output, _ = cli("audit", "export", "--audit", location)
    assert status == 0
    assert {json.loads(line)["decision_id"] for line in output.splitlines()} >= set(answered)
    assert cli("audit", "verify", "--audit", location)[0] == 0
    assert cli("audit", "replay", "--audit", location)[0] == 0


def test_sigkill_loses_no_answered_decision(cli, location, model_folder):
    arguments = model_folder / "binary.onnx", "--workers=2", "--audit", location
    with server(*arguments) as client, load(client) as (answered, refused):
        family = [psutil.Process(client.process.pid)]
        family += family[0].children(recursive=True)
        assert len(family) >= 3
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    assert not refused
    assert_all_logged(cli, location, answered)

    with server(*arguments) as client:
        shown = client.get(f"/decisions/{answered[-1]}").json()
        assert (shown["received"], shown["caller"]) == (RECORD, "127.0.0.1")
        assert client.get("/decisions/not-an-id").status_code == 404
        with load(client) as (later, refused):
            assert cli("audit", "purge", "--before", shown["time"], "--audit", location)[0] == 0
        assert not refused
        assert client.get(f"/decisions/{answered[0]}").status_code == 410
    assert_all_logged(cli, location, answered + later)


def assert_survives(cli, client, location, break_it, mend_it):
    with load(client) as (answered, refused):
        break_it()
        try:
            assert wait_until(lambda: refused and not is_ready(client))
            assert client.get("/livez").is_success
        finally:
            mend_it()
        before = len(answered)
        assert wait_until(lambda: len(answered) > before + 50 and is_ready(client))
    assert set(refused) == {(503, "log_unavailable")}
    assert_all_logged(cli, location, answered)

    client.post("/predict", json={"records": [RECORD | {"debt": "private-text"}]})
    visible = client.output() + client.get("/metrics").text
    assert "decisions are refused" in visible
    assert "private" not in visible and "123456789" not in visible


@pytest.mark.skipif(sys.platform != "linux", reason="sets another process's limits")
def test_running_out_of_space(cli, tmp_path, model_folder):
    with server(model_folder / "binary.onnx", "--audit", tmp_path) as client:
        workers = psutil.Process(client.process.pid).children(recursive=True)

        def limit(size):
            for worker in workers:
                worker.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))

        def fill():  # Above the metrics' files, and below what the log has already grown to.
            assert wait_until(lambda: Path(tmp_path, "writer-1.sqlite-wal").stat().st_size > 2**20)
            limit(2**17)

        assert_survives(cli, client, tmp_path, fill, lambda: limit(psutil.RLIM_INFINITY))


def test_postgres_stopping_and_starting(cli, postgres, model_folder):
    location = postgres.new_database()
    with server(model_folder / "binary.onnx", "--audit", location) as client:
        first = f"/decisions/{predict(client).json()['results'][0]['decision_id']}"
        assert client.get(first).is_success
        assert_survives(cli, client, location, postgres.stop, postgres.start)
        assert client.get(first).is_success  # Though the connection kept for look-ups was cut.
        postgres.stop()
        try:  # Readiness follows the database with no traffic at all.
            assert wait_until(lambda: not is_ready(client))
        finally:
            postgres.start()
        assert wait_until(lambda: is_ready(client))


def test_the_log_can_be_off(model_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with app_in_process(model_folder / "binary.onnx", audit="off") as client:
        decision = predict(client).json()["results"][0]["decision_id"]
        assert "log is off" in client.get(f"/decisions/{decision}").text
    assert not list(tmp_path.iterdir())
