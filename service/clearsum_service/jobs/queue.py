"""All the jobs under one folder, which several workers may share.

A method that is not async reads or writes the folder, so the event loop calls it through `disk`.
"""

import asyncio
import logging
import math
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from pathlib import Path

from clearsum.errors import ClearsumError
from clearsum.files.locks import is_abandoned, try_lock

from ..deadlines import JOB_FOLDER_SECONDS, SILENT_UPLOAD_SECONDS, Deadline
from ..failures import Failure
from .disk import Disk
from .job import Damage, Job, JobOptions, Order, State
from .upload import Upload

# Only folders named like this are ever deleted.
PREFIX, DISCARDED = "clearsum-job.", "clearsum-discarded."
# How soon a worker tries the queue's lock again.
RETRY_SECONDS = 0.02

logger = logging.getLogger("bentoml.clearsum")


class JobQueue:
    def __init__(self, folder: Path, most_waiting: int, hours_kept: float) -> None:
        self.folder, self.disk = folder.absolute(), Disk()
        self.lifetime = timedelta(hours=hours_kept)
        self._most_waiting = most_waiting
        # The ids of the jobs whose trouble is in the server's log already.
        self._troubled: set[str] = set()

    async def reserve(self, options: JobOptions) -> Upload:
        """Start an empty job. It holds a place in the queue while its file arrives."""
        deadline = Deadline(JOB_FOLDER_SECONDS)
        while not (upload := await self.disk.run(self._try_to_reserve, options)):
            if not deadline.seconds_left:
                raise self.disk.unavailable("another process keeps queue.lock")
            await asyncio.sleep(RETRY_SECONDS)
        return upload

    def _try_to_reserve(self, options: JobOptions) -> Upload | None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        if not (lock := try_lock(self.folder / "queue.lock")):
            return None
        with lock:
            if self._count_unfinished() >= self._most_waiting:
                message = f"the queue holds {self._most_waiting} unfinished jobs; try again later"
                raise Failure(HTTPStatus.TOO_MANY_REQUESTS, "too_many_jobs", message)
            job = Job(self.folder / f"{PREFIX}{uuid.uuid4()}")
            job.folder.mkdir(0o700)
        try:
            return Upload(job, options)
        except OSError:
            self.discard(job)
            raise

    def _count_unfinished(self) -> int:
        count = 0
        for job in self._all():
            with self.isolating(job):
                count += not job.read_state().ended
        return count

    def give_up(self, upload: Upload) -> None:
        with suppress(OSError):  # On a full disk, closing fails as writing did.
            upload.close()
        self.discard(upload.job)

    def find(self, text: str, owner: str | None) -> tuple[Job, Order, State]:
        """Raise `Damage` if the job's order is lost, and with it the name of its owner."""
        with suppress(ValueError, FileNotFoundError):
            job = Job(self.folder / f"{PREFIX}{uuid.UUID(text)}")
            order, state = job.read_order(), job.read_state()
            if order.owner == owner and not self._has_expired(state):
                return job, order, state
        message = "there is no such job; it may have expired or been deleted"
        raise Failure(HTTPStatus.NOT_FOUND, "unknown_job", message)

    def delete(self, text: str, owner: str | None) -> None:
        try:
            job, _, _ = self.find(text, owner)
        except Damage as damage:  # Its id is all that is left to show whose it is.
            job = damage.job
        self.discard(job)

    def placed(self) -> list[tuple[Job, Order, State]]:
        """Return the jobs whose upload is whole, oldest first."""
        found = []
        for job in self._all():
            with self.isolating(job):
                found.append((job, job.read_order(), job.read_state()))
        live = [each for each in found if not self._has_expired(each[2])]
        return sorted(live, key=lambda each: each[1].created)

    def discard(self, job: Job) -> None:
        """The rename ends the job at once, even while its runner is still writing."""
        with suppress(FileNotFoundError):
            discarded = job.folder.rename(self.folder / f"{DISCARDED}{job.id}")
            shutil.rmtree(discarded, ignore_errors=True)

    def sweep(self) -> None:
        jobs = self._all()
        self._troubled &= {job.id for job in jobs}
        for job in jobs:
            with self.isolating(job):
                state = job.read_state()
                if state.error and state.error.code == Damage.CODE:
                    self._warn(job, state.error.message)
                if self._has_expired(state) or (not state.ended and _is_abandoned(job)):
                    self.discard(job)
        for leftover in self.folder.glob(f"{DISCARDED}*"):
            shutil.rmtree(leftover, ignore_errors=True)

    @contextmanager
    def isolating(self, job: Job) -> Iterator[None]:
        """Keep one job's trouble from the others. One that has just been deleted is no trouble."""
        try:
            yield
        except FileNotFoundError:
            pass
        except (OSError, ClearsumError, Damage) as error:
            self._warn(job, str(error))

    def _warn(self, job: Job, trouble: str) -> None:
        if job.id not in self._troubled:
            self._troubled.add(job.id)
            logger.error("job %s: %s", job.id, trouble)

    def _all(self) -> list[Job]:
        return [Job(folder) for folder in self.folder.glob(f"{PREFIX}*/")]

    def _has_expired(self, state: State) -> bool:
        return state.ended is not None and datetime.now(UTC) - state.ended > self.lifetime


def _is_abandoned(job: Job) -> bool:
    """The server died during the upload. Another machine's is known only by its silence."""
    if job.order_file.exists():
        return False
    touched = max(path.stat().st_mtime for path in (job.folder, *job.folder.iterdir()))
    is_silent = touched < time.time() - SILENT_UPLOAD_SECONDS
    is_dead = is_silent or is_abandoned(job.upload_claim, math.inf)
    return is_dead and not job.order_file.exists()  # It may have been finished just now.
