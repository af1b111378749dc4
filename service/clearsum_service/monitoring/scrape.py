"""What /metrics says: every worker's counts, and what follows from them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np
from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from clearsum.core.baseline import Baseline
from clearsum.model import Model
from clearsum.review.drift import FEWEST_ROWS, baseline_of, measure_drift

from . import instruments
from .roll_call import Standing
from .tallies import Tallies, Tally, bucket_bounds

SCORE, SHORT_ID = "clearsum_score", 12

_Counted = tuple[Model, Baseline, Tally]


@dataclass(frozen=True)
class Scrape:
    """A Prometheus collector. `workers` is how many there should be.

    `challengers` has the challenger of each model that is shadowed, by that model's name.
    """

    models: Collection[Model]
    tallies: Tallies
    workers: int
    standings: Sequence[Standing]
    challengers: Mapping[str, Model]

    def collect(self) -> Iterator[Metric]:
        yield from instruments.collect_from_all_workers()
        counted = []
        for model in self.models:
            baseline = baseline_of(model.file)
            counted.append((model, baseline, self.tallies.total(model, baseline)))
        yield _scores(counted)
        yield from _drift(counted)
        yield from self._standings()
        yield _shadowed(self.challengers)

    def _standings(self) -> Iterator[Metric]:
        served = GaugeMetricFamily("clearsum_model_info", "Models served", labels=["model", "id"])
        for name, model in sorted(
            {pair for each in self.standings for pair in each.models.items()}
        ):
            served.add_metric([name, model[:SHORT_ID]], 1)
        yield served
        refused = max(each.refused for each in self.standings)
        yield GaugeMetricFamily("clearsum_refused_models", "Model files not served", refused)
        yield GaugeMetricFamily("clearsum_workers", "Workers that should be running", self.workers)
        ready = sum(each.is_ready for each in self.standings)
        yield GaugeMetricFamily("clearsum_ready_workers", "Workers that are ready", ready)


def _shadowed(challengers: Mapping[str, Model]) -> Metric:
    family = GaugeMetricFamily(
        "clearsum_shadow_info", "Models that are shadowed", labels=["model", "challenger", "id"]
    )
    for name, challenger in challengers.items():
        family.add_metric([name, challenger.name, challenger.id[:SHORT_ID]], 1)
    return family


def _scores(counted: Sequence[_Counted]) -> Metric:
    # Prometheus's own class for this drops the sum and the count if a bucket is negative.
    family = Metric(SCORE, "Scores, in buckets at the training data's deciles", "histogram")
    for model, baseline, tally in counted:
        classes = model.labels if len(baseline.scores) > 1 else [""]
        for label, bounds, buckets, total in zip(
            classes, bucket_bounds(baseline), tally.buckets, tally.sums, strict=True
        ):
            labels = {"model": model.name, "id": model.id[:SHORT_ID], "label": str(label)}
            for bound, rows in zip((*bounds, inf), buckets.cumsum(), strict=True):
                family.add_sample(f"{SCORE}_bucket", labels | {"le": floatToGoString(bound)}, rows)
            family.add_sample(f"{SCORE}_count", labels, buckets.sum())
            family.add_sample(f"{SCORE}_sum", labels, total)
    return family


def _drift(counted: Sequence[_Counted]) -> Iterator[Metric]:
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
    for model, baseline, tally in counted:
        ends = np.cumsum([bins.size for bins in baseline.series])
        counts = np.split(tally.window.astype(np.int64), ends[:-1])
        drifts = measure_drift(baseline, model.features, model.labels, counts)
        sample.add_metric([model.name], drifts[0].rows)
        for each in drifts:
            if each.rows >= FEWEST_ROWS:
                psi.add_metric([model.name, each.of, each.name], each.psi)
                chance.add_metric([model.name, each.of, each.name], each.chance)
    yield from (sample, psi, chance)
