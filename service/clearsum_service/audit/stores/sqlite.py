"""The embedded store: a folder with one SQLite file for each writer."""

import os
import secrets
import sqlite3
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from ..chain import LogRow
from .database import COLUMNS, Database, LogError

PATIENCE_SECONDS = 10
POLL_SECONDS = 0.001
# With the default of 4,096, a third of each page would stay empty.
PAGE_BYTES = 16384
ROWS_IN_A_STATEMENT = 64


def _reading_mode(path: Path) -> str:
    """Even a reader makes files beside the database, which a read-only copy does not allow."""
    is_archive = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
    return "mode=ro&immutable=1" if is_archive else "mode=ro"


class SqliteDatabase(Database):
    _errors = (sqlite3.Error, OSError)

    def __init__(self, path: Path, writable: bool, claim: FileLock | None = None) -> None:
        self.name, self._path, self._claim = str(path), path, claim
        # A purge is a second writer. SQLite before 3.51.3 can corrupt a file if two connections
        # write or checkpoint at the same instant, so they take turns.
        self._turn = FileLock(path.with_suffix(".turn"), PATIENCE_SECONDS, thread_local=False)
        with self._reporting():
            if claim is not None:
                path.touch(0o600)
            self._connection = sqlite3.connect(
                f"{path.absolute().as_uri()}?{'mode=rw' if writable else _reading_mode(path)}",
                uri=True,
                timeout=PATIENCE_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
            self._inode = path.stat().st_ino
        settings = (
            f"page_size={PAGE_BYTES}",
            "journal_mode=WAL",
            "synchronous=FULL",
            "fullfsync=ON",
            "secure_delete=ON",
        )
        for setting in settings if writable else ():
            self.query(f"PRAGMA {setting}")

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._reporting(), self._turn.acquire(poll_interval=POLL_SECONDS):
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                yield
            # SQLite would go on writing to a file that has been deleted.
            if self._path.stat().st_ino != self._inode:
                raise OSError("the file was replaced")

    def insert(self, rows: Sequence[LogRow]) -> None:
        # Unlike executemany, one statement gives up Python's lock once, and waits for it once.
        marks = f"({', '.join('?' * len(LogRow._fields))})"
        for first in range(0, len(rows), ROWS_IN_A_STATEMENT):
            some = rows[first : first + ROWS_IN_A_STATEMENT]
            self._connection.execute(
                f"INSERT INTO clearsum_records ({COLUMNS}) VALUES {', '.join([marks] * len(some))}",
                [field for row in some for field in row],
            )

    def has_schema(self) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE name = 'clearsum_schema'"))

    def scrub(self) -> None:
        """Empty the write-ahead log. That needs a moment with no reader, and must not wait for one
        while it holds the server's turn."""
        self.query("PRAGMA busy_timeout=50")
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with self._reporting(), self._turn.acquire(poll_interval=POLL_SECONDS):
                if not self.query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                    return
            time.sleep(0.1)
        raise LogError(f"a reader of {self.name} keeps old copies of rows alive; purge again")

    def close(self) -> None:
        super().close()
        if self._claim is not None:
            self._claim.release()


class SqliteStore:
    def __init__(self, folder: Path) -> None:
        self.name, self._folder = str(folder), folder

    def open_all(self, writable: bool = False) -> list[Database]:
        paths = sorted(self._folder.glob("*.sqlite"))
        if (
            writable
            and sys.platform != "win32"
            and any(each.stat().st_uid != os.geteuid() for each in paths)
        ):
            raise LogError(
                f"run this as the owner of {self.name}, or its server could not read the changes"
            )
        return [SqliteDatabase(path, writable) for path in paths]

    def claim(self) -> tuple[Database, str]:
        """Take the first file that no running writer holds, so that restarts add no files."""
        try:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            number, claim = next(filter(None, map(self._try_to_claim, count(1))))
        except OSError as error:
            raise LogError(f"cannot use the decision log {self.name}: {error.strerror}") from None
        try:
            database = SqliteDatabase(self._folder / f"writer-{number}.sqlite", True, claim)
            has_chain = database.has_schema() and database.query(
                "SELECT chain FROM clearsum_records LIMIT 1"
            )
        except LogError:
            claim.release()
            raise
        return database, has_chain[0][0] if has_chain else secrets.token_hex(6)

    def _try_to_claim(self, number: int) -> tuple[int, FileLock] | None:
        claim = FileLock(self._folder / f"writer-{number}.claim", 0, thread_local=False)
        try:
            claim.acquire()
        except Timeout:
            return None
        return number, claim
