"""Watch what each model is asked: unusual values, the scores, and drift."""

import time
from collections import deque
from collections.abc import Iterator, Mapping

import numpy as np
from prometheus_client import Histogram
from prometheus_client.metrics_core import GaugeMetricFamily, Metric

from clearsum.arrays import Floats, Ints
from clearsum.explanation import Explanation
from clearsum.model import Model
from clearsum.review.drift import FEWEST_ROWS, baseline_of, measure_drift
from clearsum.scoring.encoding import FLAG_KINDS

from . import instruments

# Counting costs about as much for hundreds of rows as for one, so rows are saved up.
ROWS_AT_ONCE = 500
STEPS_IN_A_WINDOW = 30
SHORT_ID = 12


class Monitor:
    """For the event loop's thread only."""

    def __init__(self, window_seconds: float) -> None:
        self._window_seconds = window_seconds
        self._watches: dict[tuple[str, str], _Watch] = {}

    def observe(self, model: Model, explanation: Explanation) -> None:
        if (key := (model.name, model.id)) not in self._watches:
            self._watches[key] = _Watch(model, self._window_seconds)
        self._watches[key].add(explanation.values, explanation.score)

    def publish(self) -> None:
        """Bring this worker's metrics up to date."""
        for watch in self._watches.values():
            watch.publish()
        self._watches = {key: each for key, each in self._watches.items() if each.steps}


class _Watch:
    """`steps` holds the window: when each step began, and its rows in every bin of every series."""

    def __init__(self, model: Model, window_seconds: float) -> None:
        self._model, self._window_seconds = model, window_seconds
        self._baseline = baseline = baseline_of(model.file)
        self._waiting: list[tuple[Floats, Floats]] = []
        self._rows_waiting = 0
        self.steps: deque[tuple[float, Ints]] = deque()
        self._bins = [
            instruments.WINDOW.labels(model.name, model.id, series, place)
            for series, bins in enumerate(baseline.series)
            for place in range(bins.size)
        ]
        self._published = np.zeros(len(self._bins), np.int64)
        self._flags = [
            [instruments.FLAGS.labels(model.name, feature, kind) for kind in FLAG_KINDS[1:]]
            for feature in model.features
        ]
        labels = model.labels if len(baseline.scores) > 1 else [""]
        self._scores = [
            Histogram(
                "clearsum_score",
                "Scores, in buckets at the training data's deciles",
                ["model", "id", "label"],
                buckets=bins.cuts or (0,),
                registry=None,
            ).labels(model.name, model.id[:SHORT_ID], label)
            for label, bins in zip(labels, baseline.scores, strict=True)
        ]

    def add(self, values: Floats, scores: Floats) -> None:
        self._waiting.append((values, scores.reshape(len(values), -1)))
        self._rows_waiting += len(values)
        if self._rows_waiting >= ROWS_AT_ONCE:
            self._count()

    def publish(self) -> None:
        if self._waiting:
            self._count()
        while self.steps and self.steps[0][0] < time.monotonic() - self._window_seconds:
            self.steps.popleft()
        total = sum((counts for _, counts in self.steps), np.zeros_like(self._published))
        for place in np.flatnonzero(total != self._published):
            self._bins[place].set(total[place])
        self._published = total

    def _count(self) -> None:
        values, scores = map(np.concatenate, zip(*self._waiting, strict=True))
        self._waiting, self._rows_waiting = [], 0
        instruments.PREDICTIONS.labels(self._model.name).inc(len(values))
        flags = self._model.encoder.flags(values)
        for kind in range(1, len(FLAG_KINDS)):
            rows = (flags == kind).sum(axis=0)
            for feature in np.flatnonzero(rows):
                self._flags[feature][kind - 1].inc(rows[feature])
        for histogram, column in zip(self._scores, scores.T.tolist(), strict=True):
            for score in column:
                histogram.observe(score)

        now, counts = time.monotonic(), np.concatenate(self._baseline.count(values, scores))
        if self.steps and now - self.steps[-1][0] < self._window_seconds / STEPS_IN_A_WINDOW:
            self.steps[-1][1][:] += counts
        else:
            self.steps.append((now, counts))


class Scrape:
    """A Prometheus collector of all the workers' metrics, and of what follows from them."""

    def __init__(self, models: Mapping[str, Model], refused_files: int) -> None:
        self._models, self._refused_files = models, refused_files

    def collect(self) -> Iterator[Metric]:
        families = {each.name: each for each in instruments.collect_from_all_workers()}
        window = families.pop(instruments.WINDOW_NAME, None)
        yield from families.values()
        models, refused = self._models, self._refused_files
        yield from _drift(models, window)

        served = GaugeMetricFamily("clearsum_model_info", "Models served", labels=["model", "id"])
        for model in models.values():
            served.add_metric([model.name, model.id[:SHORT_ID]], 1)
        yield served
        yield GaugeMetricFamily("clearsum_refused_models", "Model files not served", refused)


def _drift(models: Mapping[str, Model], window: Metric | None) -> Iterator[Metric]:
    baselines = {name: baseline_of(model.file) for name, model in models.items()}
    counts = {(name, model.id): baselines[name].no_counts() for name, model in models.items()}
    for _, labels, rows, *_ in window.samples if window else ():
        if own := counts.get((labels["model"], labels["id"])):
            own[int(labels["series"])][int(labels["bin"])] = rows

    sample = GaugeMetricFamily("clearsum_drift_rows", "Rows in the window", labels=["model"])
    psi = GaugeMetricFamily(
        "clearsum_drift_psi",
        f"PSI of the window against the training data, from {FEWEST_ROWS} rows",
        labels=["model", "of", "name"],
    )
    chance = GaugeMetricFamily(
        "clearsum_drift_chance",
        "The part of that PSI which is expected by chance, for a category with many levels",
        labels=["model", "of", "name"],
    )
    for name, model in models.items():
        drifts = measure_drift(
            baselines[name], model.features, model.labels, counts[name, model.id]
        )
        sample.add_metric([name], drifts[0].rows)
        for each in drifts:
            if each.rows >= FEWEST_ROWS:
                psi.add_metric([name, each.of, each.name], each.psi)
                chance.add_metric([name, each.of, each.name], each.chance)
    yield from (sample, psi, chance)
