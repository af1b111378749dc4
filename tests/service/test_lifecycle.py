"""Swapping models, sharing the worker, stopping, and keeping to loopback."""

import asyncio
import errno
import json
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import psutil

import clearsum
from clearsum_service.deciding.predictor import Order, Predictor
from clearsum_service.monitoring.monitor import Monitor
from clearsum_service.monitoring.tallies import Tallies
from support import as_records, import_path_with, is_ready, metric, refusal, server, wait_until

# Every Python process of the server loads this. It notes each use of a socket, and stops any
# that is not on loopback.
WATCH_SOCKETS = """
import os, sys

def watch(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto", "socket.getaddrinfo"):
        address = arguments if event == "socket.getaddrinfo" else arguments[1]
        if isinstance(address, tuple):
            with open(os.environ["SOCKET_LOG"], "a") as log:
                print(address[0], file=log)
            if address[0] not in ("127.0.0.1", "::1", "localhost"):
                raise PermissionError(address)

sys.addaudithook(watch)
"""


def test_models_are_swapped_with_no_failed_request(model_folder, tmp_path, records):
    def put(source, name="credit"):
        shutil.copy(model_folder / f"{source}.onnx", tmp_path / f"{name}.onnx")
        return clearsum.load(model_folder / f"{source}.onnx").id

    first, replies, is_over = put("binary"), [], False
    with server(tmp_path) as client, ThreadPoolExecutor() as pool:

        def call_until_over():
            while not wait_until(lambda: is_over, 0.01):
                replies.append(
                    client.post("/predict", json={"model": "credit", "records": records})
                )

        def answers_with(model):
            seen = len(replies)
            return wait_until(
                lambda: len(replies) > seen and replies[-1].json()["model"]["id"] == model, 30
            )

        caller = pool.submit(call_until_over)
        try:
            assert answers_with(first)
            second = put("regression")
            assert answers_with(second)

            (tmp_path / "credit.onnx").write_bytes(b"broken")
            assert wait_until(lambda: metric(client, "clearsum_refused_models") == 1, 30)
            assert answers_with(second) and "credit.onnx" in client.output()

            put("multiclass", "grades")
            assert wait_until(lambda: client.get("/models/grades").is_success, 30)
        finally:
            is_over = True
        caller.result()
        assert {each.status_code for each in replies} == {200}
        for reply in (replies[0], replies[-1]):
            logged = client.get(f"/decisions/{reply.json()['results'][0]['decision_id']}").json()
            assert logged["model"]["id"] == reply.json()["model"]["id"]


def test_a_small_request_overtakes_a_large_one(model_folder, frame, tmp_path):
    model = clearsum.load(model_folder / "binary.onnx")
    predictor = Predictor(None, Monitor(60, Tallies(tmp_path)))
    finished = []

    async def ask(rows):
        await predictor.decide(Order(model, as_records(frame[:rows])))
        finished.append(rows)

    async def both():
        await asyncio.gather(ask(1500), ask(1))

    asyncio.run(both())
    assert finished == [1, 1500]


def is_refused(client):
    with socket.socket() as caller:
        return caller.connect_ex(("127.0.0.1", client.base_url.port)) == errno.ECONNREFUSED


def test_sigterm_lets_a_request_finish(model_folder, records):
    body = json.dumps({"records": records}).encode()
    with server(model_folder / "binary.onnx") as client:
        connection = HTTPConnection("127.0.0.1", client.base_url.port, timeout=20)
        connection.request("POST", "/predict", body[:9], {"Content-Length": len(body)})
        assert is_ready(client)  # By now the server has taken the request.
        client.process.terminate()
        client.timeout = 1
        assert wait_until(lambda: not is_ready(client), 10)
        assert wait_until(lambda: is_refused(client), 10)  # Rather than left waiting.
        connection.send(body[9:])
        assert len(json.load(connection.getresponse())["results"]) == 3
        assert client.process.wait(30) == 0


def test_a_body_that_stalls_is_given_up(model_folder):
    with server(model_folder, "--audit=off", CLEARSUM_MAX_PAUSE_SECONDS=0.2) as client:
        connection = HTTPConnection("127.0.0.1", client.base_url.port, timeout=20)
        connection.request("POST", "/predict", b"{", {"Content-Length": 9})
        assert connection.getresponse().status == 408
        assert refusal(client.get("/decisions/any")) == (404, "unknown_decision")


def test_the_server_talks_to_no_other_host(model_folder, tmp_path, records):
    (tmp_path / "sitecustomize.py").write_text(WATCH_SOCKETS)
    variables = {"PYTHONPATH": import_path_with(tmp_path), "SOCKET_LOG": tmp_path / "sockets"}
    with server(model_folder / "binary.onnx", **variables) as client:
        assert client.post("/predict", json={"records": records}).is_success
        assert all(client.get(path).is_success for path in ("/", "/docs", "/metrics"))
        main = psutil.Process(client.process.pid)
        # The hook cannot see sockets that native code opens.
        ends = {
            end.ip
            for process in (main, *main.children(recursive=True))
            for connection in process.net_connections()
            for end in filter(None, (connection.laddr, connection.raddr))
        }
    assert ends == {"127.0.0.1"}
    assert set((tmp_path / "sockets").read_text().split()) - {"::1", "localhost"} == {"127.0.0.1"}


def test_a_bad_setting_is_named(cli, model_folder, monkeypatch):
    monkeypatch.setenv("CLEARSUM_MAX_RECORDS", "many")
    status, _, error = cli("serve", model_folder)
    assert status == 2 and "CLEARSUM_MAX_RECORDS" in error
