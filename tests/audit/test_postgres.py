"""PostgreSQL as it is really run: pooled, frozen, beside a frozen replica, and failed over."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from clearsum_service.audit import committer, live_log
from clearsum_service.audit.stores import postgres as postgres_store
from clearsum_service.audit.stores.store import open_store
from clearsum_service.audit.writer import Append, ChainWriter
from clearsum_service.failures import Failure
from clearsum_service.monitoring import instruments
from decision_logs import RECORD, append, blank_entry, claim_for, logged_ids, tamper
from postgres import Postgres, backends, frozen, run_sql
from support import app_in_process, wait_until


@pytest.fixture
def database(postgres):
    return postgres.new_database()


@pytest.fixture
def no_probes(monkeypatch):
    monkeypatch.setattr(committer, "HEALTHY_PROBE_SECONDS", 3600)


@contextmanager
def impatient(module=postgres_store, deadline="STATEMENT_SECONDS"):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, deadline, 0.5)
        yield


def assert_unavailable(action):
    with pytest.raises(Failure) as raised:
        action()
    assert (raised.value.status, raised.value.code) == (503, "log_unavailable")


def on_each_insert(database, body, when=""):
    run_sql(
        database,
        "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql "
        f"AS $$BEGIN {body}; RETURN NULL; END$$;"
        f"CREATE CONSTRAINT TRIGGER t AFTER INSERT ON clearsum_records {when} "
        "FOR EACH ROW EXECUTE FUNCTION f()",
    )


def lost_so_far():
    return instruments.LOG_LOST.collect()[0].samples[0].value


def test_everything_works_behind_pgbouncer(database, pooled, open_log, model, cli):
    location = pooled(database)
    logs, ids = [open_log(location) for _ in range(2)], []
    for number in range(12):  # A driver prepares a statement once it has been used a few times.
        ids += append(logs[0], model, claim_for(number), references=[number])
        assert append(logs[1], model, claim_for(number)) is None
        assert asyncio.run(logs[1].recall(claim_for(number)))
    assert logged_ids(location) == ids
    for action in (["purge", "--reference=3"], ["verify"], ["replay"]):
        assert cli("audit", *action, "--audit", location)[0] == 0


@pytest.mark.parametrize(("default", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_each_transaction_is_durable_whatever_the_default(
    database, pooled, open_log, model, default, used
):
    name = database.rpartition("/")[2]
    run_sql(database, f"ALTER DATABASE {name} SET synchronous_commit = {default}")
    location = pooled(database)
    log = open_log(location)
    run_sql(database, "CREATE TABLE seen (setting TEXT)")
    on_each_insert(database, "INSERT INTO seen VALUES (current_setting('synchronous_commit'))")
    for _ in range(3):
        append(log, model)
    assert run_sql(database, "SELECT * FROM seen") == [(used,)] * 3
    assert run_sql(location, "SHOW synchronous_commit") == [(default,)]


def test_rows_sent_as_text_and_by_copy_are_stored_alike(database):
    entries = [
        blank_entry()._replace(model="a '%s\\ é?", payload=bytes(range(256)), reference_key=key)
        for key in (None, b"", *[b"'\\"] * postgres_store.FEW_ROWS)
    ]
    with closing(ChainWriter(open_store(database), {})) as writer:
        writer.append(entries[:3])
        writer.append([each._replace(id=each.id[::-1]) for each in entries])
        rows = writer._database.rows("TRUE ORDER BY sequence")
    stored = [(row.model, row.reference_key, row.payload) for row in rows]
    assert stored == [each[1:] for each in entries[:3] + entries]


@pytest.mark.parametrize("is_pooled", [False, True])
def test_a_frozen_backend_is_left_for_another(
    database, pooled, open_log, model, no_probes, caplog, is_pooled
):
    log = open_log(pooled(database) if is_pooled else database)
    ids = append(log, model)
    with frozen(backends(database)):
        with impatient():
            assert_unavailable(lambda: append(log, model))
        assert wait_until(lambda: log.problem is None)
        ids += append(log, model)
    assert "decisions are refused" in caplog.text and "no answer in 0.5 s" in caplog.text
    assert logged_ids(database) == ids


def test_a_commit_that_goes_through_late_is_not_doubled(database, open_log, model, no_probes, cli):
    log = open_log(database)
    append(log, model)
    (backend,) = backends(database)
    # A deferred trigger runs inside COMMIT. This one holds that backend there until it is frozen.
    hold = f"""IF pg_backend_pid() = {backend.pid} THEN
        WHILE NOT EXISTS (SELECT FROM go) LOOP PERFORM pg_sleep(0.01); END LOOP; END IF"""
    run_sql(database, "CREATE TABLE go ()")
    on_each_insert(database, hold, "INITIALLY DEFERRED")
    is_committing = f"SELECT 1 FROM pg_stat_activity WHERE pid = {backend.pid} AND query = 'COMMIT'"
    with ThreadPoolExecutor() as threads, pytest.MonkeyPatch.context() as patch:
        patch.setattr(postgres_store, "STATEMENT_SECONDS", 2)
        first = threads.submit(append, log, model, claim_for("key"))
        assert wait_until(lambda: run_sql(database, f"{is_committing} AND wait_event = 'PgSleep'"))
        with frozen([backend]):
            run_sql(database, "INSERT INTO go DEFAULT VALUES")
            assert_unavailable(first.result)
            patch.undo()
            assert wait_until(lambda: log.problem is None)
            retry = threads.submit(append, log, model, claim_for("key"))
            assert append(log, model, claim_for("another key")) and append(log, model)
            assert not retry.done()
        assert retry.result() is None
    assert asyncio.run(log.recall(claim_for("key")))
    assert len(logged_ids(database)) == 4
    assert cli("audit", "verify", "--audit", database)[0] == 0


@pytest.mark.parametrize("doing", ["a probe", "the first decision", "the last release's probe"])
def test_a_replica_paused_before_commit_blocks_no_other(database, open_log, model, doing):
    is_paused, may_go_on = threading.Event(), threading.Event()

    def pause_then_commit():
        is_paused.set()
        may_go_on.wait()
        commit()

    def old_probe():
        with paused._database.writing():
            paused._database.query("UPDATE clearsum_schema SET probe = ?", b"probe")

    first = [Append([blank_entry()._replace(model=model.id)], claim_for("its key"))]
    work = {
        "a probe": lambda: paused.commit([]),
        "the first decision": lambda: paused.commit(first),
    }
    with (
        closing(ChainWriter(open_store(database), {model.id: model.file})) as paused,
        ThreadPoolExecutor() as threads,
        pytest.MonkeyPatch.context() as patch,
    ):
        paused.append([])
        connection = paused._database._connection
        commit, connection.commit = connection.commit, pause_then_commit
        patch.setattr(postgres_store, "STATEMENT_SECONDS", 600)  # The server must not end it.
        done = threads.submit(work.get(doing, old_probe))
        assert is_paused.wait(60)
        patch.undo()
        try:
            other = open_log(database)  # It connects, checks the schema and probes.
            assert other.problem is None
            assert append(other, model) and append(other, model, claim_for("another key"))
        finally:
            may_go_on.set()
        done.result()


def test_a_frozen_replica_loses_the_key_that_it_holds(database, open_log, model):
    log = open_log(database)
    with closing(open_store(database).take_chain()[0]) as paused:
        with impatient():
            transaction = paused.appending(None, [claim_for("key").key])
            assert transaction.__enter__()
        assert append(log, model, claim_for("key"))
        with pytest.raises(postgres_store.LogError):
            transaction.__exit__(None, None, None)


def test_a_frozen_database_with_no_traffic(postgres, database, model_folder, monkeypatch):
    monkeypatch.setattr(committer, "HEALTHY_PROBE_SECONDS", 0.1)
    with app_in_process(model_folder / "binary.onnx", audit=database) as client:
        reply = client.post("/predict", json={"records": [RECORD]})
        path = f"/decisions/{reply.json()['results'][0]['decision_id']}"
        with frozen(postgres.processes()), impatient(), impatient(live_log, "LOOK_UP_SECONDS"):
            assert wait_until(lambda: client.get("/readyz").status_code == 503)
            for each in (path, "/decisions", path):  # More than there are threads for.
                assert client.get(each).json()["error"]["code"] == "log_unavailable"
        assert wait_until(lambda: client.get("/readyz").is_success and client.get(path).is_success)


def test_closing_does_not_wait_for_a_frozen_commit(database, open_log, model, monkeypatch):
    monkeypatch.setattr(postgres_store, "STATEMENT_SECONDS", 3600)
    log = open_log(database)
    with frozen(backends(database)), impatient(committer, "CLOSE_LOG_SECONDS"):
        with impatient(live_log, "COMMIT_SECONDS"), impatient(committer, "COMMIT_SECONDS"):
            assert_unavailable(lambda: append(log, model))
            assert wait_until(lambda: "has taken over" in (log.problem or ""))
        log.close()
        assert log._committer._thread.is_alive()


def test_a_failover_that_lost_records(pooled, open_log, model, cli, caplog, no_probes):
    server = Postgres()
    try:
        database = server.new_database()
        direct, behind_pooler = open_log(database), open_log(pooled(database, server))
        server.make_standby()  # It lacks even the model.
        append(direct, model, records=[RECORD] * 3)
        append(behind_pooler, model, records=[RECORD] * 4)
        before = lost_so_far()
        server.fail_over()

        assert append(behind_pooler, model)  # Its connection never broke.
        assert lost_so_far() == before + 4
        assert_unavailable(lambda: append(direct, model))
        assert wait_until(lambda: direct.problem is None) and append(direct, model)
        assert lost_so_far() == before + 7
        assert caplog.text.count("has lost records 1 to") == 2
        direct.close()
        behind_pooler.close()

        status, output, _ = cli("audit", "verify", "--audit", database)
        assert (status, "2 faults; 2 decisions intact" in output) == (1, True)
        assert "had lost records 1 to 3" in output and "had lost records 1 to 4" in output
        assert cli("audit", "replay", "--audit", database)[0] == 0
    finally:
        server.remove()


def test_an_idle_writer_notices_a_lost_end_once(location, open_log, model, audit, monkeypatch):
    monkeypatch.setattr(committer, "HEALTHY_PROBE_SECONDS", 0.02)
    log, before = open_log(location), lost_so_far()
    append(log, model, records=[RECORD] * 5)
    tamper(location, ("DELETE FROM clearsum_records WHERE sequence > 3",))
    assert wait_until(lambda: lost_so_far() > before)
    time.sleep(0.1)
    append(log, model)
    assert lost_so_far() == before + 2
    assert "Erased 4" in audit("purge", "--before=2200-01-01")[1]
    status, output, _ = audit("verify")
    assert (status, "had lost records 4 to 5" in output, "1 fault;" in output) == (1, True, True)
