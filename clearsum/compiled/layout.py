"""A model's numbers as the flat arrays that the compiled loops read."""

from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clearsum.arrays import Floats
from clearsum.core.features import Feature
from clearsum.core.formula import Formula
from clearsum.format.v1.segments import make_buckets, place_segments, segment_starts

# A feature has a fine axis for its main effect, and a coarse one for all other components.
FINE, COARSE = 0, 1
AXES = 2


def lay_out_features(features: tuple[Feature, ...]) -> dict[str, NDArray[Any]]:
    """All features' segments lie end to end, so that one number names a segment.

    centres, spreads          [features]: what gives a value's bucket
    first_segments            [features, buckets]
    halvings, longest_steps   [features]: how many steps the search from there has, and its first
    starts                    [segments]
    slots                     [segments, axes]
    spans                     [segments, axes, 2]: the origin and the width
    """
    buckets = [make_buckets(segment_starts(feature)) for feature in features]
    halvings = [each.reach.bit_length() for each in buckets]
    # The search looks ahead. Past a feature's last segment it finds NaN, which no value reaches.
    starts = [
        np.append(segment_starts(feature), np.full(2**steps, np.nan))
        for feature, steps in zip(features, halvings, strict=True)
    ]
    firsts = np.cumsum([0, *map(len, starts[:-1])])
    placed = [
        [place_segments(own, feature.axis(order)) for order in (1, 2)]
        for feature, own in zip(features, starts, strict=True)
    ]

    def by_segment(name: str) -> NDArray[Any]:
        return np.concatenate([np.stack([getattr(on, name) for on in own], 1) for own in placed])

    return {
        "centres": np.array([each.centre for each in buckets]),
        "spreads": np.array([each.spread for each in buckets]),
        "halvings": np.array(halvings),
        "longest_steps": 2 ** np.array(halvings) // 2,
        "first_segments": np.array([each.first_segments for each in buckets]) + firsts[:, None],
        "starts": np.concatenate(starts),
        "slots": by_segment("slots"),
        "spans": np.stack([by_segment("origins"), by_segment("widths")], axis=-1),
    }


def lay_out_components(formula: Formula) -> tuple[tuple[int, ...], dict[str, NDArray[Any]]]:
    """Components go in runs of one order, which is their number of features. Return those too.

    run_starts           [runs + 1]: the first component of each run, and then the end
    coefficients         for each component, [outputs, its axes..., 2 ** order]
    first_coefficients   [components, outputs]: where each of those begins
    axes                 [components, highest order]: places in [features, axes]
    strides              [components, highest order]: coefficients from one slot to the next
    """
    runs = [(order, len(list(run))) for order, run in groupby(formula.components, key=len)]
    tables = [_with_differences(table) for table in formula.tables]
    sizes = np.repeat([table[0].size for table in tables], len(formula.intercept))
    axes, strides = np.zeros((2, len(tables), max(map(len, formula.components))), np.int64)
    for place, (component, table) in enumerate(zip(formula.components, tables, strict=True)):
        for along, feature in enumerate(component):
            axes[place, along] = feature * AXES + (FINE if len(component) == 1 else COARSE)
            strides[place, along] = np.prod(table.shape[along + 2 :])
    return tuple(order for order, _ in runs), {
        "run_starts": np.cumsum([0, *(length for _, length in runs)]),
        "coefficients": np.concatenate([table.ravel() for table in tables]),
        "first_coefficients": np.cumsum(sizes) - sizes,
        "axes": axes,
        "strides": strides,
    }


def _with_differences(table: Floats) -> Floats:
    """Put beside each cell its differences along every subset of the axes, as the graph has them.

    For a pair these are a, b, c and d in (a + b·u) + (c + d·u)·v. The outputs move to the front.
    """
    terms = [table]
    for axis, size in enumerate(table.shape[:-1]):
        terms += [each.take(np.arange(size) + 1, axis, mode="clip") - each for each in terms]
    return np.moveaxis(np.stack(terms, axis=-1), -2, 0)
