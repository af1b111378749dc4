"""Choose the number of components, from the out-of-bag loss of ever larger models.

The gated fit is coarse, and λ shrinks even the components that it keeps, so its best size is only
a guide. Sizes from a little below it are tried with fine detail. Each bag takes the components that
it ranked best itself, which keeps its fold unseen.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from clearsum.core.features import Feature
from clearsum.core.formula import Component
from clearsum_training.detail.boosting import Detail
from clearsum_training.engine.layout import Layout
from clearsum_training.engine.progress import Progress
from clearsum_training.engine.sample import Sample
from clearsum_training.recipe import Effort, Recipe
from clearsum_training.selection.parsimony import Point, best_size
from clearsum_training.selection.ranking import Ranking
from clearsum_training.specification import FitContext


class _GrowingFit:
    def __init__(
        self, features: Sequence[Feature], ranking: Ranking, sample: Sample, recipe: Recipe
    ) -> None:
        self._recipe = recipe
        self._features, self._ranking, self._sample = features, ranking, sample
        self._tables: dict[Component, Tensor] = {}
        self.path = [Point(0, sample.loss_of_nothing())]

    def grow(self, size: int, effort: Effort, progress: Progress) -> None:
        sample = self._sample
        choices = [set(self._ranking.best(size, bag)) for bag in range(sample.bags)]
        layout = Layout(self._features, sorted(set().union(*choices)))
        in_bags = [[each in own for own in choices] for each in layout.components]
        active = torch.tensor(in_bags, device=sample.device)
        start = sample.target.new_zeros(layout.cells, sample.loss.outputs, sample.bags)
        for component, table in zip(layout.components, layout.split(start), strict=True):
            table += self._tables.get(component, 0.0)
        start *= self._recipe.sizing.carried_share * active[layout.owners(sample.device), None]

        index = layout.index(sample.positions)
        detail = Detail(start, layout, index, sample, self._recipe, active)
        tables, loss = detail.fit(effort, progress)
        self._tables = dict(zip(layout.components, layout.split(tables), strict=True))
        self.path.append(Point(size, sample.loss.reported(loss)))


def choose_size(
    features: Sequence[Feature],
    ranking: Ranking,
    sample: Sample,
    context: FitContext,
    progress: Progress,
) -> tuple[int, list[Point]]:
    """Return the size, and the path of loss against size, which also covers a smaller model."""
    options, recipe = context.options, context.recipe.sizing
    is_fixed = options.penalty is not None
    most = ranking.size if is_fixed else ranking.candidates_in_a_bag
    most = min(most, options.max_components or most)
    # Under a looser hierarchy, a smaller model would only hide main effects inside its pairs.
    guide = round(ranking.size / recipe.growth) if options.hierarchy == "strong" else ranking.size
    least = most if is_fixed else min(max(guide, len(ranking.required), 1), most)
    growing = _GrowingFit(features, ranking, sample, context.recipe)
    if least // 2 >= max(len(ranking.required), 1):
        growing.grow(least // 2, recipe.quick_effort, progress.stage(0, 0.2))
    growing.grow(least, recipe.thorough_effort, progress.stage(0.2, 0.6))

    best = size = least
    while (
        size < most
        and sum(point.components > best for point in growing.path) < recipe.fruitless_sizes
    ):
        size = most if size * recipe.growth**1.5 >= most else math.ceil(size * recipe.growth)
        growing.grow(size, recipe.quick_effort, progress.stage(0.6, 0.6 + 0.4 * size / most))
        best = best_size(
            [each for each in growing.path if each.components >= least], sample, recipe
        )
    return best, growing.path
