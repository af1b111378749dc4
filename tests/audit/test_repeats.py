"""Claims: each slice of a request is logged once, whoever tries and whenever they are killed."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from pydantic_core import to_json

import clearsum
from clearsum_service.audit.payload import make_entries
from clearsum_service.audit.repeats import logged_batch
from clearsum_service.audit.stores.store import is_url, open_store
from clearsum_service.audit.writer import Append, ChainWriter
from clearsum_service.failures import Failure
from decision_logs import RECORD, append, blank_entry, claim_for, logged_ids, scored, tamper
from support import ROOT, app_in_process, import_path_with, refusal


def refusal_of(log, claim):
    with pytest.raises(Failure) as raised:
        asyncio.run(log.recall(claim))
    return raised.value.status, raised.value.code


@pytest.mark.parametrize("name", ["binary", "multiclass", "poisson", "regression"])
def test_another_worker_recalls_the_very_same_results(location, open_log, name):
    stored = ROOT / "tests/fixtures/format-2"
    model = clearsum.load(stored / f"{name}.onnx")
    records = json.loads((stored / f"{name}.json").read_text())["records"][-3:]
    batch, claim = scored(model, records, ["a", 7, None]), claim_for("key")
    first, second = open_log(location), open_log(location)
    assert asyncio.run(second.recall(claim)) is None
    assert asyncio.run(first.append(model.file, make_entries(model, batch), claim)) is True
    first.close()

    assert append(second, model, claim, records) is None
    recalled = asyncio.run(second.recall(claim))
    assert (recalled.file.id, recalled.model_name) == (model.id, model.name)
    again = logged_batch(model, recalled)
    assert to_json([again.explained, again.brief]) == to_json([batch.explained, batch.brief])
    assert logged_ids(location) == list(map(str, batch.ids))


def test_only_missing_slices_are_logged_and_never_another_body(location, open_log, model):
    first, second = open_log(location), open_log(location)
    ids = append(first, model, claim_for("key", first=0))
    for place in (0, 1):
        assert append(second, model, claim_for("key", "other", place)) is None
        assert refusal_of(second, claim_for("key", "other", place)) == (409, "idempotency_conflict")
    assert asyncio.run(second.recall(claim_for("key", first=1))) is None
    ids += append(second, model, claim_for("key", first=1))
    ids += append(second, model, claim_for("another key"))
    assert logged_ids(location) == ids


def test_copies_in_one_commit_are_logged_once(location):
    claims = [claim_for(1), claim_for(1), None, claim_for(1, "other", 5), claim_for(1, first=5)]
    with closing(ChainWriter(open_store(location), {})) as writer:
        outcomes = writer.commit([Append([blank_entry()], each) for each in claims])
    assert outcomes == [True, False, True, False, True]
    assert len(logged_ids(location)) == 3


def test_copies_that_arrive_together_at_three_workers(location, open_log, model):
    logs = [open_log(location) for _ in range(3)]
    with ThreadPoolExecutor(12) as threads:
        copies = [
            [threads.submit(append, log, model, claim_for(key)) for log in logs * 2]
            for key in range(40)
        ]
    winners = [[each.result() for each in same if each.result()] for same in copies]
    assert [len(each) for each in winners] == [1] * 40
    assert sorted(logged_ids(location)) == sorted(each[0][0] for each in winners)


def test_a_purge_erases_the_digest_and_a_repeat_is_refused(location, open_log, model, audit):
    first, second = open_log(location), open_log(location)
    append(first, model, claim_for("key"), [RECORD] * 2, ["kept", "erased"])
    append(second, model, claim_for("key", first=2), references=["kept"])
    append(second, model, claim_for("untouched", "its body"), references=["kept"])
    assert "Erased 1" in audit("purge", "--reference=erased")[1]

    for claim in (claim_for("key"), claim_for("key", first=3), claim_for("key", "other")):
        assert append(first, model, claim) is None
        assert refusal_of(first, claim) == (410, "decision_purged")
    kept = claim_for("untouched", "its body")
    assert asyncio.run(first.recall(kept))
    bodies = set()
    for database in open_store(location).open_all():
        with closing(database):
            bodies |= {body for (body,) in database.query("SELECT body FROM clearsum_claims")}
    assert bodies == {None, kept.body}
    if not is_url(location):
        on_disk = subprocess.check_output(["cat", *Path(location).glob("writer-*")])
        assert claim_for("key").body not in on_disk and kept.body in on_disk
    assert audit("verify")[0] == 0


@pytest.mark.parametrize(("payload", "status"), [(None, 410), (b"other", 503)])
def test_a_decision_erased_or_edited_by_other_means(location, open_log, model, payload, status):
    log = open_log(location)
    append(log, model, claim_for("key"))
    tamper(location, ("UPDATE clearsum_records SET payload = ?", payload))
    assert refusal_of(log, claim_for("key"))[0] == status
    assert append(log, model, claim_for("key")) is None


KILLED_WRITER = """
import os, sys
from clearsum_service.audit.stores.store import open_store
from clearsum_service.audit.writer import Append, ChainWriter
from decision_logs import blank_entry, claim_for

writer = ChainWriter(open_store(sys.argv[1]), {})
writer.commit([Append([blank_entry()], claim_for("committed"))])
insert = writer._database.insert

def insert_and_die(table, rows):
    insert(table, rows)
    if table == "clearsum_claims":
        os.kill(os.getpid(), 9)

writer._database.insert = insert_and_die
writer.commit([Append([blank_entry()], claim_for("cut short"))])
"""


def test_a_writer_killed_with_a_key_in_hand(location, open_log, model):
    log = open_log(location)
    environment = os.environ | {"PYTHONPATH": import_path_with(ROOT / "tests")}
    killed = subprocess.run([sys.executable, "-c", KILLED_WRITER, location], env=environment)
    assert killed.returncode == -signal.SIGKILL
    assert append(log, model, claim_for("committed")) is None
    assert append(log, model, claim_for("cut short"))
    assert len(logged_ids(location)) == 2


def test_a_commit_that_only_recovery_would_find_is_not_doubled(tmp_path):
    """A kill as SQLite syncs leaves the commit in the write-ahead log, but not in its index."""
    killed, other = (ChainWriter(open_store(str(tmp_path)), {}) for _ in range(2))
    killed.append([])
    other.commit([Append([blank_entry()], claim_for("opens the first file"))])
    # Other processes touch the files, since closing one here would drop SQLite's locks on it.
    index = tmp_path / "writer-1.sqlite-shm"
    before = subprocess.check_output(["cat", index])
    killed.commit([Append([blank_entry()], claim_for("key"))])
    subprocess.run(["dd", f"of={index}", "conv=notrunc", "status=none"], input=before, check=True)
    (tmp_path / "writer-1.unsettled").touch()

    assert other.commit([Append([blank_entry()], claim_for("key"))]) == [True]
    restarted = tmp_path / "restarted"
    restarted.mkdir()
    files = [*tmp_path.glob("*.sqlite"), *tmp_path.glob("*-wal")]
    subprocess.run(["cp", *files, restarted], check=True)
    assert len(logged_ids(restarted)) == 2
    killed.close()
    other.close()


def test_stored_claims_still_answer_their_repeats(tmp_path):
    stored = ROOT / "tests/fixtures/log-1-claims"
    copy = shutil.copytree(stored, tmp_path / "log")
    before = logged_ids(copy)
    with app_in_process(ROOT / "tests/fixtures/format-2", audit=str(copy)) as client:
        for repeat in json.loads((stored / "repeats.json").read_text()):
            reply = client.post("/predict", content=repeat["body"], headers=repeat["headers"])
            if repeat["ids"] is None:
                assert refusal(reply) == (410, "decision_purged")
            else:
                assert [each["decision_id"] for each in reply.json()["results"]] == repeat["ids"]
    assert logged_ids(copy) == before


def test_a_log_from_before_claims_gains_them_and_stays_whole(location, open_log, model, audit):
    """Its first writer is still running the last release, so on SQLite its file stays as it is."""
    with closing(ChainWriter(open_store(location), {model.id: model.file})) as older:
        older.append(make_entries(model, scored(model, references=["old"])))
        tamper(location, ("DROP TABLE clearsum_claims",))
        assert "Erased 1" in audit("purge", "--reference=old")[1]
        log = open_log(location)
        assert append(log, model, claim_for("key")) and not append(log, model, claim_for("key"))
        older.append(make_entries(model, scored(model)))
        assert asyncio.run(log.recall(claim_for("key")))
    assert "0 faults; 2 decisions intact, 1 purged" in audit("verify")[1]
