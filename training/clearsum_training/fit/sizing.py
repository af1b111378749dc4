"""Choose the number of components, from the held-out loss of ever larger models.

The gated model is coarse, and λ shrinks even the components that it keeps, so its best size is only
a guide. Sizes from a little below it are tried with fine detail. Each bag takes the components that
it ranked best itself, which keeps its held-out rows unseen.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from clearsum.additive import Component
from clearsum.features import Feature
from clearsum_training.fit.detail import Detail, Effort
from clearsum_training.fit.layout import Layout
from clearsum_training.fit.parsimony import Point, best_size
from clearsum_training.fit.progress import Progress
from clearsum_training.fit.ranking import Ranking
from clearsum_training.fit.sample import Sample
from clearsum_training.fit.settings import Settings

GROWTH = 1.5
# Each model goes on from the one before. The first in the running gets longer, or the larger ones
# would win just by having had more steps.
QUICK_EFFORT = Effort(steps=30, patience=6, tolerance=5e-4)
THOROUGH_EFFORT = Effort(steps=100, patience=10, tolerance=1e-3)
CARRIED_SHARE = 0.9
FRUITLESS_SIZES = 2


class _GrowingModel:
    def __init__(self, features: Sequence[Feature], ranking: Ranking, sample: Sample) -> None:
        self._features, self._ranking, self._sample = features, ranking, sample
        self._intercept = sample.intercept()
        self._tables: dict[Component, Tensor] = {}
        self.path = [Point(0, sample.loss_of_nothing())]

    def grow(self, size: int, effort: Effort, progress: Progress) -> None:
        sample = self._sample
        choices = [set(self._ranking.best(size, bag)) for bag in range(sample.bags)]
        layout = Layout(self._features, sorted(set().union(*choices)))
        in_bags = [[each in own for own in choices] for each in layout.components]
        active = torch.tensor(in_bags, device=sample.device)
        start = self._intercept.new_zeros(layout.cells, sample.loss.outputs, sample.bags)
        for component, table in zip(layout.components, layout.split(start), strict=True):
            table += self._tables.get(component, 0.0)
        start *= CARRIED_SHARE * active[layout.owners(sample.device), None]

        index = layout.index(sample.positions)
        detail = Detail(start, self._intercept, layout, index, sample, active)
        tables, loss = detail.fit(effort, progress)
        self._tables = dict(zip(layout.components, layout.split(tables), strict=True))
        self.path.append(Point(size, sample.loss.reported(loss)))


def choose_size(
    features: Sequence[Feature],
    ranking: Ranking,
    settings: Settings,
    sample: Sample,
    progress: Progress,
) -> tuple[int, list[Point]]:
    """Return the size, and the path of loss against size, which also covers a smaller model."""
    is_fixed = settings.penalty is not None
    most = ranking.size if is_fixed else ranking.candidates_in_a_bag
    most = min(most, settings.max_components or most)
    # Under a looser hierarchy, a smaller model would only hide main effects inside its pairs.
    guide = round(ranking.size / GROWTH) if settings.hierarchy == "strong" else ranking.size
    least = most if is_fixed else min(max(guide, len(ranking.required), 1), most)
    model = _GrowingModel(features, ranking, sample)
    if least // 2 >= max(len(ranking.required), 1):
        model.grow(least // 2, QUICK_EFFORT, progress.part(0, 0.2))
    model.grow(least, THOROUGH_EFFORT, progress.part(0.2, 0.6))

    best = size = least
    while size < most and sum(point.components > best for point in model.path) < FRUITLESS_SIZES:
        size = most if size * GROWTH**1.5 >= most else math.ceil(size * GROWTH)
        model.grow(size, QUICK_EFFORT, progress.part(0.6, 0.6 + 0.4 * size / most))
        best = best_size([each for each in model.path if each.components >= least], sample)
    return best, model.path
