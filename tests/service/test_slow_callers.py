"""Callers who stall, trickle or never read are dropped, and stop nobody else."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPResponse

import pytest

from clearsum_service.deadlines import SLOWEST_BYTES_A_SECOND
from clearsum_service.web.connection import MOST_PIPELINES
from support import as_records, refusal, server, wait_until

PAUSE_SECONDS = 2


@pytest.fixture(scope="module")
def strict(model_folder):
    with server(model_folder / "binary.onnx", CLEARSUM_MAX_PAUSE_SECONDS=PAUSE_SECONDS) as running:
        yield running


@pytest.fixture(scope="module")
def cramped(model_folder):
    """Its callers may pause for so long that only another's need can drop them."""
    limits = {"MAX_IN_FLIGHT": 4, "MAX_MEMORY_BYTES": 2**20, "MAX_PAUSE_SECONDS": 600}
    variables = {f"CLEARSUM_{name}": value for name, value in limits.items()}
    with server(model_folder / "binary.onnx", **variables) as running:
        yield running


@pytest.fixture(scope="module")
def large_body(frame):
    """Its reply is more than the system's buffers take."""
    return json.dumps({"records": as_records(frame[:1000]) * 10}).encode()


@contextmanager
def connected(client, sent=b""):
    with socket.socket() as link:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        link.settimeout(60)
        link.connect(("127.0.0.1", client.base_url.port))
        link.sendall(sent)
        yield link


def posting(length, version="1.1"):
    return f"POST /predict HTTP/{version}\r\nHost: a\r\nContent-Length: {length}\r\n\r\n".encode()


def reply_on(link):
    reply = HTTPResponse(link)
    reply.begin()
    return reply


def refusal_on(link):
    reply = reply_on(link)
    return reply.status, json.load(reply)["error"]["code"]


def trickle(link):
    with suppress(OSError):
        for _ in range(300):
            link.sendall(b" ")
            time.sleep(0.2)


def is_reset(link):
    with suppress(OSError):
        link.send(b"\r\n")
        return False
    return True


def test_a_caller_who_sends_nothing_is_hung_up_on(strict):
    with connected(strict) as link, suppress(ConnectionResetError):
        assert link.recv(1) == b""


@pytest.mark.parametrize(
    ("start", "code"),
    [(b"POST /predict HTTP/1.1\r\nHost: a", "headers_stalled"), (posting(10**6), "body_stalled")],
    ids=["headers", "body"],
)
def test_a_byte_now_and_then_buys_no_time(strict, start, code):
    with ThreadPoolExecutor() as pool, connected(strict, start) as link:
        pool.submit(trickle, link)
        assert refusal_on(link) == (408, code)


def test_a_large_body_on_a_slow_link_has_the_time_that_it_needs(strict, records):
    piece = SLOWEST_BYTES_A_SECOND
    body = json.dumps({"records": records}).encode().ljust(piece * PAUSE_SECONDS * 8)
    with connected(strict, posting(len(body))) as link:
        for first in range(0, len(body), piece):
            link.sendall(body[first : first + piece])
            time.sleep(0.25)
        assert reply_on(link).status == 200


def test_a_caller_who_never_reads_is_hung_up_on(strict, large_body):
    with connected(strict, posting(len(large_body)) + large_body) as link:
        assert wait_until(lambda: is_reset(link), 60)


@pytest.mark.parametrize("headers", [b"A: " + b"b" * 10**5, b"A: b\r\n" * 300 + b"\r\n"], ids=len)
def test_headers_have_a_limit(strict, headers):
    with connected(strict, b"GET /models HTTP/1.1\r\n" + headers) as link:
        assert refusal_on(link) == (431, "headers_too_large")


def test_requests_sent_ahead_are_answered_in_order(strict, records):
    bodies = [json.dumps({"records": records[:1], "references": [each]}) for each in range(20)]
    sent = b"".join(posting(len(body)) + body.encode() for body in bodies)
    with connected(strict, sent + b"GET /livez HTTP/1.1\r\nConnection: close\r\n\r\n") as link:
        replies = link.makefile("rb").read().split(b'"reference":')[1:]
    assert [int(each.split(b",")[0]) for each in replies] == list(range(20))


def test_only_so_many_callers_may_have_requests_waiting_in_line(model_folder):
    """Each asks for more than it reads, so that its later requests stay in line."""
    ahead = b"GET /docs/swagger-ui-bundle.js HTTP/1.1\r\nHost: a\r\n\r\n" * 20
    with server(model_folder / "binary.onnx") as client, ExitStack() as stack:
        links = [stack.enter_context(connected(client, ahead)) for _ in range(MOST_PIPELINES + 20)]
        answered = 0
        for link in links:
            with suppress(ConnectionResetError):
                answered += link.recv(4) == b"HTTP"
    assert answered == MOST_PIPELINES


def test_a_large_reply_has_a_length_for_callers_who_take_no_chunks(strict, frame):
    body = json.dumps({"records": as_records(frame[:500])}).encode()
    with connected(strict, posting(len(body), "1.0") + body) as link:
        reply = reply_on(link)
        assert not reply.chunked and len(json.load(reply)["results"]) == 500


def test_a_caller_cannot_choose_the_name_that_is_logged(strict, records):
    reply = strict.post("/predict", json={"records": records}, headers={"X-Forwarded-For": "desk"})
    logged = strict.get(f"/decisions/{reply.json()['results'][0]['decision_id']}").json()
    assert logged["caller"] == "127.0.0.1"


def test_slow_callers_who_fill_the_server_give_way(cramped, records):
    def ask():
        return cramped.post("/predict", json={"records": records})

    with ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(connected(cramped, posting(100) + b"{"))
        assert wait_until(lambda: cramped.get("/models").status_code == 429, 10)
        assert refusal(ask()) == (429, "too_many_requests")
        assert wait_until(lambda: ask().is_success, 60)


def test_an_unread_reply_holds_its_memory_only_until_another_needs_it(cramped, large_body, records):
    with connected(cramped, posting(len(large_body)) + large_body) as link:
        assert link.recv(12) == b"HTTP/1.1 200"
        assert cramped.post("/predict", json={"records": records}).is_success
        assert not is_reset(link)
        assert wait_until(lambda: cramped.post("/predict", content=large_body).is_success)
        assert wait_until(lambda: is_reset(link), 10)
