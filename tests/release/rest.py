"""Send recorded requests to a real server, and reduce its replies to what must not change."""

import base64
import http.client
import io
import json
import re
import shutil
import socket
import struct
from contextlib import contextmanager

import httpx
import numpy as np
import pyarrow.csv
import pyarrow.parquet
from prometheus_client.parser import text_string_to_metric_families

from release.recording import FIXTURES
from support import server, wait_until

RIGHTS = {
    "app": ["predict"],
    "other": ["predict"],
    "auditor": ["decisions"],
    "collections": ["outcomes"],
}
LIMITS = {
    "CLEARSUM_MAX_BODY_BYTES": 20_000,
    "CLEARSUM_MAX_UPLOAD_BYTES": 30_000,
    "CLEARSUM_MAX_RECORDS": 50,
    "CLEARSUM_MAX_NESTING": 6,
    "CLEARSUM_MAX_IN_FLIGHT": 2,
    "CLEARSUM_MAX_QUEUED_JOBS": 1,
    "CLEARSUM_MAX_PAUSE_SECONDS": 3,
}
HEADERS = (
    "allow",
    "cache-control",
    "content-disposition",
    "content-security-policy",
    "location",
    "retry-after",
    "www-authenticate",
    "x-content-type-options",
)
JSON_LENGTH = "Inference-Header-Content-Length"
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)")
# Wording, versions and the hashes of output files may change; that they are text may not.
FREE_TEXT = {"message", "problem", "error", "cause", "version", "clearsum", "onnxruntime", "sha256"}


def key_of(caller):
    return f"{caller}-0123456789abcdef"


def bearer(caller):
    return {"Authorization": f"Bearer {key_of(caller)}"} if caller else {}


@contextmanager
def serving(setup, folder):
    """Serve copies of the stored models and log that `setup` names, with keys and small limits."""
    (folder / "models").mkdir()
    for name in setup["models"]:
        shutil.copy(FIXTURES / name, folder / "models")
    shutil.copytree(FIXTURES / setup["log"], folder / "log")
    (folder / "keys.toml").write_text(
        "".join(
            f'[{caller}]\nkey = "{key_of(caller)}"\nrights = {json.dumps(rights)}\n'
            for caller, rights in RIGHTS.items()
        )
    )
    places = {
        "CLEARSUM_AUDIT": folder / "log",
        "CLEARSUM_JOBS": folder / "queue",
        "CLEARSUM_KEYS": folder / "keys.toml",
    }
    with server(folder / "models", **places, **LIMITS) as client:
        yield client


def replay(client, requests):
    """Send the requests in order. In a path, <job> and <decision> stand for the latest made."""
    replies, job, decision = {}, "none", "none"
    for name, request in requests.items():
        path = request["path"].replace("<job>", job).replace("<decision>", decision)
        headers = bearer(request.get("caller", "app")) | request.get("headers", {})
        if request.get("wait"):
            _wait_for_job(client, path, headers)
        body = {key: request[key] for key in ("json", "data", "content") if key in request}
        if "base64" in request:
            body["content"] = base64.b64decode(request["base64"])
        if "spaces" in request:
            body["content"] = " " * request["spaces"]
        reply = client.request(request["method"], path, headers=headers, **body)
        if made := UUID.search(reply.headers.get("location", "")):
            job = made[0]
        elif request["method"] == "POST" and (made := UUID.search(reply.text)):
            decision = made[0]
        replies[name] = summarise(reply, path)
    return replies


def _wait_for_job(client, path, headers):
    def has_ended():
        return client.get(path, headers=headers).json().get("status") not in ("queued", "running")

    assert wait_until(has_ended)


def replies_when_busy(client):
    """Fill the queue of jobs, and then the server, with uploads that never arrive."""
    app, replies = bearer("app"), {}
    with _stalled(client, "/jobs?model=binary") as upload:
        replies["full queue"] = client.post("/jobs?model=binary", content="a\n1\n", headers=app)
        with _stalled(client, "/predict") as prediction:
            for path in ("/models", "/v2", "/livez", "/readyz", "/metrics"):
                replies[f"{path} on a full server"] = client.get(path, headers=app)
            replies["stalled upload"] = _read_reply(upload)
            replies["stalled prediction"] = _read_reply(prediction)
    return {name: summarise(reply) for name, reply in replies.items()}


@contextmanager
def _stalled(client, path):
    head = (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key_of('app')}\r\n"
        "Content-Length: 10\r\nExpect: 100-continue\r\n\r\n"
    )
    with socket.create_connection((client.base_url.host, client.base_url.port), 60) as connection:
        connection.sendall(head.encode())
        # The server says this once it has admitted the request and waits for the body.
        assert connection.recv(1000).startswith(b"HTTP/1.1 100")
        yield connection


def _read_reply(connection):
    with http.client.HTTPResponse(connection) as reply:
        reply.begin()
        return httpx.Response(reply.status, headers=reply.getheaders(), content=reply.read())


def metrics(client, request):
    """Return each metric's type, samples and labels, after enough of `request` to show drift."""
    for _ in range(10):
        client.post("/predict", json=request, headers=bearer("app")).raise_for_status()
    found = {}
    for family in text_string_to_metric_families(
        client.get("/metrics", headers=bearer("app")).text
    ):
        samples = found.setdefault(family.name, {"type": family.type, "samples": {}})["samples"]
        for sample in family.samples:
            labels = samples.setdefault(sample.name, {})
            for label, value in sample.labels.items():
                # Alerts select by value too, as in route="/jobs/{id}" or code="invalid_key".
                labels.setdefault(label, {})[value] = True
    return found


def summarise(reply, path=""):
    media_type = reply.headers.get("content-type", "").partition(";")[0]
    # Python's own table of media types has spelled this one in both ways.
    media_type = media_type.replace("application/javascript", "text/javascript")
    headers = {name: reply.headers[name] for name in HEADERS if name in reply.headers}
    if "allow" in headers:
        headers["allow"] = dict.fromkeys(headers["allow"].split(", "), True)
    summary = {"status": reply.status_code, "type": media_type, "headers": headers}
    return _masked(summary | {"body": _body(reply, media_type, path)})


def _body(reply, media_type, path):
    if not reply.content:
        return None
    if JSON_LENGTH in reply.headers:
        length = int(reply.headers[JSON_LENGTH])
        return _with_tensors(json.loads(reply.content[:length]), reply.content[length:])
    if media_type == "application/json":
        body = reply.json()
        if reply.is_success and path == "/docs.json":
            return _openapi_outline(body)
        if reply.is_success and path == "/schema.json":
            return _client_schema_outline(body)
        return _with_tensors(body, b"") if "model_version" in body else body
    if media_type == "application/jsonl":
        return [json.loads(line) for line in reply.text.splitlines()]
    readers = {
        "text/csv": pyarrow.csv.read_csv,
        "application/vnd.apache.parquet": pyarrow.parquet.read_table,
    }
    if media_type in readers:
        table = readers[media_type](io.BytesIO(reply.content))
        return {"names": table.column_names, "rows": table.to_pylist()}
    return "<text>"


def _with_tensors(body, raw):
    """Key the outputs by name, with binary ones decoded, so that numbers compare as numbers."""
    stream = io.BytesIO(raw)
    for tensor in body["outputs"]:
        place = "data" if "data" in tensor else "binary data"
        if place == "binary data":
            data = stream.read(tensor["parameters"].pop("binary_data_size"))
            tensor[place] = _unpack(data, tensor["datatype"])
        if tensor["name"] in ("reasons", "flags"):
            tensor[place] = list(map(json.loads, tensor[place]))
    assert not stream.read(), "there are more bytes than the tensors claim"
    outputs = {tensor["name"]: tensor for tensor in body["outputs"]}
    return body | {"outputs": outputs, "order of outputs": list(outputs)}


def _unpack(data, datatype):
    if datatype != "BYTES":
        return np.frombuffer(data, {"FP64": "<f8", "INT64": "<i8", "BOOL": "?"}[datatype]).tolist()
    stream, texts = io.BytesIO(data), []
    while length := stream.read(4):
        texts.append(stream.read(*struct.unpack("<I", length)).decode())
    return texts


def _names(names):
    return dict.fromkeys(names, True)


def _openapi_outline(document):
    def outline(operation):
        return {
            "parameters": {
                each["name"]: {"in": each["in"], "required": each.get("required", False)}
                for each in operation.get("parameters", ())
            },
            "body": _names(operation.get("requestBody", {}).get("content", ())),
            "responses": {
                status: _names(each.get("content", ()))
                for status, each in operation["responses"].items()
            },
            "needs a key": bool(operation.get("security")),
        }

    return {
        "paths": {
            path: {method: outline(operation) for method, operation in methods.items()}
            for path, methods in document["paths"].items()
        },
        "schemas": {
            name: _names(schema.get("properties", ()))
            for name, schema in document["components"]["schemas"].items()
        },
    }


def _client_schema_outline(document):
    routes = {
        each["name"]: {
            "route": each["route"],
            "input": _names(each["input"]["properties"]),
            "output": _names(each["output"]["properties"]),
        }
        for each in document["routes"]
    }
    return {"name": document["name"], "routes": routes}


def _masked(value, key=""):
    if isinstance(value, dict):
        return {name: _masked(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_masked(each) for each in value]
    if not isinstance(value, str):
        return value
    return "<text>" if key in FREE_TEXT and value else TIME.sub("<time>", UUID.sub("<id>", value))
