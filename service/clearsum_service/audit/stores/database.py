"""One SQL database of the log. SQLite and PostgreSQL share the schema and every statement."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Literal

from clearsum.errors import ClearsumError

from ..chain import ClaimRow, LogRow, TableRow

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
# The first release made no such table and ignores it, so it needs no new version of the schema.
CLAIMS_SCHEMA = (
    """CREATE TABLE clearsum_claims (
        key BYTEA NOT NULL, first BIGINT NOT NULL, body BYTEA, chain TEXT NOT NULL,
        sequence BIGINT NOT NULL, length BIGINT NOT NULL, PRIMARY KEY (key, first))""",
)
COLUMNS = ", ".join(LogRow._fields)
# What is learned about a decision later is kept in an annex, apart from the decisions. The first
# release ignores these tables too.
Annex = Literal["outcomes", "shadows"]
ANNEX_SCHEMAS: dict[Annex, tuple[str, ...]] = {
    "outcomes": (
        """CREATE TABLE clearsum_outcomes (
            sequence BIGINT PRIMARY KEY, decision BYTEA NOT NULL, time BIGINT NOT NULL,
            payload BYTEA, digest BYTEA NOT NULL, link BYTEA NOT NULL)""",
        "CREATE INDEX clearsum_outcomes_by_decision ON clearsum_outcomes (decision)",
    ),
    "shadows": (
        "CREATE TABLE clearsum_shadow_models (id TEXT PRIMARY KEY, content BYTEA NOT NULL)",
        """CREATE TABLE clearsum_shadows (
            decision BYTEA NOT NULL, model TEXT NOT NULL, time BIGINT NOT NULL, payload BYTEA,
            PRIMARY KEY (decision, model))""",
    ),
}
# What a probe takes a decision's payload to weigh.
PROBE_ROW_BYTES = 1024
# Between a command's transactions, to let a running server have its turn.
PAUSE_SECONDS = 0.005


class LogError(ClearsumError):
    """The log cannot be read or written. The message holds no data from any decision."""


class RecordsLostError(LogError):
    """A row that was committed is no longer there."""


class Database(ABC):
    """Statements mark their parameters with `?`."""

    name: str
    # A condition that a row's payload holds the bytes in its parameter.
    payload_holds: str
    _connection: Any
    _errors: tuple[type[Exception], ...]

    @abstractmethod
    def writing(self) -> AbstractContextManager[None]:
        """A transaction that is durable once the block ends."""

    @abstractmethod
    def appending(
        self, last: LogRow | None, keys: Collection[bytes]
    ) -> AbstractContextManager[dict[bytes, list[ClaimRow]]]:
        """A durable transaction that adds to the chain after `last`, and has these keys to itself.

        It yields each key's claims so far, in the whole log. A key that another writer is using
        just now is left out, and not waited for. It may raise RecordsLostError.
        """

    @abstractmethod
    def annexing(self, annex: Annex, alone: bool) -> AbstractContextManager[None]:
        """A durable transaction in an annex. One that is `alone` overlaps with no other there."""

    @abstractmethod
    def insert(self, table: str, rows: Sequence[TableRow]) -> None: ...

    @abstractmethod
    def probe(self, count: int) -> None:
        """Write about as much as this many decisions would, and keep none of it.

        Call this inside `appending`.
        """

    @abstractmethod
    def write(self, statement: str, *parameters: object) -> None:
        """Commit one statement. It is durable once a later transaction is."""

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def scrub(self, annex: Annex | None = None) -> None:
        """Get rid of old copies of erased rows, among the decisions or else in an annex."""

    @abstractmethod
    def shrink(self) -> None:
        """Give the disk what room it can have back."""

    def _in_dialect(self, statement: str) -> str:
        return statement

    def query(self, statement: str, *parameters: object) -> list[Any]:
        with self._reporting():
            cursor = self._connection.execute(self._in_dialect(statement), parameters)
            return list(cursor.fetchall()) if cursor.description else []

    def rows(self, condition: str, *parameters: object) -> list[LogRow]:
        found = self.query(f"SELECT {COLUMNS} FROM clearsum_records WHERE {condition}", *parameters)
        return list(map(LogRow._make, found))

    def append(self, last: LogRow | None, rows: Sequence[LogRow]) -> None:
        """Commit rows that need no claim."""
        with self.appending(last, ()):
            self.insert("clearsum_records", rows)

    def claims(self, keys: Collection[bytes]) -> list[ClaimRow]:
        statement = f"SELECT {', '.join(ClaimRow._fields)} FROM clearsum_claims WHERE key IN "
        return list(map(ClaimRow._make, self.query(statement + marks(len(keys)), *keys)))

    def has_schema(self) -> bool:
        return self.has_table("clearsum_schema")

    def has_claims(self) -> bool:
        return self.has_table("clearsum_claims")

    def has_annex(self, annex: Annex) -> bool:
        return self.has_table(f"clearsum_{annex}")

    def create_annex(self, annex: Annex) -> None:
        if not self.has_annex(annex):
            with self.annexing(annex, alone=True):
                for statement in () if self.has_annex(annex) else ANNEX_SCHEMAS[annex]:
                    self.query(statement)

    def create_schema(self) -> None:
        """Call this inside `writing`."""
        for statement in () if self.has_schema() else SCHEMA:
            self.query(statement)
        self.check_version()
        for statement in () if self.has_claims() else CLAIMS_SCHEMA:
            self.query(statement)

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


def marks(count: int) -> str:
    """Return a list of parameters for a statement, in brackets."""
    return f"({', '.join('?' * count)})"


def by_key(keys: Collection[bytes], claims: list[ClaimRow]) -> dict[bytes, list[ClaimRow]]:
    grouped: dict[bytes, list[ClaimRow]] = {key: [] for key in keys}
    for claim in claims:
        grouped[claim.key].append(claim)
    return grouped
