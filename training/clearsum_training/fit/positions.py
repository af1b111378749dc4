"""Place the training rows on the features' axes, once, on the device.

A position is a slot plus the fraction of the way to the next one.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from clearsum.arrays import Floats
from clearsum.features import Feature
from clearsum.format.segments import place_segments, segment_starts


def locate_rows(
    features: Sequence[Feature], values: Floats, weights: Floats, device: torch.device
) -> tuple[Tensor, list[Floats]]:
    """Return positions on the fine axes, [features, rows], and the share of weight on each slot."""
    positions = torch.empty(len(features), len(values), device=device)
    shares = []
    row_shares = torch.tensor(weights / weights.max(), device=device)
    row_shares /= row_shares.sum()
    for place, feature in enumerate(features):
        slots, fractions = _locate(feature, torch.tensor(values[:, place], device=device))
        positions[place] = slots + fractions
        size = feature.axis().size
        own = torch.bincount(slots, row_shares * (1 - fractions), size)
        own[1:] += torch.bincount(slots, row_shares * fractions, size)[:-1]
        shares.append(own.cpu().numpy())
    return positions, shares


def _locate(feature: Feature, column: Tensor) -> tuple[Tensor, Tensor]:
    starts = segment_starts(feature)
    placement = place_segments(starts, feature.axis())
    cuts, slots, origins, widths = (
        torch.tensor(each, device=column.device)
        for each in (starts[1:], placement.slots, placement.origins, placement.widths)
    )
    segments = torch.bucketize(column, cuts, right=True).masked_fill_(column.isnan(), 0)
    return slots[segments], (column.nan_to_num() - origins[segments]) / widths[segments]


def coarse_positions(feature: Feature, order: int, fine: Tensor) -> Tensor:
    """Carry positions to the feature's axis of another order, whose knots are among the fine."""
    if feature.axis(order) == feature.axis():
        return fine
    of_slots = np.add(*feature.axis(order).locate(feature.axis().slot_values()))
    lows, rises = torch.tensor(np.array([of_slots, np.diff(of_slots, append=0)])).to(fine)
    slots = fine.int()
    return torch.addcmul(lows.index_select(0, slots), rises.index_select(0, slots), fine.frac())
