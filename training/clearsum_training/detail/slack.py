"""Give a pair the freedom to be flat, where a direction would otherwise bend it out of shape.

A pair's few waves can follow a flat stretch only by rippling round it. A direction forbids the
ripples, and the nearest monotone surface of the same waves then slopes where the truth does not.
Slack is many finer functions of the same trees and lattices, with a prior no larger than it takes
to cancel the ripples.
"""

import numpy as np

from clearsum.arrays import Floats
from clearsum_training.detail.grain import random_walk
from clearsum_training.recipe import DetailRecipe
from clearsum_training.shapes.axes import Axes, Axis, largest_products, nearest_leaves
from clearsum_training.solver.blocks import Block, Term

# The size of an axis's constant beside its walk. With it, slack can also cancel a main effect's
# ripples.
CONSTANT = 0.3


def propose_slack(
    block: Block, free: Floats, mass: Floats, axes: Axes, recipe: DetailRecipe
) -> Term | None:
    """`free` is the block's table without the constraint, and `mass` each cell's curvature."""
    squares = mass @ (block.table()[:, 0] - free) ** 2
    if len(block.component) != 2 or block.count("slack") or squares / 2 < recipe.least_strain:
        return None
    own = [axes(feature, 2) for feature in block.component]
    factors = [_finer_functions(axis, recipe.pair_grain_reach) for axis in own]
    functions, _ = largest_products(factors, [axis.shares for axis in own], recipe.slack_functions)
    return Term("slack", functions, recipe.slack * squares / (mass @ functions**2).sum())


def _finer_functions(axis: Axis, reach: float) -> Floats:
    walk, ordered = random_walk(axis, reach), len(axis.coordinates)
    walk[:ordered] = axis.leaves @ nearest_leaves(axis.leaves, walk[:ordered])
    return np.column_stack([np.full(len(walk), CONSTANT), walk])
