"""Drift from the training data, as the population stability index (PSI)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from clearsum.arrays import Floats, Ints
from clearsum.features import UNSEEN_CODE, Feature, NumericFeature

QUANTILE_BINS = 10
# With no drift at all, 100 rows pass 0.1 more than a third of the time, and 500 almost never.
FEWEST_ROWS = 500
MODERATE, LARGE = 0.1, 0.25

Verdict = Literal["too few rows", "stable", "moderate", "large"]


class Bins(BaseModel):
    """Bins are: below each cut, above the last, each special code, and missing.

    `counts` are training rows, without their weights, as live rows have none.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    cuts: tuple[float, ...]
    special: tuple[float, ...] = ()
    counts: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return len(self.cuts) + len(self.special) + 2

    def locate(self, values: Floats) -> Ints:
        bins = np.searchsorted(self.cuts, values)
        for place, code in enumerate(self.special, start=len(self.cuts) + 1):
            bins[values == code] = place
        bins[np.isnan(values)] = self.size - 1
        return np.asarray(bins, np.int64)

    def count(self, values: Floats) -> Ints:
        return np.asarray(np.bincount(self.locate(values), minlength=self.size), np.int64)


class Baseline(BaseModel):
    """The training distribution of each feature, in order, and of each output's score."""

    model_config = ConfigDict(frozen=True)

    features: tuple[Bins, ...]
    scores: tuple[Bins, ...]

    @property
    def series(self) -> tuple[Bins, ...]:
        return self.features + self.scores

    def no_counts(self) -> list[Ints]:
        return [np.zeros(bins.size, np.int64) for bins in self.series]

    def count(self, values: Floats, scores: Floats) -> list[Ints]:
        """Return the rows in each bin, for each of `series`."""
        columns = [*values.T[: len(self.features)], *scores.reshape(-1, len(self.scores)).T]
        return [bins.count(column) for bins, column in zip(self.series, columns, strict=True)]


def make_baseline(features: Sequence[Feature], values: Floats, scores: Floats) -> Baseline:
    by_feature = [
        _bins_of(column, special=feature.special)
        if isinstance(feature, NumericFeature)
        else _bins_of(column, first_cuts=(UNSEEN_CODE / 2,))
        for feature, column in zip(features, values.T, strict=True)
    ]
    return Baseline(features=tuple(by_feature), scores=tuple(map(_bins_of, scores.T)))


def _bins_of(
    values: Floats, special: tuple[float, ...] = (), first_cuts: tuple[float, ...] = ()
) -> Bins:
    """Cut near the deciles. Cuts lie between values, so that rounding moves no row across one."""
    ordinary = values[~np.isnan(values) & ~np.isin(values, special)]
    distinct, counts = np.unique(ordinary, return_counts=True)
    is_gap = np.diff(distinct) > 1e-13 * np.abs(distinct[1:])
    cuts = (distinct[:-1] / 2 + distinct[1:] / 2)[is_gap]
    if len(cuts) >= QUANTILE_BINS:
        shares_below = (counts.cumsum()[:-1] / len(ordinary))[is_gap]
        deciles = np.arange(1, QUANTILE_BINS) / QUANTILE_BINS
        cuts = cuts[np.unique(np.abs(shares_below - deciles[:, None]).argmin(axis=1))]
    bins = Bins(cuts=(*first_cuts, *cuts.tolist()), special=special)
    return bins.model_copy(update={"counts": tuple(bins.count(values).tolist())})


def psi(expected: Sequence[float] | Ints, actual: Sequence[float] | Ints) -> float:
    """Both are counts. A bin that only one side leaves empty is given half a row there."""
    counts = np.array([expected, actual], np.float64)
    counts = np.maximum(counts[:, counts.any(axis=0)], 0.5)
    first, second = counts / counts.sum(axis=1, keepdims=True)
    return float((second - first) @ np.log(second / first))


@dataclass(frozen=True)
class Drift:
    """`name` is a feature's, or for the score a class's label or nothing."""

    of: Literal["feature", "score"]
    name: str
    rows: int
    psi: float

    @property
    def title(self) -> str:
        return (
            self.name if self.of == "feature" else f"(the score{self.name and ' of '}{self.name})"
        )

    @property
    def verdict(self) -> Verdict:
        if self.rows < FEWEST_ROWS:
            return "too few rows"
        return "large" if self.psi >= LARGE else "moderate" if self.psi >= MODERATE else "stable"


def measure_drift(
    baseline: Baseline, features: Sequence[str], labels: Sequence[object], counts: Sequence[Ints]
) -> list[Drift]:
    """`counts` is what `Baseline.count` returns, or a sum of such."""
    classes = map(str, labels) if len(baseline.scores) > 1 else [""]
    return [
        Drift(
            "feature" if place < len(features) else "score",
            name,
            int(actual.sum()),
            psi(bins.counts, actual),
        )
        for place, (name, bins, actual) in enumerate(
            zip([*features, *classes], baseline.series, counts, strict=True)
        )
    ]
