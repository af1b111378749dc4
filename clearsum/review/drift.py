"""Drift from the training data, as the population stability index (PSI)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from clearsum.arrays import Ints
from clearsum.core.baseline import UNKNOWN, Baseline, by_level
from clearsum.core.features import CategoricalFeature
from clearsum.format.model_file import ModelFile

# With no drift at all, 100 rows pass 0.1 more than a third of the time, and 500 almost never.
FEWEST_ROWS = 500
MODERATE, LARGE = 0.1, 0.25
# Those limits suit deciles, and a bin or two beside them. More bins differ more by chance.
USUAL_BINS = 12
CHANCE_DRAWS = 16

Verdict = Literal["too few rows", "stable", "moderate", "large"]


def psi(expected: Sequence[float] | Ints, actual: Sequence[float] | Ints) -> float:
    """Both are counts. A bin that only one side leaves empty is given half a row there."""
    counts = np.array([expected, actual], np.float64)
    counts = np.maximum(counts[:, counts.any(axis=0)], 0.5)
    first, second = counts / counts.sum(axis=1, keepdims=True)
    return float((second - first) @ np.log(second / first))


def psi_by_chance(expected: Sequence[int], rows: int) -> float:
    """Return the mean PSI of so many rows with no drift, or 0 if the bins are few."""
    if np.count_nonzero(expected) <= USUAL_BINS or not rows:
        return 0.0
    draw, shares = np.random.default_rng(0).multinomial, np.divide(expected, sum(expected))
    samples = (draw(size, shares, CHANCE_DRAWS) for size in (sum(expected), rows))
    return float(np.mean(list(map(psi, *samples))))


def baseline_of(file: ModelFile) -> Baseline:
    """Return the model's baseline, with its categories by level whatever its format."""
    metadata = file.metadata
    if file.format_version > 1:
        return metadata.baseline
    features = tuple(
        by_level(bins, each, metadata.shares[each.name])
        if isinstance(each, CategoricalFeature)
        else bins
        for each, bins in zip(metadata.features, metadata.baseline.features, strict=True)
    )
    return metadata.baseline.model_copy(update={"features": features})


@dataclass(frozen=True)
class Drift:
    """`name` is a feature's, or for the score a class's label or nothing.

    `chance` is the part of `psi` that the verdict puts down to having many bins.
    """

    of: Literal["feature", "score"]
    name: str
    rows: int
    psi: float
    chance: float

    @property
    def title(self) -> str:
        return (
            self.name if self.of == "feature" else f"(the score{self.name and ' of '}{self.name})"
        )

    @property
    def verdict(self) -> Verdict:
        if self.rows < FEWEST_ROWS:
            return "too few rows"
        excess = self.psi - self.chance
        return "large" if excess >= LARGE else "moderate" if excess >= MODERATE else "stable"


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
            psi_by_chance(bins.counts, int(actual.sum())),
        )
        for place, (name, bins, actual) in enumerate(
            zip([*features, *classes], baseline.series, counts, strict=True)
        )
        if bins != UNKNOWN
    ]
