"""The whole fit, stage by stage, from arrays to an additive model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from clearsum.additive import AdditiveModel, Component
from clearsum.arrays import Floats
from clearsum.features import Feature
from clearsum_training.fit.centring import centre
from clearsum_training.fit.detail import Effort
from clearsum_training.fit.gated_model import GatedModel
from clearsum_training.fit.layout import Layout
from clearsum_training.fit.losses import Loss
from clearsum_training.fit.monotonicity import opposed_features, remove_rounding
from clearsum_training.fit.parsimony import Point
from clearsum_training.fit.positions import locate_rows
from clearsum_training.fit.progress import Progress
from clearsum_training.fit.ranking import rank_components
from clearsum_training.fit.refit import refit
from clearsum_training.fit.sample import Sample, deal_rows
from clearsum_training.fit.screening import screen_pairs
from clearsum_training.fit.settings import Settings
from clearsum_training.fit.sizing import choose_size

FIRST_EFFORT = Effort(steps=60, patience=10, tolerance=1e-3)
FINAL_EFFORT = Effort(steps=400, patience=15, tolerance=2e-4, batch_sizes=3)


@dataclass(frozen=True)
class HeldOut:
    """The rows that no choice depended on, each scored by the bag that never trained on it."""

    scores: Floats
    target: Floats
    weights: Floats


@dataclass(frozen=True)
class Fitted:
    """The model keeps every candidate feature, used or not. `opposed` ones defy their direction."""

    model: AdditiveModel
    shares: list[Floats]
    held_out: HeldOut
    path: list[Point]
    opposed: list[Feature]


def fit(
    features: Sequence[Feature],
    joints: Sequence[Component],
    values: Floats,
    target: Floats,
    weights: Floats,
    loss: Loss,
    settings: Settings,
    device: torch.device,
    progress: Progress,
) -> Fitted:
    random = np.random.default_rng(settings.seed)
    shift, scale = loss.standardisation(target, weights)
    positions, shares = locate_rows(features, values, weights, device)
    sample, aside = deal_rows(
        positions, (target - shift) / scale, weights, loss, settings.bags, random
    )
    del positions  # The sample has its own copy, shuffled.
    components, path = _choose_components(
        features, joints, sample.subset(~aside), settings, random, progress
    )
    layout = Layout(features, components)
    stage = progress.part(0.7, 1, "refitting")
    final = refit(layout, sample, settings.depth, FINAL_EFFORT, random, stage)

    def to_floats(tensor: torch.Tensor) -> Floats:
        return tensor.cpu().double().numpy()

    means = layout.split(final.tables.double().mean(2))
    tables = [
        remove_rounding(to_floats(mean) * scale, [features[each] for each in component])
        for component, mean in zip(layout.components, means, strict=True)
    ]
    intercept = to_floats(final.intercept[:, 0]) * scale + shift
    held_out = HeldOut(
        scores=to_floats(sample.held_out(final.scores))[aside, :, 0] * scale + shift,
        target=to_floats(sample.target)[aside] * scale + shift,
        weights=to_floats(sample.weights)[aside],
    )
    path = [replace(point, loss=point.loss * scale) for point in path]
    model = centre(features, layout.components, tables, intercept, shares)
    return Fitted(model, shares, held_out, path, opposed_features(final, sample))


def _choose_components(
    features: Sequence[Feature],
    joints: Sequence[Component],
    sample: Sample,
    settings: Settings,
    random: np.random.Generator,
    progress: Progress,
) -> tuple[list[Component], list[Point]]:
    alone = sorted(set(range(len(features))).difference(*joints))
    layout = Layout(features, [*((feature,) for feature in alone), *joints])
    stage = progress.part(0, 0.1, "main effects")
    mains = refit(layout, sample, settings.depth, FIRST_EFFORT, random, stage)
    progress.part(0.1, 0.15, "screening pairs").report(0)
    pairs, screened = screen_pairs(mains, sample, settings.candidate_pairs)
    gated = GatedModel(mains, pairs, screened, sample, settings, random)
    ranking = rank_components(gated, sample, settings, progress.part(0.15, 0.5, "closing gates"))

    size, path = choose_size(features, ranking, settings, sample, progress.part(0.5, 0.7, "sizing"))
    return ranking.best(size), path
