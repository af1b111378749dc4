"""What one worker process holds, and the chores that run beside its requests."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import cache

from .audit.live_log import DecisionLog, check_log
from .budget import Budget
from .deciding.catalogue import Catalogue
from .deciding.predictor import Predictor
from .jobs.queue import JobQueue
from .jobs.supervisor import Supervisor
from .keys import Keys
from .monitoring.monitor import Monitor
from .reports import Reports
from .settings import Settings

CHORE_SECONDS = 1.0

logger = logging.getLogger("bentoml.clearsum")


@cache
def check_start_up(settings: Settings) -> None:
    """Run this before the port opens: a worker that cannot start leaves it open and silent."""
    if settings.keys is not None:
        Keys(settings.keys)
    Catalogue(settings.models, settings.device).check()
    if settings.keeps_log:
        check_log(settings.audit)


class Worker:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.keys = None if settings.keys is None else Keys(settings.keys)
        self.catalogue = Catalogue(settings.models, settings.device)
        self.log = DecisionLog(settings.audit) if settings.keeps_log else None
        self.monitor = Monitor(settings.drift_minutes * 60)
        self.predictor = Predictor(self.log, self.monitor)
        self.jobs = JobQueue(settings.jobs, settings.max_queued_jobs, settings.job_hours)
        self.reports = Reports()
        self.budget = Budget(settings.max_in_flight, settings.max_memory_bytes)
        self._supervisor = Supervisor(self.jobs, settings.device)
        self._chores: list[asyncio.Task[None]] = []

    def start(self) -> None:
        async def publish() -> None:
            self.monitor.publish()

        chores = [publish, lambda: asyncio.to_thread(self.catalogue.refresh), self._supervisor.work]
        self._chores = [asyncio.create_task(_repeat(chore)) for chore in chores]

    async def stop(self) -> None:
        for task in self._chores:
            task.cancel()
        await asyncio.gather(*self._chores, return_exceptions=True)
        if self.log is not None:
            self.log.close()


async def _repeat(chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await chore()
        except Exception:  # The next round may go better.
            logger.exception("a background task failed")
        await asyncio.sleep(CHORE_SECONDS)
