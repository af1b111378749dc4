"""All the jobs under one folder, which several workers may share."""

import shutil
import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from pathlib import Path

from filelock import FileLock

from ..failures import Failure
from .job import Job, Order, State

# Only folders named like this are ever deleted.
PREFIX, DISCARDED = "clearsum-job.", "clearsum-discarded."
ABANDONED_UPLOAD_SECONDS = 600


class JobQueue:
    def __init__(self, folder: Path, most_waiting: int, hours_kept: float) -> None:
        self.folder = folder.absolute()
        self.lifetime = timedelta(hours=hours_kept)
        self._most_waiting = most_waiting

    def reserve(self) -> Job:
        """Return an empty job. It holds a place in the queue while its file arrives."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        with FileLock(self.folder / "queue.lock"):
            if sum(not job.read_state().ended for job in self._all()) >= self._most_waiting:
                message = f"the queue holds {self._most_waiting} unfinished jobs; try again later"
                raise Failure(HTTPStatus.TOO_MANY_REQUESTS, "too_many_jobs", message)
            job = Job(self.folder / f"{PREFIX}{uuid.uuid4()}")
            job.folder.mkdir(0o700)
        return job

    def find(self, text: str, owner: str | None) -> tuple[Job, Order, State]:
        with suppress(ValueError, FileNotFoundError):
            job = Job(self.folder / f"{PREFIX}{uuid.UUID(text)}")
            order, state = job.read_order(), job.read_state()
            if order.owner == owner and not self._has_expired(state):
                return job, order, state
        message = "there is no such job; it may have expired or been deleted"
        raise Failure(HTTPStatus.NOT_FOUND, "unknown_job", message)

    def placed(self) -> list[tuple[Job, Order, State]]:
        """Return the jobs whose upload is whole, oldest first."""
        found = []
        for job in self._all():
            with suppress(FileNotFoundError):
                found.append((job, job.read_order(), job.read_state()))
        live = [each for each in found if not self._has_expired(each[2])]
        return sorted(live, key=lambda each: each[1].created)

    def discard(self, job: Job) -> None:
        """The rename ends the job at once, even while its runner is still writing."""
        with suppress(FileNotFoundError):
            discarded = job.folder.rename(self.folder / f"{DISCARDED}{job.id}")
            shutil.rmtree(discarded, ignore_errors=True)

    def sweep(self) -> None:
        for job in self._all():
            with suppress(FileNotFoundError):
                if self._has_expired(job.read_state()) or _is_abandoned(job):
                    self.discard(job)
        for leftover in self.folder.glob(f"{DISCARDED}*"):
            shutil.rmtree(leftover, ignore_errors=True)

    def _all(self) -> list[Job]:
        return [Job(folder) for folder in self.folder.glob(f"{PREFIX}*")]

    def _has_expired(self, state: State) -> bool:
        return state.ended is not None and state.ended + self.lifetime < datetime.now(UTC)


def _is_abandoned(job: Job) -> bool:
    """The server died during the upload."""
    if job.order_file.exists():
        return False
    touched = max(path.stat().st_mtime for path in (job.folder, *job.folder.iterdir()))
    return touched < time.time() - ABANDONED_UPLOAD_SECONDS
