"""POST /outcomes. tests/audit has what it shares with the command."""

import uuid

import pytest

from clearsum_service.audit.stores.database import LogError
from clearsum_service.audit.stores.sqlite import SqliteStore
from decision_logs import RECORD
from support import app_in_process, refusal

RIGHTS = {"app": ["predict", "decisions"], "collections": ["outcomes"]}


@pytest.fixture(scope="module")
def app(model_folder, tmp_path_factory):
    keys = tmp_path_factory.mktemp("keys") / "keys.toml"
    tables = (f'[{name}]\nkey = "{name:-<16}"\nrights = {own}\n' for name, own in RIGHTS.items())
    keys.write_text("".join(tables))
    with app_in_process(model_folder, keys=keys, max_records=3000) as client:
        client.auth = ("", f"{'app':-<16}")
        yield client


def decide(app, references, model="binary"):
    body = {"model": model, "records": [RECORD] * len(references), "references": references}
    return [each["decision_id"] for each in app.post("/predict", json=body).json()["results"]]


def send(app, *outcomes, **fields):
    return app.post(
        "/outcomes", json={"outcomes": outcomes, **fields}, auth=("", f"{'collections':-<16}")
    )


def outcome(app, own):
    return app.get(f"/decisions/{own}").json().get("outcome")


def test_outcomes_are_recorded_corrected_withdrawn_and_shown(app):
    (first, second), (amount,) = decide(app, ["a", 41]), decide(app, ["b"], "regression")
    stray = str(uuid.uuid4())
    report = send(
        app,
        {"decision_id": first, "outcome": "YES"},
        {"reference": "41", "outcome": "no"},
        {"decision_id": stray, "outcome": "no"},
        {"reference": "b", "outcome": 0.1 + 0.2},
    ).json()
    assert (report["recorded"], report["unknown"]) == (3, 1)
    assert report["unmatched"] == [
        {"record": 2, "decision_id": stray, "reference": None, "why": "unknown"}
    ]
    assert [outcome(app, each) for each in (first, second, amount)] == ["yes", "No", 0.1 + 0.2]
    report = send(app, {"reference": "a", "outcome": "no"}, {"reference": 41, "withdraw": True})
    assert report.json().items() >= {"recorded": 2, "corrected": 1, "withdrawn": 1}.items()
    (found,) = app.get("/decisions?reference=a").json()["decisions"]
    assert found == app.get(f"/decisions/{first}").json()
    history = [(each["outcome"], each["caller"]) for each in found["outcome_history"]]
    assert history == [("yes", "collections"), ("No", "collections")]
    assert "(withdrawn)" in app.get(f"/decision?id={second}").text


def test_it_is_a_right_of_its_own(app):
    assert refusal(app.post("/outcomes", json={})) == (403, "missing_right")
    assert app.get("/decisions", auth=("", f"{'collections':-<16}")).status_code == 403


@pytest.mark.parametrize(
    ("model", "bad", "code", "message"),
    [
        ("binary", {"outcome": "maybe"}, "invalid_record", "are 'No', 'yes'"),
        ("binary", {"outcome": ""}, "invalid_record", "record 1, field 'outcome'"),
        ("regression", {"outcome": "12"}, "invalid_record", "'12' is not a JSON number"),
        ("regression", {"outcome": 10**400}, "invalid_record", "record 1"),
        ("binary", {"outcome": None}, "invalid_request", "withdraw"),
        ("binary", {"outcome": "no", "withdraw": True}, "invalid_request", "withdraw"),
        ("binary", {"outcome": "no", "reference": "x"}, "invalid_request", "either decision_id"),
        ("binary", {"outcome": ["no"]}, "invalid_request", "outcomes.1.outcome"),
        ("binary", {"approved": "no"}, "invalid_request", "outcomes.1.approved"),
    ],
)
def test_one_bad_outcome_stops_them_all(app, model, bad, code, message):
    (good,), (other,) = decide(app, ["good"]), decide(app, ["bad"], model)
    reply = send(app, {"decision_id": good, "outcome": "yes"}, {"decision_id": other, **bad})
    assert refusal(reply) == (422, code) and message in reply.json()["error"]["message"]
    assert outcome(app, good) is None


def test_a_large_request_and_the_limit_on_its_decisions(app):
    ids = decide(app, [f"pair-{row // 2}" for row in range(3000)])
    sent = [{"decision_id": each, "outcome": "yes"} for each in ids]
    assert refusal(send(app, *sent, sent[0])) == (422, "too_many_records")
    clash = send(app, *sent[:-1], sent[0] | {"outcome": "no"})
    assert "record 2999, field 'outcome': record 0 gives" in clash.json()["error"]["message"]
    assert send(app, *sent).json()["recorded"] == 3000
    pairs = [{"reference": f"pair-{row}", "outcome": "no"} for row in range(1500)]
    assert send(app, *pairs).json()["ambiguous"] == 1500
    assert refusal(send(app, *pairs, pairs[0], several="all")) == (422, "too_many_records")
    assert send(app, *pairs, several="all").json()["corrected"] == 3000


def test_a_store_that_fails_gives_503_and_decisions_go_on(app, monkeypatch):
    def fail(_):
        raise LogError("no room")

    (own,) = decide(app, ["c"])
    monkeypatch.setattr(SqliteStore, "check_room", fail)
    assert refusal(send(app, {"decision_id": own, "outcome": "no"})) == (503, "log_unavailable")
    assert decide(app, ["d"]) and outcome(app, own) is None


def test_the_route_is_described_and_needs_a_log(app, model_folder):
    body = app.get("/docs.json").json()["paths"]["/outcomes"]["post"]["requestBody"]
    content = body["content"]["application/json"]
    assert "decision_id" in content["schema"]["properties"]["outcomes"]["items"]["properties"]
    assert send(app, *content["example"]["outcomes"]).status_code == 200
    with app_in_process(model_folder / "binary.onnx", audit="off") as client:
        assert refusal(client.post("/outcomes", json=content["example"]))[0] == 404
