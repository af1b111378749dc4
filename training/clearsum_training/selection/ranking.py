"""Raise λ while the gated fit trains, and see which gates stay open, and for how long."""

from dataclasses import dataclass

import numpy as np
import torch

from clearsum.core.formula import Component, Hierarchy, is_allowed
from clearsum_training.engine.progress import Progress
from clearsum_training.selection.gated_fit import GatedFit
from clearsum_training.specification import FitContext


@dataclass(frozen=True)
class Ranking:
    """`ranked` holds all candidates, longest-lived first, after the required ones. `open_gates`
    holds those still open in some bag, and `size` is the bags' mean number of open gates."""

    ranked: list[Component]
    open_gates: list[Component]
    size: int


def rank_components(gated: GatedFit, context: FitContext, progress: Progress) -> Ranking:
    """λ rises to the user's, and rests there. Without one, it stops where noise has been closed."""
    options, recipe = context.options, context.recipe.gates
    for step in range(recipe.warm_up_steps):
        gated.step(penalty=None)
        progress.report(0.3 * step / recipe.warm_up_steps)

    candidates, required = gated.layout.components, gated.gates.required
    fewest = max(1, len(required))
    active = torch.arange(len(candidates), device=gated.device)
    lifetimes = gated.factors()
    penalty, settled = recipe.first_penalty * gated.unit, 0
    last_penalty = recipe.last_penalty * gated.unit if options.penalty is None else options.penalty
    for _ in range(recipe.most_steps // recipe.prune_every):
        for _ in range(recipe.prune_every):
            penalty = min(penalty * recipe.penalty_growth, last_penalty)
            settled += penalty == last_penalty
            gated.step(penalty)
        factors = gated.factors()
        # A gate's value says little, since the leaves can make up for it. It only breaks ties.
        lifetimes[active] += (factors > 0) + factors / 100
        size = max(fewest, round(float((factors > 0).sum()) / options.bags))
        is_open = (factors > 0).any(1)
        open_gates = [candidates[place] for place in active[is_open].tolist()]
        if size == fewest or settled >= (1 if options.penalty is None else recipe.settling_steps):
            break
        if is_open.float().mean() <= 1 - recipe.pruned_at_once:
            gated.keep(is_open)
            active = active[is_open]
        progress.report(1 - 0.7 * len(active) / len(candidates))
    votes = lifetimes.mean(1).cpu().numpy()
    votes = np.where([each in required for each in candidates], np.inf, votes)
    ranked = [candidates[place] for place in np.argsort(-votes, kind="stable")]
    return Ranking(ranked, open_gates, size)


def fill_budget(ranked: list[Component], budget: int, hierarchy: Hierarchy) -> list[Component]:
    """Take components in order, each with the main effects that it needs, as far as they fit."""
    chosen: set[Component] = set()
    mains: set[int] = set()
    ranks = {component: rank for rank, component in enumerate(ranked)}
    for component in ranked:
        needed = {component}
        if not is_allowed(component, mains, hierarchy):
            parents = sorted(((feature,) for feature in component), key=ranks.__getitem__)
            needed.update(parents[:1] if hierarchy == "weak" else parents)
        if len(chosen) + len(needed - chosen) <= budget:
            chosen |= needed
            mains.update(each[0] for each in needed if len(each) == 1)
    return sorted(chosen, key=lambda component: (len(component), component))
