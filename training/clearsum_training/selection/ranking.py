"""Raise λ while the gated fit trains, and rank the components by how long their gates last."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from clearsum.arrays import Floats
from clearsum.core.formula import Component, Hierarchy, is_allowed
from clearsum_training.engine.progress import Progress
from clearsum_training.engine.sample import Sample
from clearsum_training.selection.gated_fit import GatedFit
from clearsum_training.selection.parsimony import Point, best_size
from clearsum_training.specification import FitContext


@dataclass(frozen=True)
class Ranking:
    """`lifetimes` is [candidates, bags]. `size` is the bags' mean number of open gates, at the λ
    that was given or else at the best one."""

    candidates: list[Component]
    lifetimes: Floats
    size: int
    hierarchy: Hierarchy
    required: frozenset[Component]

    @property
    def candidates_in_a_bag(self) -> int:
        return int((self.lifetimes > 0).sum(axis=0).min())

    def best(self, budget: int, bag: int | None = None) -> list[Component]:
        """Return one bag's choice, or else that of all bags together. Required ones stay."""
        votes = self.lifetimes.mean(axis=1) if bag is None else self.lifetimes[:, bag]
        votes = np.where([each in self.required for each in self.candidates], np.inf, votes)
        ranked = [self.candidates[place] for place in np.argsort(-votes, kind="stable")]
        return fill_budget(ranked, max(len(self.required), budget), self.hierarchy)


def rank_components(
    gated: GatedFit, sample: Sample, context: FitContext, progress: Progress
) -> Ranking:
    options, recipe = context.options, context.recipe.gates
    for step in range(recipe.warm_up_steps):
        gated.step(penalty=None)
        progress.report(0.3 * step / recipe.warm_up_steps)

    candidates = gated.layout.components
    required = gated.gates.required
    fewest = max(1, len(required))
    active = torch.arange(len(candidates), device=gated.device)
    lifetimes = gated.factors()
    path: list[Point] = []
    penalty, growth, settled = recipe.first_penalty * gated.unit, recipe.penalty_growth, 0
    last_penalty = math.inf if options.penalty is None else options.penalty
    for _ in range(recipe.most_steps // recipe.prune_every):
        for _ in range(recipe.prune_every):
            penalty = min(penalty * growth, last_penalty)
            settled += penalty == last_penalty
            gated.step(penalty)
        factors = gated.factors()
        # A gate's value says little, since the leaves can make up for it. It only breaks ties.
        lifetimes[active] += (factors > 0) + factors / 100
        size = max(fewest, round(float((factors > 0).sum()) / options.bags))
        is_monitored = (
            penalty >= recipe.monitored_penalty * gated.unit and growth == recipe.penalty_growth
        )
        if options.penalty is None and is_monitored:
            path.append(Point(size, sample.loss.reported(gated.out_of_bag_loss())))
            is_worse = path[-1].loss > recipe.final_loss * min(point.loss for point in path)
            if is_worse and penalty >= recipe.noise_penalty * gated.unit:
                growth = recipe.final_growth
        if size == fewest or settled >= recipe.settling_steps:
            break
        if (kept := (factors > 0).any(1)).float().mean() <= 1 - recipe.pruned_at_once:
            gated.keep(kept)
            active = active[kept]
        progress.report(1 - 0.7 * len(active) / len(candidates))
    size = best_size(path, sample, context.recipe.sizing) if path else size
    return Ranking(candidates, lifetimes.cpu().double().numpy(), size, options.hierarchy, required)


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
