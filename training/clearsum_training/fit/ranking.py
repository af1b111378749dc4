"""Raise λ while the gated model trains, and rank the components by how long their gates last."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from clearsum.additive import Component, Hierarchy, is_allowed
from clearsum.arrays import Floats
from clearsum_training.fit.gated_model import GatedModel
from clearsum_training.fit.parsimony import Point, best_size
from clearsum_training.fit.progress import Progress
from clearsum_training.fit.sample import Sample
from clearsum_training.fit.settings import Settings

WARM_UP_STEPS = 30
MOST_STEPS = 1000
PRUNE_EVERY = 5
# Pruning rebuilds the step, so it waits for this share of the components to close.
PRUNED_AT_ONCE = 0.05
PENALTY_GROWTH = 1.04
SETTLING_STEPS = 100
# In units of log-likelihood: where λ starts, from where it has begun to close the gates that only
# fit noise, and by when it has closed them.
FIRST_PENALTY, WATCHED_PENALTY, NOISE_PENALTY = 0.2, 3, 15
# Once the loss is this much past its best, λ rises faster, just to rank the components that remain.
FINAL_LOSS, FINAL_GROWTH = 1.03, 1.08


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
    model: GatedModel, sample: Sample, settings: Settings, progress: Progress
) -> Ranking:
    for step in range(WARM_UP_STEPS):
        model.step(penalty=None)
        progress.report(0.3 * step / WARM_UP_STEPS)

    candidates = model.layout.components
    required = model.gates.required
    fewest = max(1, len(required))
    active = torch.arange(len(candidates), device=model.device)
    lifetimes = model.factors()
    path: list[Point] = []
    penalty, growth, settled = FIRST_PENALTY * model.unit, PENALTY_GROWTH, 0
    last_penalty = math.inf if settings.penalty is None else settings.penalty
    for _ in range(MOST_STEPS // PRUNE_EVERY):
        for _ in range(PRUNE_EVERY):
            penalty = min(penalty * growth, last_penalty)
            settled += penalty == last_penalty
            model.step(penalty)
        factors = model.factors()
        # A gate's value says little, since the leaves can make up for it. It only breaks ties.
        lifetimes[active] += (factors > 0) + factors / 100
        size = max(fewest, round(float((factors > 0).sum()) / settings.bags))
        is_watched = penalty >= WATCHED_PENALTY * model.unit and growth == PENALTY_GROWTH
        if settings.penalty is None and is_watched:
            path.append(Point(size, sample.loss.reported(model.held_out_loss())))
            is_worse = path[-1].loss > FINAL_LOSS * min(point.loss for point in path)
            if is_worse and penalty >= NOISE_PENALTY * model.unit:
                growth = FINAL_GROWTH
        if size == fewest or settled >= SETTLING_STEPS:
            break
        if (kept := (factors > 0).any(1)).float().mean() <= 1 - PRUNED_AT_ONCE:
            model.keep(kept)
            active = active[kept]
        progress.report(1 - 0.7 * len(active) / len(candidates))
    size = best_size(path, sample) if path else size
    return Ranking(candidates, lifetimes.cpu().double().numpy(), size, settings.hierarchy, required)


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
