"""The functions from which a correction to one table is built. All respect bands and holds."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce

import numpy as np

from clearsum.arrays import Floats, Ints
from clearsum.core.features import CategoricalFeature
from clearsum.core.formula import Component
from clearsum.editing.draft import Draft

# Each wave is finer and smaller than the last, so a ridge on them is a penalty on bending.
WAVES, SMOOTH_WAVES, PAIR_WAVES, WAVE_DECAY = 16, 4, 4, 1.25
# A category's commonest levels can each move, and the rest only with the table as a whole.
MOST_LEVELS = 200
# The solver's time goes with the square of the functions, so pairs share what main effects leave.
MOST_FUNCTIONS, MOST_FOR_A_GRID, MOST_FOR_A_PAIR, FEWEST_FOR_A_PAIR = 2000, 200, 30, 6
# The terms, each of which has a variance of its own.
TREND, BENDS, LEVELS, SCALE = range(4)


@dataclass(frozen=True)
class Block:
    """`functions` is [cells, count], and `terms` has each function's term."""

    component: Component
    functions: Floats
    terms: Ints


def make_blocks(draft: Draft, components: Collection[Component], may_scale: bool) -> list[Block]:
    """With `may_scale`, a table can also grow or shrink as a whole, with all of its detail."""
    mains = [_main_block(draft, each) for each in components if len(each) == 1]
    others = [each for each in components if len(each) > 1]
    room = (MOST_FUNCTIONS - sum(len(each.terms) for each in mains)) // max(len(others), 1)
    most = max(min(room, MOST_FOR_A_GRID if draft.bands else MOST_FOR_A_PAIR), FEWEST_FOR_A_PAIR)
    blocks = [*mains, *(_product_block(draft, each, most) for each in others)]
    blocks = [_with_scale(draft, each) for each in blocks] if may_scale else blocks
    return [each for each in blocks if len(each.terms)]


def _main_block(draft: Draft, component: Component) -> Block:
    is_smooth = any(True for _ in draft.held(component[0], 1, "smooth"))
    return Block(component, *_along(draft, component[0], 1, SMOOTH_WAVES if is_smooth else WAVES))


def _product_block(draft: Draft, component: Component, most: int) -> Block:
    order, factors, sizes = len(component), [], []
    for place in component:
        own = _along(draft, place, order, PAIR_WAVES)[0]
        # Where a partner has no main effect, this component carries that partner's own curve too.
        if any((other,) not in draft.tables for other in component if other != place):
            own = np.column_stack([~draft.pinned(place, order), own])
        factors.append(own)
        sizes.append(np.sqrt(draft.shares_on(place, order) @ own**2))
    products = reduce(np.multiply.outer, sizes)
    chosen = np.unravel_index(np.argsort(-products, None, kind="stable")[:most], products.shape)
    functions = np.ones((1, len(chosen[0])))
    for own, columns in zip(factors, chosen, strict=True):
        cells = len(functions) * len(own)
        functions = (functions[:, None] * own[:, columns]).reshape(cells, len(columns))
    return Block(component, functions, np.full(functions.shape[1], BENDS))


def _along(draft: Draft, place: int, order: int, waves: int) -> tuple[Floats, Ints]:
    """Return centred functions of one feature's slots, and their terms."""
    feature, shares = draft.features[place], draft.shares_on(place, order)
    count = feature.axis(order).ordered
    curves = np.zeros((len(shares), 0))
    if count > 1:
        own = shares[:count] / max(shares[:count].sum(), 1e-300)
        ranks = (own.cumsum() - own / 2 + np.linspace(0, 1, count)) / 2
        numbers = np.arange(1, 1 if draft.bands else min(waves, count - 2) + 1)
        bends = np.sin(np.pi * ranks[:, None] * numbers) / numbers**WAVE_DECAY
        curves = np.column_stack([3 * ranks, 2 * bends])
        curves = np.pad(curves - own @ curves, ((0, len(shares) - count), (0, 0)))

    labels = draft.bands[place].of(order) if draft.bands else np.arange(len(shares))
    may_move = np.arange(len(shares)) >= (0 if draft.bands else count)
    if isinstance(feature, CategoricalFeature) and not draft.bands:
        may_move[-2] = False  # The slot for unseen levels holds the average.
    weights = np.bincount(labels, shares * may_move)
    commonest = np.argsort(-weights, kind="stable")[:MOST_LEVELS]
    levels = labels[:, None] == commonest[weights[commonest] > 0]

    functions = draft.within_holds(place, order, np.column_stack([curves, levels]).astype(float))
    free = ~draft.pinned(place, order)
    functions -= free[:, None] * (shares @ functions) / (shares[free].sum() + 1e-300)
    terms = np.minimum(np.arange(functions.shape[1]), BENDS)
    terms[curves.shape[1] :] = LEVELS
    moves = np.abs(functions).max(axis=0, initial=0) > 1e-9
    return functions[:, moves], terms[moves]


def _with_scale(draft: Draft, block: Block) -> Block:
    component = block.component
    shape = draft.tables[component]
    shape = shape - draft.mean_of(component, shape)
    for along, place in enumerate(component):
        allowed = draft.within_holds(place, len(component), np.moveaxis(shape, along, 0))
        shape = np.moveaxis(allowed, 0, along)
    sizes = np.sqrt(draft.mean_of(component, shape**2))
    scales = shape.reshape(-1, len(sizes))[:, sizes > 0] / sizes[sizes > 0]
    terms = np.append(block.terms, np.full(scales.shape[1], SCALE))
    return Block(component, np.column_stack([block.functions, scales]), terms)
