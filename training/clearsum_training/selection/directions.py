"""Impose the declared directions on a converged fit, and find the components that they undo."""

import numpy as np

from clearsum.arrays import Floats
from clearsum.core.formula import Component
from clearsum_training.detail.slack import propose_slack
from clearsum_training.recipe import Recipe
from clearsum_training.shapes.axes import Axes
from clearsum_training.solver.blocks import Block, Term
from clearsum_training.solver.monotone import converge_monotone
from clearsum_training.solver.penalised_fit import PenalisedFit


def impose_directions(fit: PenalisedFit, axes: Axes, room: float, recipe: Recipe) -> set[Component]:
    """Return the components that lose their evidence. Slack may take `room` more functions."""
    free = {
        block: (block.table()[:, 0], sums.curvature[0] + 1e-30)
        for block, sums in zip(fit.blocks, fit.cell_sums(), strict=True)
        if any(fit.features[each].monotone for each in block.component)
    }
    if not free:
        return set()
    unconstrained = fit.objective()
    converge_monotone(fit)
    cost = fit.objective() - unconstrained

    slack = {}
    for block, (table, mass) in free.items():
        term = propose_slack(block, table, mass, axes, recipe.detail)
        if term and term.functions.shape[1] <= room:
            slack[block], room = term, room - term.functions.shape[1]
    if slack:
        _try_slack(fit, slack, unconstrained + cost * (1 - recipe.detail.least_relief))
    return {
        block.component
        for block, (table, mass) in free.items()
        if _is_flattened(block, table, mass, recipe.evidence.flattened)
    }


def _try_slack(fit: PenalisedFit, slack: dict[Block, Term], wanted: float) -> None:
    """Keep the slack only if it brings the objective down to `wanted`."""
    without = fit.coefficients
    for block, term in slack.items():
        block.add(term)
    fit.linearise()
    converge_monotone(fit)
    if fit.objective() > wanted:
        fit.keep([[term is not slack.get(block) for term in block.terms] for block in fit.blocks])
        fit.move_to(without)


def _is_flattened(block: Block, free: Floats, mass: Floats, share: float) -> bool:
    before, after = (
        np.cov(each, aweights=mass, ddof=0) ** 0.5 for each in (free, block.table()[:, 0])
    )
    return bool(after < before * share and block.z * after < block.needed * before)
