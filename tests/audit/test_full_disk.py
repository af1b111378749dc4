"""The log on a real, small file system that fills up."""

import shutil
import subprocess
import tempfile
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

import pytest

from clearsum_service.audit import committer
from clearsum_service.audit.stores import reserve
from clearsum_service.audit.stores.sqlite import SqliteDatabase
from clearsum_service.failures import Failure
from decision_logs import RECORD, append, claim_for, logged_ids
from postgres import run_sql
from support import wait_until


@pytest.fixture(autouse=True)
def quick_probes(monkeypatch):
    monkeypatch.setattr(committer, "HEALTHY_PROBE_SECONDS", 0.02)
    monkeypatch.setattr(committer, "FAILING_PROBE_SECONDS", 0.02)


@pytest.fixture
def disk():
    with tempfile.TemporaryDirectory() as folder:
        command = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder]
        if subprocess.run(command, capture_output=True).returncode:
            pytest.skip("needs the right to mount a file system")
        yield Path(folder)
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    with suppress(OSError), (disk / "other").open("wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def decide_until_refused(log, model):
    ids, wide = [], RECORD | {"region": "x" * 1000}
    with pytest.raises(Failure):
        while True:
            references = [f"case-{len(ids) + row}" for row in range(200)]
            ids += append(log, model, claim_for(uuid.uuid4()), [wide] * 200, references)
    return ids


def assert_stays_unready(log):
    for _ in range(100):  # Some dozens of probes.
        assert log.problem
        time.sleep(0.005)


def test_a_disk_that_the_log_fills(disk, open_log, model, cli):
    folder = disk / "audit"
    log = open_log(folder)
    for _ in range(2):  # The reserve is there for the next time too.
        ids = decide_until_refused(log, model)
        assert wait_until(lambda: "disk is full" in log.problem)
        assert_stays_unready(log)
        assert logged_ids(folder)[-len(ids) :] == ids
        purged = cli("audit", "purge", "--before=2200-01-01", "--audit", folder)
        assert purged == (0, f"Erased {len(ids):,} decisions\n", "")
        assert wait_until(lambda: log.problem is None)
    assert append(log, model)
    assert cli("audit", "verify", "--audit", folder)[0] == 0


@pytest.mark.parametrize("is_serving", [True, False])
def test_a_disk_that_something_else_fills(disk, open_log, model, cli, is_serving):
    folder = disk / "audit"
    log = open_log(folder)
    append(log, model, None, [RECORD] * 1000, [f"<case-{row}>" for row in range(1000)])
    if not is_serving:
        log.close()
    for erased in ("<case-1>", "<case-2>", "<case-3>"):
        fill(disk)
        if is_serving:
            decide_until_refused(log, model)
            assert_stays_unready(log)
        purged = cli("audit", "purge", "--reference", erased, "--audit", folder)
        assert purged == (0, "Erased 1 decision\n", "")
        on_disk = subprocess.check_output(["cat", *folder.iterdir()])
        assert erased.encode() not in on_disk and b"<case-4>" in on_disk
        (disk / "other").unlink()
        assert not is_serving or wait_until(lambda: log.problem is None)
    assert cli("audit", "verify", "--audit", folder)[0] == 0


def test_packing_erased_rows_leaves_no_copy_of_a_later_one(tmp_path, open_log, model, cli):
    log = open_log(tmp_path)
    for reference, count in (("<oldest>", 2000), ("<next>", 30), ("<kept>", 100)):
        append(log, model, None, [RECORD] * count, [reference] * count)
    log.close()
    cli("audit", "purge", "--reference=<oldest>", "--audit", tmp_path)
    path = tmp_path / "writer-1.sqlite"
    size = path.stat().st_size
    with closing(SqliteDatabase(path, writable=True)) as database:
        database.shrink()
    assert path.stat().st_size < size * 0.8
    assert path.read_bytes().count(b"<next>") == 30
    assert "130 decisions intact, 2,000 purged" in cli("audit", "verify", "--audit", tmp_path)[1]


def test_postgres_on_a_full_disk(postgres, disk, open_log, model):
    database = postgres.new_database()
    owner = postgres.processes()[0].username()
    shutil.chown(disk, owner)
    run_sql(database, f"CREATE TABLESPACE small LOCATION '{disk}'")
    try:
        log = open_log(f"{database}?options=-cdefault_tablespace%3Dsmall")
        append(log, model)
        fill(disk)
        decide_until_refused(log, model)
        assert "No space left" in log.problem
        assert_stays_unready(log)
        (disk / "other").unlink()
        assert wait_until(lambda: log.problem is None) and append(log, model)
        log.close()
    finally:
        server, _, name = database.rpartition("/")
        run_sql(f"{server}/postgres", f"DROP DATABASE {name} WITH (FORCE)")
        run_sql(f"{server}/postgres", "DROP TABLESPACE small")


def test_the_reserve_is_lent_only_when_room_is_short(tmp_path, monkeypatch):
    """This needs no right to mount: the disk is 8 MB, less what the folder holds."""

    def usage(_):
        used = sum(each.stat().st_size for each in tmp_path.iterdir())
        return shutil._ntuple_diskusage(2**23, used, 2**23 - used)

    monkeypatch.setattr(shutil, "disk_usage", usage)
    servers, purges = reserve.Reserve(tmp_path), reserve.Reserve(tmp_path)
    assert servers.restore() and usage(0).used == 2**20
    with purges.lent_if_needed() as is_short:
        assert not is_short and usage(0).used == 2**20
    (tmp_path / "other").write_bytes(bytes(7 * 2**20))
    assert not servers.restore()
    with purges.lent_if_needed() as is_short:
        assert is_short and usage(0).free == 2**20
        (tmp_path / "other").unlink()
        assert not servers.restore() and usage(0).used == 0
    assert usage(0).used == 2**20 and servers.restore()
