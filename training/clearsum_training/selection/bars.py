"""The evidence that a component needs, which rises with the number of candidates like it.

The bars are set so that noise alone lets in about a fixed number of components, whether there are
ten features or a thousand. Where many components are plainly real, a few more false ones are
allowed in proportion, as in a false discovery rate, since the weak ones are then likelier real too.
"""

from collections.abc import Iterable

from scipy.stats import norm

from clearsum.core.formula import Component
from clearsum.core.likelihood import z_of
from clearsum_training.recipe import EvidenceRecipe

# A component with this much evidence counts as found, when the others' bars are set.
FOUND = 2.5
# A test is two-sided, and noise can pass it by a trend or by bends. Measured on noise, the chance
# of a given z is about this many times that of one tail of a normal distribution.
TAILS = 3


class Bars:
    """`at_stake` is the log-likelihood against which a pair's gain is a trifle or not."""

    def __init__(
        self,
        evidence: Iterable[tuple[Component, float]],
        features: int,
        at_stake: float,
        recipe: EvidenceRecipe,
        twins: frozenset[int] = frozenset(),
    ) -> None:
        found = [component for component, z in evidence if z > FOUND]
        self._mains = {each[0] for each in found if len(each) == 1}
        mains, pairs = len(self._mains), sum(len(each) == 2 for each in found)

        def bar(false_alarms: float, candidates: float, lowest: float) -> float:
            return max(lowest, float(norm.isf(min(false_alarms / max(candidates, 1) / TAILS, 0.5))))

        allowed = recipe.false_mains * max(1, mains / recipe.mains_per_allowance)
        allowed *= max(1, mains / max(features - mains, 1) / recipe.usual_odds)
        self._of_main = bar(allowed, features - mains, recipe.lowest_bar)
        self._of_twin: dict[Component, float] = {
            (each,): max(self._of_main, recipe.twin_bar) for each in twins
        }
        # Pairs of features that matter alone are likelier, and fewer, so they get most of the room.
        # Any other pair brings false main effects with it.
        allowed = recipe.false_pairs * (1 + pairs / recipe.pairs_per_allowance)
        lowest = max(recipe.lowest_pair_bar, z_of(recipe.least_worth * at_stake))
        self._of_pair = [
            bar(recipe.false_pairs / 12, features * features / 2, lowest),
            bar(recipe.false_pairs / 8, max(mains, 1) * features, lowest),
            bar(allowed, mains * (mains - 1) / 2 - pairs, lowest),
        ]

    def __call__(self, component: Component) -> float:
        if len(component) != 2:
            return self._of_twin.get(component, self._of_main)
        return self._of_pair[sum(feature in self._mains for feature in component)]
