"""Raise λ while the gated model trains, and choose the components from the path that it takes."""

from dataclasses import dataclass

import torch

from clearsum.additive import Component, Hierarchy, is_allowed
from clearsum_training.fit.gated_model import GatedModel
from clearsum_training.fit.progress import Progress
from clearsum_training.fit.sample import Sample
from clearsum_training.fit.settings import Settings

WARM_UP_STEPS = 30
MOST_STEPS = 2000
PRUNE_EVERY = 5
# In units of log-likelihood.
FIRST_PENALTY = 0.2
PENALTY_GROWTH = 1.03
SETTLING_STEPS = 100
# The smallest model whose held-out loss is within this share of the lowest is chosen.
TOLERANCE = 0.001
# The path ends once it is this much worse, and this much smaller, than its best point.
FINAL_LOSS, FINAL_SIZE = 1.05, 0.7
FIXP = 0


@dataclass(frozen=True)
class Point:
    """The bags' mean number of open components, and their held-out loss, at one λ."""

    penalty: float
    components: float
    loss: float


@dataclass(frozen=True)
class Selection:
    components: list[Component]
    path: list[Point]


def select(model: GatedModel, sample: Sample, settings: Settings, progress: Progress) -> Selection:
    """The path gives the size. The bags then vote, by how long they kept each gate open."""
    candidates = model.layout.components
    path, lifetimes = _follow_path(model, sample, settings, progress)
    if settings.penalty is None:
        good_enough = min(point.loss for point in path) * (1 + TOLERANCE)
        size = min(point.components for point in path if point.loss <= good_enough)
    else:
        size = path[-1].components
    if FIXP:
        size = FIXP * len(model.layout.features)
    budget = max(1, min(round(size), settings.max_components or len(candidates)))
    ranked = [
        candidates[place] for place in lifetimes.argsort(descending=True, stable=True).tolist()
    ]
    return Selection(fill_budget(ranked, budget, settings.hierarchy), path)


def _follow_path(
    model: GatedModel, sample: Sample, settings: Settings, progress: Progress
) -> tuple[list[Point], torch.Tensor]:
    batches = sample.batches()
    for step in range(WARM_UP_STEPS):
        model.step(next(batches), penalty=None)
        progress.report(0.3 * step / WARM_UP_STEPS)

    active = torch.arange(len(model.layout.components), device=sample.device)
    lifetimes = torch.zeros(len(active), device=sample.device)
    path: list[Point] = []
    penalty = FIRST_PENALTY * model.unit
    for _ in range(MOST_STEPS // PRUNE_EVERY):
        for _ in range(PRUNE_EVERY):
            penalty *= PENALTY_GROWTH
            penalty = penalty if settings.penalty is None else min(penalty, settings.penalty)
            model.step(next(batches), penalty)
        factors = model.gates.values()[1].detach()
        lifetimes[active] += factors.mean(1)
        path.append(Point(penalty, float((factors > 0).sum()) / sample.bags, model.held_out_loss()))
        if _has_ended(path, settings):
            break
        if not (kept := (factors > 0).any(1)).all():
            model.keep(kept)
            active = active[kept]
        progress.report(1 - 0.7 * len(active) / len(lifetimes))
    return path, lifetimes


def _has_ended(path: list[Point], settings: Settings) -> bool:
    last, best = path[-1], min(path, key=lambda point: point.loss)
    if last.components <= 1:
        return True
    if settings.penalty is not None:
        settled = sum(point.penalty == settings.penalty for point in path) * PRUNE_EVERY
        return settled >= SETTLING_STEPS
    small_enough = min(FINAL_SIZE * best.components, settings.max_components or best.components)
    return last.loss > FINAL_LOSS * best.loss and last.components <= small_enough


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
