"""Choose a numeric feature's knots."""

import numpy as np

from clearsum.arrays import Floats, Ints
from clearsum_training.recipe import SlotRecipe


def choose_knots(values: Floats, recipe: SlotRecipe) -> tuple[Floats, Floats]:
    """Return the knots for the main effect, and the subset that pairs use. All are seen values."""
    if len(values) > recipe.rows_for_knots:
        drawn = np.random.default_rng(0).integers(len(values), size=recipe.rows_for_knots)
        values = np.append(values[drawn], [values.min(), values.max()])
    distinct, counts = np.unique(values + 0.0, return_counts=True)  # Makes -0.0 into 0.0.
    wanted = int(
        np.clip(len(values) // recipe.rows_per_knot, recipe.fewest_knots, recipe.most_knots)
    )
    fine = _spread_by_mass(counts.astype(float), wanted)
    mass = np.add.reduceat(counts, fine).astype(float)
    coarse = fine[_spread_by_mass(mass, recipe.most_pair_knots)]
    return distinct[fine], distinct[coarse]


def _spread_by_mass(mass: Floats, wanted: int) -> Ints:
    """Pick about `wanted` places at even steps of mass, both ends included."""
    if len(mass) <= wanted:
        return np.arange(len(mass))
    # A value that fills many rows needs only one knot, so its mass is capped at one step.
    for _ in range(20):
        mass = np.minimum(mass, mass.sum() / wanted)
    middles = np.cumsum(mass) - mass / 2
    even = np.linspace(0, 1, wanted)
    # The tails, where values lie far apart, get closer steps.
    steps = even + ((1 - np.cos(np.pi * even)) / 2 - even) / 2
    places = np.interp(
        middles[0] + steps * (middles[-1] - middles[0]), middles, np.arange(len(mass))
    )
    return np.unique(places.round().astype(np.int64))
