"""Past a limit comes a refusal, without waiting for the rest of the body."""

import json
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clearsum_service.failures import Failure
from clearsum_service.web.calls.bodies import ShapeGuard
from support import refusal, wait_until


def begin(client, path, start=b"", length=None):
    """Send a request's headers and the start of its body, and never the rest."""
    connection = HTTPConnection("127.0.0.1", client.base_url.port, timeout=20)
    connection.putrequest("POST", path)
    connection.putheader("Authorization", client.headers["Authorization"])
    if length is None:
        connection.putheader("Transfer-Encoding", "chunked")
        start = b"%x\r\n%b\r\n" % (len(start), start)
    else:
        connection.putheader("Content-Length", length)
    connection.endheaders(start)
    return closing(connection)


@pytest.mark.parametrize(
    ("path", "start", "length", "status", "code"),
    [
        ("/predict", b"", 20_001, 413, "body_too_large"),
        ("/predict", b" " * 20_001, None, 413, "body_too_large"),
        ("/predict", b'{"records": [' + b"{}," * 6, 1000, 422, "too_many_records"),
        ("/predict", b'{"records": [{"a": [[[[', 1000, 422, "too_deep"),
        ("/v2/models/binary/infer", b'{"inputs": [{"data": [[[[', 1000, 422, "too_deep"),
        ("/jobs?model=binary", b"", 30_001, 413, "body_too_large"),
        ("/jobs?model=binary", b"a" * 30_001, None, 413, "body_too_large"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_refusal_comes_before_the_body_ends(real_guarded, path, start, length, status, code):
    with begin(real_guarded, path, start, length) as connection:
        reply = connection.getresponse()
        body = json.load(reply)
        assert (reply.status, (body if "/v2" in path else body["error"])["code"]) == (status, code)


def test_a_request_at_the_limits_is_answered(guarded, records):
    body = {"model": "binary", "records": [records[0] | {"unused": [[["{[" * 99]]]}] * 5}
    assert guarded.post("/predict", content=json.dumps(body).ljust(20_000)).status_code == 200


def test_many_faults_in_a_body_cost_one_detail(client, records):
    for body in (
        {"records": [0] * 10**5},
        {"records": records} | dict.fromkeys(map(str, range(10**4))),
        {"records": records[:1], "references": ["x" * 257]},
    ):
        reply = client.post("/predict", json={"model": "binary", **body})
        assert refusal(reply) == (422, "invalid_request") and len(reply.content) < 1000


def test_a_busy_server_refuses_requests_but_answers_probes(real_guarded):
    with ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(begin(real_guarded, "/predict", b"{", 100))
        assert wait_until(lambda: real_guarded.get("/models").status_code == 429, 10)
        reply = real_guarded.post("/predict", json={})
        assert refusal(reply) == (429, "too_many_requests") and "retry-after" in reply.headers
        assert all(real_guarded.get(path).is_success for path in ("/livez", "/readyz", "/metrics"))
    assert wait_until(lambda: real_guarded.get("/models").is_success, 10)


def test_a_full_queue_refuses_jobs_and_a_dropped_upload_frees_its_place(real_guarded):
    def try_job():
        return refusal(real_guarded.post("/jobs?model=binary", content=b""))

    with ExitStack() as stack:

        def is_full():
            stack.enter_context(begin(real_guarded, "/jobs?model=binary", b"a", 100))
            return wait_until(lambda: try_job() == (429, "too_many_jobs"), 1)

        assert wait_until(is_full, 10)
    assert wait_until(lambda: try_job() == (422, "invalid_request"), 10)


def test_a_compressed_body_is_refused(guarded):
    reply = guarded.post("/predict", content=b"{}", headers={"Content-Encoding": "gzip"})
    assert refusal(reply) == (415, "unsupported_body")


TRICKY_TEXT = st.text('"\\{}[]é')
JSON_VALUES = st.recursive(
    st.none() | TRICKY_TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TRICKY_TEXT, inner, max_size=3),
)


def depth_of(value):
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(depth_of, value.values() if isinstance(value, dict) else value), default=0)


@given(st.lists(st.dictionaries(TRICKY_TEXT, JSON_VALUES), min_size=1), st.integers(1, 9))
def test_the_guard_agrees_with_a_parser_wherever_the_body_is_cut(records, step):
    body, depth = json.dumps({"records": records}).encode(), depth_of({"records": records})

    def verdict(most_nesting, most_records):
        guard = ShapeGuard(most_nesting, most_records)
        try:
            for first in range(0, len(body), step):
                guard.feed(body[first : first + step])
        except Failure as failure:
            return failure.code
        return None

    assert verdict(depth, len(records)) is None
    assert verdict(depth - 1, len(records)) == "too_deep"
    assert verdict(depth, len(records) - 1) == "too_many_records"
