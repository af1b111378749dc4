"""Deal rows into folds, and hold some out for the reported metric.

Each bag screens pairs and closes gates on all folds but its own. *Held-out* rows score a whole fit
that never saw them.
"""

import numpy as np

from clearsum.arrays import Bools, Floats, Ints
from clearsum_training.specification import Validation


def assign_folds(
    validation: Validation, target: Floats, shuffle: Ints, bags: int, every: int
) -> tuple[Ints, Bools]:
    """Return each row's fold, and whether it is held out, in the order of `shuffle`.

    One row in `every` is held out.
    """
    if validation.keys is None:
        order = np.argsort(target[shuffle], kind="stable")
        return _deal(order, bags, every, holds_out=validation.kind == "random")
    keys = validation.keys[shuffle]
    if validation.kind == "time":
        return _by_time(keys, bags, every)
    _, first_rows, groups, sizes = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    folds, held_out = _deal(np.lexsort((first_rows, -sizes)), bags, every, holds_out=True)
    return folds[groups], held_out[groups]


def _deal(order: Ints, bags: int, every: int, holds_out: bool) -> tuple[Ints, Bools]:
    """Deal in turn, so that every fold gets its share of each stretch of `order`."""
    held_out = np.zeros(len(order), bool)
    held_out[order[every // 2 :: every]] = holds_out
    folds = np.empty(len(order), np.int64)
    for part in (order[held_out[order]], order[~held_out[order]]):
        folds[part] = np.arange(len(part)) % bags
    return folds, held_out


def _by_time(times: Floats, bags: int, every: int) -> tuple[Ints, Bools]:
    """Folds are stretches of time. The latest rows are held out."""
    distinct, counts = np.unique(times, return_counts=True)
    share_later = 1 - counts.cumsum()[:-1] / len(times)
    held_out = times > distinct[np.abs(share_later - 1 / every).argmin()]
    earlier = np.argsort(times, kind="stable")[: (~held_out).sum()]
    folds = np.full(len(times), bags - 1)
    folds[earlier] = np.arange(len(earlier)) * bags // len(earlier)
    return folds, held_out
