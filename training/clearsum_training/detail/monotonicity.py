"""Finish monotone tables, and notice constraints that the data opposes."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from clearsum.arrays import Floats
from clearsum.core.features import Feature
from clearsum_training.engine.bagged_fit import BaggedFit
from clearsum_training.engine.sample import Sample

# In standard errors. Noise passes this about once in a thousand features.
OPPOSED = 3.7
CUTS = 9


def remove_rounding(table: Floats, features: Sequence[Feature]) -> Floats:
    """Training's float32 leaves dips of about 1e-7 in flat stretches, too large for the proof."""
    table = table.copy()
    for axis, feature in enumerate(features):
        if feature.monotone:
            ordered = np.moveaxis(table, axis, 0)[: feature.axis(len(features)).ordered]
            running = np.maximum if feature.monotone > 0 else np.minimum
            ordered[:] = running.accumulate(ordered)
    return table


def opposed_features(fit: BaggedFit, sample: Sample) -> list[Feature]:
    """Return the features along which a step against their direction would clearly fit better."""
    gradient, _ = sample.derivatives(sample.out_of_bag(fit.scores))
    gradients = (gradient[:, 0, 0] * sample.weights).cpu().double().numpy()
    return [
        feature
        for feature, positions in zip(fit.layout.features, sample.positions, strict=True)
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
