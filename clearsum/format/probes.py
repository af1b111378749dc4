"""Rows that reach the awkward places of a model."""

import numpy as np

from clearsum.arrays import Floats
from clearsum.core.features import Feature, NumericFeature

FEWEST_PROBE_ROWS = 2048


def probe_rows(features: tuple[Feature, ...]) -> Floats:
    """Return rows in which every feature takes each of its awkward values, in random company."""
    random = np.random.default_rng(0)
    awkward = [_awkward_values(feature) for feature in features]
    rows = max(FEWEST_PROBE_ROWS, *map(len, awkward))
    columns = [np.resize(values, rows) for values in awkward]
    return random.permuted(np.column_stack(columns), axis=0)


def _awkward_values(feature: Feature) -> Floats:
    values = feature.axis().slot_values()
    if not isinstance(feature, NumericFeature):
        return values
    knots = np.array(feature.knots)
    exact = values[:-1][values[:-1] != 0]  # The neighbours of 0 are subnormal.
    neighbours = [np.nextafter(exact, side) for side in (-np.inf, np.inf)]
    beyond = [knots[0] - np.ptp(knots) - 1, knots[-1] + np.ptp(knots) + 1]
    outside_order = np.repeat(values[len(knots) :], len(knots) // 8 + 1)
    return np.concatenate(
        [values, *neighbours, knots[:-1] + np.diff(knots) / 3, beyond, outside_order]
    )
