"""What one worker process holds, and the chores that run beside its requests."""

import asyncio
import logging
import shutil
import tempfile
import weakref
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from prometheus_client import generate_latest

from .audit.live_log import DecisionLog
from .budget import Budget
from .deciding.catalogue import Catalogue
from .deciding.former_models import FormerModels
from .deciding.predictor import Predictor
from .deciding.shadow import Shadow
from .jobs.queue import JobQueue
from .jobs.supervisor import Supervisor
from .keys import shared_keys
from .monitoring.monitor import Monitor
from .monitoring.roll_call import RollCall, Standing
from .monitoring.scrape import Scrape
from .monitoring.tallies import Tallies
from .readiness import Readiness
from .reports import Reports
from .settings import Settings

CHORE_SECONDS = 1.0

logger = logging.getLogger("bentoml.clearsum")


def open_catalogue(settings: Settings, folder: Path) -> Catalogue:
    copies = folder / "models"
    return Catalogue(settings.models, settings.device, settings.default, copies, settings.shadow)


class Worker:
    """`folder` is shared with the server's other workers. A worker on its own needs none."""

    def __init__(self, settings: Settings, folder: Path | None = None) -> None:
        if folder is None:
            folder = Path(tempfile.mkdtemp(prefix="clearsum-"))
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.settings = settings
        self.keys = None if settings.keys is None else shared_keys(settings.keys, folder)
        self.catalogue = open_catalogue(settings, folder)
        self.log = DecisionLog(settings.audit) if settings.keeps_log else None
        self.readiness = Readiness(self.catalogue, self.log)
        self._tallies, self._roll_call = Tallies(folder / "tallies"), RollCall(folder / "workers")
        self.monitor = Monitor(settings.drift_minutes * 60, self._tallies)
        self._shadow = Shadow(self.catalogue, settings.audit) if settings.shadow else None
        self.predictor = Predictor(self.log, self.monitor, self._shadow)
        self.former_models = FormerModels(settings.device)
        self.jobs = JobQueue(settings.jobs, settings.max_queued_jobs, settings.job_hours)
        self.reports = Reports()
        self.budget = Budget(settings.max_in_flight, settings.max_memory_bytes)
        self._supervisor = Supervisor(self.jobs, settings.device)
        self._chores: list[asyncio.Task[None]] = []
        # Threads of their own, so that neither waits behind look-ups, jobs or the other.
        self._metrics_thread = ThreadPoolExecutor(1, "metrics")
        self._models_thread = ThreadPoolExecutor(1, "models")

    def start(self) -> None:
        chores = [self._publish, self._refresh_models, self._supervisor.work]
        self._chores = [asyncio.create_task(_repeat(chore)) for chore in chores]

    def begin_stopping(self) -> None:
        """Take on nothing new. The requests in hand carry on."""
        if self.readiness.is_stopping:
            return
        self.readiness.is_stopping = True
        self.readiness.problems()
        for task in self._chores:
            task.cancel()

    async def stop(self) -> None:
        self.begin_stopping()
        self.monitor.publish(self.catalogue.models.values())
        await asyncio.gather(*self._chores, return_exceptions=True)
        if self._shadow is not None:
            self._shadow.close()
        if self.log is not None:
            self.log.close()
        for thread in (self._metrics_thread, self._models_thread):
            thread.shutdown(wait=False)

    async def metrics(self) -> bytes:
        """Return Prometheus's text, for all the server's workers."""
        models, own = self.catalogue.models.values(), self._standing()
        workers, challengers = self.settings.workers, self.catalogue.challengers
        self.monitor.publish(models)

        def write() -> bytes:
            standings = [own, *self._roll_call.others()]
            return generate_latest(Scrape(models, self._tallies, workers, standings, challengers))

        return await asyncio.wrap_future(self._metrics_thread.submit(write))

    def _standing(self) -> Standing:
        ids = {name: model.id for name, model in self.catalogue.models.items()}
        return Standing(not self.readiness.problems(), ids, self.catalogue.refused_count)

    async def _publish(self) -> None:
        models, own = self.catalogue.models.values(), self._standing()
        self.monitor.publish(models)
        await asyncio.wrap_future(self._metrics_thread.submit(self._roll_call.answer, own))
        await asyncio.wrap_future(self._metrics_thread.submit(self._tallies.sweep, models))

    async def _refresh_models(self) -> None:
        await asyncio.wrap_future(self._models_thread.submit(self.catalogue.refresh))


async def _repeat(chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await chore()
        except Exception:  # The next round may go better.
            logger.exception("a background task failed")
        await asyncio.sleep(CHORE_SECONDS)
