"""The shared store: one PostgreSQL database, with a chain for each writer.

It must work behind PgBouncer in transaction mode, so nothing is prepared, and no setting or lock
outlives its transaction. Any replica may freeze in mid-transaction, so no decision waits for one.
"""

import secrets
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from typing import Any

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from ...deadlines import STATEMENT_SECONDS, Deadline
from ..chain import ClaimRow, LogRow, TableRow, new_ids
from .database import COLUMNS, PROBE_ROW_BYTES, Annex, Database, LogError, RecordsLostError, by_key

SCHEMA_LOCK = 0x636C6561
ANNEX_LOCKS = {"outcomes": SCHEMA_LOCK + 1, "shadows": SCHEMA_LOCK + 2}
# Without these, a host that is gone would be waited for even where a statement has no deadline.
TIMEOUTS = {"connect_timeout": 5, "tcp_user_timeout": 10_000, "keepalives_idle": 5}
_TEXT, _BIGINT, _BYTEA = (psycopg.postgres.types[each].oid for each in ("text", "int8", "bytea"))
COLUMN_TYPES = {
    "clearsum_records": (_TEXT, _BIGINT, _BYTEA, _BIGINT, _TEXT, _BYTEA, _BYTEA, _BYTEA, _BYTEA),
    "clearsum_claims": (_BYTEA, _BIGINT, _BYTEA, _TEXT, _BIGINT, _BIGINT),
    "clearsum_outcomes": (_BIGINT, _BYTEA, _BIGINT, _BYTEA, _BYTEA, _BYTEA),
    "clearsum_shadows": (_BYTEA, _TEXT, _BIGINT, _BYTEA),
}
# The level lets a statement see what was committed before a lock was taken. The timeout has the
# server end the transaction of a replica that froze.
BEGIN = """BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = {wait:.0f};
    SET LOCAL lock_timeout = {wait:.0f};"""
# Any other value than "off" is durable, and may be stricter than "on".
DURABLE = """CASE current_setting('synchronous_commit')
    WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"""
# Beyond these, COPY is faster than INSERT.
FEW_ROWS, FEW_BYTES = 6, 2**13

_quoted = lru_cache(sql.quote)


def _literal(value: str | int | bytes | None) -> str:
    if isinstance(value, bytes):
        return f"E'\\\\x{value.hex()}'"
    return str(value) if isinstance(value, int) else _quoted(value)


class _Connection(psycopg.Connection[Any]):
    """A frozen backend keeps its socket alive and obeys no timeout, so the client keeps time."""

    has_deadline = True

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        if not self.has_deadline:
            return super().wait(gen, interval, timeout)
        deadline = Deadline(STATEMENT_SECONDS)
        try:
            return super().wait(gen, interval, STATEMENT_SECONDS)
        except Exception:
            if deadline.seconds_left:
                raise
        self.close()
        raise psycopg.OperationalError(f"it gave no answer in {STATEMENT_SECONDS:g} s")


class PostgresDatabase(Database):
    _errors = (psycopg.Error,)
    payload_holds = "position(? IN payload) > 0"

    def __init__(self, name: str, parameters: dict[str, Any]) -> None:
        self.name = name
        with self._reporting():
            self._connection = _Connection.connect(
                autocommit=True, prepare_threshold=None, **parameters
            )
        self._cursor = self._connection.cursor()  # Commits share it, to save making one each time.

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._transaction():
            yield

    @contextmanager
    def appending(
        self, last: LogRow | None, keys: Collection[bytes]
    ) -> Iterator[dict[bytes, list[ClaimRow]]]:
        numbers = (int.from_bytes(key[:8], signed=True) for key in keys)
        locks = [f"pg_try_advisory_xact_lock({number})" for number in numbers]
        with self._transaction(last, locks) as locked:
            free = [key for key, is_locked in zip(keys, locked, strict=True) if is_locked]
            yield by_key(free, self.claims(free)) if free else {}

    @contextmanager
    def annexing(self, annex: Annex, alone: bool) -> Iterator[None]:
        lock = f"pg_advisory_xact_lock{'' if alone else '_shared'}({ANNEX_LOCKS[annex]})"
        with self._transaction(questions=[lock]):
            yield

    def append(self, last: LogRow | None, rows: Sequence[LogRow]) -> None:
        """A few rows go as text in BEGIN's message, which halves the round trips of a commit."""
        if len(rows) > FEW_ROWS or any(len(row.payload or b"") > FEW_BYTES for row in rows):
            super().append(last, rows)
            return
        values = ", ".join(f"({', '.join(map(_literal, row))})" for row in rows)
        with self._transaction(
            last, then=f"INSERT INTO clearsum_records ({COLUMNS}) VALUES {values}"
        ):
            pass

    def insert(self, table: str, rows: Sequence[TableRow]) -> None:
        statement = f"COPY {table} ({', '.join(rows[0]._fields)}) FROM STDIN BINARY"
        with self._cursor.copy(statement) as copy:
            copy.set_types(COLUMN_TYPES[table])
            for row in rows:
                copy.write_row(row)

    def probe(self, count: int) -> None:
        """These rows take the very path that decisions do, and share no lock with another's."""
        chain, payload = secrets.token_hex(6), secrets.token_bytes(PROBE_ROW_BYTES)
        rows = [
            LogRow(chain, sequence, own.bytes, 0, "", None, payload, b"", b"")
            for sequence, own in enumerate(new_ids(count))
        ]
        self.query("SAVEPOINT probe")
        self.insert("clearsum_records", rows)
        self.query("ROLLBACK TO probe")

    def write(self, statement: str, *parameters: object) -> None:
        self.query(statement, *parameters)  # The server commits it with no further word from us.

    def has_table(self, name: str) -> bool:
        visible = "schemaname = ANY(current_schemas(false))"
        return bool(self.query(f"SELECT 1 FROM pg_tables WHERE tablename = ? AND {visible}", name))

    def create_schema(self) -> None:
        if not (self.has_schema() and self.has_claims()):
            self.query("SELECT pg_advisory_xact_lock(?)", SCHEMA_LOCK)  # Replicas start together.
        super().create_schema()

    def scrub(self, annex: Annex | None = None) -> None:
        tables = "clearsum_records" + ", clearsum_claims" * self.has_claims()
        self._connection.has_deadline = False  # This takes as long as the table is large.
        try:
            self.query(f"VACUUM clearsum_{annex}" if annex else f"VACUUM {tables}")
        finally:
            self._connection.has_deadline = True

    def shrink(self) -> None:
        self.scrub()

    @contextmanager
    def _transaction(
        self, last: LogRow | None = None, questions: Sequence[str] = (), then: str = ""
    ) -> Iterator[list[Any]]:
        """Yield the answers to `questions`. They and `then` share one round trip with BEGIN."""
        # Behind a pooler a failover need break no connection, so each transaction looks for `last`.
        has_last = "TRUE"
        if last is not None:
            row = f"chain = {_literal(last.chain)} AND sequence = {last.sequence}"
            has_last = f"EXISTS (SELECT 1 FROM clearsum_records WHERE {row})"
        begin = BEGIN.format(wait=STATEMENT_SECONDS * 1000)
        message = f"{begin} SELECT {', '.join([DURABLE, has_last, *questions])}; {then}"
        with self._reporting():
            try:
                (answers,) = self._cursor.execute(message).set_result(begin.count(";")).fetchall()
                if not answers[1]:
                    raise RecordsLostError(f"the decision log {self.name} has lost records")
                yield list(answers[2:])
            except BaseException:
                if not self._connection.closed:
                    self._connection.rollback()
                raise
            self._connection.commit()

    def _in_dialect(self, statement: str) -> str:
        return statement.replace("?", "%s")


class PostgresStore:
    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:
            raise LogError("the URL of the decision log is not valid") from None
        self.name = (
            f"postgresql://{given.get('host', '')}/{given.get('dbname', '')}"  # No password.
        )
        self._parameters: dict[str, object] = {**TIMEOUTS, **given}

    def open_all(self, writable: bool = False) -> list[Database]:
        return [PostgresDatabase(self.name, self._parameters)]

    def take_chain(self) -> tuple[Database, str]:
        """Each connection starts a chain, since the last one's commit may yet go through."""
        return PostgresDatabase(self.name, self._parameters), secrets.token_hex(6)

    def open_annex(self, annex: Annex, writable: bool = False) -> Database | None:
        return None

    def take_annex(self, annex: Annex) -> Database:
        return PostgresDatabase(self.name, self._parameters)

    def check_room(self) -> None:
        pass  # The disk is the database server's own.

    def making_room(self) -> AbstractContextManager[bool]:
        return nullcontext(False)  # The disk is the database server's own.
