"""An SQLite log in the hands of someone other than its server."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from clearsum_service.audit.reader import LogReader, Selection
from clearsum_service.audit.stores.store import open_store
from support import ROOT

NOBODY = 65534


@pytest.fixture
def copy():
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(ROOT / "tests/fixtures/log-1/writer-1.sqlite", folder)
        yield Path(folder)


def test_a_read_only_copy_can_be_read(copy):
    copy.chmod(0o555)
    (copy / "writer-1.sqlite").chmod(0o444)
    user = os.getuid()
    os.setresuid(user or NOBODY, user or NOBODY, user)  # Root could write all the same.
    try:
        with LogReader(open_store(str(copy))) as reader:
            assert len(list(reader.decisions(Selection()))) > 1
    finally:
        os.setresuid(user, user, user)


def test_a_purge_by_another_user_is_refused(cli, copy, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    status, _, error = cli("audit", "purge", "--older-than", 1, "--audit", copy)
    assert status == 2 and "as the owner" in error
