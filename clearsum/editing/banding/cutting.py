"""Cut a line of pieces into the bands that keep most of a feature's effect, for their price."""

from itertools import pairwise

import numpy as np

from clearsum.arrays import Bools, Floats, Ints

# A long line of levels is only cut at so many even places, and at as many of its widest gaps.
MOST_PLACES = 150


def cut_line(
    sums: Floats,
    weights: Floats,
    rows: Floats,
    cuts: Floats,
    forced: Bools,
    most_bands: int,
    fewest_rows: float,
) -> Ints:
    """Return each piece's band. The best cutting is found exactly, by dynamic programming.

    `sums` and `weights` are [pieces, columns], scaled so that a band's price is 1. In each column a
    band gains its sum squared over its weight, which is the squared error that its mean removes.
    `cuts` costs each place between two. Only forced cuts may leave a band with too few rows.
    """
    places = _places(sums[:, 0] / weights[:, 0].clip(1e-300), rows, cuts, forced)
    is_fixed = np.pad(forced, 1, constant_values=True)[places]
    costs = np.pad(cuts, 1)[places]

    def between(values: Floats) -> Floats:
        """Return [starts, ends, ...]: the total over the pieces from one place to another."""
        running = np.concatenate([np.zeros_like(values[:1]), values.cumsum(axis=0)])[places]
        return np.asarray(running[None] - running[:, None])

    gains = np.zeros((len(places), len(places)))
    for own_sums, own_weights in zip(sums.T, weights.T, strict=True):
        weight = between(own_weights)
        gains += between(own_sums) ** 2 / np.where(weight > 1e-12 * weight.max(), weight, np.inf)
    steps = np.arange(len(places))
    next_fixed = np.minimum.accumulate(np.where(is_fixed, steps, len(steps))[::-1])[::-1]
    is_allowed = (steps > steps[:, None]) & (steps <= np.append(next_fixed[1:], 0)[:, None])
    is_allowed &= (between(rows) >= fewest_rows) | (is_fixed & is_fixed[:, None])
    worth = np.where(is_allowed, gains - 1 - costs, -np.inf)

    best, starts, totals = np.where(steps == 0, 0.0, -np.inf), [], []
    for _ in range(min(max(most_bands, int(is_fixed.sum()) - 1), len(places) - 1)):
        options = best[:, None] + worth
        starts.append(options.argmax(axis=0))
        best = options.max(axis=0)
        totals.append(best[-1])
    ends = [len(places) - 1]
    for start in starts[int(np.argmax(totals)) :: -1]:
        ends.insert(0, start[ends[0]])
    sizes = [high - low for low, high in pairwise(places[ends])]
    return np.repeat(np.arange(len(sizes)), sizes)


def _places(means: Floats, rows: Floats, cuts: Floats, forced: Bools) -> Ints:
    """Return where a band may start or end, as a count of the pieces before it."""
    free = np.flatnonzero(np.isfinite(cuts))
    if len(free) > 2 * MOST_PLACES:
        before = rows.cumsum()[free]
        wanted = np.linspace(before[0], before[-1], MOST_PLACES)
        spread = np.searchsorted(before, wanted).clip(max=len(free) - 1)
        free = free[[*spread, *np.argsort(-np.abs(np.diff(means))[free])[:MOST_PLACES]]]
    return np.unique([0, *(free + 1), *(np.flatnonzero(forced) + 1), len(rows)])
