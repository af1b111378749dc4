"""Notice declared directions that the data opposes."""

import numpy as np
from torch import Tensor

from clearsum.arrays import Floats
from clearsum.core.features import Feature
from clearsum_training.solver.penalised_fit import PenalisedFit

# In standard errors. Noise passes this about once in a thousand features.
OPPOSED = 3.7
CUTS = 9


def opposed_features(fit: PenalisedFit) -> list[Feature]:
    """Return the features along which a step against their direction would clearly fit better."""
    gradients = -fit.descent[:, 0].cpu().double().numpy()
    return [
        feature
        for feature, positions in zip(fit.features, fit.sample.positions, strict=True)
        if feature.monotone and _opposition(feature, positions, gradients) > OPPOSED
    ]


def _opposition(feature: Feature, positions: Tensor, gradients: Floats) -> float:
    slots = positions.long().cpu().numpy()
    in_order = slots < feature.axis().ordered
    ranks, gradients = slots[in_order] * float(feature.monotone), gradients[in_order]
    cuts = np.unique(np.quantile(ranks, np.linspace(0, 1, CUTS + 2)))
    trends = [ranks, *(ranks > cut for cut in cuts)]
    terms = [(trend - trend.mean()) * (gradients - gradients.mean()) for trend in trends]
    return max(float(each.sum() / (np.linalg.norm(each) + 1e-30)) for each in terms)
