"""One SQL database of the log. SQLite and PostgreSQL share the schema and every statement."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from clearsum.errors import ClearsumError

from ..chain import LogRow

# To raise this: migrate every earlier version in `create_schema`, keep their payloads and links
# readable, add a fixture under tests/fixtures/, and update docs/decision-log.md.
SCHEMA_VERSION = 1

SCHEMA = (
    "CREATE TABLE clearsum_schema (version BIGINT NOT NULL, probe BYTEA)",
    f"INSERT INTO clearsum_schema (version) VALUES ({SCHEMA_VERSION})",
    "CREATE TABLE clearsum_models (id TEXT PRIMARY KEY, content BYTEA NOT NULL)",
    """CREATE TABLE clearsum_records (
        chain TEXT NOT NULL, sequence BIGINT NOT NULL, id BYTEA NOT NULL UNIQUE,
        time BIGINT NOT NULL, model TEXT NOT NULL, reference_key BYTEA, payload BYTEA,
        digest BYTEA NOT NULL, link BYTEA NOT NULL, PRIMARY KEY (chain, sequence))""",
    """CREATE INDEX clearsum_by_reference ON clearsum_records (reference_key)
        WHERE reference_key IS NOT NULL""",
)
COLUMNS = ", ".join(LogRow._fields)


class LogError(ClearsumError):
    """The log cannot be read or written. The message holds no data from any decision."""


class Database(ABC):
    """Statements mark their parameters with `?`."""

    name: str
    _connection: Any
    _errors: tuple[type[Exception], ...]

    @abstractmethod
    def writing(self) -> AbstractContextManager[None]:
        """A transaction that is durable once the block ends."""

    @abstractmethod
    def insert(self, rows: Sequence[LogRow]) -> None: ...

    @abstractmethod
    def has_schema(self) -> bool: ...

    @abstractmethod
    def scrub(self) -> None:
        """Get rid of old copies of erased rows."""

    def _in_dialect(self, statement: str) -> str:
        return statement

    def query(self, statement: str, *parameters: object) -> list[Any]:
        with self._reporting():
            cursor = self._connection.execute(self._in_dialect(statement), parameters)
            return list(cursor.fetchall()) if cursor.description else []

    def rows(self, condition: str, *parameters: object) -> list[LogRow]:
        found = self.query(f"SELECT {COLUMNS} FROM clearsum_records WHERE {condition}", *parameters)
        return list(map(LogRow._make, found))

    def create_schema(self) -> None:
        """Call this inside `writing`."""
        for statement in () if self.has_schema() else SCHEMA:
            self.query(statement)
        self.check_version()

    def check_version(self) -> None:
        if (
            found := self.query("SELECT MAX(version) FROM clearsum_schema")[0][0]
        ) != SCHEMA_VERSION:
            raise LogError(
                f"the decision log {self.name} has schema version {found}, and this release reads "
                f"up to {SCHEMA_VERSION}; upgrade Clearsum"
            )

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except self._errors as error:
            # PostgreSQL's later lines can quote a row.
            cause = str(error).partition("\n")[0] or type(error).__name__
            raise LogError(f"cannot use the decision log {self.name}: {cause}") from None
