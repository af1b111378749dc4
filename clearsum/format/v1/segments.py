"""Cut each feature's number line into segments within which its slots do not change.

This lets the graph treat knots, special codes, levels and missing values in one way: it finds the
segment, and looks everything else up by segment.
"""

from dataclasses import dataclass

import numpy as np

from clearsum.arrays import Floats, Ints
from clearsum.core.features import Axis, CategoricalFeature, Feature, NumericAxis

BUCKETS = 1024
# A runtime's rounding may carry a value just over a bucket's edge.
EDGE_MARGIN = 1e-6


@dataclass(frozen=True)
class Buckets:
    """With d = value - centre, the bucket is floor((1 + d / (|d| + spread)) · BUCKETS / 2).

    A bucket's values lie in its first segment, or at most `reach` segments further on.
    """

    centre: float
    spread: float
    first_segments: Ints
    reach: int


@dataclass(frozen=True)
class SegmentSlots:
    """For each segment, its slot on one axis; the fraction is (value - origin) / width."""

    slots: Ints
    origins: Floats
    widths: Floats


def segment_starts(feature: Feature) -> Floats:
    """Return the lowest value of each segment. Segment 0 is for NaN, which passes no comparison."""
    if isinstance(feature, CategoricalFeature):
        cuts = np.arange(feature.axis().codes + 1.0)
    else:
        codes = np.array(feature.special)
        # A runtime that flushes subnormal numbers could not tell 0 from the next float.
        after_codes = np.where(codes == 0, np.finfo(np.float64).tiny, np.nextafter(codes, np.inf))
        cuts = np.unique(np.concatenate([feature.knots, codes, after_codes]))
    return np.concatenate([[np.nan, -np.inf], cuts])


def make_buckets(starts: Floats) -> Buckets:
    cuts = starts[2:]
    centre = float(np.median(cuts))
    spread = max(float(np.median(np.abs(cuts - centre))), np.finfo(np.float64).tiny)
    squashed = (cuts - centre) / (np.abs(cuts - centre) + spread)
    # The first bucket also takes missing values, so no start may lie below it.
    places = np.sort(np.append(0, (1 + squashed) * BUCKETS / 2))
    edges = np.arange(BUCKETS + 1)
    first = np.searchsorted(places, edges - EDGE_MARGIN)
    last = np.searchsorted(places, edges + 1 + EDGE_MARGIN)
    return Buckets(centre, spread, first, int((last - first).max()))


def place_segments(starts: Floats, axis: Axis) -> SegmentSlots:
    slots, _ = axis.locate(starts)
    origins = np.zeros(len(starts))
    widths = np.full(len(starts), np.inf)
    if isinstance(axis, NumericAxis):
        knots = np.array(axis.knots)
        sloped = (slots < len(knots) - 1) & (starts >= knots[0])
        origins[sloped] = knots[slots[sloped]]
        widths[sloped] = np.diff(knots)[slots[sloped]]
    return SegmentSlots(slots, origins, widths)
