"""Propose grain: structure all over a component that is finer than its smooth functions.

Prices on a map and rentals by the hour have more of it than single steps could describe. Its
functions are those of a random walk along each axis, and they share one variance, so grain is one
test for a component, however many functions it has.
"""

import numpy as np

from clearsum.arrays import Floats
from clearsum.core.likelihood import gain_of
from clearsum_training.recipe import DetailRecipe
from clearsum_training.shapes.axes import Axes, Axis, largest_products, principal_functions
from clearsum_training.solver.blocks import Block, Term
from clearsum_training.solver.design import CellSums

# Multiples of the variance with which the rows measure the largest function.
RATIOS_TRIED = np.logspace(-1.5, 3, 20)[:, None]
# A function whose prior is this far below what the rows can measure would stay at 0.
LEAST_RATIO = 0.02


def propose_grain(
    block: Block, sums: CellSums, axes: Axes, recipe: DetailRecipe
) -> tuple[float, Term] | None:
    """Return the log evidence that grain would add, with the other components held still."""
    own = [axes(feature, len(block.component)) for feature in block.component]
    if block.count("grain") or max(len(axis.coordinates) for axis in own) <= 2:
        return None
    reach = recipe.grain_reach if len(own) == 1 else recipe.pair_grain_reach
    count = recipe.grain_functions if len(own) == 1 else recipe.pair_grain_functions
    walks = [random_walk(axis, reach) for axis in own]
    functions, _ = largest_products(walks, [axis.shares for axis in own], count)

    curvature = sums.curvature.mean(0)[:, None]
    overlaps = functions.T @ (curvature * block.functions)
    present = block.functions.T @ (curvature * block.functions) + np.diag(1 / block.variances)
    information = functions.T @ (curvature * functions)
    left, rotation = np.linalg.eigh(information - overlaps @ np.linalg.solve(present, overlaps.T))
    left, outputs = left.clip(1e-9), len(sums.descent)
    noise_ratio = sums.noise_ratio(np.square(functions).sum(1))
    squares = np.square(sums.descent @ functions @ rotation).sum(0) / noise_ratio
    variances = RATIOS_TRIED / left[-1]
    gains = variances * squares / (1 + variances * left) - outputs * np.log1p(variances * left)
    gains = gains.sum(1) / 2 * max(outputs - 1, 1) / outputs

    best, price = int(gains.argmax()), gain_of(recipe.grain_z)
    if gains[best] < price / 2:  # The trial is exact, and may find more than this estimate does.
        return None
    variance = float(variances[best, 0])
    useful = variance * np.diag(information) > LEAST_RATIO
    return gains[best], Term("grain", functions[:, useful], variance, price * noise_ratio)


def random_walk(axis: Axis, reach: float) -> Floats:
    """Return functions whose random sum forgets its value over `reach` of the axis."""
    ordered, covariance = len(axis.coordinates), np.eye(len(axis.shares))
    distances = np.abs(axis.coordinates[:, None] - axis.coordinates)
    covariance[:ordered, :ordered] = np.exp(-distances / reach) + 1e-9 * np.eye(ordered)
    functions = np.linalg.cholesky(covariance)
    return principal_functions(functions - axis.shares @ functions, axis.shares)
