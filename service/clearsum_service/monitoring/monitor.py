"""Watch what each model is asked: unusual values, the scores, and drift."""

import logging
import time
from collections import deque
from collections.abc import Collection

import numpy as np

from clearsum.arrays import Floats, Ints
from clearsum.explanation import Explanation
from clearsum.model import Model
from clearsum.review.drift import baseline_of
from clearsum.scoring.encoding import FLAG_KINDS

from . import instruments
from .tallies import Tallies, Tally, bucket_bounds

# Counting costs about as much for hundreds of rows as for one, so rows are saved up.
ROWS_AT_ONCE = 500
STEPS_IN_A_WINDOW = 30

logger = logging.getLogger("bentoml.clearsum")


class Monitor:
    """For the event loop's thread only."""

    def __init__(self, window_seconds: float, tallies: Tallies) -> None:
        self._window_seconds, self._tallies = window_seconds, tallies
        self._watches: dict[tuple[str, str], _Watch] = {}

    def observe(self, model: Model, explanation: Explanation) -> None:
        if (key := (model.name, model.id)) not in self._watches:
            self._watches[key] = _Watch(model, self._window_seconds, self._tallies)
        self._watches[key].add(explanation.values, explanation.score)

    def publish(self, served: Collection[Model]) -> None:
        """Bring this worker's metrics up to date, and let go of models that are not served."""
        for watch in self._watches.values():
            watch.publish()
        for key in self._watches.keys() - {(model.name, model.id) for model in served}:
            self._tallies.remove(self._watches.pop(key).model)


class _Watch:
    """`_steps` is the window: when each step began, and its rows in every bin of every series."""

    def __init__(self, model: Model, window_seconds: float, tallies: Tallies) -> None:
        self.model, self._window_seconds = model, window_seconds
        self._baseline = baseline_of(model.file)
        self._waiting: list[tuple[Floats, Floats]] = []
        self._rows_waiting = 0
        self._steps: deque[tuple[float, Ints]] = deque()
        try:
            self._tally = tallies.open(model, self._baseline)
        except OSError as error:  # A full temporary folder must not cost a caller a decision.
            logger.error("the scores and drift of %s cannot be shown: %s", model.name, error)
            self._tally = Tally(self._baseline)
        self._flags = [
            [instruments.FLAGS.labels(model.name, feature, kind) for kind in FLAG_KINDS[1:]]
            for feature in model.features
        ]

    def add(self, values: Floats, scores: Floats) -> None:
        self._waiting.append((values, scores.reshape(len(values), -1)))
        self._rows_waiting += len(values)
        if self._rows_waiting >= ROWS_AT_ONCE:
            self._count()

    def publish(self) -> None:
        if self._waiting:
            self._count()
        while self._steps and self._steps[0][0] < time.monotonic() - self._window_seconds:
            self._steps.popleft()
        self._tally.window[:] = sum(counts for _, counts in self._steps)

    def _count(self) -> None:
        values, scores = map(np.concatenate, zip(*self._waiting, strict=True))
        self._waiting, self._rows_waiting = [], 0
        instruments.PREDICTIONS.labels(self.model.name).inc(len(values))
        flags = self.model.encoder.flags(values)
        for kind in range(1, len(FLAG_KINDS)):
            rows = (flags == kind).sum(axis=0)
            for feature in np.flatnonzero(rows):
                self._flags[feature][kind - 1].inc(rows[feature])
        self._tally.sums += scores.sum(axis=0)
        histograms = zip(self._tally.buckets, bucket_bounds(self._baseline), scores.T, strict=True)
        for buckets, bounds, column in histograms:
            buckets += np.bincount(np.searchsorted(bounds, column), minlength=len(buckets))

        now, counts = time.monotonic(), np.concatenate(self._baseline.count(values, scores))
        if self._steps and now - self._steps[-1][0] < self._window_seconds / STEPS_IN_A_WINDOW:
            self._steps[-1][1][:] += counts
        else:
            self._steps.append((now, counts))
