"""Outcomes from files and frames, on both stores."""

import json
import subprocess
import threading
import uuid
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import clearsum
from clearsum import ClearsumError
from clearsum_service import log
from clearsum_service.audit import purge
from clearsum_service.audit.outcomes import frames, intake, matching
from clearsum_service.audit.stores.database import LogError
from clearsum_service.audit.stores.store import is_url, open_store
from decision_logs import append
from support import as_records

on_sqlite = pytest.mark.parametrize("location", ["sqlite"], indirect=True)


@pytest.fixture
def ids(results):
    return [each["decision_id"] for each in results]


@pytest.fixture
def send(audit, tmp_path, monkeypatch):
    """Run `audit outcomes` on these lines. Return the counts that are not 0, or else the error."""
    monkeypatch.setattr(frames, "ROWS_AT_ONCE", 3)

    def run(*lines, flags=()):
        (tmp_path / "outcomes.csv").write_text("\n".join(lines) + "\n")
        status, output, error = audit("outcomes", tmp_path / "outcomes.csv", "--json", *flags)
        return error if status == 2 else {k: v for k, v in json.loads(output).items() if v}

    return run


def outcomes(audit):
    return [json.loads(line).get("outcome") for line in audit("export")[1].splitlines()]


def test_the_latest_record_counts_and_the_history_stays(audit, send, ids):
    first = ["decision_id,outcome", *(f"{own},YES" for own in ids[:7]), f"{ids[7]},"]
    assert send(*first) == {"recorded": 7, "blank": 1}
    assert send(*first) == {"unchanged": 7, "blank": 1}
    assert send("id,approved", f"{ids[0]},no", f"{ids[1]},n/a", f"{ids[8]},no") == {
        "recorded": 2,
        "corrected": 1,
        "blank": 1,
    }
    taken_back = send("decision:id", ids[0], ids[2], ids[9], flags=["--withdraw"])
    assert taken_back == {"recorded": 2, "withdrawn": 2, "unchanged": 1}
    assert outcomes(audit) == [None, "yes", None, *["yes"] * 4, None, "No", None]
    history = json.loads(audit("show", ids[0])[1])["outcome_history"]
    assert [each["outcome"] for each in history] == ["yes", "No", None]
    assert sorted(times := [each["time"] for each in history]) == times
    assert "11 outcomes intact, 0 purged" in audit("verify")[1]


def test_what_matches_nothing_is_reported_and_the_rest_recorded(audit, send, ids, tmp_path):
    audit("purge", "--reference=case-1")
    stray = str(uuid.uuid4())
    rows = [ids[0].upper(), ids[1], stray, "=junk", ids[2].replace("-", "")]
    report = send("Decision ID;Outcome", *(f"{each};yes" for each in rows))
    assert (report["recorded"], report["unknown"], report["purged"]) == (2, 2, 1)
    assert [(each["record"], each["decision_id"], each["why"]) for each in report["unmatched"]] == [
        (1, ids[1], "purged"),
        (2, stray, "unknown"),
        (3, "=junk", "unknown"),
    ]
    status, output, _ = audit("outcomes", tmp_path / "outcomes.csv")
    assert (status, f"row 3: id '{stray}'" in output) == (0, True)
    send("id,outcome", "case-0,yes")
    status, output, _ = audit("outcomes", tmp_path / "outcomes.csv")
    assert (status, "name their column reference" in output) == (1, True)


def test_a_reference_of_several_decisions_needs_a_choice(audit, send, results, monkeypatch):
    lines = "reference,outcome", "case-0,yes"
    assert send(*lines)["unmatched"][0]["why"] == "ambiguous"
    assert send(*lines, flags=["--several=latest"]) == {"recorded": 1}
    assert outcomes(audit) == [None] * 5 + ["yes"] + [None] * 4
    assert send(*lines, flags=["--several=all"]) == {"recorded": 1, "unchanged": 1}
    monkeypatch.setattr(matching, "MOST_MATCHES", 1)
    assert send(*lines, flags=["--several=all"])["ambiguous"] == 1


@on_sqlite
def test_each_decision_takes_the_column_of_its_own_target(audit, send, decide, frame):
    for model in ("binary", "regression"):
        decide(as_records(frame[:2]), model, references=[17, "007"])
    assert send("reference,amount", "17.0,1.5", " 007 ,-2", "7,3")["recorded"] == 2
    assert outcomes(audit) == [None, None, 1.5, -2]
    report = send("id,reference,amount,approved", "1,17,1.5,no", flags=["--several=all"])
    assert report == {"recorded": 1, "unchanged": 1}
    assert outcomes(audit) == ["No", None, 1.5, -2]


@on_sqlite
def test_accents_match_in_either_form_and_an_empty_cell_names_nobody(audit, send, decide, frame):
    decide(as_records(frame[:2]), references=["Zo\u00eb", ""])
    assert send("reference,outcome", "Zoe\u0308,yes", ",yes")["unknown"] == 1
    assert outcomes(audit) == ["yes", None]


@on_sqlite
@pytest.mark.parametrize(
    ("header", "last", "message"),
    [
        ("id,outcome", "{8},maybe", "row 8 (line 9), column 'outcome': 'maybe' is not one of"),
        ("id,outcome", "{8},1", "The classes of 'approved' are 'No', 'yes'"),
        ("id,outcome", "{0},no", "row 8, column 'outcome': row 1 gives the same decision another"),
        ("id,outcome", "{10},-1", "'-1' is negative, which poisson does not allow"),
        ("id,outcome", "{10},yes", "'yes' is not a number"),
        ("id,outcome", "{8},yes,no", "line 9 has 3 fields"),
        ("id,aproved", "{8},yes", "column 'approved': is not in the data (did you mean 'aproved'"),
        ("case,outcome", "{8},yes", "column 'decision_id': is not in the data"),
    ],
)
def test_a_bad_file_records_nothing(
    audit, send, ids, location, open_log, claims_path, header, last, message
):

    policy = [{"age": 30, "area": "city", "years": 0.5}]
    ids += append(open_log(location), clearsum.load(claims_path), records=policy)
    assert message in send(header, *(f"{own},yes" for own in ids[:7]), last.format(*ids))
    assert outcomes(audit) == [None] * 11


@on_sqlite
def test_a_file_with_no_rows_or_two_columns_of_outcomes_is_refused(send, ids):
    assert "no rows" in send("id,outcome")
    assert "keep one" in send("id,outcome,approved", f"{ids[0]},yes,")


@on_sqlite
def test_a_store_that_fails_midway_is_owned_up_to(send, ids, monkeypatch):
    lines, honest = ["id,outcome", *(f"{own},yes" for own in ids)], intake.append

    def fail(*_):
        raise LogError("the disk is full")

    def once(*arguments):
        patch.setattr(intake, "append", fail)
        return honest(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(intake, "append", once)
        assert "the disk is full\nIt stopped after recording 3 outcomes" in send(*lines)
    assert send(*lines) == {"recorded": 7, "unchanged": 3}


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE {} SET payload = digest WHERE sequence = 2", "record 2: its contents were"),
        ("UPDATE {} SET payload = NULL WHERE sequence = 2", "erased, but its decision was not"),
        ("UPDATE {} SET decision = digest WHERE sequence = 2", "record 2: it was edited or moved"),
        ("DELETE FROM {} WHERE sequence = 2", "from 2 on, were removed"),
        ("DELETE FROM {} WHERE sequence = 3", "outcomes no longer holds its saved head"),
        ("DROP TABLE {}", "outcomes no longer holds its saved head"),
    ],
)
def test_verify_covers_outcomes(audit, location, ids, tmp_path, statement, message):
    log.record_outcomes({"id": ids[:3], "outcome": ["yes"] * 3}, location)
    (heads := tmp_path / "heads.txt").write_text(audit("verify")[1])
    assert audit("verify", "--heads", heads)[0] == 0
    with closing(open_store(location).take_annex("outcomes")) as database:
        database.write(statement.format("clearsum_outcomes"))
    status, output, _ = audit("verify", "--heads", heads)
    assert (status, message in output) == (1, True)
    assert ("was edited" in audit("show", sorted(ids[:3])[1])[2]) == ("contents" in message)


def test_a_purge_erases_outcomes_and_their_history(audit, location, decide, frame, tmp_path):
    decide(as_records(frame[:2]), "regression", references=["gone", "kept"])
    for amounts in ([111.125, 222.125], [333.125, 444.125]):
        log.record_outcomes({"reference": ["gone", "kept"], "amount": amounts}, location)
    (heads := tmp_path / "heads.txt").write_text(audit("verify")[1])
    audit("purge", "--reference=gone")
    assert outcomes(audit) == [None, 444.125]
    status, output, _ = audit("verify", "--heads", heads)
    assert (status, "2 outcomes intact, 2 purged" in output) == (0, True)
    if not is_url(location):
        on_disk = subprocess.check_output(["cat", *Path(location).glob("outcomes*")])
        found = [each in on_disk for each in (b"111.125", b"333.125", b"222.125")]
        assert found == [False, False, True]


def test_the_next_purge_erases_what_the_first_release_left_behind(audit, location, ids):
    log.record_outcomes({"id": ids[:2], "outcome": ["yes"] * 2}, location)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(purge, "ANNEX_SCHEMAS", {})
        audit("purge", "--reference=case-1")
    assert outcomes(audit)[:2] == ["yes", None]
    assert "2 outcomes intact, 0 purged\n0 faults" in audit("verify")[1]
    assert "Erased 0" in audit("purge", "--reference=none")[1]
    assert "1 outcome intact, 1 purged\n0 faults" in audit("verify")[1]


def test_a_decision_that_is_purged_after_it_was_matched_gets_no_outcome(
    audit, location, ids, monkeypatch
):
    monkeypatch.setattr(
        intake.Intake, "check_clashes", lambda *_: audit("purge", "--reference=case-1")
    )
    report = log.record_outcomes({"id": ids[:2], "outcome": ["yes"] * 2}, location)
    assert (report.recorded, report.purged, report.unmatched[0].decision_id) == (1, 1, ids[1])


def test_senders_that_overlap_make_one_chain_and_no_repeats(audit, location, ids, monkeypatch):
    monkeypatch.setattr(frames, "ROWS_AT_ONCE", 2)
    rows, reports = pd.DataFrame({"decision_id": ids, "approved": "yes"}), []
    senders = [
        threading.Thread(target=lambda: reports.append(log.record_outcomes(rows, location)))
        for _ in range(4)
    ]
    for step in (threading.Thread.start, threading.Thread.join):
        for sender in senders:
            step(sender)
    assert (len(reports), sum(each.recorded for each in reports)) == (4, 10)
    status, output, _ = audit("verify")
    assert (status, "10 outcomes intact" in output) == (0, True)


@on_sqlite
def test_python_reads_files_and_finds_the_log_as_the_command_does(
    location, ids, tmp_path, monkeypatch
):
    monkeypatch.setenv("CLEARSUM_AUDIT", location)
    pd.DataFrame({"id": ids, "approved": "yes"}).to_excel(tmp_path / "book.xlsx", index=False)
    assert log.record_outcomes(tmp_path / "book.xlsx").recorded == 10
    exported = log.export(tmp_path / "one.csv", reference="case-1", since="2020-01-01")
    assert (exported.decisions, exported.outcomes) == (2, 2)
    with pytest.raises(ClearsumError, match="skip, latest or all"):
        log.record_outcomes(tmp_path / "book.xlsx", several="first")
    with pytest.raises(ClearsumError, match="expected a time"):
        log.export(tmp_path / "one.csv", until="01/02/2026")
