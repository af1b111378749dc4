"""The basis functions that detail is made of: hats and ramps at every scale, and single slots.

Along a monotone axis, a step may only add a ramp that runs the right way, subtract one that runs
the other way, or move what lies outside the order. So every step is itself monotone.
"""

from dataclasses import replace
from functools import cache, reduce

import numpy as np
import torch

from clearsum.core.features import Direction
from clearsum_training.engine.layout import Layout
from clearsum_training.kernels.detail_step import Basis, Dictionary
from clearsum_training.recipe import PriorRecipe

Terms = list[tuple[int, float]]


class _Builder:
    def __init__(self, slots: int, slot_prior: float) -> None:
        self.slots = slots
        self.terms: list[Terms] = []
        self.priors = [slot_prior] * slots

    def add(self, terms: Terms, prior: float = 0.0) -> int:
        self.terms.append(terms + [(0, 0.0)] * (3 - len(terms)))
        self.priors.append(prior)
        return len(self.priors) - 1

    def add_total(self, functions: list[int]) -> int:
        while len(functions) > 1:
            functions = [*functions[3:], self.add([(function, 1.0) for function in functions[:3]])]
        return functions[0]

    def add_ramps(self, hats: list[int]) -> None:
        """Running sums of one scale's hats, from either end, rise or fall over one interval."""
        for ordering in (hats, hats[::-1]):
            ramp = ordering[0]
            for hat in ordering[1:-1]:
                ramp = self.add([(ramp, 1.0), (hat, 1.0)], prior=1.0)

    def add_coarser_hats(self, hats: dict[int, int], centres: list[int]) -> dict[int, int]:
        """`hats` maps centres to functions. At most one lies between two of the new `centres`."""
        coarser = {}
        for place, centre in enumerate(centres):
            terms = [(hats[centre], 1.0)]
            for edge in centres[max(place - 1, 0) : place + 2]:
                between = range(min(centre, edge) + 1, max(centre, edge))
                terms += [(hats[at], (at - edge) / (centre - edge)) for at in between if at in hats]
            coarser[centre] = self.add(terms)
        return coarser


@cache
def axis_dictionary(
    ordered: int, slots: int, order: int, recipe: PriorRecipe, monotone: Direction = 0
) -> Dictionary:
    """Return the functions for an axis whose first `ordered` slots have an order."""
    builder = _Builder(slots, recipe.slot)
    hat_decay = recipe.hat_decay if order == 1 else recipe.pair_hat_decay
    hats = {slot: slot for slot in range(ordered)}
    finest = (ordered - 2).bit_length()
    for scale in range(finest, -1, -1) if ordered > 1 else ():
        if scale < finest:
            centres = np.linspace(0, ordered - 1, 2**scale + 1).round().astype(int)
            hats = builder.add_coarser_hats(hats, centres.tolist())
        for hat in hats.values():
            builder.priors[hat] = hat_decay**scale
        if order == 1 or scale == finest or scale < recipe.pair_ramp_scales:
            builder.add_ramps(list(hats.values()))
    builder.priors[builder.add_total([*hats.values(), *range(ordered, slots)])] = 1.0

    terms = np.array(builder.terms).reshape(-1, 3, 2)
    priors = np.array(builder.priors) * (recipe.pair if order > 1 else 1)
    free = Dictionary(slots, terms[..., 0].astype(np.int64), terms[..., 1], np.c_[priors, priors])
    if not monotone:
        return free
    gains = monotone * np.diff(free.matrix[:, :ordered])
    allowed = np.c_[(gains > -1e-9).all(axis=1), (gains < 1e-9).all(axis=1)]
    return replace(free, priors=free.priors * allowed)


def product(first: Dictionary, second: Dictionary) -> Dictionary:
    """Return the dictionary of two axes taken as one: every product of their functions."""
    a, b = np.indices((len(first.priors), len(second.priors))).reshape(2, -1)
    # Slots come first, then the sums along the first axis alone, then all sums along the second.
    order = np.argsort(np.where(b < second.slots, a >= first.slots, 2), kind="stable")
    places = np.argsort(order).reshape(len(first.priors), -1)
    sources, weights = [], []
    for i, j in zip(a[order].tolist(), b[order].tolist(), strict=True):
        if j >= second.slots:
            sources.append(places[i, second.sources[j - second.slots]])
            weights.append(second.weights[j - second.slots])
        elif i >= first.slots:
            sources.append(places[first.sources[i - first.slots], j])
            weights.append(first.weights[i - first.slots])
    priors = (first.priors[a] * second.priors[b])[order]
    return Dictionary(first.slots * second.slots, np.array(sources), np.array(weights), priors)


def build_basis(layout: Layout, recipe: PriorRecipe, device: torch.device) -> Basis:
    """Split each component's axes into the two halves that the kernel takes."""
    halves = []
    for component, axes in zip(layout.components, layout.axes, strict=True):
        own = [
            axis_dictionary(
                axis.ordered, axis.size, len(axes), recipe, layout.features[feature].monotone
            )
            for feature, axis in zip(component, axes, strict=True)
        ]
        first = own[: len(own) // 2] or [axis_dictionary(0, 1, 1, recipe)]
        second = own[len(own) // 2 :]
        halves.append((reduce(product, first), reduce(product, second)))
    return Basis(halves, np.array([len(each) for each in layout.components]), device)
