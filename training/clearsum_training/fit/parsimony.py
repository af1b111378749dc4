"""Weigh a model's held-out loss against its size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from clearsum_training.fit.sample import Sample

# A model of twice the size must gain this share of the loss that remains, or of the loss that the
# model explains if that is less.
PRICE_OF_DOUBLING = 0.013
# On a small table held-out losses differ by chance, so it must also gain this share over the rows.
NOISE_OF_DOUBLING = 2.5


@dataclass(frozen=True)
class Point:
    """The loss is a log loss or an RMSE."""

    components: int
    loss: float


def best_size(points: Sequence[Point], sample: Sample) -> int:
    lowest = min(point.loss for point in points)
    price = PRICE_OF_DOUBLING * min(lowest, abs(sample.loss_of_nothing() - lowest))
    price += NOISE_OF_DOUBLING * lowest / len(sample)
    return min(points, key=lambda each: each.loss + price * math.log2(each.components)).components
