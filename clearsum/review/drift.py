"""Drift from the training data, as the population stability index (PSI)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from clearsum.arrays import Ints
from clearsum.core.baseline import Baseline

# With no drift at all, 100 rows pass 0.1 more than a third of the time, and 500 almost never.
FEWEST_ROWS = 500
MODERATE, LARGE = 0.1, 0.25

Verdict = Literal["too few rows", "stable", "moderate", "large"]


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
