"""Find the features that could stand in for a main effect, because they predict its contribution.

A candidate's rows are put in bins, and each row's contribution is predicted by the mean of the
other rows in its bin. The figure is the root of the share of variance that this explains: a
correlation ratio, which also sees relations that are not straight lines. As no row helps to predict
itself, a category gains nothing from having thousands of levels. Rows count equally.
"""

import numpy as np

from clearsum.arrays import Floats, Ints
from clearsum.core.features import CategoricalFeature, Feature
from clearsum.core.formula import Component, Formula, read_table
from clearsum.format.metadata import StandIn

LEAST_CORRELATION = 0.8
MOST_STAND_INS = 3
# With fewer rows in a bin, the noise in its mean would hide a true relation.
ROWS_PER_BIN = 24
# Enough to follow a curve that turns, however small the table is.
FEWEST_BINS = 8
# A wide table is judged on fewer rows, to bound the time and the memory. The first bound is on
# rows × candidates × main effects × outputs, and the second is on the same without the candidates.
MOST_WORK = 2**28
MOST_CONTRIBUTIONS = 2**23
# These still give a correlation of 0.8 to within about 0.02.
FEWEST_ROWS = 2000


def find_stand_ins(formula: Formula, values: Floats) -> dict[Component, tuple[StandIn, ...]]:
    """Return each main effect's stand-ins, best first, from all features whether used or not.

    `values` is [rows, features], with the rows in random order.
    """
    mains = {
        component: table
        for component, table in zip(formula.components, formula.tables, strict=True)
        if len(component) == 1
    }
    if not mains:
        return {}
    series = len(mains) * len(formula.intercept)
    values = values[: max(FEWEST_ROWS, MOST_CONTRIBUTIONS // series)]
    contributions = np.array(
        [read_table(table, formula.axes(own), values[:, own]).T for own, table in mains.items()]
    )
    contributions -= contributions.mean(axis=-1, keepdims=True)

    usual_rows = max(FEWEST_ROWS, MOST_WORK // (series * len(formula.features)))
    correlations = np.empty((len(mains), len(formula.features)))
    for place, feature in enumerate(formula.features):
        # Levels cannot be merged as knots can, so a category with many of them needs more rows.
        levels = len(feature.levels) if isinstance(feature, CategoricalFeature) else 0
        rows = max(usual_rows, ROWS_PER_BIN * levels)
        bins = _bins(feature, values[:rows, place])
        correlations[:, place] = _correlations(contributions[..., :rows], bins)

    found: dict[Component, tuple[StandIn, ...]] = {}
    for component, by_feature in zip(mains, correlations.round(2), strict=True):
        by_feature[component] = 0  # A feature does not stand in for itself.
        found[component] = tuple(
            StandIn(feature=formula.features[place].name, correlation=by_feature[place])
            for place in np.argsort(-by_feature, kind="stable")[:MOST_STAND_INS]
            if by_feature[place] >= LEAST_CORRELATION
        )
    return found


def _bins(feature: Feature, values: Floats) -> Ints:
    """Return each value's nearest slot, with neighbouring knots merged where rows are few."""
    slots, fractions = feature.axis().locate(values)
    slots = slots + (fractions > 0.5)
    if isinstance(feature, CategoricalFeature):
        return slots
    knots = len(feature.knots)
    bins = min(knots, max(FEWEST_BINS, len(values) // ROWS_PER_BIN))
    return np.where(slots < knots, slots * bins // knots, slots)


def _correlations(contributions: Floats, bins: Ints) -> Floats:
    """Return one figure for each main effect. `contributions` is [main effects, outputs, rows].

    Leaving a row out of the mean of its bin of n rows multiplies its error by n / (n − 1). A row
    that is alone in its bin is predicted by the overall mean, which is 0.
    """
    order = np.argsort(bins, kind="stable")
    _, starts, counts = np.unique(bins[order], return_index=True, return_counts=True)
    by_bin = contributions.take(order, axis=-1)
    sums = np.add.reduceat(by_bin, starts, axis=-1)
    squares = np.add.reduceat(np.square(by_bin, out=by_bin), starts, axis=-1).sum(axis=1)

    within = squares - np.square(sums).sum(axis=1) / counts
    errors = np.where(counts > 1, within * (counts / np.maximum(counts - 1, 1)) ** 2, squares)
    variation = squares.sum(axis=1) - np.square(sums.sum(axis=-1)).sum(axis=1) / len(bins)
    # A contribution that is the same in all of these rows leaves only rounding to explain.
    varies = variation > 1e-9 * squares.sum(axis=1)
    unexplained = np.divide(errors.sum(axis=1), variation, out=np.ones(len(sums)), where=varies)
    return np.asarray(np.sqrt(np.clip(1 - unexplained, 0, 1)))
