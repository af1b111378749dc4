"""The whole fit, stage by stage, from arrays to tables. It needs only torch, NumPy and Numba.

1. Deal the rows into bags, and hold some out.                         engine/
2. Fit all main effects, and screen pairs against what they leave.     selection/screening.py
3. Close gates under a rising λ, which ranks the components.           selection/ranking.py
4. Choose how many to keep.                                            selection/sizing.py
5. Fit those afresh: smooth shapes, and then detail.                   shapes/, detail/
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from clearsum.arrays import Floats, Ints
from clearsum.core.features import Feature
from clearsum.core.formula import Component, Formula
from clearsum_training.detail.monotonicity import opposed_features, remove_rounding
from clearsum_training.detail.refit import refit
from clearsum_training.engine.layout import Layout
from clearsum_training.engine.positions import locate_rows
from clearsum_training.engine.progress import Progress
from clearsum_training.engine.sample import Sample, deal_rows
from clearsum_training.losses.likelihoods import Loss
from clearsum_training.selection.gated_fit import GatedFit
from clearsum_training.selection.parsimony import Point
from clearsum_training.selection.ranking import rank_components
from clearsum_training.selection.screening import screen_pairs
from clearsum_training.selection.sizing import choose_size
from clearsum_training.specification import FitContext, Structure, Validation


@dataclass(frozen=True)
class FitInput:
    """`values` is [rows, features]."""

    features: Sequence[Feature]
    structure: Structure
    values: Floats
    target: Floats
    weights: Floats
    validation: Validation
    loss: Loss


@dataclass(frozen=True)
class FitResult:
    """`draft` is the mean of `bags`. They keep every candidate feature, and are not centred yet.

    `shares` holds, for each feature, the share of the weight on each of its slots. No choice
    depended on `held_out_rows`, and each is scored by the bag that never trained on it. `opposed`
    features defy their direction.
    """

    draft: Formula
    bags: list[Formula]
    shares: list[Floats]
    held_out_rows: Ints
    held_out_scores: Floats
    path: list[Point]
    opposed: list[Feature]


def fit(
    given: FitInput, context: FitContext, device: torch.device, progress: Progress
) -> FitResult:
    features, weights, loss = given.features, given.weights, given.loss
    target = loss.standardise(given.target, weights)
    positions, shares = locate_rows(features, given.values, weights, device)
    sample, held_out, held_out_rows = deal_rows(
        positions, target, weights, loss, given.validation, context
    )
    del positions  # The sample has its own copy, shuffled.
    components, path = _choose_components(given, sample.subset(~held_out), context, progress)
    layout, effort = Layout(features, components), context.recipe.detail.final_effort
    final = refit(layout, sample, effort, context, progress.stage(0.7, 1, "refitting"))

    def to_floats(tensor: torch.Tensor) -> Floats:
        return np.asarray(tensor.cpu().double().numpy() * loss.scale)

    def to_formula(cells: torch.Tensor) -> Formula:
        tables = [
            remove_rounding(to_floats(table), [features[each] for each in component])
            for component, table in zip(components, layout.split(cells.cpu()), strict=True)
        ]
        intercept = to_floats(final.intercept[:, 0]) + loss.shift
        return Formula(tuple(features), tuple(components), tuple(tables), intercept)

    return FitResult(
        draft=to_formula(final.tables.double().mean(2)),
        bags=[to_formula(each) for each in final.tables.unbind(2)],
        shares=shares,
        held_out_rows=held_out_rows,
        held_out_scores=to_floats(sample.out_of_bag(final.scores))[held_out, :, 0] + loss.shift,
        path=path,
        opposed=opposed_features(final, sample),
    )


def _choose_components(
    given: FitInput, sample: Sample, context: FitContext, progress: Progress
) -> tuple[list[Component], list[Point]]:
    features, structure = given.features, given.structure
    alone = sorted(set(range(len(features))).difference(*structure.joints))
    layout = Layout(features, [*((feature,) for feature in alone), *structure.joints])
    effort = context.recipe.detail.first_effort
    mains = refit(layout, sample, effort, context, progress.stage(0, 0.1, "main effects"))

    progress.stage(0.1, 0.15, "screening pairs").report(0)
    pairs, screened = screen_pairs(mains, sample, structure, context)

    gated = GatedFit(mains, pairs, screened, structure.kept, sample, context)
    ranking = rank_components(gated, sample, context, progress.stage(0.15, 0.5, "closing gates"))

    size, path = choose_size(features, ranking, sample, context, progress.stage(0.5, 0.7, "sizing"))
    return ranking.best(size), path
