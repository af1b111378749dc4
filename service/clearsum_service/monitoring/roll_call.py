"""How each of a server's workers stands, in a file that the others read when they are scraped."""

import json
import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from ..deadlines import SILENT_WORKER_SECONDS


@dataclass(frozen=True)
class Standing:
    """`models` has the id of each model that is served, and `refused` counts files that are not."""

    is_ready: bool
    models: dict[str, str]
    refused: int


class RollCall:
    """For one thread only."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._own = folder / f"{os.getpid()}.json"
        self._written: Standing | None = None

    def answer(self, standing: Standing) -> None:
        if standing == self._written and self._own.exists():
            os.utime(self._own)
            return
        partial = self._own.with_suffix(".partial")
        partial.write_text(json.dumps(asdict(standing)))
        partial.replace(self._own)
        self._written = standing

    def others(self) -> list[Standing]:
        """Leave out a worker that has died or is frozen."""
        standings = []
        for path in set(self._own.parent.glob("*.json")) - {self._own}:
            with suppress(FileNotFoundError):
                if not psutil.pid_exists(int(path.stem)):
                    path.unlink()
                elif path.stat().st_mtime > time.time() - SILENT_WORKER_SECONDS:
                    standings.append(Standing(**json.loads(path.read_text())))
        return standings
