"""The whole fit, stage by stage, from arrays to tables. It needs torch, NumPy, SciPy and Numba.

1. Deal the rows into bags, and hold some out.                         engine/
2. Fit the main effects that have evidence.                            selection/search.py
3. Screen all pairs against what those leave.                          selection/screening.py
4. Close the gates of the pairs that fit only noise.                   selection/ranking.py
5. Keep the components and the detail that have evidence.              selection/search.py, detail/
6. Score the held-out rows, and then weigh everything again with them.
7. Converge, monotone where asked, and work out the intervals.         solver/
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from clearsum.arrays import Floats, Ints
from clearsum.core.features import Feature
from clearsum.core.formula import Component, Formula
from clearsum.core.monotone import remove_falls
from clearsum_training.engine.layout import Layout
from clearsum_training.engine.positions import locate_rows
from clearsum_training.engine.progress import Progress
from clearsum_training.engine.sample import Sample, deal_rows
from clearsum_training.losses.likelihoods import Loss
from clearsum_training.selection.gated_fit import GatedFit
from clearsum_training.selection.ranking import fill_budget, rank_components
from clearsum_training.selection.screening import screen_pairs
from clearsum_training.selection.search import Member, Search
from clearsum_training.selection.start import Start
from clearsum_training.selection.twins import later_twins
from clearsum_training.shapes.axes import Axes
from clearsum_training.solver.intervals import standard_errors
from clearsum_training.solver.opposition import opposed_features
from clearsum_training.solver.penalised_fit import PenalisedFit
from clearsum_training.specification import FitContext, Structure, Validation


@dataclass(frozen=True)
class FitInput:
    """`values` is [rows, features]. `offsets` are added to the scores that `loss` is given."""

    features: Sequence[Feature]
    structure: Structure
    values: Floats
    target: Floats
    weights: Floats
    validation: Validation
    loss: Loss
    offsets: Floats | None = None


@dataclass(frozen=True)
class FitResult:
    """Both formulas keep every candidate feature, and are not centred yet.

    `draft` is fitted to all rows, and `members` holds the evidence for its components. `trial` is
    what the same fit gave without `held_out_rows`. `shares` holds, for each feature, the share of
    the weight on each of its slots. `opposed` features defy their direction. `crowded_out` counts
    the components that had evidence, but no room in the solver.
    """

    draft: Formula
    members: list[Member]
    standard_errors: dict[Component, Floats]
    trial: Formula
    held_out_rows: Ints
    shares: list[Floats]
    opposed: list[Feature]
    crowded_out: int
    ran_out_of_steps: bool


@dataclass(frozen=True)
class _Gated:
    """The candidates for evidence. A λ of the user's own settles the components instead."""

    components: list[Component]
    are_settled: bool = False


def fit(
    given: FitInput, context: FitContext, device: torch.device, progress: Progress
) -> FitResult:
    features, loss, recipe = given.features, given.loss, context.recipe
    target = loss.standardise(given.target, given.weights)
    positions, shares = locate_rows(features, given.values, given.weights, device)
    sample, held_out, held_out_rows = deal_rows(
        positions, target, given.weights, loss, given.validation, context, given.offsets
    )
    del positions  # The sample has its own copy, shuffled.
    most_rows = recipe.engine.search_scores.on(device.type) // loss.outputs
    first_rows = sample.subset(np.flatnonzero(~held_out)[:most_rows])
    axes = Axes(features, shares, context.options.depth, recipe.axes)
    plans, twins = recipe.evidence, later_twins(features, sample, given.structure, recipe.screening)
    structure = replace(given.structure, unpaired=given.structure.unpaired | twins, twins=twins)
    first_mains = [each for each in _main_effects(given) if each[0] not in twins]

    def search_mains(rows: Sample, stage: Progress) -> Search:
        search = Search(PenalisedFit(features, rows, loss.outputs), axes, structure, context)
        search.run(first_mains, plans.plan_for_mains, stage)
        return search

    def search_pairs(search: Search, gated: _Gated, stage: Progress) -> None:
        if gated.are_settled:
            search.settle_on(gated.components)
        search.run(gated.components, plans.plan_for_pairs, stage)
        search.finish(gated.components)

    search = search_mains(first_rows, progress.stage(0, 0.1, "main effects"))
    gated = _close_gates(search, replace(given, structure=structure), context, progress)
    search_pairs(search, gated, progress.stage(0.45, 0.7, "weighing"))
    trial = _as_formula(search, loss)

    if len(sample) > most_rows:
        progress.stage(0.7, 1, "all rows").report(0)
        search.fit.use(sample, most_rows)
        search.finish([])
    elif len(sample) > len(first_rows):
        # From the start, or the choice of held-out rows, and so the seed, would leave a trace.
        search = search_mains(sample, progress.stage(0.7, 0.8, "all rows"))
        search_pairs(search, gated, progress.stage(0.8, 1, "all rows"))
    errors = standard_errors(search.fit, axes, recipe.evidence.widening)
    return FitResult(
        draft=_as_formula(search, loss),
        members=search.members,
        standard_errors={
            each.component: errors[each.component] * loss.scale
            for each in search.members
            if each.component in errors
        },
        trial=trial,
        held_out_rows=held_out_rows,
        shares=shares,
        opposed=opposed_features(search.fit),
        crowded_out=len(search.crowded_out - {each.component for each in search.members}),
        ran_out_of_steps=search.fit.ran_out_of_steps,
    )


def _main_effects(given: FitInput) -> list[Component]:
    alone = set(range(len(given.features))).difference(*given.structure.joints)
    return [(feature,) for feature in sorted(alone)]


def _close_gates(
    search: Search, given: FitInput, context: FitContext, progress: Progress
) -> _Gated:
    fit, options, mains = search.fit, context.options, _main_effects(given)
    layout = Layout(given.features, [*mains, *given.structure.joints])
    found = {each.component: each.table() for each in search.members}
    tables = [
        found.get(component, np.zeros((cells, fit.outputs)))
        for component, cells in zip(layout.components, layout.sizes, strict=True)
    ]
    table_tensor, intercept = (
        fit.tensor(each).float() for each in (np.concatenate(tables), fit.intercept)
    )
    start = Start(layout, table_tensor, intercept, fit.scores, fit.noise)

    progress.stage(0.1, 0.15, "screening pairs").report(0)
    pairs, screened = screen_pairs(start, fit.sample, given.structure, context)
    if not pairs and options.penalty is None:
        return _Gated(mains)
    gated = GatedFit(start, pairs, screened, given.structure.kept, fit.sample, context)
    ranking = rank_components(gated, context, progress.stage(0.15, 0.45, "closing gates"))
    if options.penalty is None:
        return _Gated([*mains, *(each for each in ranking.open_gates if len(each) == 2)])
    size = min(ranking.size, options.max_components or ranking.size)
    ranked = ranking.ranked
    if size < ranking.size:  # Gates that all stay open say little about which matter most.
        search.run(ranking.open_gates, context.recipe.evidence.plan_for_mains, Progress())
        evidence = {each.component: each.z for each in search.members}
        evidence |= dict.fromkeys(given.structure.kept, np.inf)
        ranked = sorted(ranked, key=lambda each: -evidence.get(each, 0))
    return _Gated(fill_budget(ranked, size, options.hierarchy), are_settled=True)


def _as_formula(search: Search, loss: Loss) -> Formula:
    """A model needs a component, so if none has evidence it gets a table of zeros."""
    features, outputs = search.fit.features, search.fit.outputs
    members = sorted(search.members, key=lambda each: (len(each.component), each.component))
    tables = {each.component: each.table() for each in members}
    tables = tables or {(0,): np.zeros((features[0].axis().size, outputs))}
    remove_falls(features, tables)
    shaped = [
        table.reshape(*(features[each].axis(len(component)).size for each in component), outputs)
        for component, table in tables.items()
    ]
    return Formula(
        tuple(features),
        tuple(tables),
        tuple(table * loss.scale for table in shaped),
        search.fit.intercept * loss.scale + loss.shift,
    )
