"""The smooth functions along each feature's axis, from which every component is built.

Along a free feature they are soft trees that share one routing and differ in their leaves. Along a
monotone one they are lattices. A pair's functions are products of its two features': a product of
two soft trees is a deeper soft tree, and a lattice times a tree is a lattice whose vertices are
trees in the free feature, as in the hierarchical lattice layer.

The leaves are not independent. They are written as a trend plus waves of falling size, so that a
plain ridge penalty on those parts is a penalty on how much the curve bends.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from clearsum.arrays import Floats, Ints
from clearsum.core.features import Feature, NumericFeature
from clearsum.core.formula import coarse_shares
from clearsum_training.recipe import AxisRecipe

# Directions whose variance is under this share of the largest are rounding.
NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Axis:
    """One feature's axis in components of one order. Functions are [slots, count], and centred.

    shares: [slots], of the rows' weight
    coordinates: [ordered slots], rising from 0 to 1
    leaves: [ordered slots, leaves], each slot's share in each leaf or vertex
    trend, bends: functions of the ordered slots, which are 0 on the others
    levels: functions that move the slots outside the order
    """

    shares: Floats
    coordinates: Floats
    leaves: Floats
    trend: Floats
    bends: Floats
    levels: Floats

    def centred(self, functions: Floats) -> Floats:
        return _centred(functions, self.shares)


class Axes:
    """Makes each axis once, when it is first needed."""

    def __init__(
        self, features: Sequence[Feature], shares: Sequence[Floats], depth: int, recipe: AxisRecipe
    ) -> None:
        self.features, self.shares = features, shares
        self.depth, self._recipe = depth, recipe
        self._made: dict[tuple[int, int], Axis] = {}

    def __call__(self, feature: int, order: int) -> Axis:
        if (feature, order) not in self._made:
            self._made[feature, order] = self._make(feature, order)
        return self._made[feature, order]

    def has_many_levels(self, feature: int) -> bool:
        """Such a main effect gets no functions here; see `solver/many_levels.py`."""
        axis = self.features[feature].axis()
        return axis.size - axis.ordered > self._recipe.many_levels

    def factors(self, feature: int, order: int) -> Floats:
        """Return all of an axis's functions, sized as they count in a product."""
        axis = self(feature, order)
        sized = axis.bends * self._recipe.bend_size, axis.levels * self._recipe.level_size
        return np.column_stack([axis.trend, *sized])

    def _make(self, place: int, order: int) -> Axis:
        feature, recipe = self.features[place], self._recipe
        shares = coarse_shares(feature, order, self.shares[place])
        coordinates = self._coordinates(feature, self.shares[place], order)
        if feature.monotone:
            leaves = vertex_shares(coordinates, 2**self.depth + 1)
        else:
            routing = first_routing(self.depth, recipe.split_sharpness)
            leaves = leaf_shares(torch.from_numpy(coordinates), routing).numpy()

        waves = np.arange(1, 1 + (recipe.waves if order == 1 else recipe.pair_waves))
        decay = recipe.wave_decay if order == 1 else recipe.pair_wave_decay
        wanted = np.sin(np.pi * coordinates[:, None] * waves) / waves**decay
        wanted = np.column_stack([coordinates, wanted])
        functions = _centred(leaves @ nearest_leaves(leaves, wanted), shares)
        trend = principal_functions(functions[:, :1], shares, unit=True)
        bends = functions[:, 1:] - trend @ (trend.T * shares @ functions[:, 1:])
        bends = principal_functions(bends, shares, unit=True)

        seen = [slot for slot in range(len(coordinates), len(shares)) if shares[slot] > 0]
        seen = [] if order == 1 and self.has_many_levels(place) else seen
        levels = (np.arange(len(shares))[:, None] == seen) - shares[seen]
        return Axis(shares, coordinates, leaves, trend, bends, principal_functions(levels, shares))

    def _coordinates(self, feature: Feature, fine_shares: Floats, order: int) -> Floats:
        """Blend three ways to measure distance along a feature: in knots, in rows and in its unit.

        Knots and rows ignore skew. Rows also set a value that many rows share, such as 0, apart
        from its neighbours. The unit keeps a straight line nearly straight.
        """
        by_knots = np.linspace(0, 1, feature.axis().ordered)
        if not isinstance(feature, NumericFeature):
            return by_knots
        knots, blend = np.array(feature.knots), by_knots
        if len(knots) > 2:
            shares = fine_shares[: len(knots)]
            below = (shares.cumsum() - shares / 2) / shares.sum()
            ends = np.interp([self._recipe.tail, 1 - self._recipe.tail], below, knots)
            by_rows, by_unit = _stretched(below), _stretched(np.clip(knots, *ends))
            blend = _stretched(np.dot(self._recipe.distance_blend, [by_knots, by_rows, by_unit]))
        # Straight between the pairs' knots, as a pair is. Chance gaps between the finer knots then
        # do not roughen a curve, and a main effect can make up exactly for where a pair falls.
        at_pair_knots = blend[np.searchsorted(knots, feature.pair_knots)]
        return np.interp(feature.axis(order).knots, feature.pair_knots, at_pair_knots)


def first_routing(depth: int, sharpness: float) -> Tensor:
    """Return [2, nodes]: each split's place and the logarithm of its slope, in heap order.

    Every node halves its stretch. `sharpness` is the change of a logit across one leaf.
    """
    places = np.concatenate([(np.arange(2**level) + 0.5) / 2**level for level in range(depth)])
    return torch.from_numpy(np.stack([places, np.full(len(places), np.log(sharpness * 2**depth))]))


def leaf_shares(coordinates: Tensor, routing: Tensor) -> Tensor:
    """Return [..., slots, leaves]: the probability that a soft tree sends a slot to each leaf."""
    places, slopes = routing[..., 0, None, :], routing[..., 1, None, :].exp()
    right = torch.sigmoid(slopes * (coordinates[..., None] - places))
    reach = torch.ones_like(right[..., :1])
    while (nodes := reach.shape[-1]) <= right.shape[-1]:
        level = right[..., nodes - 1 : 2 * nodes - 1]
        reach = torch.stack([reach * (1 - level), reach * level], dim=-1).flatten(-2)
    return reach


def vertex_shares(coordinates: Floats, vertices: int) -> Floats:
    """Return [slots, vertices]: the weights with which a lattice interpolates at each slot."""
    if len(coordinates) <= vertices:
        return np.eye(len(coordinates))
    # Vertices lie on slots, so that none is left without rows where the slots are far apart.
    on_slots = np.abs(coordinates - np.linspace(0, 1, vertices)[:, None]).argmin(axis=1)
    places = np.unique(coordinates[on_slots])
    return np.column_stack([np.interp(coordinates, places, each) for each in np.eye(len(places))])


def nearest_leaves(leaves: Floats, functions: Floats) -> Floats:
    """Return the leaves' values that come nearest to each function."""
    return np.asarray(np.linalg.lstsq(leaves, functions, rcond=1e-4)[0], np.float64)


def principal_functions(functions: Floats, shares: Floats, unit: bool = False) -> Floats:
    """Return uncorrelated functions, largest first, whose random sums are like those of the given.

    With `unit`, they are scaled so that the first has a variance of 1.
    """
    variances, rotation = np.linalg.eigh(functions.T * shares @ functions)
    kept = np.flatnonzero(variances > max(NEGLIGIBLE * variances.max(initial=0), 1e-14))[::-1]
    scale = variances[kept[0]] ** 0.5 if unit and len(kept) else 1.0
    return np.asarray(functions @ rotation[:, kept] / scale)


def largest_products(
    factors: Sequence[Floats], shares: Sequence[Floats], count: int
) -> tuple[Floats, Ints]:
    """Return the `count` largest products of one function from each axis, as [cells, count], and
    which function of each axis they take, as [axes, count]."""
    sizes = [np.sqrt(own @ each**2) for each, own in zip(factors, shares, strict=True)]
    of_products = reduce(np.multiply.outer, sizes)
    largest = np.argsort(-of_products, axis=None, kind="stable")[:count]
    chosen = np.array(np.unravel_index(largest, of_products.shape))
    products = np.ones((1, len(largest)))
    for functions, own in zip(factors, chosen, strict=True):
        cells = len(products) * len(functions)
        products = (products[:, None] * functions[:, own]).reshape(cells, len(largest))
    return products, chosen


def _centred(functions: Floats, shares: Floats) -> Floats:
    """Centre functions of the ordered slots among those slots, and give the other slots 0."""
    own = shares[: len(functions)]
    centred = functions - own @ functions / max(own.sum(), 1e-300)
    return np.pad(centred, ((0, len(shares) - len(functions)), (0, 0)))


def _stretched(rising: Floats) -> Floats:
    return np.asarray((rising - rising[0]) / max(rising[-1] - rising[0], 1e-300))
