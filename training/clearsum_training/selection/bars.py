"""The evidence that a component needs, which rises with the number of candidates like it.

The bars are set so that noise alone lets in about a fixed number of components, whether there are
ten features or a thousand. Where many components are plainly real, a few more false ones are
allowed in proportion, as in a false discovery rate, since the weak ones are then likelier real too.
"""

from collections.abc import Iterable

from scipy.stats import norm

from clearsum.core.formula import Component
from clearsum_training.recipe import EvidenceRecipe

# A component with this much evidence counts as found, when the others' bars are set.
FOUND = 2.5
# A test is two-sided, and noise can pass it by a trend or by bends. Measured on noise, the chance
# of a given z is about this many times that of one tail of a normal distribution.
TAILS = 3


class Bars:
    def __init__(
        self, evidence: Iterable[tuple[Component, float]], features: int, recipe: EvidenceRecipe
    ) -> None:
        found = [component for component, z in evidence if z > FOUND]
        self._mains = {each[0] for each in found if len(each) == 1}
        mains, pairs = len(self._mains), sum(len(each) == 2 for each in found)

        def bar(false_alarms: float, candidates: float, lowest: float) -> float:
            return max(lowest, float(norm.isf(min(false_alarms / max(candidates, 1) / TAILS, 0.5))))

        allowed = recipe.false_mains * max(1, mains / recipe.mains_per_allowance)
        self._of_main = bar(allowed, features - mains, recipe.lowest_bar)
        # Pairs of features that matter alone are likelier, and fewer, so they get most of the room.
        allowed = recipe.false_pairs * (1 + pairs / recipe.pairs_per_allowance)
        self._of_pair = [
            bar(recipe.false_pairs / 4, features * features / 2, recipe.lowest_pair_bar),
            bar(recipe.false_pairs / 4, max(mains, 1) * features, recipe.lowest_pair_bar),
            bar(allowed, mains * (mains - 1) / 2 - pairs, recipe.lowest_pair_bar),
        ]

    def __call__(self, component: Component) -> float:
        if len(component) != 2:
            return self._of_main
        return self._of_pair[sum(feature in self._mains for feature in component)]
