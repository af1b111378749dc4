"""Propose steps, kinks and spikes for a main effect, and corners for a pair.

Every place is tried. A proposal's statistic is the part of its pull that the component's present
functions cannot take up, over that part's standard error. It must beat a bar that rises with the
number of places. This works on sums by cell alone, with the other components held still, so a
proposal is only on trial: `selection/evidence.py` decides whether it stays.
"""

from dataclasses import dataclass
from functools import reduce
from math import prod

import numpy as np
from scipy.stats import norm

from clearsum.arrays import Floats
from clearsum.core.likelihood import gain_of
from clearsum_training.recipe import DetailRecipe
from clearsum_training.shapes.axes import Axes, Axis
from clearsum_training.solver.blocks import Block, DetailKind, Term
from clearsum_training.solver.design import CellSums

SHARP_KINDS: tuple[DetailKind, ...] = ("step", "kink", "spike", "corner")
# The smooth functions of a table this small already reach each of its cells.
FEWEST_SHAPES = 5
# Keeps a shape with next to no rows from a large statistic, as a ridge on its information.
LEAST_INFORMATION = 0.5


@dataclass(frozen=True)
class _Shapes:
    """`functions` is [shapes, slots]. Each shape has a kind, and lies at a slot."""

    functions: Floats
    kinds: list[DetailKind]
    slots: list[int]


class _Products:
    """All products of one shape from each of a component's axes, without writing them out."""

    def __init__(self, along: list[_Shapes]) -> None:
        self._along = along
        self._counts = [len(each.functions) for each in along]
        self.count = prod(self._counts)

    def totals(self, cells: Floats, power: int = 1) -> Floats:
        """Map [cells, columns] to [products, columns]."""
        first, *others = (each.functions**power for each in self._along)
        totals = first @ cells.reshape(first.shape[1], -1)
        for second in others:
            totals = second @ totals.reshape(len(first), second.shape[1], -1)
        return totals.reshape(self.count, -1)

    def rows_moved(self, rows: Floats) -> Floats:
        """Return about how many rows each product sets apart from the rest, given each cell's."""
        heights = reduce(np.kron, [each.functions.max(axis=1) for each in self._along])
        squares = self.totals(rows, power=2) - self.totals(rows) ** 2 / rows.sum()
        return np.asarray(squares[:, 0] / np.maximum(heights, 1e-9) ** 2)

    def term(self, place: int) -> Term:
        chosen = list(zip(self._along, np.unravel_index(place, self._counts), strict=True))
        function = np.ones(1)
        for shapes, own in chosen:
            function = np.kron(function, shapes.functions[own])
        at = tuple(shapes.slots[own] for shapes, own in chosen)
        return Term(chosen[0][0].kinds[chosen[0][1]], function[:, None], at=at)


def propose_sharp_detail(
    block: Block, sums: CellSums, axes: Axes, false_alarms: float, recipe: DetailRecipe
) -> list[Term]:
    """`false_alarms` is how many proposals noise alone may give this block, on average."""
    own = [axes(feature, len(block.component)) for feature in block.component]
    products = _Products(
        [_main_shapes(own[0], recipe.kink_places)] if len(own) == 1 else [*map(_corner_sides, own)]
    )
    if products.count < FEWEST_SHAPES or len(own) > 2:
        return []
    # Neighbouring shapes are nearly the same test, so they count as fewer than they are.
    price = gain_of(norm.isf(min(false_alarms / products.count**recipe.overlap, 0.1) / 2))
    curvature, scatter = sums.curvature.mean(0)[:, None], sums.scatter.mean(0)[:, None]
    information, scatters = products.totals(np.hstack([curvature, scatter]), power=2).T
    noise_ratios = np.maximum((scatters + 1e-9) / (information + 1e-9), 1)
    has_rows = products.rows_moved(sums.rows.T) >= recipe.fewest_rows

    functions = np.column_stack([block.functions, _main_effects(block, axes)])
    pulls = sums.descent.T + curvature * block.table()
    overlaps, hessian = (
        products.totals(curvature * functions),
        functions.T @ (curvature * functions),
    )
    is_supple = np.array([term.kind in ("bends", "grain") for term in block.terms])[block.owners]
    outputs = pulls.shape[1]
    found: dict[int, Term] = {}
    # A supple curve hides a step by wiggling round it, so a stiffened one is tried as well.
    for stiffness, most in ((1.0, recipe.most_in_a_round), (recipe.stiffening, 2)):
        variances = np.ones(functions.shape[1])
        variances[: block.width] = block.variances / np.where(is_supple, stiffness, 1)
        root = np.linalg.cholesky(hessian + np.diag(1 / variances + 1e-6 * np.diag(hessian)))
        whitening = np.linalg.inv(root)
        shared = overlaps @ whitening.T
        pull = products.totals(pulls) - shared @ (whitening @ functions.T @ pulls)
        left = information * (1 + 1e-4) + LEAST_INFORMATION - np.square(shared).sum(1)
        for _ in range(most):
            squares = np.maximum(np.square(pull).mean(1) / left / noise_ratios * has_rows, 1)
            best = int(squares.argmax())
            if max(outputs - 1, 1) * gain_of(squares[best] ** 0.5) < price:
                break
            term = found.setdefault(best, products.term(best))
            term.variance = float(np.square(pull[best] / left[best]).mean())
            term.price = price * noise_ratios[best]
            # Take this shape's part out of all the others, and look again.
            overlap = products.totals(curvature * term.functions)[:, 0] - shared @ shared[best]
            overlap /= left[best] ** 0.5
            pull = pull - np.outer(overlap, pull[best] / left[best] ** 0.5)
            left = np.maximum(left - overlap**2, LEAST_INFORMATION / 2)
            shared = np.column_stack([shared, overlap])
    return list(found.values())


def _main_effects(block: Block, axes: Axes) -> Floats:
    """Return functions for what the intercept, and beside a pair the main effects, can take up."""
    columns = [np.ones((len(block.functions), 1))]
    if len(block.component) == 2:
        first, second = (axes.factors(feature, 2) for feature in block.component)
        columns += [np.repeat(first, len(second), axis=0), np.tile(second, (len(first), 1))]
    return np.column_stack(columns)


def _main_shapes(axis: Axis, kink_places: int) -> _Shapes:
    ordered = len(axis.coordinates) if len(axis.coordinates) > 2 else 0
    slots, kinks = np.arange(ordered), np.arange(1, ordered - 1, max(1, ordered // kink_places))
    distances = axis.coordinates[:ordered] - axis.coordinates[kinks, None]
    families: list[tuple[DetailKind, Floats, list[int]]] = [
        ("step", (slots >= slots[1:, None]).astype(float), slots[1:].tolist()),
        ("spike", np.eye(ordered), slots.tolist()),
        ("kink", np.maximum(distances, 0), kinks.tolist()),
        ("kink", np.maximum(-distances, 0), kinks.tolist()),
    ]
    functions = np.concatenate([each for _, each, _ in families])
    return _Shapes(
        np.pad(functions, ((0, 0), (0, len(axis.shares) - ordered))),
        [kind for kind, _, places in families for _ in places],
        [place for _, _, places in families for place in places],
    )


def _corner_sides(axis: Axis) -> _Shapes:
    """From each knot upwards, below each knot, and each slot outside the order."""
    ordered, slots = len(axis.coordinates), np.arange(len(axis.shares))
    cuts, alone = slots[1:ordered], slots[(slots >= ordered) & (axis.shares > 0)]
    sides = (slots >= cuts[:, None]) & (slots < ordered), slots < cuts[:, None]
    functions = np.concatenate([*sides, slots == alone[:, None]]).astype(float)
    return _Shapes(functions, ["corner"] * len(functions), [*cuts, *cuts, *alone])
