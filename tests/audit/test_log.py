"""The log and its commands, on both stores."""

import json
import shutil
import subprocess
import threading
import uuid
from pathlib import Path

import numpy as np
import pytest

from clearsum_service.audit import payload, reader
from clearsum_service.audit.committer import GroupCommitter
from clearsum_service.audit.stores.database import SCHEMA_VERSION
from clearsum_service.audit.stores.store import is_url, open_store
from clearsum_service.audit.writer import ChainWriter
from decision_logs import blank_entry, tamper
from support import ROOT, as_records, free_port


def exported(audit, *flags):
    return [json.loads(line) for line in audit("export", *flags)[1].splitlines()]


@pytest.mark.parametrize("model", ["binary", "multiclass", "regression"])
def test_a_record_holds_the_whole_decision_and_no_unused_field(audit, decide, model):
    used = {"INCOME": 1e9, "debt": None, "months": -9, "region": " North", "owner": "true"}
    (result,) = decide(
        [used | {"surname": "Example"}], model, references=["x\0'; --"], explain=True
    )
    shown = json.loads(audit("show", result["decision_id"])[1])
    assert shown.items() >= {key: result[key] for key in result.keys() - {"attributions"}}.items()
    assert shown["received"] == used
    assert shown["interpreted"] == {
        "income": 1e9,
        "debt": None,
        "months": -9,
        "region": "north",
        "owner": 1,
    }
    assert (shown["caller"], shown["model"]["name"], shown["time"][-1]) == ("tester", model, "Z")
    assert shown["software"]["provider"] == "CPUExecutionProvider"
    assert audit("replay")[1].startswith("1 the same bit for bit")


def test_selections(audit, decide, results, frame, tmp_path):
    later = decide(as_records(frame[:2]), "regression", references=[7, 8])
    everything = exported(audit)
    assert [each["decision_id"] for each in everything] == [
        each["decision_id"] for each in results + later
    ]
    moment = everything[10]["time"]
    assert exported(audit, "--since", moment) == everything[10:]
    assert exported(audit, "--until", moment, "--since", "2020-01-01") == everything[:10]
    assert exported(audit, "--model", everything[10]["model"]["id"]) == everything[10:]
    assert exported(audit, "--reference", "case-1") == [everything[1], everything[6]]
    assert json.loads(audit("show", "--reference", "7")[1]) == everything[10]
    assert "12 decisions" in audit("export", "--out", tmp_path / "all.jsonl")[1]
    assert audit("replay", "--since", moment)[1].startswith("2 the same")
    for arguments in (
        ["show", uuid.uuid4()],
        ["replay", "--reference=none"],
        ["export", "--since=01/02/2026"],
        ["purge"],
    ):
        assert audit(*arguments)[0] == 2


RECORDS = "clearsum_records"


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        (
            [(f"UPDATE {RECORDS} SET payload = ? WHERE sequence = 3", b"other")],
            "record 3: its contents",
        ),
        (
            [(f"UPDATE {RECORDS} SET time = time + 1 WHERE sequence = 3",)],
            "record 3: it was edited",
        ),
        (
            [(f"UPDATE {RECORDS} SET model = 'other' WHERE sequence = 10",)],
            "record 10: it was edited",
        ),
        ([(f"UPDATE {RECORDS} SET reference_key = NULL WHERE sequence = 3",)], "its reference"),
        ([(f"UPDATE {RECORDS} SET payload = NULL WHERE sequence = 3",)], "by no purge on record"),
        ([(f"DELETE FROM {RECORDS} WHERE sequence = 4",)], "from 4 on, were removed"),
        ([(f"DELETE FROM {RECORDS} WHERE sequence = 1",)], "from 1 on, were removed"),
        (
            [
                (f"UPDATE {RECORDS} SET sequence = ? WHERE sequence = ?", *each)
                for each in ((99, 2), (2, 3), (3, 99))
            ],
            "record 2: it was edited or moved",
        ),
        ([("UPDATE clearsum_models SET content = ?", b"other")], "no intact, readable copy"),
    ],
)
def test_verify_finds_tampering(audit, location, results, statements, message):
    assert audit("verify")[0] == 0
    tamper(location, *statements)
    status, output, _ = audit("verify")
    assert (status, message in output) == (1, True)


@pytest.mark.parametrize("kept", [0, 7])
def test_only_saved_heads_show_that_the_end_was_cut(
    audit, location, results, decide, frame, tmp_path, kept
):
    heads = tmp_path / "heads.txt"
    heads.write_text(audit("verify")[1])
    decide(as_records(frame[:1]))
    assert audit("verify", "--heads", heads)[0] == 0
    decide.stop()  # A writer that still ran would notice.
    tamper(location, (f"DELETE FROM {RECORDS} WHERE sequence > ?", kept))
    assert audit("verify")[0] == 0
    assert audit("verify", "--heads", heads)[0] == 1
    heads.write_text("not the heads")
    assert audit("verify", "--heads", heads)[0] == 2


@pytest.mark.parametrize(
    ("runtime", "error", "status", "line"),
    [
        (None, 1e-15, 1, "1 different"),
        ("0.1", 1e-15, 0, "1 the same to 1e-12"),
        ("0.1", 1e-9, 1, "1 different"),
    ],
)
def test_replay_is_exact_on_the_same_runtime(
    audit, decide, frame, monkeypatch, runtime, error, status, line
):
    honest, software = payload.numbers_of, payload.software("CPUExecutionProvider")
    with monkeypatch.context() as patch:
        patch.setattr(
            payload,
            "numbers_of",
            lambda result: (
                honest(result) * np.where(np.arange(honest(result).size) >= 6, 1 + error, 1)
            ),
        )
        patch.setattr(
            payload,
            "software",
            lambda _: software._replace(onnxruntime=runtime or software.onnxruntime),
        )
        decide(as_records(frame[:1]))
    result = audit("replay")
    assert (result[0], line in result[1]) == (status, True)


@pytest.mark.parametrize(
    ("field", "change"),
    [
        ("reasons", lambda told: told[::-1]),
        ("reasons", lambda told: told[:-1]),
        ("reasons", lambda told: [(name, "other words", impact) for name, _, impact in told]),
        ("reasons", lambda told: [(name, text, impact * 1.001) for name, text, impact in told]),
        ("points", lambda _: 600),
        ("flags", lambda told: [0] * len(told)),
        ("probability", lambda told: told * 1.001),
        ("prediction", lambda _: "other"),
    ],
)
def test_replay_compares_all_that_the_caller_was_told(audit, decide, monkeypatch, field, change):
    honest = payload.answers_of

    def by_another_rule(*arguments):
        answers = honest(*arguments)
        return answers | {field: change(answers[field])}

    with monkeypatch.context() as patch:
        patch.setattr(payload, "answers_of", by_another_rule)
        (result,) = decide([{"income": 9, "debt": -3, "months": -9, "region": "x", "owner": True}])
    assert len(result["reasons"]) > 1 and result["flags"]
    status, output, _ = audit("replay")
    assert status == 1 and f"the score is the same, but not the {field}\n" in output


def test_replay_names_a_damaged_record_and_goes_on(audit, location, results):
    tamper(location, (f"UPDATE {RECORDS} SET payload = ? WHERE sequence = 3", b"other"))
    status, output, _ = audit("replay")
    assert (status, results[2]["decision_id"] in output, "9 the same bit" in output) == (
        1,
        True,
        True,
    )
    assert audit("show", results[2]["decision_id"])[0] == 2


def test_a_purge_erases_the_data_and_leaves_the_chain_whole(
    audit, location, results, decide, frame, tmp_path
):
    heads = tmp_path / "heads.txt"
    heads.write_text(audit("verify")[1])
    assert "Would erase 2" in audit("purge", "--reference=case-1", "--dry-run")[1]
    assert "Erased 2" in audit("purge", "--reference=case-1")[1]
    assert audit("show", "--reference=case-1")[0] == 2
    assert set(json.loads(audit("show", results[1]["decision_id"])[1])) == {
        "decision_id",
        "time",
        "model",
        "purged",
    }
    if not is_url(location):
        # Closing the files in this process would drop SQLite's locks on them.
        on_disk = subprocess.check_output(["cat", *Path(location).iterdir()])
        assert b"case-1" not in on_disk and b"case-2" in on_disk

    assert "Erased 0" in audit("purge", "--older-than=1")[1]
    decide(as_records(frame[:1]))
    assert "Erased 8" in audit("purge", "--before", exported(audit)[-1]["time"])[1]
    status, output, _ = audit("verify", "--heads", heads)
    assert (status, "1 decision intact, 10 purged" in output) == (0, True)
    assert "10 purged" in audit("replay")[1]


def test_a_newer_schema_and_an_absent_log_are_refused(audit, cli, location, model_folder):
    assert "no decision log" in audit("verify")[2]
    writer = ChainWriter(open_store(location), {})
    writer.append([])
    writer.close()
    tamper(location, ("UPDATE clearsum_schema SET version = 99",))
    for status, _, error in (
        audit("verify"),
        cli("serve", model_folder, "--audit", location, "--port", free_port()),
    ):
        assert (status, "schema version 99" in error, "unused" in error) == (2, True, False)


def test_requests_that_arrive_during_a_commit_share_the_next(location):
    sizes, is_writing, may_finish = [], threading.Event(), threading.Event()

    class Held(ChainWriter):
        def commit(self, appends):
            if appends:
                sizes.append(len(appends))
                is_writing.set()
                may_finish.wait()
            return super().commit(appends)

    committer = GroupCommitter(Held(open_store(location), {}))
    futures = [committer.submit([blank_entry()])]
    is_writing.wait()
    futures += [committer.submit([blank_entry()]) for _ in range(5)]
    assert not any(each.done() for each in futures)
    may_finish.set()
    assert [each.result(30) for each in futures] == [True] * 6
    assert sizes == [1, 5]
    committer.close()


def test_each_writer_has_a_file_and_restarts_reuse_them(tmp_path):
    for _ in range(2):
        writers = [ChainWriter(open_store(str(tmp_path)), {}) for _ in range(2)]
        for writer in writers:
            writer.append([blank_entry()])
        for writer in writers:
            writer.close()
    with reader.LogReader(open_store(str(tmp_path))) as log:
        assert [[row.sequence for row in each.rows("TRUE")] for each in log.databases] == [
            [1, 2]
        ] * 2


@pytest.mark.parametrize("version", [*range(1, SCHEMA_VERSION + 1), "1-claims", "1-outcomes"])
def test_stored_logs_of_every_version_open_whole(cli, tmp_path, version):
    stored = ROOT / "tests" / "fixtures" / f"log-{version}"
    copy = shutil.copytree(stored, tmp_path / "log")
    assert cli("audit", "verify", "--audit", copy, "--heads", stored / "heads.txt")[0] == 0
    assert cli("audit", "replay", "--audit", copy)[0] == 0
    texts = (stored / "decisions.jsonl").read_text(), cli("audit", "export", "--audit", copy)[1]
    then, now = ([*map(json.loads, text.splitlines())] for text in texts)
    # This comes from the model's file, and the first release did not show it.
    for decision in now if version == 1 else ():
        decision["model"].pop("reasons_for", None)
    assert now == then
    if (flat := stored / "flat.csv").exists():
        cli("audit", "export", "--audit", copy, "--out", tmp_path / "flat.csv")
        assert (tmp_path / "flat.csv").read_text() == flat.read_text()


def test_a_model_is_selected_by_the_start_of_its_id(audit, results):
    start = exported(audit)[0]["model"]["id"][:12]
    assert len(exported(audit, "--model", start.upper())) == len(results)
    status, _, error = audit("export", "--model", "binary")
    assert status == 2 and start in error
