"""Find features that are all but copies of an earlier one, as a charge is of the minutes billed.

The rows cannot choose between twins, so chance would, and a refit might choose the other. The
earlier one is preferred instead: the later gets no pairs, and a main effect only for what it adds.
"""

from collections.abc import Sequence

import torch

from clearsum.core.features import Feature
from clearsum_training.engine.sample import Sample
from clearsum_training.recipe import ScreeningRecipe
from clearsum_training.specification import Structure

VALUES_AT_ONCE = 2**24


def later_twins(
    features: Sequence[Feature], sample: Sample, structure: Structure, recipe: ScreeningRecipe
) -> frozenset[int]:
    """A feature that the user has restricted cannot stand in for another."""
    restricted = structure.unpaired.union(*structure.forbidden, *structure.joints)
    positions = sample.positions[:, : VALUES_AT_ONCE // len(features)]
    correlations = torch.corrcoef(positions).reshape(len(features), -1)
    are_twins = (correlations.abs() > recipe.twin_correlation).triu(1)
    return frozenset(
        later
        for earlier, later in are_twins.nonzero().tolist()
        if earlier not in restricted
        and (features[later].monotone or not features[earlier].monotone)
    )
