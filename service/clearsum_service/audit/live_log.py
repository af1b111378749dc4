"""The running server's side of the decision log."""

import asyncio
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from functools import cache
from http import HTTPStatus
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from clearsum.format.model_file import ModelFile

from ..deadlines import COMMIT_SECONDS, LOOK_UP_SECONDS, Deadline
from ..failures import Failure
from ..monitoring import instruments
from .chain import Entry
from .committer import GroupCommitter
from .describe import describe
from .payload import unpack
from .reader import LogReader, Readers, Selection
from .repeats import Claim, Recalled, claimed_rows
from .stores.database import LogError
from .stores.store import is_url, open_store
from .writer import ChainWriter

READING_THREADS = 2

Found = TypeVar("Found")


def check_log(location: str) -> None:
    """Raise a LogError unless the log can be written."""
    with closing(ChainWriter(open_store(location), {})) as writer:
        writer.append([])


class DecisionLog:
    def __init__(self, location: str) -> None:
        store = open_store(location)
        # SQLite is quick to open, and gains a file with each new writer.
        self._readers = Readers(store, keeps_one=is_url(location))
        # A file stays here for as long as the server offers its model, or a request uses it.
        self._files: WeakValueDictionary[str, ModelFile] = WeakValueDictionary()
        self._committer = GroupCommitter(ChainWriter(store, self._files))
        # These are apart so that an auditor's search keeps no caller waiting for a repeat.
        self._look_ups = ThreadPoolExecutor(READING_THREADS, "log-look-up")
        self._recalls = ThreadPoolExecutor(READING_THREADS, "log-recall")

    def close(self) -> None:
        for threads in (self._look_ups, self._recalls):
            threads.shutdown(wait=False, cancel_futures=True)
        self._readers.close()
        self._committer.close()

    @property
    def problem(self) -> str | None:
        """Why decisions cannot be logged just now, if they cannot. It is for operators only."""
        return self._committer.problem

    def check_health(self) -> None:
        if self.problem:
            raise _unavailable()

    async def append(
        self, file: ModelFile, entries: Sequence[Entry], claim: Claim | None = None
    ) -> bool:
        """Return True once the entries, their claim and the model that decided them are durable.

        Return False, with nothing logged, if the claim was made before, or if its key went with
        another body or was purged. `recall` then gives the first decisions, or the refusal.
        """
        self._files[file.id] = file
        started = time.perf_counter()
        try:
            self.check_health()
            async with asyncio.timeout(COMMIT_SECONDS):
                is_logged = await asyncio.wrap_future(self._committer.submit(entries, claim))
        except BaseException as error:
            instruments.LOG_RECORDS.labels("failed").inc(len(entries))
            if isinstance(error, TimeoutError | LogError):
                raise _unavailable() from None
            raise
        if is_logged:
            instruments.LOG_RECORDS.labels("written").inc(len(entries))
            instruments.LOG_LATENCY.observe(time.perf_counter() - started)
        return is_logged

    async def recall(self, claim: Claim) -> Recalled | None:
        """Return the decisions that were logged under the claim. May raise a 409 or a 410."""

        def read(reader: LogReader) -> Recalled | None:
            if not (rows := claimed_rows(reader.databases, claim)):
                return None
            details = unpack(rows[0].payload or b"")[0]
            return Recalled(self._model_file(reader, rows[0].model), details.model_name, rows)

        return await self._read(self._recalls, read)

    async def _read(self, threads: Executor, read: Callable[[LogReader], Found]) -> Found:
        def work() -> Found:
            with self._readers.lend() as reader:
                return read(reader)

        try:
            return await Deadline(LOOK_UP_SECONDS).wait(asyncio.wrap_future(threads.submit(work)))
        except (TimeoutError, LogError):
            message = "the decision log cannot be read; clearsum audit show gives the cause"
            raise Failure(HTTPStatus.SERVICE_UNAVAILABLE, "log_unavailable", message) from None

    def _model_file(self, reader: LogReader, model: str) -> ModelFile:
        return self._files.get(model) or reader.model_file(model)

    def find(self, text: str) -> tuple[dict[str, Any], ModelFile]:
        """Return a decision, and the model that made it."""
        unknown = Failure(HTTPStatus.NOT_FOUND, "unknown_decision", "there is no such decision")
        try:
            selection = Selection(id=uuid.UUID(text))
        except ValueError:
            raise unknown from None
        try:
            with self._readers.lend() as reader:

                @cache
                def model_file(model: str) -> ModelFile:
                    return self._files.get(model) or reader.model_file(model)

                found = [describe(each, model_file) for each in reader.decisions(selection)]
                if not found:
                    raise unknown
                if found[0].get("purged"):
                    raise Failure(HTTPStatus.GONE, "decision_purged", "the decision was purged")
                return found[0], model_file(found[0]["model"]["id"])
        except LogError:
            message = (
                "the decision cannot be read from the log; clearsum audit show gives the cause"
            )
            raise Failure(HTTPStatus.SERVICE_UNAVAILABLE, "log_unavailable", message) from None


def _unavailable() -> Failure:
    message = "the decision log cannot be written, so no decision is given; try again shortly"
    return Failure(HTTPStatus.SERVICE_UNAVAILABLE, "log_unavailable", message)
