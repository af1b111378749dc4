"""What a killed writer leaves is removed, and what a live one is writing never is."""

import errno
import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from clearsum.files import locks
from clearsum.files.replacing import replacing

WRITER = """
import sys
from pathlib import Path
from clearsum.files.replacing import partial_beside
with partial_beside(Path(sys.argv[1])) as partial:
    if sys.argv[2] == "folder":
        partial.mkdir()
        partial /= "table.csv"
    partial.write_text("half")
    print(flush=True)
    sys.stdin.read()
"""


@contextmanager
def writer_to_kill(path, kind="file"):
    command = [sys.executable, "-c", WRITER, path, kind]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield
        process.kill()


def write(path):
    with replacing(path) as temporary:
        temporary.write_text("whole")


def hidden(folder):
    return sorted(each.suffix for each in folder.glob(".*"))


@pytest.mark.parametrize("kind", ["file", "folder"])
def test_a_later_run_removes_only_what_a_dead_one_left(cli, model_folder, frame, tmp_path, kind):
    frame[:5].to_csv(data := tmp_path / "data.csv", index=False)
    score = "score", model_folder / "binary.onnx", data, "--out", tmp_path / "out.csv"
    with writer_to_kill(tmp_path / "out.csv", kind):
        assert cli(*score)[0] == 0 and hidden(tmp_path) == [".claim", ".partial"]
    assert cli(*score)[0] == 0 and hidden(tmp_path) == []


def test_writers_in_one_process_leave_each_other_alone(tmp_path):
    with replacing(tmp_path / "a") as temporary:
        temporary.write_text("first")
        write(tmp_path / "b")
    assert (tmp_path / "a").read_text() == "first" and hidden(tmp_path) == []


def test_a_partial_file_with_no_claim_may_be_an_earlier_releases_and_stays(tmp_path):
    (tmp_path / ".clearsum-0123456789ab.partial").touch()
    write(tmp_path / "a")
    assert hidden(tmp_path) == [".partial"]


def test_another_machines_file_is_removed_only_once_it_is_old(tmp_path):
    with writer_to_kill(tmp_path / "a"):
        (claim,) = tmp_path.glob(".*.claim")
    claim.write_text("another machine\n")
    write(tmp_path / "a")
    assert hidden(tmp_path) == [".claim", ".partial"]
    os.utime(claim, (0, 0))
    write(tmp_path / "a")
    assert hidden(tmp_path) == []


def test_a_drive_with_no_locks_can_be_written(tmp_path, monkeypatch):
    def refuse(file):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(locks, "_lock", refuse)
    test_writers_in_one_process_leave_each_other_alone(tmp_path)


def test_the_content_and_then_the_name_reach_the_disk(tmp_path, monkeypatch):
    path, synced = tmp_path / "a", []
    monkeypatch.setattr(
        os, "fsync", lambda own: synced.append((os.fstat(own).st_ino, path.exists()))
    )
    write(path)
    assert synced == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]
