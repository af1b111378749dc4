"""Run the waiting jobs one at a time, each in a process of its own, away from predictions."""

import asyncio
import signal
from collections import Counter
from contextlib import suppress

from filelock import FileLock, Timeout

from clearsum.scoring.session import Device

from ..monitoring import instruments
from ..processes import run_module
from .job import Job
from .queue import JobQueue
from .runner import failed

MOST_CRASHES = 2


class Supervisor:
    def __init__(self, queue: JobQueue, device: Device) -> None:
        self._queue, self._device = queue, device
        self._crashes: Counter[str] = Counter()

    async def work(self) -> None:
        """Run the oldest unfinished job, unless another worker is running one."""
        if not self._queue.folder.is_dir():
            return
        await asyncio.to_thread(self._queue.sweep)
        with suppress(Timeout), FileLock(self._queue.folder / "runner.lock", timeout=0):
            placed = await asyncio.to_thread(self._queue.placed)
            if job := next((job for job, _, state in placed if not state.ended), None):
                await self._run(job)

    async def _run(self, job: Job) -> None:
        # If the server stops first, the job starts again when the server does.
        status, outcome = await run_module(f"{__package__}.runner", str(job.folder), self._device)
        if not job.order_file.exists():
            instruments.JOBS.labels(outcome.decode().strip() or "cancelled").inc()
            return
        if not job.read_state().ended and status not in (-signal.SIGTERM, -signal.SIGINT):
            self._crashes[job.id] += 1
            if self._crashes[job.id] >= MOST_CRASHES:
                job.update(failed("internal_error", "the job's process died; see the server's log"))
        if (state := job.read_state()).ended:
            instruments.JOBS.labels(state.status).inc()
            del self._crashes[job.id]
