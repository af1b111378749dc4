"""Append to a chain, and do so for many requests at once."""

import logging
import queue
import secrets
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress

from clearsum.format.model_file import ModelFile

from .chain import Entry, LogRow, follow
from .stores.database import Database, LogError
from .stores.store import Store

# When idle, the log is tested this often, so that readiness follows it with no traffic.
HEALTHY_PROBE_SECONDS, FAILING_PROBE_SECONDS = 5.0, 0.5
PROBE_BYTES = 2**15

logger = logging.getLogger("bentoml.clearsum")


class ChainWriter:
    """`models` maps ids to files, each stored with its first decision. For one thread only."""

    def __init__(self, store: Store, models: Mapping[str, ModelFile]) -> None:
        self._store, self._models = store, models
        self._database: Database | None = None
        self._last: LogRow | None = None
        self._chain = ""
        self._stored_models: set[str] = set()

    def append(self, entries: Sequence[Entry]) -> None:
        """Return once the entries are durable. With none, prove that the log can be written."""
        try:
            database = self._database or self._connect()
            rows = [self._last]
            for entry in entries:
                rows.append(follow(rows[-1], self._chain, entry))
            unstored = {entry.model for entry in entries} - self._stored_models
            with database.writing():
                for file in filter(None, map(self._models.get, unstored)):
                    statement = "INSERT INTO clearsum_models VALUES (?, ?) ON CONFLICT DO NOTHING"
                    database.query(statement, file.id, file.content)
                if entries:
                    database.insert(list(filter(None, rows[1:])))
                else:
                    database.query(
                        "UPDATE clearsum_schema SET probe = ?", secrets.token_bytes(PROBE_BYTES)
                    )
            self._last = rows[-1]
            self._stored_models |= unstored
        except BaseException:
            # A failed commit may still have landed, so the next attempt asks where the chain ends.
            self.close()
            raise

    def close(self) -> None:
        database, self._database = self._database, None
        if database is not None:
            database.close()

    def _connect(self) -> Database:
        database, self._chain = self._store.claim()
        self._database = database
        with database.writing():
            database.create_schema()
        self._stored_models = {each for (each,) in database.query("SELECT id FROM clearsum_models")}
        last = database.rows("chain = ? ORDER BY sequence DESC LIMIT 1", self._chain)
        self._last = last[0] if last else None
        return database


_Request = tuple[Sequence[Entry], Future[None]]


class GroupCommitter:
    """Whatever arrives during one commit goes into the next. Nothing waits on a timer."""

    def __init__(self, writer: ChainWriter) -> None:
        self._writer = writer
        self._waiting: queue.SimpleQueue[_Request | None] = queue.SimpleQueue()
        self.is_healthy = True
        self._commit([])
        self._thread = threading.Thread(target=self._run, name="decision-log", daemon=True)
        self._thread.start()

    def submit(self, entries: Sequence[Entry]) -> Future[None]:
        """The future succeeds once the entries are durable, or fails with a LogError."""
        done: Future[None] = Future()
        self._waiting.put((entries, done))
        return done

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join(HEALTHY_PROBE_SECONDS)

    def _run(self) -> None:
        arrived: list[_Request | None] = []
        while None not in arrived:
            arrived = []
            with suppress(queue.Empty):
                idle = HEALTHY_PROBE_SECONDS if self.is_healthy else FAILING_PROBE_SECONDS
                arrived.append(self._waiting.get(timeout=idle))
                while True:
                    arrived.append(self._waiting.get_nowait())
            # A request that has given up waiting gets no answer, so it need not be logged.
            self._commit(
                [each for each in arrived if each and each[1].set_running_or_notify_cancel()]
            )
        self._writer.close()

    def _commit(self, requests: list[_Request]) -> None:
        try:
            self._writer.append([entry for entries, _ in requests for entry in entries])
        except Exception as error:  # The thread must outlive any fault.
            cause = str(error) if isinstance(error, LogError) else type(error).__name__
            if self.is_healthy:
                logger.error("decisions are refused: %s", cause)
            self.is_healthy = False
            for _, done in requests:
                done.set_exception(LogError(cause))
        else:
            if not self.is_healthy:
                logger.warning("the decision log works again")
            self.is_healthy = True
            for _, done in requests:
                done.set_result(None)
