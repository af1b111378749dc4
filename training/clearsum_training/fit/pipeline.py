"""The whole fit, stage by stage, from arrays to an additive model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from clearsum.additive import AdditiveModel, Component
from clearsum.arrays import Floats, Ints
from clearsum.features import Feature
from clearsum_training.fit.centring import centre
from clearsum_training.fit.detail import Effort
from clearsum_training.fit.folds import Validation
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
from clearsum_training.fit.structure import Structure

FIRST_EFFORT = Effort(steps=60, patience=10, tolerance=1e-3)
FINAL_EFFORT = Effort(steps=400, patience=15, tolerance=2e-4, batch_sizes=3)


@dataclass(frozen=True)
class Problem:
    """`values` is [rows, features]."""

    features: Sequence[Feature]
    structure: Structure
    values: Floats
    target: Floats
    weights: Floats
    validation: Validation
    loss: Loss


@dataclass(frozen=True)
class Fitted:
    """The models keep every candidate feature, used or not. `model` is the mean of `bags`.

    No choice depended on `held_out_rows`, and each is scored by the bag that never trained on it.
    `opposed` features defy their direction.
    """

    model: AdditiveModel
    bags: list[AdditiveModel]
    shares: list[Floats]
    held_out_rows: Ints
    held_out_scores: Floats
    path: list[Point]
    opposed: list[Feature]


def fit(problem: Problem, settings: Settings, device: torch.device, progress: Progress) -> Fitted:
    features, weights, loss = problem.features, problem.weights, problem.loss
    random = np.random.default_rng(settings.seed)
    target = loss.standardise(problem.target, weights)
    positions, shares = locate_rows(features, problem.values, weights, device)
    sample, aside, aside_rows = deal_rows(
        positions, target, weights, loss, settings.bags, random, problem.validation
    )
    del positions  # The sample has its own copy, shuffled.
    components, path = _choose_components(
        features, problem.structure, sample.subset(~aside), settings, random, progress
    )
    layout = Layout(features, components)
    stage = progress.part(0.7, 1, "refitting")
    final = refit(layout, sample, settings.depth, FINAL_EFFORT, random, stage)

    def to_floats(tensor: torch.Tensor) -> Floats:
        return np.asarray(tensor.cpu().double().numpy() * loss.scale)

    def to_model(cells: torch.Tensor) -> AdditiveModel:
        tables = [
            remove_rounding(to_floats(table), [features[each] for each in component])
            for component, table in zip(components, layout.split(cells), strict=True)
        ]
        intercept = to_floats(final.intercept[:, 0]) + loss.shift
        return centre(features, components, tables, intercept, shares)

    return Fitted(
        model=to_model(final.tables.double().mean(2)),
        bags=[to_model(each) for each in final.tables.unbind(2)],
        shares=shares,
        held_out_rows=aside_rows,
        held_out_scores=to_floats(sample.held_out(final.scores))[aside, :, 0] + loss.shift,
        path=path,
        opposed=opposed_features(final, sample),
    )


def _choose_components(
    features: Sequence[Feature],
    structure: Structure,
    sample: Sample,
    settings: Settings,
    random: np.random.Generator,
    progress: Progress,
) -> tuple[list[Component], list[Point]]:
    joints = structure.joints
    alone = sorted(set(range(len(features))).difference(*joints))
    layout = Layout(features, [*((feature,) for feature in alone), *joints])
    stage = progress.part(0, 0.1, "main effects")
    mains = refit(layout, sample, settings.depth, FIRST_EFFORT, random, stage)
    progress.part(0.1, 0.15, "screening pairs").report(0)
    pairs, screened = screen_pairs(mains, sample, settings.candidate_pairs, structure)
    gated = GatedModel(mains, pairs, screened, structure.kept, sample, settings, random)
    ranking = rank_components(gated, sample, settings, progress.part(0.15, 0.5, "closing gates"))

    size, path = choose_size(features, ranking, settings, sample, progress.part(0.5, 0.7, "sizing"))
    return ranking.best(size), path
