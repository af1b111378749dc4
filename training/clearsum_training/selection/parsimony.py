"""Weigh a model's out-of-bag loss against its size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from clearsum_training.engine.sample import Sample
from clearsum_training.recipe import SizingRecipe


@dataclass(frozen=True)
class Point:
    """The loss is a log loss or an RMSE."""

    components: int
    loss: float


def best_size(points: Sequence[Point], sample: Sample, recipe: SizingRecipe) -> int:
    lowest = min(point.loss for point in points)
    price = recipe.price_of_doubling * min(lowest, abs(sample.loss_of_nothing() - lowest))
    price += recipe.noise_of_doubling * lowest / len(sample)
    return min(points, key=lambda each: each.loss + price * math.log2(each.components)).components
