"""Work on the folder of jobs, which may be on a network drive that hangs.

A call that hangs cannot be interrupted, only left behind. So each step has a thread of its own,
which neither other work nor the end of the process waits for, and only a few exist at a time.
"""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from http import HTTPStatus
from typing import Any, TypeVar

from clearsum.errors import ClearsumError

from ..deadlines import JOB_FOLDER_SECONDS, TIDY_SECONDS, Deadline
from ..failures import Failure

MOST_THREADS = 8

Outcome = TypeVar("Outcome")
logger = logging.getLogger("bentoml.clearsum")


class Disk:
    """For the event loop's thread only."""

    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(MOST_THREADS)
        self._running: dict[asyncio.Future[Any], Deadline] = {}
        self._problem: str | None = None

    async def run(self, step: Callable[..., Outcome], *arguments: object) -> Outcome:
        """Raise a 503 if the step fails on the folder, or misses its deadline."""
        deadline = Deadline(JOB_FOLDER_SECONDS)
        try:
            # With every thread stuck, a wait would only keep a place from some prediction.
            if self._turns.locked() and self._are_all_overdue():
                raise TimeoutError
            await deadline.wait(self._turns.acquire())
            running = _in_thread(step, *arguments)
            self._running[running] = deadline
            running.add_done_callback(self._free_turn)
            outcome = await deadline.wait(asyncio.shield(running))
        except (OSError, ClearsumError) as error:
            raise self.unavailable(str(error) or "it does not answer") from None
        self._problem = None
        return outcome

    async def tidy(self, step: Callable[..., None], *arguments: object) -> None:
        """Close or remove something. This waits for no turn, and goes on if it is not done in time.

        Otherwise the garbage collector would close the files, on the event loop.
        """
        with suppress(OSError):
            await Deadline(TIDY_SECONDS).wait(_in_thread(step, *arguments))

    def unavailable(self, problem: str) -> Failure:
        """The problem may name paths, so it goes to the server's log alone, and only when new."""
        if problem != self._problem:
            logger.error("the folder of jobs cannot be used: %s", problem)
            self._problem = problem
        message = "the folder of jobs cannot be used; see the server's log"
        return Failure(HTTPStatus.SERVICE_UNAVAILABLE, "jobs_unavailable", message)

    def _are_all_overdue(self) -> bool:
        return sum(not each.seconds_left for each in self._running.values()) == MOST_THREADS

    def _free_turn(self, ended: asyncio.Future[Any]) -> None:
        del self._running[ended]
        self._turns.release()


def _in_thread(step: Callable[..., Outcome], *arguments: object) -> asyncio.Future[Outcome]:
    outcome = Future[Outcome]()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(step(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return asyncio.wrap_future(outcome)
