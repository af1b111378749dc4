"""The running server's side of the decision log."""

import asyncio
import logging
import time
import uuid
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from functools import lru_cache, partial
from http import HTTPStatus
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from pydantic_core import to_json

from clearsum.format.model_file import ModelFile

from ..budget import Place
from ..deadlines import COMMIT_SECONDS, LOOK_UP_SECONDS, Deadline
from ..failures import Failure
from ..monitoring import instruments
from .chain import Entry
from .committer import GroupCommitter
from .describe import describe_all
from .listing import INLINE_BYTES, Listed
from .outcomes.intake import OutcomeReport
from .outcomes.requests import OutcomesRequest, record_request
from .payload import unpack
from .reader import MODELS_AT_ONCE, LogReader, Readers, Selection
from .repeats import Claim, Recalled, claimed_id, claimed_rows
from .search import PAGE_BYTES, Cursor, Page, find_page, with_model_resolved
from .stores.database import LogError
from .stores.store import is_url, open_store
from .writer import ChainWriter

READING_THREADS = 2
# Showing a payload gives each of its numbers a name, and makes several copies of its text.
BYTES_TO_SHOW_A_BYTE = 12

logger = logging.getLogger("bentoml.clearsum")

Found = TypeVar("Found")


def check_log(location: str) -> None:
    """Raise a LogError unless the log can be written."""
    with closing(ChainWriter(open_store(location), {})) as writer:
        writer.append([])


class DecisionLog:
    def __init__(self, location: str) -> None:
        self._store = store = open_store(location)
        # SQLite is quick to open, and gains a file with each new writer.
        self._readers = Readers(store, most_idle=READING_THREADS if is_url(location) else 0)
        # A file stays here for as long as the server offers its model, or a request uses it.
        self._files: WeakValueDictionary[str, ModelFile] = WeakValueDictionary()
        self._committer = GroupCommitter(ChainWriter(store, self._files))
        # These are apart so that an auditor's search keeps no caller waiting for a repeat.
        self._look_ups = ThreadPoolExecutor(READING_THREADS, "log-look-up")
        self._recalls = ThreadPoolExecutor(READING_THREADS, "log-recall")
        self._outcomes = ThreadPoolExecutor(1, "log-outcomes")

    def close(self) -> None:
        for threads in (self._look_ups, self._recalls, self._outcomes):
            threads.shutdown(wait=False, cancel_futures=True)
        self._readers.close()
        self._committer.close()

    @property
    def problem(self) -> str | None:
        """Why decisions cannot be logged just now, if they cannot. It is for operators only."""
        return self._committer.problem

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
            if problem := self.problem:
                raise LogError(problem)
            async with asyncio.timeout(COMMIT_SECONDS):
                is_logged = await asyncio.wrap_future(self._committer.submit(entries, claim))
        except BaseException as error:
            instruments.LOG_RECORDS.labels("failed").inc(len(entries))
            if isinstance(error, TimeoutError | LogError):
                raise _unavailable("written, so no decision is given; try again shortly") from None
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

    async def find(self, text: str, place: Place) -> tuple[dict[str, Any], ModelFile]:
        """Return a decision, and the model that made it."""
        unknown = Failure(HTTPStatus.NOT_FOUND, "unknown_decision", "there is no such decision")
        try:
            selection = Selection(id=uuid.UUID(text))
        except ValueError:
            raise unknown from None

        def read(reader: LogReader, listed: Listed) -> tuple[dict[str, Any], ModelFile]:
            if (row := reader.load(listed)).payload is None:
                raise Failure(HTTPStatus.GONE, "decision_purged", "the decision was purged")
            file = self._model_file(reader, row.model)
            return next(describe_all(reader, [row], lambda _: file)), file

        def read_if_small(reader: LogReader) -> tuple[dict[str, Any], ModelFile] | Listed:
            if (listed := next(reader.listed(selection), None)) is None:
                raise unknown
            return listed if listed.size > INLINE_BYTES else read(reader, listed)

        found = await self._read(self._look_ups, read_if_small)
        if not isinstance(found, Listed):
            return found
        await place.hold(found.size * BYTES_TO_SHOW_A_BYTE)
        return await self._read(self._look_ups, partial(read, listed=found))

    async def find_claimed(self, key: bytes, place: Place) -> tuple[dict[str, Any], ModelFile]:
        """Like `find`, for the first decision that was made under a claim with this key."""
        id = await self._read(self._recalls, lambda reader: claimed_id(reader.databases, key))
        return await self.find(str(id or ""), place)

    async def search(
        self,
        asked: Selection,
        served: Collection[str],
        cursor: str | None,
        limit: int,
        place: Place,
    ) -> tuple[list[bytes], str | None]:
        """Return a page of decisions, each as JSON, and the next page's cursor.

        `served` has the names of the models on offer, which are never taken for ids.
        """
        start = None if cursor is None else Cursor.from_text(cursor, asked)

        def find(reader: LogReader) -> Page:
            return find_page(reader, with_model_resolved(reader, asked, served), start, limit)

        def show(reader: LogReader) -> list[bytes]:
            model_file = lru_cache(MODELS_AT_ONCE)(partial(self._model_file, reader))
            shown = describe_all(reader, list(map(reader.load, page.decisions)), model_file)
            return [to_json(each, inf_nan_mode="strings") for each in shown]

        # A page holds its small payloads from now on, also while it waits for room to be shown.
        await place.hold(min(limit * INLINE_BYTES, PAGE_BYTES))
        page = await self._read(self._look_ups, find)
        await place.hold(sum(each.size for each in page.decisions) * BYTES_TO_SHOW_A_BYTE)
        return await self._read(self._look_ups, show), page.next and page.next.as_text(asked)

    async def record_outcomes(
        self, request: OutcomesRequest, caller: str | None, most_decisions: int
    ) -> OutcomeReport:
        """Return once the outcomes that match are durable."""

        def work() -> OutcomeReport:
            with self._readers.lend() as reader:
                model_file = partial(self._model_file, reader)
                return record_request(
                    self._store, reader, model_file, request, caller, most_decisions
                )

        try:
            return await Deadline(COMMIT_SECONDS).wait(
                asyncio.wrap_future(self._outcomes.submit(work))
            )
        except (TimeoutError, LogError) as error:
            logger.error("outcomes were refused: %s", str(error) or "the log was too slow")
            raise _unavailable("written; send the outcomes again, which is safe") from None

    async def _read(self, threads: Executor, read: Callable[[LogReader], Found]) -> Found:
        def work() -> Found:
            with self._readers.lend() as reader:
                return read(reader)

        try:
            return await Deadline(LOOK_UP_SECONDS).wait(asyncio.wrap_future(threads.submit(work)))
        except (TimeoutError, LogError):
            raise _unavailable("read; clearsum audit show gives the cause") from None

    def _model_file(self, reader: LogReader, model: str) -> ModelFile:
        return self._files.get(model) or reader.model_file(model)


def _unavailable(ending: str) -> Failure:
    message = f"the decision log cannot be {ending}"
    return Failure(HTTPStatus.SERVICE_UNAVAILABLE, "log_unavailable", message)
