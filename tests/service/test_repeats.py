"""With an Idempotency-Key, a repeat gets the first reply and logs nothing."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from clearsum_service.audit.live_log import DecisionLog
from clearsum_service.deciding import decided
from support import app_in_process, as_records, refusal, tensors_of


def post(client, body, key="first", path="/predict", **headers):
    return client.post(path, json=body, headers={"Idempotency-Key": key, **headers})


@pytest.fixture
def audit(tmp_path):
    return str(tmp_path / "audit")


@pytest.fixture
def logged_ids(cli, audit):
    def read():
        lines = cli("audit", "export", f"--audit={audit}")[1].splitlines()
        return sorted(json.loads(line)["decision_id"] for line in lines)

    return read


def ids_in(reply):
    return sorted(each["decision_id"] for each in reply.json()["results"])


@pytest.mark.parametrize("rows", [1, 450])
def test_a_repeat_gets_the_same_bytes_after_a_restart(model_path, frame, audit, logged_ids, rows):
    body = {"records": as_records(frame[:rows]), "references": list(range(rows))}
    replies = []
    for _ in range(2):
        with app_in_process(model_path, audit=audit) as client:
            replies += [post(client, body), post(client, body)]
    assert len({each.content for each in replies}) == 1
    assert logged_ids() == ids_in(replies[0])


def test_a_repeat_of_tensors_gets_the_same_bytes(client, records):
    body = {"inputs": tensors_of(records), "parameters": {"binary_data_output": True}}
    first, again = (post(client, body, "tensors", "/v2/models/binary/infer") for _ in range(2))
    assert first.is_success and first.content == again.content
    other = post(client, body, "tensors", "/v2/models/regression/infer")
    assert (other.status_code, other.json()["code"]) == (409, "idempotency_conflict")


def test_the_same_key_with_another_body_is_a_conflict(model_folder, records, audit, logged_ids):
    with app_in_process(model_folder, audit=audit) as client:
        body = {"model": "binary", "records": records}
        first = post(client, body)
        for change in ({"records": records[:1]}, {"model": "regression"}, {"records": [{}]}):
            assert refusal(post(client, body | change)) == (409, "idempotency_conflict")
        assert logged_ids() == ids_in(first)
        assert ids_in(post(client, body, "second")) != ids_in(first)


def test_a_refused_request_leaves_its_key_free(client, records):
    body = {"model": "binary", "records": records}
    assert refusal(post(client, body | {"records": [{}]}, "refused")) == (422, "invalid_record")
    assert post(client, body, "refused").is_success


def test_each_caller_has_keys_of_their_own(guarded, records):
    body = {"model": "binary", "records": records}
    other = post(guarded, body, "shared", Authorization="Bearer other-0123456789abcd")
    assert ids_in(post(guarded, body, "shared")) != ids_in(other)


def test_without_a_key_or_a_log_each_request_is_decided(client, model_folder, records):
    body = {"model": "binary", "records": records}
    assert ids_in(post(client, body, "")) != ids_in(post(client, body, ""))
    with app_in_process(model_folder, audit="off") as unlogged:
        assert ids_in(post(unlogged, body)) != ids_in(post(unlogged, body))


@pytest.mark.parametrize("change", ["other curves", "other features", "renamed", "a second model"])
@pytest.mark.parametrize("padding", [0, 2**18], ids=["small", "large"])
def test_a_repeat_gets_the_first_reply_whatever_is_served_now(
    model_folder, claims_path, records, tmp_path, audit, logged_ids, change, padding
):
    folder, body = tmp_path / "models", {"records": [records[0] | {"note": " " * padding}]}
    folder.mkdir()
    served = shutil.copy(model_folder / "binary.onnx", folder / "loans.onnx")
    with app_in_process(folder, audit=audit) as client:
        first = post(client, body)
    {
        "other curves": lambda: shutil.copy(model_folder / "regression.onnx", served),
        "other features": lambda: shutil.copy(claims_path, served),
        "renamed": lambda: served.rename(folder / "credit.onnx"),
        "a second model": lambda: shutil.copy(claims_path, folder),
    }[change]()
    with app_in_process(folder, audit=audit) as client:
        assert post(client, body).content == first.content
    assert logged_ids() == ids_in(first)


def test_a_request_cut_off_half_way_is_finished_by_its_repeat(
    model_folder, frame, tmp_path, audit, logged_ids, monkeypatch
):
    served = shutil.copy(model_folder / "binary.onnx", tmp_path / "loans.onnx")
    body, append = {"records": as_records(frame[:450])}, DecisionLog.append

    async def fail_after_the_first_slice(log, file, entries, claim):
        if claim.first:
            raise MemoryError
        return await append(log, file, entries, claim)

    with monkeypatch.context() as patch, app_in_process(served, audit=audit) as client:
        patch.setattr(DecisionLog, "append", fail_after_the_first_slice)
        assert post(client, body).status_code == 500
        first_model = client.get("/models").json()["models"][0]
    assert 0 < len(before := logged_ids()) < 450

    shutil.copy(model_folder / "regression.onnx", served)
    monkeypatch.setattr(decided, "MOST_SLICE_ROWS", 70)  # As another release might have it.
    with app_in_process(served, audit=audit) as client:
        reply = post(client, body)
    assert reply.json()["model"] == first_model and len(ids_in(reply)) == 450
    assert logged_ids() == ids_in(reply) and set(before) < set(ids_in(reply))


def test_a_purged_decision_is_neither_given_again_nor_made_again(
    model_folder, records, audit, logged_ids, cli
):
    body = {"model": "binary", "records": records[:1], "references": ["applicant"]}
    with app_in_process(model_folder, audit=audit) as client:
        first = post(client, body)
        assert cli("audit", "purge", "--reference=applicant", f"--audit={audit}")[0] == 0
        assert refusal(post(client, body)) == (410, "decision_purged")
    assert set(logged_ids()) <= set(ids_in(first))


def test_copies_that_arrive_together_at_two_workers_make_one_decision(real_client, frame):
    def send(key, rows):
        with httpx.Client(base_url=real_client.base_url, trust_env=False, timeout=60) as own:
            body = {"model": "binary", "records": as_records(frame[:rows])}
            return post(own, body | {"references": [key] * rows}, key).raise_for_status().content

    with ThreadPoolExecutor(6) as pool:
        for key, rows in {"together-1": 1, "together-2": 3, "together-3": 250}.items():
            assert len(set(pool.map(send, [key] * 6, [rows] * 6))) == 1
