"""Commit for many requests at once, and know at all times whether the log can be written."""

import logging
import queue
import threading
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress

from ..deadlines import CLOSE_LOG_SECONDS, COMMIT_SECONDS, Deadline
from .chain import Entry
from .repeats import Claim
from .stores.database import LogError
from .writer import Append, ChainWriter

# When idle, the log is tested this often, so that readiness follows it with no traffic.
HEALTHY_PROBE_SECONDS, FAILING_PROBE_SECONDS = 5.0, 0.5
# A claim whose key is in another writer's hands is tried again after a pause, which grows.
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS, PAUSE_GROWTH = 0.001, 0.1, 1.2

logger = logging.getLogger("bentoml.clearsum")

_Request = tuple[Append, Future[bool]]


class GroupCommitter:
    """Whatever arrives during one commit goes into the next. Nothing waits on a timer."""

    def __init__(self, writer: ChainWriter) -> None:
        self._writer = writer
        self._waiting: queue.SimpleQueue[_Request | None] = queue.SimpleQueue()
        self._failure: str | None = None
        self._commit_due: Deadline | None = None
        self._is_closing = False
        self._commit([])
        self._thread = threading.Thread(target=self._run, name="decision-log", daemon=True)
        self._thread.start()

    @property
    def problem(self) -> str | None:
        due = self._commit_due
        if self._failure is None and due is not None and not due.seconds_left:
            return f"a commit to the decision log has taken over {COMMIT_SECONDS:g} s"
        return self._failure

    def submit(self, entries: Sequence[Entry], claim: Claim | None = None) -> Future[bool]:
        """The future is True once the entries are durable, or False if the claim is barred.

        It fails with a LogError. Cancel it to give up: what is not yet written then never is.
        """
        done: Future[bool] = Future()
        self._waiting.put((Append(entries, claim), done))
        return done

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join(CLOSE_LOG_SECONDS)

    def _run(self) -> None:
        put_off: list[_Request] = []
        pause = FIRST_PAUSE_SECONDS
        while not self._is_closing:
            if put_off:
                seconds, pause = pause, min(pause * PAUSE_GROWTH, LONGEST_PAUSE_SECONDS)
            else:
                seconds = FAILING_PROBE_SECONDS if self._failure else HEALTHY_PROBE_SECONDS
                pause = FIRST_PAUSE_SECONDS
            put_off = self._commit(put_off + self._arrivals(seconds))
        self._writer.close()

    def _arrivals(self, seconds: float) -> list[_Request]:
        arrived: list[_Request | None] = []
        with suppress(queue.Empty):
            arrived.append(self._waiting.get(timeout=seconds))
            while True:
                arrived.append(self._waiting.get_nowait())
        self._is_closing = None in arrived
        return list(filter(None, arrived))

    def _commit(self, requests: list[_Request]) -> list[_Request]:
        """Settle the requests, but for those that must be tried again, which are returned."""
        self._commit_due = Deadline(COMMIT_SECONDS)
        try:
            if self._failure and requests:  # Only a probe may end a failure.
                self._writer.commit([])
            # A request that has given up waiting gets no answer, so it need not be logged.
            requests = [each for each in requests if not each[1].cancelled()]
            outcomes = self._writer.commit([append for append, _ in requests])
        except Exception as error:  # The thread must outlive any fault.
            is_known = isinstance(error, LogError)
            cause = str(error) if is_known else f"the log's writer met {type(error).__name__}"
            if self._failure is None:
                logger.error("decisions are refused: %s", cause)
            self._failure, self._commit_due = cause, None
            for _, done in requests:
                with suppress(InvalidStateError):  # It was cancelled meanwhile.
                    done.set_exception(LogError(cause))
            return []
        if self._failure:
            logger.warning("the decision log works again")
        self._failure = self._commit_due = None
        for (_, done), outcome in zip(requests, outcomes, strict=True):
            if outcome is not None:
                with suppress(InvalidStateError):
                    done.set_result(outcome)
        return [each for each, outcome in zip(requests, outcomes, strict=True) if outcome is None]
