"""The training rows counted in bins, which later rows are compared with to measure drift."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, ConfigDict

from clearsum.arrays import Floats, Ints
from clearsum.core.features import UNSEEN_CODE, CategoricalFeature, Feature, NumericFeature

QUANTILE_BINS = 10
# A category's commonest levels have a bin each, and any others share one.
LEVELS_WITH_BINS = 250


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

    def filled_with(self, values: Floats) -> "Bins":
        return self.model_copy(update={"counts": tuple(self.count(values).tolist())})


# The bins of a score whose distribution is not known, after an edit with no rows at hand.
UNKNOWN = Bins(cuts=(), counts=(0, 0))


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
        else _level_bins(feature).filled_with(column)
        for feature, column in zip(features, values.T, strict=True)
    ]
    return Baseline(features=tuple(by_feature), scores=tuple(map(_bins_of, scores.T)))


def by_level(stored: Bins, feature: CategoricalFeature, shares: Sequence[float]) -> Bins:
    """Format 1 put several levels in a bin. Divide its rows among them by their `shares`."""
    bins, slots = _level_bins(feature), feature.axis().slot_values()
    places = stored.locate(slots)
    in_bin = np.bincount(places, shares)[places].clip(1e-300)
    rows = np.bincount(bins.locate(slots), np.array(stored.counts)[places] * shares / in_bin)
    return bins.model_copy(update={"counts": tuple(rows.round().astype(int).tolist())})


def _level_bins(feature: CategoricalFeature) -> Bins:
    codes = min(feature.axis().codes, LEVELS_WITH_BINS + 1)
    return Bins(cuts=tuple((np.arange(codes) + UNSEEN_CODE / 2).tolist()))


def _bins_of(values: Floats, special: tuple[float, ...] = ()) -> Bins:
    """Cut near the deciles. Cuts lie between values, so that rounding moves no row across one."""
    ordinary = values[~np.isnan(values) & ~np.isin(values, special)]
    distinct, counts = np.unique(ordinary, return_counts=True)
    is_gap = np.diff(distinct) > 1e-13 * np.abs(distinct[1:])
    cuts = (distinct[:-1] / 2 + distinct[1:] / 2)[is_gap]
    if len(cuts) >= QUANTILE_BINS:
        shares_below = (counts.cumsum()[:-1] / len(ordinary))[is_gap]
        deciles = np.arange(1, QUANTILE_BINS) / QUANTILE_BINS
        cuts = cuts[np.unique(np.abs(shares_below - deciles[:, None]).argmin(axis=1))]
    return Bins(cuts=tuple(cuts.tolist()), special=special).filled_with(values)
