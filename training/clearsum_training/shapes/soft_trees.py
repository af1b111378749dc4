"""Soft trees that produce the components' tables. Every bag has its own routing and leaves."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from clearsum.arrays import Floats, Ints
from clearsum.core.features import Feature, NumericFeature
from clearsum_training.engine.layout import Layout
from clearsum_training.engine.optimiser import ComponentParameter
from clearsum_training.kernels.soft_tree import TreeInputs, evaluate_trees
from clearsum_training.specification import FitContext


def slot_coordinates(feature: Feature, order: int) -> Floats:
    """Place an axis's ordered slots in [-1, 1] by rank, so that units and skew play no part."""
    ranks = np.arange(feature.axis(order).ordered)
    if isinstance(feature, NumericFeature):
        ranks = np.searchsorted(feature.knots, feature.axis(order).knots)
    return 2 * ranks / max(feature.axis().ordered - 1, 1) - 1


class SoftTrees:
    """A node's logit is a bias, plus a slope times each ordered coordinate, plus an embedding of
    each slot outside the order: the same as w·x + b with those slots one-hot encoded."""

    def __init__(
        self, layout: Layout, outputs: int, context: FitContext, device: torch.device
    ) -> None:
        # A pair's tree must be able to split on both of its features.
        nodes = 2 ** max(context.options.depth, 2) - 1
        bags, recipe = context.options.bags, context.recipe

        @cache
        def axis_inputs(feature: int, order: int) -> tuple[Ints, Floats]:
            """Return each slot's routing row within its axis (0 is the slope), and its weight."""
            coordinates = slot_coordinates(layout.features[feature], order)
            unordered = layout.features[feature].axis(order).size - len(coordinates)
            rows = np.concatenate([np.zeros(len(coordinates), np.int64), 1 + np.arange(unordered)])
            return rows, np.concatenate([coordinates, np.ones(unordered)])

        rows = np.zeros((layout.cells, 1 + layout.most_axes), np.int64)
        values = np.zeros(rows.shape, np.float32)
        routing: list[Floats] = []
        owners: list[int] = []
        for place, component in enumerate(layout.components):
            cells = slice(layout.starts[place], layout.starts[place] + layout.sizes[place])
            inputs = [axis_inputs(feature, len(component)) for feature in component]
            rows[cells], values[cells, 0] = len(owners), 1
            first_row = len(owners) + 1
            slots = np.indices(layout.shapes[place]).reshape(len(component), -1)
            for axis, (axis_rows, weights) in enumerate(inputs):
                rows[cells, axis + 1] = first_row + axis_rows[slots[axis]]
                values[cells, axis + 1] = weights[slots[axis]]
                first_row += axis_rows[-1] + 1
            routing.append(_initial_routing([each[-1] for each, _ in inputs], nodes, context))
            owners.extend([place] * len(routing[-1]))

        count = len(layout.components)
        self.inputs = TreeInputs(
            bounds=torch.tensor([*layout.starts, layout.cells], device=device),
            rows=torch.from_numpy(rows).to(device),
            values=torch.from_numpy(values).to(device),
        )
        self.routing = ComponentParameter(
            torch.tensor(np.concatenate(routing), dtype=torch.float32, device=device),
            torch.tensor(owners, device=device),
            recipe.shapes.routing_rate,
            recipe.engine,
            shares_moment=True,
        )
        self.leaves = ComponentParameter(
            torch.zeros(count, nodes + 1, outputs, bags, device=device),
            torch.arange(count, device=device),
            recipe.shapes.leaf_rate / count**0.5,
            recipe.engine,
            shares_moment=True,
        )

    @property
    def parameters(self) -> list[ComponentParameter]:
        return [self.routing, self.leaves]

    def tables(self) -> Tensor:
        return evaluate_trees(self.routing.value, self.leaves.value, self.inputs)

    def keep(self, kept: Tensor) -> None:
        sizes = self.inputs.bounds.diff()
        cells = kept.repeat_interleave(sizes)
        new_rows = kept[self.routing.owners].cumsum(0) - 1
        self.inputs = TreeInputs(
            bounds=torch.nn.functional.pad(sizes[kept].cumsum(0), (1, 0)),
            rows=new_rows[self.inputs.rows[cells]],
            values=self.inputs.values[cells],
        )
        for parameter in self.parameters:
            parameter.keep(kept)


def _initial_routing(unordered: list[int], nodes: int, context: FitContext) -> Floats:
    """Start each tree as a soft k-d tree: every node splits its box near the middle of one axis.

    Returns the bias row, and then for each axis its slope row and its embedding rows.
    """
    axes, bags, random = len(unordered), context.options.bags, context.random
    low, high = -np.ones((2 * nodes + 1, axes, bags)), np.ones((2 * nodes + 1, axes, bags))
    bias, slopes = np.zeros((nodes, bags)), np.zeros((axes, nodes, bags))
    splits_on = np.zeros((axes, nodes, bags), bool)
    for node in range(nodes):
        level = (node + 1).bit_length()
        splits = (level + np.arange(bags)) % axes == np.arange(axes)[:, None]
        width = high[node] - low[node]
        cut = low[node] + width * random.uniform(0.35, 0.65, bags)
        splits_on[:, node] = splits
        slopes[:, node] = splits * context.recipe.shapes.root_slope * np.sqrt(2 / width)
        bias[node] = -(slopes[:, node] * cut).sum(0)
        low[2 * node + 1], high[2 * node + 1] = low[node], np.where(splits, cut, high[node])
        low[2 * node + 2], high[2 * node + 2] = np.where(splits, cut, low[node]), high[node]
    rows = [bias[None]]
    for axis, count in enumerate(unordered):
        # An unordered slot starts as if it lay at a random coordinate.
        coordinates = random.uniform(-1, 1, (count, 1, bags))
        rows += [slopes[axis][None], coordinates * slopes[axis]]
    return np.concatenate(rows)
