"""Calibrated hierarchical lattices that produce the tables of components with monotone features.

A component's *grid* is its table with each monotone feature's ordered slots replaced by a few
vertices. A soft tree over the grid is the auxiliary function: it gives a logit for each vertex, at
each value of the free features. Slots outside the order (missing, special) count as free, so they
have lattices of their own in the other features. The table is the grid, sampled at the calibrated
places of the knots.
"""

from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from clearsum.arrays import Bools
from clearsum.core.features import Feature, NumericFeature
from clearsum_training.engine.layout import Layout
from clearsum_training.engine.optimiser import ComponentParameter
from clearsum_training.layers.interpolation import hat_weights
from clearsum_training.layers.placement import Placement
from clearsum_training.recipe import ShapeRecipe
from clearsum_training.shapes.soft_trees import SoftTrees, slot_coordinates
from clearsum_training.specification import FitContext


class Lattices:
    """Components of one order, padded to one shape. Tensors are [components, ..., bags]."""

    def __init__(self, layout: Layout, context: FitContext, device: torch.device) -> None:
        recipe, engine, bags = context.recipe.shapes, context.recipe.engine, context.options.bags
        self._vertices = vertices = recipe.lattice_vertices
        count, order = len(layout.components), len(layout.components[0])
        grid = Layout(
            [_on_grid(each, order, vertices) for each in layout.features], layout.components
        )
        self._trees = SoftTrees(grid, 1, context, device)
        self._trees.leaves.rate = recipe.vertex_rate
        owners = torch.arange(count, device=device)
        rises = torch.zeros(count, order, recipe.calibration_pieces, bags, device=device)
        self._rises = ComponentParameter(
            rises, owners, recipe.calibration_rate, engine, shares_moment=True
        )
        scales = torch.full((count, bags), recipe.first_scale, device=device)
        self._scales = ComponentParameter(scales, owners, recipe.scale_rate, engine)
        self._placements = [Placement([vertices] * (axes + 1)).to(device) for axes in range(order)]

        directions = [[layout.features[each].monotone for each in own] for own in layout.components]
        self._directions = torch.tensor(directions, device=device)
        self._in_table = torch.from_numpy(_real_cells(layout)).to(device)
        self._in_grid = torch.from_numpy(_real_cells(grid)).to(device)
        self._axes = [
            [
                torch.from_numpy(each).to(device)
                for each in _describe_axis(layout, grid, axis, recipe)
            ]
            for axis in range(order)
        ]
        self._plan()

    @property
    def parameters(self) -> list[ComponentParameter]:
        return [*self._trees.parameters, self._rises, self._scales]

    @property
    def leaves(self) -> ComponentParameter:
        return self._trees.leaves

    def tables(self) -> Tensor:
        """Return [cells, 1, bags]: monotone for every value of the parameters."""
        auxiliary = self._trees.tables()[:, 0]
        padded = auxiliary.new_zeros(self._in_grid.numel(), auxiliary.shape[1])
        logits = padded.index_copy(0, self._grid_cells, auxiliary)
        values = self._place(logits.view(*self._in_grid.shape, -1))
        for axis in range(len(self._axes)):  # Each pass moves the sampled axis to the end.
            values = torch.einsum("cg...b,csbg->c...sb", values, self._sampling(axis))
        return values.flatten(0, -2).index_select(0, self._table_cells)[:, None]

    def keep(self, kept: Tensor) -> None:
        self._trees.keep(kept)
        self._rises.keep(kept)
        self._scales.keep(kept)
        self._directions = self._directions[kept]
        self._in_table, self._in_grid = self._in_table[kept], self._in_grid[kept]
        self._axes = [[each[kept] for each in axis] for axis in self._axes]
        self._plan()

    def _plan(self) -> None:
        """Work out here what a step would otherwise have to wait for the device to tell it."""
        self._grid_cells = self._in_grid.flatten().nonzero()[:, 0]
        self._table_cells = self._in_table.flatten().nonzero()[:, 0]
        order = len(self._axes)
        # Larger sets of axes come later, and overwrite the cells that they share with smaller ones.
        masks = {
            axes: self._directions[:, [axis - 1 for axis in axes]]
            .ne(0)
            .all(1)
            .view(-1, *[1] * (order + 1))
            for count in range(1, order + 1)
            for axes in combinations(range(1, order + 1), count)
        }
        self._monotone_in = {axes: mask for axes, mask in masks.items() if mask.any()}

    def _place(self, logits: Tensor) -> Tensor:
        """Give each cell the value from the lattice over all axes in which it is a vertex."""
        scales = torch.nn.functional.softplus(self._scales.value)
        scales = scales.view(len(scales), *[1] * len(self._axes), -1)
        values = logits.clone()
        for axes, is_monotone in self._monotone_in.items():
            block = tuple(
                slice(self._vertices if axis in axes else None) for axis in range(logits.dim())
            )
            front = tuple(range(len(axes)))
            moved = logits[block].movedim(axes, front)
            placed = self._placements[len(axes) - 1](moved.reshape(self._vertices ** len(axes), -1))
            lattices = scales * (placed.view(moved.shape).movedim(front, axes) - 0.5)
            values[block] = torch.where(is_monotone, lattices, values[block])
        return values

    def _sampling(self, axis: int) -> Tensor:
        """Return [components, slots, bags, grid]: how each slot reads the grid along one axis."""
        passed, is_ordered, copies = self._axes[axis]
        places = passed @ self._rises.value[:, axis].softmax(1)
        places = torch.where(self._directions[:, axis, None, None] < 0, 1 - places, places)
        hats = hat_weights(
            places.clamp(0, 1) * (self._vertices - 1), max(copies.shape[2], self._vertices)
        )
        return torch.where(
            is_ordered[:, :, None, None], hats[..., : copies.shape[2]], copies[:, :, None]
        )


def _on_grid(feature: Feature, order: int, count: int) -> Feature:
    if not feature.monotone:
        return feature
    axis = feature.axis(order)
    vertices = tuple(map(float, range(count)))
    others = tuple(map(float, range(count, count + axis.size - axis.ordered - 1)))
    return NumericFeature(name=feature.name, knots=vertices, pair_knots=vertices, special=others)


def _real_cells(layout: Layout) -> Bools:
    is_real = np.zeros((len(layout.shapes), *np.max(layout.shapes, axis=0)), bool)
    for own, shape in zip(is_real, layout.shapes, strict=True):
        own[tuple(map(slice, shape))] = True
    return is_real


def _describe_axis(
    layout: Layout, grid: Layout, axis: int, recipe: ShapeRecipe
) -> list[np.ndarray]:
    """Return, for every slot: how much of each calibration piece lies below it, whether it is in
    a monotone order, and otherwise which cell of the grid it copies."""
    pieces = recipe.calibration_pieces
    slots, cells = (max(shape[axis] for shape in each.shapes) for each in (layout, grid))
    passed = np.zeros((len(layout.shapes), slots, pieces), np.float32)
    is_ordered = np.zeros(passed.shape[:2], bool)
    copies = np.zeros((len(layout.shapes), slots, cells), np.float32)
    for place, component in enumerate(layout.components):
        feature = layout.features[component[axis]]
        if not feature.monotone:
            copies[place] = np.eye(slots, cells)
            continue
        ranks = (slot_coordinates(feature, len(component)) + 1) / 2 * pieces
        passed[place, : len(ranks)] = np.clip(ranks[:, None] - np.arange(pieces), 0, 1)
        is_ordered[place, : len(ranks)] = True
        copies[place] = np.eye(slots, cells, recipe.lattice_vertices - len(ranks))
    return [passed, is_ordered, copies]
