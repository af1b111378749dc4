"""Run the waiting jobs one at a time, each in a process of its own, away from predictions.

A job may kill its runner, or the whole server, and then nobody is left to count the crash. So each
start is recorded on disk beforehand, and struck off again only by an orderly shutdown.
"""

import asyncio
import logging
import os
import signal
from contextlib import suppress
from typing import BinaryIO

from clearsum.files.locks import try_lock
from clearsum.scoring.session import Device

from ..deadlines import EXIT_SECONDS
from ..failures import Failure
from ..monitoring import instruments
from ..processes import run_module
from .job import Job, failed
from .queue import JobQueue

MOST_CRASHES = 3

logger = logging.getLogger("bentoml.clearsum")


class Supervisor:
    def __init__(self, queue: JobQueue, device: Device) -> None:
        self._queue, self._disk, self._device = queue, queue.disk, device
        self._parent_id = os.getppid()

    async def work(self) -> None:
        """Run the oldest unfinished job, unless another worker is running one."""
        with suppress(Failure):  # The folder cannot be used, which the server's log has been told.
            if not (turn := await self._disk.run(self._take_turn)):
                return
            job = interrupted = None
            try:
                if job := await self._disk.run(self._start_next):
                    await self._run(job)
            except asyncio.CancelledError:
                # A worker also stops in good order when the server's main process is killed.
                interrupted = job if os.getppid() == self._parent_id else None
                raise
            finally:
                await self._disk.tidy(_end_turn, turn, interrupted)

    def _take_turn(self) -> BinaryIO | None:
        if not self._queue.folder.is_dir():
            return None
        self._queue.sweep()
        return try_lock(self._queue.folder / "runner.lock")

    def _start_next(self) -> Job | None:
        for job in (job for job, _, state in self._queue.placed() if not state.ended):
            with self._queue.isolating(job):
                if job.count_starts() < MOST_CRASHES:
                    job.record_start()
                    return job
                message = f"the job's process died {MOST_CRASHES} times; see the server's log"
                job.update(failed("internal_error", message))
                logger.error("job %s failed, since each of its starts ended in a crash", job.id)
                instruments.JOBS.labels("failed").inc()
        return None

    async def _run(self, job: Job) -> None:
        status, said = await run_module(f"{__package__}.runner", str(job.folder), self._device)
        if status in (-signal.SIGTERM, -signal.SIGINT):
            # Ctrl-C and systemd signal every process, and this one may be the last to hear. If the
            # wait is not cancelled, the signal was for the runner alone, and counts as a crash.
            await asyncio.sleep(EXIT_SECONDS)
        if outcome := said.decode().strip() or await self._disk.run(_outcome, job):
            instruments.JOBS.labels(outcome).inc()
        else:
            logger.error("the process of job %s died, with the status %s", job.id, status)


def _end_turn(turn: BinaryIO, interrupted: Job | None) -> None:
    with turn:
        if interrupted:
            interrupted.forget_start()


def _outcome(job: Job) -> str:
    """Return "" if the job is still unfinished."""
    state = job.read_state()
    if state.ended:
        return state.status
    return "" if job.order_file.exists() else "cancelled"
