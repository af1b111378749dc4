"""The running server's side of the decision log."""

import asyncio
import atexit
import uuid
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from clearsum.format.model_file import ModelFile

from .audit.chain import Entry
from .audit.database import LogError
from .audit.describe import describe
from .audit.reader import LogReader, Selection
from .audit.store import open_store
from .audit.writer import ChainWriter, GroupCommitter
from .catalogue import Catalogue
from .failures import Failure

COMMIT_SECONDS = 20


def check_log(location: str) -> None:
    """Raise a LogError unless the log can be written."""
    writer = ChainWriter(open_store(location), {})
    writer.append([])
    writer.close()


class DecisionLog:
    def __init__(self, location: str, catalogue: Catalogue) -> None:
        self._store = open_store(location)
        self._files = {model.id: model._file for model in catalogue.models.values()}
        contents = {model: file.content for model, file in self._files.items()}
        self._committer = GroupCommitter(ChainWriter(self._store, contents))
        atexit.register(self.close)

    def close(self) -> None:
        self._committer.close()

    def check_health(self) -> None:
        if not self._committer.is_healthy:
            raise _unavailable()

    async def record(self, entries: Sequence[Entry]) -> None:
        """Return once the entries are durable."""
        self.check_health()
        try:
            async with asyncio.timeout(COMMIT_SECONDS):
                await asyncio.wrap_future(self._committer.submit(entries))
        except TimeoutError:
            self._committer.is_healthy = False  # Until the commit that hangs comes through.
            raise _unavailable() from None
        except LogError:
            raise _unavailable() from None

    def find(self, text: str) -> dict[str, Any]:
        unknown = Failure(HTTPStatus.NOT_FOUND, "unknown_decision", "there is no such decision")
        try:
            selection = Selection(id=uuid.UUID(text))
        except ValueError:
            raise unknown from None
        try:
            with LogReader(self._store) as reader:

                def model_file(model: str) -> ModelFile:
                    return self._files.get(model) or reader.model_file(model)

                found = [describe(each, model_file) for each in reader.decisions(selection)]
        except LogError:
            message = (
                "the decision cannot be read from the log; clearsum audit show gives the cause"
            )
            raise Failure(HTTPStatus.SERVICE_UNAVAILABLE, "log_unavailable", message) from None
        if not found:
            raise unknown
        if found[0].get("purged"):
            raise Failure(HTTPStatus.GONE, "decision_purged", "the decision was purged")
        return found[0]


def _unavailable() -> Failure:
    message = "the decision log cannot be written, so no decision is given; try again shortly"
    return Failure(HTTPStatus.SERVICE_UNAVAILABLE, "log_unavailable", message)
