"""The embedded store: a folder with one SQLite file for each writer, and one for each annex."""

import os
import secrets
import sqlite3
import sys
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from ...deadlines import STATEMENT_SECONDS, Deadline
from ..chain import ClaimRow, LogRow, TableRow
from .database import ANNEX_SCHEMAS, PROBE_ROW_BYTES, Annex, Database, LogError, by_key, marks
from .reserve import Reserve

POLL_SECONDS = 0.001
# With the default of 4,096, a third of each page would stay empty.
PAGE_BYTES = 16384
ROWS_IN_A_STATEMENT, ROWS_IN_A_PACK, PAGES_IN_A_SHRINK = 64, 250, 32
# Removing a row rearranges its page and two beside it, and a page holds under 170 rows.
PACKING_MARGIN_ROWS = 512


def _reading_mode(path: Path) -> str:
    """Even a reader makes files beside the database, which a read-only copy does not allow."""
    is_archive = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
    return "mode=ro&immutable=1" if is_archive else "mode=ro"


def _holds_decisions(path: Path) -> bool:
    return path.suffix == ".sqlite" and path.stem not in ANNEX_SCHEMAS


class SqliteDatabase(Database):
    _errors = (sqlite3.Error, OSError)
    payload_holds = "instr(payload, ?) > 0"

    def __init__(self, path: Path, writable: bool, tenancy: FileLock | None = None) -> None:
        self.name, self._path, self._tenancy = str(path), path, tenancy
        # A purge is a second writer. SQLite before 3.51.3 can corrupt a file if two connections
        # write or checkpoint at the same instant, so they take turns.
        self._turn = FileLock(path.with_suffix(".turn"), STATEMENT_SECONDS, thread_local=False)
        self._claims_lock = FileLock(path.with_name("claims.lock"), 0, thread_local=False)
        self._packing_end: int | None = None
        self._neighbours: dict[tuple[Path, int], SqliteDatabase] = {}
        with self._reporting():
            if tenancy is not None:
                path.touch(0o600)
            self._connection = sqlite3.connect(
                f"{path.absolute().as_uri()}?{'mode=rw' if writable else _reading_mode(path)}",
                uri=True,
                timeout=STATEMENT_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
            status = path.stat()
            self._inode = status.st_ino
            if writable:
                self._set_up(is_new=not status.st_size)

    def _set_up(self, is_new: bool) -> None:
        # These two can be chosen only for a new file. The second lets it shrink.
        layout = f"page_size={PAGE_BYTES}", "auto_vacuum=INCREMENTAL"
        # On a full disk, a purge has only the reserve's room to empty the write-ahead log into.
        pages = Reserve(self._path.parent).size // 2 // PAGE_BYTES
        for setting in (
            *(layout if is_new else ()),
            "journal_mode=WAL",
            "synchronous=FULL",
            "fullfsync=ON",
            "secure_delete=ON",
            f"wal_autocheckpoint={pages or 1000}",  # Some file systems give no size.
        ):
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

    @contextmanager
    def appending(
        self, last: LogRow | None, keys: Collection[bytes]
    ) -> Iterator[dict[bytes, list[ClaimRow]]]:
        """A claim is kept in its writer's file, so that it commits with its decisions.

        So a writer looks for a key in every file, and only one writer at a time has keys in hand.
        """
        with self._reporting(), ExitStack() as stack:
            try:
                if keys:
                    stack.enter_context(self._claims_lock.acquire())
            except Timeout:
                keys = ()
            if not keys:
                with self.writing():
                    yield {}
                return
            known = [claim for each in self._files_with_claims() for claim in each.claims(keys)]
            unsettled = self._path.with_suffix(".unsettled")
            unsettled.touch(0o600)
            with self.writing():
                yield by_key(keys, known)
            unsettled.unlink()

    def annexing(self, annex: Annex, alone: bool) -> AbstractContextManager[None]:
        return self.writing()

    def _files_with_claims(self) -> list["SqliteDatabase"]:
        """Settle any commit that was cut short, and return every file that could hold a claim.

        A writer that is killed as it syncs leaves a commit that no open reader sees, but that
        SQLite would recover after a restart. Another commit to the file decides it for good.
        """
        paths = list(self._path.parent.iterdir())
        for mark in (each for each in paths if each.suffix == ".unsettled"):
            if (path := mark.with_suffix(".sqlite")) in paths:
                with closing(SqliteDatabase(path, writable=True)) as other, other.writing():
                    other.probe(1)
            mark.unlink()
        others = (each for each in paths if _holds_decisions(each) and each != self._path)
        present = {(path, path.stat().st_ino) for path in others}
        for gone in self._neighbours.keys() - present:
            self._neighbours.pop(gone).close()
        for path, inode in present - self._neighbours.keys():
            self._neighbours[path, inode] = SqliteDatabase(path, writable=False)
        return [self, *filter(Database.has_claims, self._neighbours.values())]

    def insert(self, table: str, rows: Sequence[TableRow]) -> None:
        # Unlike executemany, one statement gives up Python's lock once, and waits for it once.
        columns, row_marks = ", ".join(rows[0]._fields), marks(len(rows[0]))
        for first in range(0, len(rows), ROWS_IN_A_STATEMENT):
            some = rows[first : first + ROWS_IN_A_STATEMENT]
            self._connection.execute(
                f"INSERT INTO {table} ({columns}) VALUES {', '.join([row_marks] * len(some))}",
                [field for row in some for field in row],
            )

    def probe(self, count: int) -> None:
        filling = secrets.token_bytes(count * PROBE_ROW_BYTES)
        self.query("UPDATE clearsum_schema SET probe = ?", filling)

    def write(self, statement: str, *parameters: object) -> None:
        with self.writing():
            self.query(statement, *parameters)

    def has_table(self, name: str) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    def scrub(self, annex: Annex | None = None) -> None:
        """Empty the write-ahead log. That needs a moment with no reader, and must not wait for one
        while it holds the server's turn."""
        self.query("PRAGMA busy_timeout=50")
        deadline = Deadline(STATEMENT_SECONDS)
        while deadline.seconds_left:
            with self._reporting(), self._turn.acquire(poll_interval=POLL_SECONDS):
                if not self.query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                    return
            time.sleep(0.1)
        raise LogError(f"a reader of {self.name} keeps old copies of rows alive; purge again")

    def shrink(self) -> None:
        self.scrub()
        self._pack_erased_rows()
        for _ in range(0, self.query("PRAGMA freelist_count")[0][0], PAGES_IN_A_SHRINK):
            with self._reporting(), self._turn.acquire(poll_interval=POLL_SECONDS):
                # Only a script runs this to its end.
                self._connection.executescript(f"PRAGMA incremental_vacuum({PAGES_IN_A_SHRINK})")
            self.scrub()

    def _pack_erased_rows(self) -> None:
        """An erased row keeps its room in its page, so move the oldest ones together at the end.

        This stops well before the first decision that is whole. SQLite would shift that one between
        pages, and could leave a copy of it that no later purge overwrites.
        """
        if self._packing_end is None:  # Rows that are moved now need not be moved again.
            self._packing_end = self.query("SELECT MAX(rowid) FROM clearsum_records")[0][0] or 0
        whole = "payload IS NOT NULL AND model <> '' ORDER BY rowid LIMIT 1"
        found = self.query(f"SELECT rowid FROM clearsum_records WHERE {whole}")
        end = min(found[0][0], self._packing_end) if found else self._packing_end
        oldest = f"clearsum_records WHERE rowid < {end - PACKING_MARGIN_ROWS} ORDER BY rowid"
        while self.query(f"SELECT 1 FROM {oldest} LIMIT 1"):
            self.write(
                f"REPLACE INTO clearsum_records SELECT * FROM {oldest} LIMIT {ROWS_IN_A_PACK}"
            )

    def close(self) -> None:
        super().close()
        while self._neighbours:
            self._neighbours.popitem()[1].close()
        if self._tenancy is not None:
            self._tenancy.release()


class SqliteStore:
    def __init__(self, folder: Path) -> None:
        self.name, self._folder = str(folder), folder
        self._is_first_try = True

    def open_all(self, writable: bool = False) -> list[Database]:
        paths = filter(_holds_decisions, sorted(self._folder.glob("*.sqlite")))
        return [SqliteDatabase(path, writable) for path in paths]

    def open_annex(self, annex: Annex, writable: bool = False) -> Database | None:
        path = self._folder / f"{annex}.sqlite"
        if not path.exists():
            return None
        return self.take_annex(annex) if writable else SqliteDatabase(path, writable=False)

    def take_annex(self, annex: Annex) -> Database:
        """All writers share an annex's file. They take turns, even to set it up."""
        path = self._folder / f"{annex}.sqlite"
        self._check_owner()
        with self._reporting(), FileLock(path.with_suffix(".turn"), STATEMENT_SECONDS):
            path.touch(0o600)
            return SqliteDatabase(path, writable=True)

    def check_room(self) -> None:
        with self._reporting():
            if not Reserve(self._folder).has_room_to_spare():
                raise OSError("its disk is nearly full, and what is left is kept for decisions")

    def take_chain(self) -> tuple[Database, str]:
        """Take the first file that no running writer holds, so that restarts add no files."""
        may_be_short, self._is_first_try = self._is_first_try, False
        with self._reporting():
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            # A writer is back because it failed. With little room, it would soon fail again.
            if not Reserve(self._folder).restore() and not may_be_short:
                raise OSError("its disk is full, or nearly")
            number, tenancy = next(filter(None, map(self._try_to_take, count(1))))
        try:
            database = SqliteDatabase(self._folder / f"writer-{number}.sqlite", True, tenancy)
            has_chain = database.has_schema() and database.query(
                "SELECT chain FROM clearsum_records LIMIT 1"
            )
        except LogError:
            tenancy.release()
            raise
        return database, has_chain[0][0] if has_chain else secrets.token_hex(6)

    @contextmanager
    def making_room(self) -> Iterator[bool]:
        if not self._folder.is_dir():
            raise LogError(f"there is no decision log at {self.name}")
        self._check_owner()
        with self._reporting(), Reserve(self._folder).lent_if_needed() as is_short:
            yield is_short

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = error.strerror or error
            raise LogError(f"cannot use the decision log {self.name}: {cause}") from None

    def _check_owner(self) -> None:
        paths = self._folder.glob("*.sqlite")
        if sys.platform != "win32" and any(each.stat().st_uid != os.geteuid() for each in paths):
            raise LogError(
                f"run this as the owner of {self.name}, or its server could not read the changes"
            )

    def _try_to_take(self, number: int) -> tuple[int, FileLock] | None:
        tenancy = FileLock(self._folder / f"writer-{number}.claim", 0, thread_local=False)
        try:
            tenancy.acquire()
        except Timeout:
            return None
        return number, tenancy
