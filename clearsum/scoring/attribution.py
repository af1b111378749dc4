"""Share the contributions out among the features, as exact interventional Shapley values.

The baseline is the training data, with its features taken as independent. Tables are centred, so a
feature gets its main effect and half of each of its pairs. A joint lattice stays whole.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from clearsum.arrays import Floats
from clearsum.core.formula import JOINER, Formula, coarse_shares, read_table


class Attributor:
    """`members` lists the features behind each of `names`: one, or those of a joint lattice.

    `places` gives each feature's place in `names`, and `takers` the places that share each
    component.
    """

    def __init__(self, formula: Formula, shares: Mapping[str, Sequence[float]]) -> None:
        self._features = formula.features
        joints = {each: joint for joint in formula.components if len(joint) > 2 for each in joint}
        owners = [joints.get(feature, (feature,)) for feature in range(len(formula.features))]
        self.members = list(dict.fromkeys(owners))
        self.names = tuple(
            JOINER.join(formula.features[each].name for each in own) for own in self.members
        )
        self.places = [self.members.index(each) for each in owners]

        self.takers = takers = [
            sorted({self.places[feature] for feature in each}) for each in formula.components
        ]
        self._sources = np.repeat(np.arange(len(takers)), list(map(len, takers)))
        self._targets = np.concatenate(takers)
        self._portions = np.array([1 / len(each) for each in takers])[self._sources, None]

        # A pair keeps the average of a feature that has no main effect. All of that average
        # belongs to this feature, so its partner hands over the half that it got.
        self.handovers = []
        for component, table in zip(formula.components, formula.tables, strict=True):
            for axis, feature in enumerate(component):
                if len(component) == 2 and (feature,) not in formula.components:
                    partner = formula.features[component[1 - axis]]
                    weights = coarse_shares(partner, 2, np.array(shares[partner.name]))
                    half = np.tensordot(weights, table, (0, 1 - axis)) / 2
                    self.handovers.append((feature, component[1 - axis], half))

    def attribute(self, values: Floats, contributions: Floats) -> Floats:
        """Map [rows, components, outputs] to [rows, names, outputs]."""
        rows, _, outputs = contributions.shape
        shape = (rows, len(self.names), outputs)
        cells = np.arange(np.prod(shape)).reshape(shape)[:, self._targets]
        # Unlike a matrix product, bincount adds in one order, so a row's bits ignore the batch.
        portions = contributions[:, self._sources] * self._portions
        totals = np.bincount(cells.ravel(), portions.ravel(), np.prod(shape))
        result = totals.astype(np.float64, copy=False).reshape(shape)
        for feature, partner, half in self.handovers:
            amount = read_table(half, [self._features[feature].axis(2)], values[:, [feature]])
            result[:, self.places[feature]] += amount
            result[:, self.places[partner]] -= amount
        return result
