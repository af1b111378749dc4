"""Place the training rows on the features' axes, once, on the device.

A position is a slot plus the fraction of the way to the next one.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from clearsum.arrays import Floats
from clearsum.core.features import Axis, Feature, NumericAxis
from clearsum_training.kernels.threads import Result, map_on_threads

# With fewer rows, threads would wait for the interpreter. With more, they would hold much memory.
ROWS_FOR_THREADS = range(30_000, 1_000_000)


def locate_rows(
    features: Sequence[Feature], values: Floats, weights: Floats, device: torch.device
) -> tuple[Tensor, list[Floats]]:
    """Return positions on the fine axes, [features, rows], and the share of weight on each slot."""
    positions = torch.empty(len(features), len(values), device=device)
    row_shares = torch.tensor(weights / weights.max(), device=device)
    row_shares /= row_shares.sum()

    def fill(place: int) -> Floats:
        axis = features[place].axis()
        slots, fractions = _locate(axis, torch.tensor(values[:, place], device=device))
        positions[place] = slots + fractions
        own = torch.bincount(slots, row_shares * (1 - fractions), axis.size)
        own[1:] += torch.bincount(slots, row_shares * fractions, axis.size)[:-1]
        return own.cpu().numpy()

    return positions, map_over_axes(fill, len(features), len(values), device)


def map_over_axes(
    work: Callable[[int], Result], axes: int, rows: int, device: torch.device
) -> list[Result]:
    """PyTorch does not share look-ups and counts among threads, so each thread takes whole axes."""
    if rows in ROWS_FOR_THREADS:
        return map_on_threads(work, range(axes), device)
    return [work(axis) for axis in range(axes)]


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
