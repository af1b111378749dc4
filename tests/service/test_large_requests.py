"""A large request is read in pieces and answered in pieces, and gets what small ones would."""

import asyncio
import gc
import json
import tracemalloc

import pytest

import clearsum
from clearsum_service.audit import live_log
from clearsum_service.audit.committer import GroupCommitter
from clearsum_service.audit.search import PAGE_BYTES
from clearsum_service.budget import Place
from clearsum_service.deciding import decided
from clearsum_service.deciding.predictor import Order, Predictor
from clearsum_service.monitoring.monitor import Monitor
from clearsum_service.monitoring.tallies import Tallies
from clearsum_service.web.inputs import infer_request, large_json, predict_request
from clearsum_service.web.routes import inference
from clearsum_service.web.routes.inference import JSON_LENGTH
from clearsum_service.web.routes.predict import write_reply
from support import as_records, refusal, tensors_of

ROWS = 450


@pytest.fixture(params=["kept", "scored again"])
def keeping(request, monkeypatch):
    if request.param == "scored again":
        monkeypatch.setattr(decided, "MOST_KEPT_BYTES", 0)


def treat_as_large(monkeypatch):
    for module in (large_json, predict_request, infer_request):
        monkeypatch.setattr(module, "PIECE_BYTES", 16)
    monkeypatch.setattr(infer_request, "MEMBERS_IN_A_TURN", 2)


def without_ids(reply):
    body = reply.json()
    for result in body.get("results", ()):
        del result["decision_id"]
    body["outputs"] = [each for each in body.get("outputs", ()) if each["name"] != "decision_id"]
    return body


def test_a_streamed_reply_is_what_was_logged_and_what_small_requests_get(
    client, model_path, frame, keeping
):
    records = as_records(frame[:ROWS])

    def ask(rows):
        body = {"model": model_path.stem, "records": records[rows]}
        return client.post("/predict", json=body | {"references": [*range(ROWS)][rows]})

    whole = ask(slice(None))
    assert "content-length" not in whole.headers
    parts = [without_ids(ask(slice(first, first + 50))) for first in range(0, ROWS, 50)]
    assert without_ids(whole)["results"] == [each for part in parts for each in part["results"]]
    last = whole.json()["results"][-1]
    logged = client.get(f"/decisions/{last['decision_id']}").json()
    assert (logged["reference"], logged["contributions"]) == (ROWS - 1, last["contributions"])


def test_streamed_tensors_agree_with_records(client, frame, keeping):
    records = as_records(frame[:ROWS])
    results = client.post("/predict", json={"model": "multiclass", "records": records}).json()
    results = results["results"]
    outputs = [{"name": "reasons"}, {"name": "prediction", "parameters": {"binary_data": True}}]
    body = {"inputs": tensors_of(records), "outputs": [*outputs, {"name": "score"}]}
    reply = client.post("/v2/models/multiclass/infer", json=body)
    length = int(reply.headers[JSON_LENGTH])
    reasons, prediction, score = json.loads(reply.content[:length])["outputs"]
    assert list(map(json.loads, reasons["data"])) == [each["reasons"] for each in results]
    assert score["shape"] == [ROWS, 3]
    assert score["data"] == [number for each in results for number in each["score"].values()]
    labels = [each["prediction"].encode() for each in results]
    packed = b"".join(len(label).to_bytes(4, "little") + label for label in labels)
    assert reply.content[length:] == packed
    assert prediction["parameters"] == {"binary_data_size": len(packed)}


def changed(body, path, value):
    body = json.loads(json.dumps(body))
    owner, path = body, [int(each) if each.isdigit() else each for each in path.split(".")]
    for step in path[:-1]:
        owner = owner[step]
    owner[path[-1]] = value
    return body


def outcome(reply):
    """Pydantic words a wrong type otherwise for parsed input, so the wording is left out."""
    if reply.is_success:
        return without_ids(reply)
    error = reply.json()["error"] if isinstance(reply.json()["error"], dict) else reply.json()
    return error["code"], [(each["record"], each["field"]) for each in error["details"]]


def test_a_body_read_in_pieces_has_the_outcome_of_one_read_at_once(client, records, monkeypatch):
    records = [each | {"INCOME ": 1, "unused": {"a": [1]}} for each in records]
    del records[1]["income"]
    predict = {"model": "binary", "records": records, "references": ["a", 1, "c"]}
    infer = {"id": "a", "inputs": tensors_of(records[:1]), "outputs": [{"name": "score"}]}
    fields = ["model", "explain", "other", "records", "references", "records.1", "references.1"]
    tensor = ["name", "shape", "datatype", "parameters", "data", "data.0"]
    places = {
        "/predict": [*fields, "records.1.debt", "records.1.Income"],
        "/v2/models/binary/infer": [
            *("id", "parameters", "inputs", "outputs", "inputs.1", "outputs.0"),
            *("outputs.0.parameters", *(f"inputs.1.{each}" for each in tensor)),
        ],
    }
    values = [None, True, 2.5, "income", [], [1], [1, 1], [[1]], [1, 1, 1, 1], {}, {"a": 1}]
    calls = [
        (path, changed(body, place, value))
        for path, body in zip(places, (predict, infer), strict=True)
        for place in places[path]
        for value in values
    ]
    at_once = [outcome(client.post(path, json=body)) for path, body in calls]
    assert sum(isinstance(each, dict) for each in at_once) > 20
    treat_as_large(monkeypatch)
    for (path, body), expected in zip(calls, at_once, strict=True):
        assert outcome(client.post(path, json=body)) == expected, body


def test_unused_fields_are_not_kept(model_folder, records):
    unused = {"history": [[{}]] * 50_000, **dict.fromkeys(map(str, range(5000)), 0)}
    body = bytearray(json.dumps({"records": [records[0] | unused]}).encode())
    models = [clearsum.load(model_folder / "binary.onnx")]
    (kept,) = asyncio.run(predict_request.read_predict_request(body, models, 1)).records
    assert kept == {name: records[0][name] for name in models[0].encoder.names}


def test_unused_tensors_and_repeated_outputs_are_not_kept(model_folder, records):
    spare = [
        {"name": f"x{each}", "shape": [1], "datatype": "FP64", "data": [1]} for each in range(3000)
    ]
    respelled = [each | {"name": "debt" + " " * count} for count, each in enumerate(spare[:300], 1)]
    inputs = [*spare, *respelled, *tensors_of(records)]
    body = bytearray(json.dumps({"inputs": inputs, "outputs": [{"name": "score"}] * 500}).encode())
    model = clearsum.load(model_folder / "binary.onnx")
    request, tensors = asyncio.run(infer_request.read_infer_request(body, [model], 10))
    kept = [each.name for each in tensors if not isinstance(each, infer_request.Unused)]
    assert set(model.features) < set(kept) and len(kept) < 120 and len(tensors) == len(inputs)
    assert len(set(map(id, request.outputs))) == 1


def test_a_request_is_charged_for_what_its_reply_takes(model_path, tmp_path, keeping):
    """This counts objects, and so does not depend on the machine."""
    model = clearsum.load(model_path)
    predictor = Predictor(None, Monitor(60, Tallies(tmp_path)))
    records = [dict.fromkeys(model.encoder.names)] * 1000  # Each missing value has a flag.
    asyncio.run(predictor.decide(Order(model, records[:1])))
    tracemalloc.start()
    try:
        sections = write_reply(asyncio.run(predictor.decide(Order(model, records))), True)
        assert sum(len(piece) for section in sections for piece in section) > 500_000
        assert tracemalloc.get_traced_memory()[1] < decided.bytes_needed(model, len(records))
    finally:
        tracemalloc.stop()


def test_an_error_does_not_repeat_a_long_name(client, records):
    reply = client.post("/predict", json={"model": "binary", "records": records, "x" * 10**6: 1})
    assert refusal(reply) == (422, "invalid_request") and len(reply.content) < 3000


def test_a_very_long_value_is_an_unseen_level_and_a_padded_one_is_found(client, records):
    regions = ["\ufdfa" * 10**6, "NORTH".ljust(10**6)]
    body = {"model": "binary", "records": [records[0] | {"region": each} for each in regions]}
    unseen = {"feature": "region", "kind": "unseen"}
    results = client.post("/predict", json=body).json()["results"]
    assert [unseen in each["flags"] for each in results] == [True, False]


def test_too_many_references_are_refused_before_each_is_looked_at(client, records):
    body = {"model": "binary", "records": records, "references": [None] * 100_000}
    reply = client.post("/predict", json=body)
    assert refusal(reply) == (422, "invalid_request")
    assert "100000 references for at most 10000 records" in reply.text


@pytest.mark.parametrize("status", [409, 503])
def test_a_refused_body_is_freed_with_no_help_from_the_collector(
    client, records, monkeypatch, status
):
    size, headers = 10**6, {"Idempotency-Key": "used up"} if status == 409 else {}
    small = {"model": "binary", "records": records}
    body = json.dumps(small | {"records": [records[0] | {"region": "x" * size}]}).encode()
    assert client.post("/predict", json=small, headers=headers).is_success
    if status == 503:
        monkeypatch.setattr(GroupCommitter, "problem", "the disk is full")
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(8):
            assert client.post("/predict", content=body, headers=headers).status_code == status
        assert tracemalloc.get_traced_memory()[0] < 3 * size
    finally:
        tracemalloc.stop()
        gc.enable()


@pytest.fixture
def held(monkeypatch):
    """What requests have asked to hold, in order."""
    sizes, hold = [], Place.hold
    monkeypatch.setattr(Place, "hold", lambda place, size: sizes.append(size) or hold(place, size))
    return sizes


def test_tensors_are_charged_for_while_their_reply_is_measured(client, records, held, monkeypatch):
    meanwhile, count_bytes = [], inference.count_bytes
    monkeypatch.setattr(
        inference, "count_bytes", lambda each: meanwhile.append(held[-1]) or count_bytes(each)
    )
    body = {"inputs": tensors_of(records), "parameters": {"binary_data_output": True}}
    assert client.post("/v2/models/binary/infer", json=body).is_success
    assert set(meanwhile) == {max(held)} and held[-1] < max(held)


def test_a_search_is_charged_for_its_page_before_it_reads_it(client, held, monkeypatch):
    meanwhile, find_page = [], live_log.find_page
    monkeypatch.setattr(
        live_log, "find_page", lambda *given: meanwhile.extend(held) or find_page(*given)
    )
    assert client.get("/decisions?limit=1000").is_success
    assert meanwhile == [PAGE_BYTES]
