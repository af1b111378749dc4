"""GET /decisions, and reading the log in pages, on both stores."""

import json
import shutil
import tracemalloc
from contextlib import closing
from datetime import timedelta
from itertools import product

import pytest

import clearsum
from clearsum_service.audit import chain, listing, replay, search
from clearsum_service.audit.payload import make_entries
from clearsum_service.audit.reader import EPOCH
from clearsum_service.audit.stores.store import open_store
from clearsum_service.audit.writer import ChainWriter
from clearsum_service.budget import Place
from decision_logs import RECORD, append, scored
from support import app_in_process, refusal


@pytest.fixture
def client(location, model_folder):
    with app_in_process(model_folder, audit=location) as running:
        yield running


def pages(client, **asked):
    while True:
        reply = client.get("/decisions", params=asked)
        assert reply.is_success, reply.text
        yield reply.json()["decisions"]
        if reply.json()["next"] is None:
            return
        asked["cursor"] = reply.json()["next"]


def found(client, **asked):
    return [each for page in pages(client, **asked) for each in page]


def predict(client, count, model="binary", **fields):
    reply = client.post("/predict", json={"records": [RECORD] * count, "model": model, **fields})
    return [each["decision_id"] for each in reply.json()["results"]]


def test_pages_agree_with_a_plain_filter(client, location, model_folder, audit, monkeypatch):
    """Three chains overlap, and many of their rows share a time."""
    models = [clearsum.load(model_folder / f"{name}.onnx") for name in ("binary", "regression")]
    writers = [ChainWriter(open_store(location), {m.id: m.file for m in models}) for _ in range(3)]
    with monkeypatch.context() as patch:
        for turn in range(12):
            patch.setattr(chain.time, "time_ns", lambda turn=turn: turn // 4 * 10**9)
            model, writer = models[turn % 5 == 0], writers[turn % (2 if turn < 6 else 3)]
            # A reference may read like the name of another model.
            batch = scored(model, [RECORD] * 2, [7 if turn % 2 else "7", f',"regression",[{turn}'])
            writer.append(make_entries(model, batch))
    for writer in writers:
        writer.close()
    assert "Erased 1" in audit("purge", '--reference=,"regression",[5')[1]
    everything = [json.loads(line) for line in audit("export")[1].splitlines()]
    assert len({each["decision_id"] for each in everything}) == 24
    assert everything == sorted(everything, key=lambda each: each["time"])
    assert everything[0] == client.get(f"/decisions/{everything[0]['decision_id']}").json()

    monkeypatch.setattr(listing, "PAGE_ROWS", 3)
    monkeypatch.setattr(listing, "WINDOW_ROWS", 4)
    one, two = (f"{EPOCH + timedelta(seconds=each):%Y-%m-%dT%H:%M:%S}" for each in (1, 2))
    by_time = [{}, {"since": one}, {"since": one, "until": two}]
    by_model = [{}, {"model": "regression"}, {"model": models[1].id[:8].upper()}]
    tests = {
        "since": lambda each, text: each["time"] >= text,
        "until": lambda each, text: each["time"] < text,
        "reference": lambda each, text: str(each.get("reference")) == text,
        "model": lambda each, text: text in (each["model"].get("name"), each["model"]["id"][:8]),
    }
    for times, model, reference in product(by_time, by_model, [{}, {"reference": "7"}]):
        asked = times | model | reference
        lowered = {name: text.lower() if name == "model" else text for name, text in asked.items()}
        expected = [
            each for each in everything if all(tests[n](each, t) for n, t in lowered.items())
        ]
        assert expected and found(client, limit=5, **asked) == expected, asked
    assert [len(each) for each in pages(client, limit=12)] == [12, 12]
    assert found(client, reference="none") == found(client, model="retired") == []
    assert found(client, since="1970-01-01T01:00:01+01:00") == found(client, since=one)

    monkeypatch.setattr(search, "SEARCH_SECONDS", 0)  # Every page is cut short after one step.
    short = list(pages(client, model="regression"))
    expected = [each for each in everything if each["model"].get("name") == "regression"]
    assert [] in short and [each for page in short for each in page] == expected


def test_paging_ends_and_is_stable_while_decisions_arrive(client, location, open_log, model):
    other_worker = open_log(location)
    before = predict(client, 4) + append(other_worker, model, records=[RECORD] * 3)
    seen = []
    for page in pages(client, limit=2):
        seen += [each["decision_id"] for each in page]
        predict(client, 3)
        append(other_worker, model)
    assert seen == before


def test_a_name_finds_every_version_of_the_model(location, model_folder, tmp_path):
    ids = []
    for version in ("binary", "regression"):
        served = shutil.copy(model_folder / f"{version}.onnx", tmp_path / "credit.onnx")
        with app_in_process(served, audit=location) as client:
            ids += predict(client, 1, "credit")
            assert [each["decision_id"] for each in found(client, model="credit")] == ids


def test_bad_and_ambiguous_searches_are_refused(model_folder):
    with app_in_process(model_folder) as client:
        predict(client, 2, references=["a", "a"])
        page = client.get("/decisions?reference=a&limit=1").json()
        cursor, model = page["next"], page["decisions"][0]["model"]["id"]
        assert client.get(f"/decisions?reference=a&limit=9&cursor={cursor}").is_success
        for query, field in {
            "refrence=a": "refrence",
            "reference=a&reference=b": "reference",
            "since=01/02/2026": "since",
            "until=": "until",
            "until=2026-01-31T09:30+01:00": "until",
            "since=2026-02-01&until=2026-01-01": "since",
            "limit=0": "limit",
            "limit=1001": "limit",
            "model=": "model",
            f"model={model[:3]}": "model",
            "cursor=%C3%A9": "cursor",
            "cursor=": "cursor",
            f"cursor={cursor}": "cursor",
            f"reference=b&cursor={cursor}": "cursor",
            f"reference=a&cursor={cursor[:-4]}": "cursor",
        }.items():
            reply = client.get(f"/decisions?{query}")
            assert refusal(reply) == (422, "invalid_request"), query
            assert reply.json()["error"]["details"][0]["field"] == field
        for query in ("model=%00'", "reference=%00'--", "since=9999-12-31T23:59-23:00"):
            assert client.get(f"/decisions?{query}").json() == {"decisions": [], "next": None}
        described = client.get("/docs.json").json()["paths"]["/decisions"]["get"]["parameters"]
        assert len(described) == 6
    with app_in_process(model_folder, audit="off") as client:
        assert refusal(client.get("/decisions")) == (404, "unknown_decision")


def test_large_values_are_read_a_few_at_a_time(
    client, location, model, audit, tmp_path, monkeypatch
):
    count, size = 100, 200_000
    large = RECORD | {"region": "x" * size}
    with closing(ChainWriter(open_store(location), {model.id: model.file})) as writer:
        batch = scored(model, [large] * count, ["same"] * count)
        writer.append(make_entries(model, batch))
    monkeypatch.setattr(replay, "BYTES_AT_ONCE", 2 * size)
    monkeypatch.setattr(search, "PAGE_BYTES", 2 * size)
    held, hold = [], Place.hold
    monkeypatch.setattr(Place, "hold", lambda place, size: held.append(size) or hold(place, size))

    def first_page(**asked):
        page = client.get("/decisions", params=asked).json()
        return page["next"] and page["decisions"][0]["received"] == large and held.pop() > size

    for name, action in {
        "verify": lambda: f"{count} decisions intact" in audit("verify")[1],
        "replay": lambda: f"{count} the same bit" in audit("replay", "--reference=same")[1],
        "export": lambda: f"{count} dec" in audit("export", "--out", tmp_path / "all.jsonl")[1],
        "search": lambda: first_page(model="binary") and first_page(reference="same"),
        "show": lambda: client.get(f"/decisions/{batch.ids[0]}").is_success and held.pop() > size,
        "purge": lambda: f"Erased {count}" in audit("purge", "--reference=same")[1],
    }.items():
        tracemalloc.start()
        try:
            assert action(), name
            assert tracemalloc.get_traced_memory()[1] < count * size / 3, name
        finally:
            tracemalloc.stop()
