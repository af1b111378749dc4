"""The counts that belong to one version of a model, in a file for each worker.

Prometheus's client shares its values in the same way, but can never forget a label. So every
model that was ever swapped out would stay in its files, in memory and in each scrape.
"""

import hashlib
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from clearsum.arrays import Floats
from clearsum.core.baseline import Baseline
from clearsum.model import Model


class Tally:
    """Views of one flat array. `window` has the recent rows in each bin of each of the baseline's
    series, end to end. For each score, `buckets` and `sums` make a histogram of all rows so far."""

    def __init__(self, baseline: Baseline, numbers: Floats | None = None) -> None:
        sizes = [
            sum(bins.size for bins in baseline.series),
            len(baseline.scores),
            *(len(bounds) + 1 for bounds in bucket_bounds(baseline)),
        ]
        self.numbers = np.zeros(sum(sizes)) if numbers is None else numbers
        self.window, self.sums, *self.buckets = np.split(self.numbers, np.cumsum(sizes)[:-1])


def bucket_bounds(baseline: Baseline) -> list[tuple[float, ...]]:
    return [bins.cuts or (0.0,) for bins in baseline.scores]


class Tallies:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(exist_ok=True)

    def open(self, model: Model, baseline: Baseline) -> Tally:
        """Return this worker's tally. Other workers see whatever is written to it."""
        path = self._own(model)
        if not path.exists():  # It does if a dead worker had this process id.
            partial = path.with_name(f".{path.name}")
            partial.write_bytes(Tally(baseline).numbers.tobytes())
            partial.replace(path)
        return Tally(baseline, np.memmap(path, np.float64, "r+"))

    def remove(self, model: Model) -> None:
        with suppress(OSError):
            self._own(model).unlink()

    def total(self, model: Model, baseline: Baseline) -> Tally:
        """A dead worker's rows leave the window, and stay in the histogram, which may not fall."""
        total = Tally(baseline)
        for path in self._folder.glob(f"{_key(model)}.*"):
            with suppress(FileNotFoundError):
                tally = Tally(baseline, np.fromfile(path))
                tally.window *= _has_live_worker(path)
                total.numbers += tally.numbers
        return total

    def sweep(self, served: Collection[Model]) -> None:
        """Remove what dead workers counted for models that are no longer served."""
        keys = set(map(_key, served))
        for path in self._folder.iterdir():
            if path.stem not in keys and not _has_live_worker(path):
                path.unlink(missing_ok=True)

    def _own(self, model: Model) -> Path:
        return self._folder / f"{_key(model)}.{os.getpid()}"


def _key(model: Model) -> str:
    return hashlib.sha256(os.fsencode(model.id + model.name)).hexdigest()


def _has_live_worker(path: Path) -> bool:
    return psutil.pid_exists(int(path.suffix[1:]))
