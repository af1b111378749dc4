"""Find decisions and models in the log."""

import heapq
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from operator import itemgetter
from typing import Any, Self

from clearsum.errors import ModelFileError, quote
from clearsum.format.model_file import ModelFile, parse

from .chain import LogRow, reference_key
from .listing import (
    INLINE_BYTES,
    LOWEST,
    Conditions,
    Listed,
    Position,
    Step,
    chain_steps,
    indexed_steps,
    spans_of,
)
from .payload import model_name_mark, unpack
from .stores.database import Annex, Database, LogError, marks
from .stores.store import Store

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
START = Position(LOWEST)
# A parsed model can take many times its file's size, and a log may hold thousands.
MODELS_AT_ONCE = 16
IDS_AT_ONCE = 500


def read_time(text: str) -> datetime:
    """Read ISO 8601, in UTC unless it has an offset. Raises ValueError."""
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Selection:
    """Decisions that meet every condition given. `until` is not included.

    `model` is an id. `model_name` is the name that the model had when it decided.
    """

    id: uuid.UUID | None = None
    reference: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    model: str | None = None
    model_name: str | None = None

    @property
    def times(self) -> range:
        """As the log keeps them, in microseconds."""
        return range(
            (self.since - EPOCH) // MICROSECOND if self.since else LOWEST,
            (self.until - EPOCH) // MICROSECOND if self.until else -LOWEST,
        )

    def conditions(self, database: Database) -> Conditions:
        """These leave out the times, and only narrow down the rows that could have `model_name`."""
        may_hold = f"(length(payload) > {INLINE_BYTES} OR {database.payload_holds})"
        conditions = {
            "id = ?": self.id and self.id.bytes,
            "reference_key = ?": reference_key(self.reference),
            "model = ?": self.model,
            may_hold: self.model_name and model_name_mark(self.model_name),
        }
        return {condition: value for condition, value in conditions.items() if value is not None}


class LogReader:
    def __init__(self, store: Store, writable: bool = False) -> None:
        self._store, self._writable = store, writable
        self._opened = store.open_all(writable)
        self._annexes: dict[Annex, Database] = {}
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
        for database in (*self._opened, *self._annexes.values()):
            database.close()

    def annex(self, annex: Annex) -> Database | None:
        """Return the database of an annex, or None if nothing has been written to it yet."""
        if annex not in self._annexes and (opened := self._store.open_annex(annex, self._writable)):
            self._annexes[annex] = opened
        database = self._annexes.get(annex, self.databases[0])  # PostgreSQL has only the one.
        return database if database.has_annex(annex) else None

    def standing(self, ids: Collection[bytes]) -> dict[bytes, str | None]:
        """Map those of these decisions that are logged to their models' ids, or None if purged."""
        statement = """SELECT id, CASE WHEN payload IS NOT NULL THEN model END
            FROM clearsum_records WHERE model <> '' AND id IN """
        return dict(row for each in self.databases for row in query_ids(each, statement, ids))

    def decisions(self, selection: Selection) -> Iterator[LogRow]:
        """Yield decisions in order of time, erased ones included."""
        return (self.load(each) for each in self.listed(selection))

    def listed(self, selection: Selection) -> Iterator[Listed]:
        return (listed for _, listed in self.steps(selection, START) if listed)

    def steps(self, selection: Selection, after: Position) -> Iterator[Step]:
        return steps_of(self.databases, selection, after)

    def load(self, listed: Listed) -> LogRow:
        """Return the whole row. It may have been listed by another reader of the same log."""
        rows = (listed.load(each) for each in self.databases)
        return next((row for row in rows if row.payload is not None), listed.row)

    def model_ids(self) -> list[str]:
        statement = "SELECT id FROM clearsum_models"
        return sorted({model for each in self.databases for (model,) in each.query(statement)})

    def full_model_id(self, start: str) -> str:
        ids = self.model_ids()
        if len(found := [each for each in ids if each.startswith(start.strip().lower())]) != 1:
            known = ", ".join(each[:12] for each in ids) or "none"
            raise LogError(
                f"{quote(start)} is not the start of one model's id; the log has: {known}"
            )
        return found[0]

    def model_file(self, model: str) -> ModelFile:
        return _stored_model(self.databases, "clearsum_models", model)

    def challenger_file(self, model: str) -> ModelFile:
        databases = list(filter(None, [self.annex("shadows")]))
        return _stored_model(databases, "clearsum_shadow_models", model)


def _stored_model(databases: Sequence[Database], table: str, model: str) -> ModelFile:
    for database in databases:
        for (content,) in database.query(f"SELECT content FROM {table} WHERE id = ?", model):
            try:
                if (file := parse(content)).id == model:
                    return file
            except (ModelFileError, TypeError):
                continue
    raise MissingModelError(f"the log holds no intact, readable copy of the model {model}")


class Readers:
    """Lends readers to any thread. Up to `most_idle` are kept, so as not to connect again."""

    def __init__(self, store: Store, most_idle: int) -> None:
        self._store, self._most_idle = store, most_idle
        self._idle: list[LogReader] = []

    @contextmanager
    def lend(self) -> Iterator[LogReader]:
        reader = self._take_idle() or LogReader(self._store)
        try:
            yield reader
        finally:
            if len(self._idle) < self._most_idle:
                self._idle.append(reader)
            else:
                reader.close()

    def close(self) -> None:
        self._most_idle = 0
        with suppress(IndexError):
            while True:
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


def query_ids(database: Database, statement: str, ids: Collection[bytes]) -> Iterator[Any]:
    """Run a statement that ends in IN for any number of ids."""
    listed = list(ids)
    for first in range(0, len(listed), IDS_AT_ONCE):
        some = listed[first : first + IDS_AT_ONCE]
        yield from database.query(statement + marks(len(some)), *some)


def steps_of(
    databases: Sequence[Database], selection: Selection, after: Position
) -> Iterator[Step]:
    """Yield the selected decisions that come after a position, in order, with signs of progress."""
    times = selection.times
    after = max(after, Position(times.start))

    def steps_in(database: Database) -> Iterator[Step]:
        conditions = selection.conditions(database)
        if selection.id is not None or selection.reference is not None:
            streams = [indexed_steps(database, conditions, after)]
        else:
            streams = [
                chain_steps(database, each, conditions, after) for each in spans_of(database)
            ]
        for position, listed in heapq.merge(*streams, key=itemgetter(0)):
            if position.time >= times.stop:
                return
            yield position, listed if listed and is_selected(listed, database) else None

    def is_selected(listed: Listed, database: Database) -> bool:
        if listed.row.is_notice or selection.model_name is None:
            return not listed.row.is_notice
        row = listed.load(database)
        if row.is_edited:  # Its name cannot be trusted. Whoever reads it is told of the edit.
            return True
        return row.payload is not None and unpack(row.payload)[0].model_name == selection.model_name

    return heapq.merge(*map(steps_in, databases), key=itemgetter(0))
