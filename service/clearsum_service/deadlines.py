"""Everything in the service that waits does so until a deadline. docs/limits.md lists them."""

import asyncio
import time
from collections.abc import Awaitable
from typing import TypeVar

# For a request's turn at the worker's memory.
TURN_SECONDS = 20.0
# For the decision log to make decisions durable, and to find one.
COMMIT_SECONDS, LOOK_UP_SECONDS = 20.0, 10.0
# For a search to look for more decisions, before it gives the page as it stands.
SEARCH_SECONDS = 2.0
# For the log's store to answer one statement, and for the log to close whatever its store does.
STATEMENT_SECONDS, CLOSE_LOG_SECONDS = 10.0, 2.5
# For a stopping worker's shadow to score what is waiting.
FINISH_SHADOW_SECONDS = 1.0
# After SIGTERM: for the requests in hand to finish, and then for the worker to be gone.
DRAIN_SECONDS, EXIT_SECONDS = 20.0, 25.0
# After the callers are hung up on, for their requests to end before they are cancelled.
CANCEL_SECONDS = 1
# For the parent to kill a worker that has not gone by itself.
KILL_SECONDS = 27.0
# For a worker to show that it still runs, before metrics stop counting it as ready.
SILENT_WORKER_SECONDS = 10.0
# For one step of reading or writing the folder of jobs, and for a turn at the queue's lock.
JOB_FOLDER_SECONDS = 20.0
# For an upload that nothing writes to, where it cannot be told whether its server still lives.
SILENT_UPLOAD_SECONDS = 600.0
# For a model's report to be drawn, with the wait for other reports.
REPORT_SECONDS = 120.0
# For the recourse of all of a request's records, with the wait for those of other requests.
RECOURSE_SECONDS = 20.0
# For one step in making a page, with the wait for other pages; and for the recourse that it shows.
PAGE_SECONDS, PAGE_RECOURSE_SECONDS = 20.0, 3.0
# For a child process to use any processor time.
IDLE_CHILD_SECONDS = 300.0
# For a child process to end once it is killed, and for tidying the folder of jobs after any work.
CHILD_EXIT_SECONDS, TIDY_SECONDS = 1.0, 1.0
# A body or a reply earns a second for each of these, so that a large one has time on a slow link.
SLOWEST_BYTES_A_SECOND = 2**15
# A caller who is this far behind that pace gives way to any request that needs the room.
LAG_SECONDS = 5.0

Outcome = TypeVar("Outcome")


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    @property
    def seconds_left(self) -> float:
        return max(self._end - time.monotonic(), 0)

    async def wait(self, work: Awaitable[Outcome]) -> Outcome:
        """Cancel the work and raise TimeoutError, if the deadline comes first."""
        async with asyncio.timeout(self.seconds_left):
            return await work


class Pace:
    """The deadline of a caller who is sending or reading, which moves as their bytes do.

    `lag` is how many seconds they are behind the slowest pace allowed. Going faster saves up
    nothing. Once `is_dropped`, they are waited for no longer.
    """

    def __init__(self) -> None:
        self.lag, self.is_dropped = 0.0, False

    def advance(self, seconds: float, moved_bytes: int) -> None:
        self.lag = max(self.lag + seconds - moved_bytes / SLOWEST_BYTES_A_SECOND, 0)
