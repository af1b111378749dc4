"""Give the fitted tables their one interpretable form, without changing any training row's score.

All averages are over the training marginals, with features taken as independent. Afterwards a
feature's main effect plus half of each of its pairs is its interventional Shapley value.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from clearsum.arrays import Floats
from clearsum.core.features import Axis, Feature
from clearsum.core.formula import Formula, coarse_shares, read_table


def centre(draft: Formula, fine_shares: Sequence[Floats]) -> Formula:
    """`fine_shares` holds, for each feature, the share of the weight on each of its slots."""
    features = draft.features

    @cache
    def shares(feature: int, order: int) -> Floats:
        return coarse_shares(features[feature], order, fine_shares[feature])

    result = {
        each: table.copy() for each, table in zip(draft.components, draft.tables, strict=True)
    }
    intercept = draft.intercept.copy()
    for component, table in result.items():
        mean = table
        for feature in component:
            mean = np.tensordot(shares(feature, len(component)), mean, 1)
        table -= mean
        intercept += mean

    for component, table in result.items():
        for axis, feature in enumerate(component):
            # With no main effect to take it, the average stays with the pair.
            if len(component) == 2 and (feature,) in result:
                average = np.tensordot(shares(component[1 - axis], 2), table, (0, 1 - axis))
                table -= np.expand_dims(average, 1 - axis)
                result[feature,] += _refine(features[feature], average)

    for component, table in result.items():
        for axis, feature in enumerate(component):
            order = len(component)
            _fill_unseen(
                np.moveaxis(table, axis, 0), features[feature].axis(order), shares(feature, order)
            )
        if len(intercept) > 1:  # Softmax ignores what all classes share.
            table -= table.mean(axis=-1, keepdims=True)
    return Formula(features, tuple(result), tuple(result.values()), intercept)


def _refine(feature: Feature, curve: Floats) -> Floats:
    """Carry a curve from the pair axis to the fine axis: exact, as pair knots are knots too."""
    axes = [feature.axis(2)]
    return read_table(curve, axes, feature.axis().slot_values()[:, None])


def _fill_unseen(table: Floats, axis: Axis, shares: Floats) -> None:
    """Along the first dimension, set the slots that no training row read to the average."""
    unread = (shares == 0) & (np.arange(axis.size) >= axis.ordered)
    table[unread] = np.tensordot(shares, table, 1)
