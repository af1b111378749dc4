"""What challengers made of logged decisions' records. These results are never decisions.

To log some, keep one writer for each thread or process, and give it batches:

    writer = ShadowWriter(settings.audit)    # It connects at the first write.
    results = [ShadowResult(decision_id, received, score, prediction),
               ShadowResult(other_id, problem="income: the field is absent")]
    written = writer.write(model.file, model.name, results)
    writer.close()

- Write a result only after its decision is committed. One whose decision is not in the log, or was
  purged, is left out, as is a second result by the same model. `write` returns how many it kept.
- `write` blocks, for up to 10 s a statement, so keep it off the event loop. It makes one durable
  commit, so batches of some hundreds are far cheaper than single results.
- It raises LogError, with a message that holds no input, and has then kept none of the batch,
  unless the connection broke after the commit. The next call connects again.
- It shares no connection, lock or SQLite file with the writers of decisions. On a disk that is
  nearly full it fails, to leave them the room.

To read them, `shadows_of(reader, ids)`.
"""

import time
import uuid
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from clearsum.format.model_file import ModelFile

from .chain import ShadowRow
from .reader import LogReader, Readers, query_ids
from .stores.database import Database, LogError
from .stores.store import is_url, open_store


class ShadowResult(NamedTuple):
    """Either `problem` says why the record could not be scored, or the other fields are set.

    `received` has the cells as they arrived, in the order of the challenger's `encoder.names`.
    `score` is a list, in the order of the labels, for a multiclass model. All are plain Python.
    """

    decision: uuid.UUID
    received: Sequence[Any] | None = None
    score: float | Sequence[float] | None = None
    prediction: Any = None
    problem: str | None = None


class Shadow(NamedTuple):
    """A logged result, with its challenger's name and model id, and its time in microseconds."""

    name: str
    model: str
    time: int
    result: ShadowResult


class ShadowWriter:
    """For one thread at a time. `location` is the log's folder or URL."""

    def __init__(self, location: str) -> None:
        self._store = open_store(location)
        # On SQLite a new reader is cheap, and sees the files of workers that have started since.
        self._most_idle = 1 if is_url(location) else 0
        self._readers = Readers(self._store, self._most_idle)
        self._database: Database | None = None

    def write(self, file: ModelFile, name: str, results: Sequence[ShadowResult]) -> int:
        """Commit one challenger's results, and its model file. Return how many were kept."""
        now = time.time_ns() // 1000
        rows = {
            own: ShadowRow(own, file.id, now, to_json((name, *each[1:])))
            for each in results
            for own in [each.decision.bytes]
        }
        try:
            return self._commit(file, rows) if rows else 0
        except BaseException:
            self.close()
            self._readers = Readers(self._store, self._most_idle)
            raise

    def close(self) -> None:
        self._readers.close()
        database, self._database = self._database, None
        if database is not None:
            database.close()

    def _commit(self, file: ModelFile, rows: dict[bytes, ShadowRow]) -> int:
        self._store.check_room()
        with self._readers.lend() as reader:
            if (database := self._database) is None:
                database = self._database = self._store.take_annex("shadows")
                database.create_annex("shadows")
            if not database.query("SELECT 1 FROM clearsum_shadow_models WHERE id = ?", file.id):
                store = "INSERT INTO clearsum_shadow_models VALUES (?, ?) ON CONFLICT DO NOTHING"
                database.write(store, file.id, file.content)
            with database.annexing("shadows", alone=False):
                # A purge counts on this look being inside the transaction.
                wanted = {own for own, model in reader.standing(rows).items() if model}
                earlier = "SELECT decision, model FROM clearsum_shadows WHERE decision IN "
                found = query_ids(database, earlier, wanted)
                wanted -= {own for own, model in found if model == file.id}
                if kept := [row for own, row in rows.items() if own in wanted]:
                    database.insert("clearsum_shadows", kept)
        return len(kept)


def shadows_of(reader: LogReader, ids: Collection[bytes]) -> dict[bytes, list[Shadow]]:
    """Return the results of those decisions that have any, each decision's in order of time."""
    if (database := reader.annex("shadows")) is None:
        return {}
    statement = f"""SELECT {", ".join(ShadowRow._fields)} FROM clearsum_shadows
        WHERE payload IS NOT NULL AND decision IN """
    found = defaultdict(list)
    rows = map(ShadowRow._make, query_ids(database, statement, ids))
    for row in sorted(rows, key=lambda row: row.time):
        decision = uuid.UUID(bytes=row.decision)
        try:
            name, *fields = from_json(row.payload or b"")
            result = ShadowResult(decision, *fields)
        except (ValueError, TypeError):
            raise LogError(f"the shadow result of {decision} is damaged") from None
        found[row.decision].append(Shadow(name, row.model, row.time, result))
    return dict(found)
