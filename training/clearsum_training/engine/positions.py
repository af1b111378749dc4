"""Place the training rows on the features' axes, once, on the device.

A position is a slot plus the fraction of the way to the next one.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from clearsum.arrays import Floats
from clearsum.core.features import Axis, Feature, NumericAxis


def locate_rows(
    features: Sequence[Feature], values: Floats, weights: Floats, device: torch.device
) -> tuple[Tensor, list[Floats]]:
    """Return positions on the fine axes, [features, rows], and the share of weight on each slot."""
    positions = torch.empty(len(features), len(values), device=device)
    shares = []
    row_shares = torch.tensor(weights / weights.max(), device=device)
    row_shares /= row_shares.sum()
    for place, feature in enumerate(features):
        slots, fractions = _locate(feature.axis(), torch.tensor(values[:, place], device=device))
        positions[place] = slots + fractions
        size = feature.axis().size
        own = torch.bincount(slots, row_shares * (1 - fractions), size)
        own[1:] += torch.bincount(slots, row_shares * fractions, size)[:-1]
        shares.append(own.cpu().numpy())
    return positions, shares


def _locate(axis: Axis, column: Tensor) -> tuple[Tensor, Tensor]:
    """`Axis.locate`, on the device."""
    is_missing = column.isnan()
    if not isinstance(axis, NumericAxis):
        is_known = (column >= 0) & (column < axis.codes)
        slots = torch.where(is_known, column.clamp(max=axis.own), axis.size - 2).long()
        return slots.masked_fill_(is_missing, axis.size - 1), torch.zeros_like(column)
    knots = column.new_tensor(axis.knots)
    widths = column.new_tensor(np.append(np.diff(axis.knots), np.inf))
    held = column.nan_to_num().clamp_(axis.knots[0], axis.knots[-1])
    slots = torch.bucketize(held, knots, right=True).sub_(1)
    fractions = held.sub_(knots[slots]).div_(widths[slots])
    outside_order = [*(column == code for code in axis.special), is_missing]
    for slot, rows in enumerate(outside_order, start=axis.ordered):
        slots.masked_fill_(rows, slot)
        fractions.masked_fill_(rows, 0.0)
    return slots, fractions


def coarse_positions(feature: Feature, order: int, fine: Tensor) -> Tensor:
    """Carry positions to the feature's axis of another order, whose knots are among the fine."""
    if feature.axis(order) == feature.axis():
        return fine
    of_slots = np.add(*feature.axis(order).locate(feature.axis().slot_values()))
    lows, rises = torch.tensor(np.array([of_slots, np.diff(of_slots, append=0)])).to(fine)
    slots = fine.int()
    return torch.addcmul(lows.index_select(0, slots), rises.index_select(0, slots), fine.frac())
