"""The routes for predictions and metadata, and the ways of starting the service."""

import logging
import math
import subprocess
import sys

import bentoml
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import clearsum
from clearsum_cli.loans import EXAMPLE
from clearsum_service.deciding.catalogue import Catalogue
from clearsum_service.schemas import PredictReply
from support import ROOT, app_in_process, free_port, refusal, server


def test_a_binary_reply(client, records, model_folder):
    body = {"model": "binary", "records": records, "references": ["a", 7, "c"]}
    reply = client.post("/predict", json=body).json()
    PredictReply.model_validate(reply)
    model_id = clearsum.load(model_folder / "binary.onnx").id
    identity = {"name": "binary", "id": model_id, "link": "logit", "reasons_for": "approved = yes"}
    assert reply["model"] == identity
    assert [each["reference"] for each in reply["results"]] == ["a", 7, "c"]
    assert len({each["decision_id"] for each in reply["results"]}) == 3
    for result in reply["results"]:
        total = result["intercept"] + sum(result["contributions"].values())
        assert total == pytest.approx(result["score"], abs=1e-12)
        assert result["probability"] == pytest.approx(1 / (1 + math.exp(-result["score"])))
        assert result["prediction"] == ("yes" if result["probability"] > 0.5 else "No")


def test_a_multiclass_reply_is_keyed_by_label(client, records):
    result = client.post("/predict", json={"model": "multiclass", "records": records}).json()[
        "results"
    ][0]
    for numbers in (result["score"], result["intercept"], *result["contributions"].values()):
        assert list(numbers) == ["low", "Mid", "top"]
    assert sum(result["probability"].values()) == pytest.approx(1)
    assert result["prediction"] == max(result["probability"], key=result["probability"].get)


def test_the_breakdown_can_be_left_out(client, records):
    body = {"model": "regression", "records": records * 100, "explain": False}
    results = client.post("/predict", json=body).json()["results"]
    assert len(results) == 300
    assert set(results[0]) == {"decision_id", "prediction", "score", "reasons", "flags"}


def test_bentomls_own_client(real_client, records):
    direct = real_client.post("/predict", json={"model": "binary", "records": records}).json()
    with bentoml.SyncHTTPClient(str(real_client.base_url)) as other:
        reply = other.predict(records=records, model="binary")
    assert [each["contributions"] for each in reply["results"]] == [
        each["contributions"] for each in direct["results"]
    ]


@pytest.mark.parametrize(
    ("body", "status", "code"),
    [
        ("{", 400, "invalid_json"),
        ("", 400, "invalid_json"),
        ("[" * 5000, 422, "too_deep"),
        ("[]", 422, "invalid_request"),
        ('{"records": []}', 422, "invalid_request"),
        ('{"records": [1]}', 422, "invalid_request"),
        ('{"records": [{}], "explian": false}', 422, "invalid_request"),
        ('{"records": [{}], "model": "binary", "references": []}', 422, "invalid_request"),
        ('{"records": [{}]}', 422, "model_required"),
        ('{"records": [{}], "model": "other"}', 404, "unknown_model"),
        ('{"records": [{}], "model": "binary"}', 422, "invalid_record"),
        pytest.param(" " * 2**24 + "{}", 413, "body_too_large", id="too large"),
    ],
)
def test_errors_have_one_shape(client, body, status, code):
    assert refusal(client.post("/predict", content=body)) == (status, code)


def test_wrong_routes_and_methods(client):
    assert client.get("/predict").json()["error"]["code"] == "wrong_method"
    assert client.get("/nowhere").json()["error"]["code"] == "not_found"
    assert client.get("/models/other").status_code == 404


def test_metadata_and_health(client, model_folder):
    names = [each["name"] for each in client.get("/models").json()["models"]]
    assert names == ["binary", "multiclass", "regression"]
    assert (
        client.get("/models/binary").json()
        == clearsum.load(model_folder / "binary.onnx").describe()
    )
    assert client.get("/livez").status_code == client.get("/readyz").status_code == 200
    assert "/predict" in client.get("/docs.json").json()["paths"]


def test_bentoml_serve_works_from_the_repositorys_root():
    with server(module="bentoml", folder=ROOT) as running:
        reply = running.post("/predict", json={"records": [EXAMPLE]}).json()
    assert reply["model"]["name"] == "loans"
    assert reply["results"][0]["prediction"] == "default"


def test_the_service_switches_bentomls_usage_reports_off():
    code = (
        "import os; os.environ.pop('BENTOML_DO_NOT_TRACK')\n"
        "from bentoml._internal.utils.analytics.usage_stats import do_not_track\n"
        "before = do_not_track(); import clearsum_service.app as app, sys\n"
        "print(before, do_not_track(), 'torch' in sys.modules, app.Clearsum.config['http']['host'])"
    )
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert output.split() == ["False", "True", "False", "127.0.0.1"]


def test_fastapi_gives_nothing_to_a_tracer_that_is_set_up(model_folder, monkeypatch):
    spans, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    with app_in_process(model_folder, audit="off") as client:
        assert client.get("/models").is_success
    assert not spans.get_finished_spans()


def test_an_unforeseen_error_is_logged_without_its_message(client, records, monkeypatch, caplog):
    private = "what a caller sent"

    def fail(*_):
        raise RuntimeError(private)

    monkeypatch.setattr(Catalogue, "find", fail)
    monkeypatch.setattr(logging.getLogger("bentoml.clearsum"), "handlers", [caplog.handler])
    for reply in (client.get("/models/binary"), client.post("/predict", json={"records": records})):
        assert refusal(reply) == (500, "internal_error")
    assert "RuntimeError" in caplog.text and private not in caplog.text


def test_serve_refuses_a_bad_model_and_a_taken_port(cli, real_client, tmp_path, model_folder):
    (tmp_path / "bad.onnx").write_text("not a model")
    status, _, error = cli("serve", tmp_path, "--port", free_port())
    assert (status, "bad.onnx" in error) == (2, True)
    status, _, error = cli("serve", model_folder, "--port", real_client.base_url.port)
    assert (status, "cannot listen" in error) == (2, True)
