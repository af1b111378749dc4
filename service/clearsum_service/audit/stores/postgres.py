"""The shared store: one PostgreSQL database, with a chain for each writer."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import psycopg
from psycopg.conninfo import conninfo_to_dict

from ..chain import LogRow
from .database import COLUMNS, Database, LogError

SCHEMA_LOCK = 0x636C6561
# Without these, a database that stops answering would hold requests for many minutes.
TIMEOUTS = {"connect_timeout": 5, "tcp_user_timeout": 10_000, "keepalives_idle": 5}


class PostgresDatabase(Database):
    _errors = (psycopg.Error,)

    def __init__(self, name: str, parameters: dict[str, object]) -> None:
        self.name = name
        with self._reporting():
            self._connection = psycopg.connect(autocommit=True, **parameters)  # type: ignore[arg-type]
        if self.query("SHOW synchronous_commit") == [("off",)]:
            self.query("SET synchronous_commit = on")

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._reporting(), self._connection.transaction():
            yield

    def insert(self, rows: Sequence[LogRow]) -> None:
        with self._connection.cursor().copy(
            f"COPY clearsum_records ({COLUMNS}) FROM STDIN"
        ) as copy:
            for row in rows:
                copy.write_row(row)

    def has_schema(self) -> bool:
        visible = "schemaname = ANY(current_schemas(false))"
        return bool(
            self.query(f"SELECT 1 FROM pg_tables WHERE tablename = 'clearsum_schema' AND {visible}")
        )

    def create_schema(self) -> None:
        self.query("SELECT pg_advisory_xact_lock(?)", SCHEMA_LOCK)  # Replicas start together.
        super().create_schema()

    def scrub(self) -> None:
        self.query("VACUUM clearsum_records")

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
        self._chain = secrets.token_hex(6)

    def open_all(self, writable: bool = False) -> list[Database]:
        return [PostgresDatabase(self.name, self._parameters)]

    def claim(self) -> tuple[Database, str]:
        return PostgresDatabase(self.name, self._parameters), self._chain
