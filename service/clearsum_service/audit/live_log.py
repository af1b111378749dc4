"""The running server's side of the decision log."""

import asyncio
import time
import uuid
from collections.abc import Sequence
from functools import cache
from http import HTTPStatus
from typing import Any
from weakref import WeakValueDictionary

from clearsum.format.model_file import ModelFile

from ..failures import Failure
from ..monitoring import instruments
from .chain import Entry
from .describe import describe
from .reader import Readers, Selection
from .stores.database import LogError
from .stores.store import is_url, open_store
from .writer import ChainWriter, GroupCommitter

COMMIT_SECONDS = 20


def check_log(location: str) -> None:
    """Raise a LogError unless the log can be written."""
    writer = ChainWriter(open_store(location), {})
    writer.append([])
    writer.close()


class DecisionLog:
    def __init__(self, location: str) -> None:
        store = open_store(location)
        # SQLite is quick to open, and gains a file with each new writer.
        self._readers = Readers(store, keeps_one=is_url(location))
        # A file stays here for as long as the server offers its model, or a request uses it.
        self._files: WeakValueDictionary[str, ModelFile] = WeakValueDictionary()
        self._committer = GroupCommitter(ChainWriter(store, self._files))

    def close(self) -> None:
        self._committer.close()
        self._readers.close()

    @property
    def problem(self) -> str | None:
        """Why decisions cannot be logged just now, if they cannot."""
        return None if self._committer.is_healthy else "the decision log cannot be written"

    def check_health(self) -> None:
        if self.problem:
            raise _unavailable()

    async def append(self, file: ModelFile, entries: Sequence[Entry]) -> None:
        """Return once the entries, and the model that decided them, are durable."""
        self._files[file.id] = file
        started, outcome = time.perf_counter(), "failed"
        try:
            self.check_health()
            async with asyncio.timeout(COMMIT_SECONDS):
                await asyncio.wrap_future(self._committer.submit(entries))
            outcome = "written"
            instruments.LOG_LATENCY.observe(time.perf_counter() - started)
        except TimeoutError:
            self._committer.is_healthy = False  # Until the commit that hangs comes through.
            raise _unavailable() from None
        except LogError:
            raise _unavailable() from None
        finally:
            instruments.LOG_RECORDS.labels(outcome).inc(len(entries))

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
