"""Weigh a model's held-out loss against its size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

# A model of twice the size must gain this share of the loss that remains, or of the loss that the
# model explains if that is less.
PRICE_OF_DOUBLING = 0.016


@dataclass(frozen=True)
class Point:
    """The loss is a log loss or an RMSE."""

    components: int
    loss: float


def best_size(points: Sequence[Point], loss_of_nothing: float) -> int:
    lowest = min(point.loss for point in points)
    price = PRICE_OF_DOUBLING * min(lowest, abs(loss_of_nothing - lowest))
    return min(points, key=lambda each: each.loss + price * math.log2(each.components)).components
