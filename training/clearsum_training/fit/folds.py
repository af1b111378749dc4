"""Decide which bag holds each row out, and which rows are set aside for the reported metric."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from clearsum.arrays import Bools, Floats, Ints

ASIDE_EVERY = 8


@dataclass(frozen=True)
class Validation:
    """`keys` holds each row's group or time. With "file", the metric comes from other rows."""

    kind: Literal["random", "group", "time", "file"] = "random"
    keys: Floats | None = None


def assign_folds(
    validation: Validation, target: Floats, shuffle: Ints, bags: int
) -> tuple[Ints, Bools]:
    """Return each row's fold, and whether it is set aside, in the order of `shuffle`."""
    if validation.keys is None:
        return _deal(np.argsort(target[shuffle], kind="stable"), bags, validation.kind == "random")
    keys = validation.keys[shuffle]
    if validation.kind == "time":
        return _by_time(keys, bags)
    _, first_rows, groups, sizes = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    folds, aside = _deal(np.lexsort((first_rows, -sizes)), bags, True)
    return folds[groups], aside[groups]


def _deal(order: Ints, bags: int, sets_aside: bool) -> tuple[Ints, Bools]:
    """Deal in turn, so that every fold gets its share of each stretch of `order`."""
    aside = np.zeros(len(order), bool)
    aside[order[ASIDE_EVERY // 2 :: ASIDE_EVERY]] = sets_aside
    folds = np.empty(len(order), np.int64)
    for part in (order[aside[order]], order[~aside[order]]):
        folds[part] = np.arange(len(part)) % bags
    return folds, aside


def _by_time(times: Floats, bags: int) -> tuple[Ints, Bools]:
    """Folds are stretches of time. The latest rows are set aside, all in the last bag's fold, so
    that a model of earlier rows alone scores them."""
    distinct, counts = np.unique(times, return_counts=True)
    share_later = 1 - counts.cumsum()[:-1] / len(times)
    aside = times > distinct[np.abs(share_later - 1 / ASIDE_EVERY).argmin()]
    earlier = np.argsort(times, kind="stable")[: (~aside).sum()]
    folds = np.full(len(times), bags - 1)
    folds[earlier] = np.arange(len(earlier)) * max(bags - 1, 2) // len(earlier)
    return folds, aside
