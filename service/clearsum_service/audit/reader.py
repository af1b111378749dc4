"""Find decisions and models in the log."""

import heapq
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from clearsum.errors import ModelFileError, quote
from clearsum.format.model_file import ModelFile, parse

from .chain import LogRow, reference_key
from .stores.database import Database, LogError
from .stores.store import Store

# Reading in pages keeps transactions short, so the server's writes never pile up behind one.
PAGE_ROWS = 1000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


@dataclass(frozen=True)
class Selection:
    """Rows that meet every condition given. `until` is not included."""

    id: uuid.UUID | None = None
    reference: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    model: str | None = None

    def conditions(self) -> dict[str, object]:
        conditions = {
            "id = ?": self.id and self.id.bytes,
            "reference_key = ?": reference_key(self.reference),
            "time >= ?": self.since and (self.since - EPOCH) // MICROSECOND,
            "time < ?": self.until and (self.until - EPOCH) // MICROSECOND,
            "model = ?": self.model,
        }
        return {condition: value for condition, value in conditions.items() if value is not None}


class LogReader:
    def __init__(self, store: Store, writable: bool = False) -> None:
        self._opened = store.open_all(writable)
        try:
            self.databases = [each for each in self._opened if each.has_schema()]
            if not self.databases:
                raise LogError(f"there is no decision log at {store.name}")
            for database in self.databases:
                database.check_version()
        except LogError:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for database in self._opened:
            database.close()

    def decisions(self, selection: Selection) -> Iterator[LogRow]:
        """Yield decisions in order of time, erased ones included."""
        streams = [each for database in self.databases for each in streams_of(database, selection)]
        merged = heapq.merge(*streams, key=lambda row: row.time)
        return (row for row in merged if not row.is_notice)

    def full_model_id(self, start: str) -> str:
        statement = "SELECT id FROM clearsum_models"
        ids = sorted({model for each in self.databases for (model,) in each.query(statement)})
        if len(found := [each for each in ids if each.startswith(start.strip().lower())]) != 1:
            known = ", ".join(each[:12] for each in ids) or "none"
            raise LogError(
                f"{quote(start)} is not the start of one model's id; the log has: {known}"
            )
        return str(found[0])

    def model_file(self, model: str) -> ModelFile:
        for database in self.databases:
            for (content,) in database.query(
                "SELECT content FROM clearsum_models WHERE id = ?", model
            ):
                try:
                    if (file := parse(content)).id == model:
                        return file
                except (ModelFileError, TypeError):
                    continue
        raise MissingModelError(f"the log holds no intact, readable copy of the model {model}")


class Readers:
    """Lends readers to any thread. Where `keeps_one`, the next look-up need not connect again."""

    def __init__(self, store: Store, keeps_one: bool) -> None:
        self._store, self._keeps_one = store, keeps_one
        self._idle: list[LogReader] = []

    @contextmanager
    def lend(self) -> Iterator[LogReader]:
        reader = self._take_idle() or LogReader(self._store)
        try:
            yield reader
        finally:
            if self._keeps_one and not self._idle:
                self._idle.append(reader)
            else:
                reader.close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _take_idle(self) -> LogReader | None:
        try:
            reader = self._idle.pop()
        except IndexError:
            return None
        try:
            for database in reader.databases:
                database.check_version()
        except LogError:  # The database may have restarted since.
            reader.close()
            return None
        return reader


class MissingModelError(LogError):
    pass


def streams_of(database: Database, selection: Selection) -> list[Iterator[LogRow]]:
    """Return the selected rows as streams, each in order of time."""
    conditions = selection.conditions()
    if selection.id is not None or selection.reference is not None:
        found = database.rows(" AND ".join(conditions), *conditions.values())
        return [iter(sorted(found, key=lambda row: (row.time, row.sequence)))]
    return [read_chain(database, chain, conditions) for chain in chains_of(database)]


def chains_of(database: Database) -> list[str]:
    return [
        each for (each,) in database.query("SELECT DISTINCT chain FROM clearsum_records ORDER BY 1")
    ]


def read_chain(database: Database, chain: str, conditions: dict[str, object]) -> Iterator[LogRow]:
    where = " AND ".join(["chain = ?", "sequence > ?", *conditions])
    # Pages start small, since every chain's first one is held at once when chains are merged.
    after, size = -(2**63), 1
    while True:
        size = min(size * 4, PAGE_ROWS)
        statement = f"{where} ORDER BY sequence LIMIT {size}"
        page = database.rows(statement, chain, after, *conditions.values())
        yield from page
        if len(page) < size:  # Asking again would chase a busy server for ever.
            return
        after = page[-1].sequence
