"""Keep a feature's holds apart, so that banding and refitting can respect each of them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from clearsum.arrays import Bools
from clearsum.core.features import Feature, NumericFeature
from clearsum.editing.draft import ROUNDING, Draft, next_number
from clearsum.format.history import Hold


def reconcile_holds(draft: Draft, place: int) -> Draft:
    """The latest hold's change has just been made, and wins where it overlaps an earlier one.

    Two that still have one value between them become one.
    """
    *earlier, latest = draft.holds
    feature, kept = draft.features[place], []
    for hold in earlier:
        if hold.feature != feature.name or hold.kind == "smooth":
            kept.append(hold)
            continue
        old, new = hold.covers(feature, 1), latest.covers(feature, 1)
        if not (old & new).any():
            kept.append(hold)
        elif _is_level(draft, place, old | new) and ((old & ~new).any() or (old == new).all()):
            latest = _union(hold, latest)
        else:
            kept += _remainders(feature, hold, latest)
    return replace(draft, holds=(*kept, latest))


def _is_level(draft: Draft, place: int, slots: Bools) -> bool:
    feature, tables = draft.features[place], draft.tables
    values = feature.axis().slot_values()[slots]
    allowed = ROUNDING * sum(np.abs(each).max() for each in tables.values())
    for component in (each for each in tables if place in each):
        along, own = component.index(place), feature.axis(len(component)).locate(values)[0]
        if np.ptp(tables[component].take(own, along), along).max() > allowed:
            return False
    return True


def _union(one: Hold, other: Hold) -> Hold:
    span = None
    if one.span and other.span:
        (low, high), (first, last) = one.span, other.span
        span = (
            None if low is None or first is None else min(low, first),
            None if high is None or last is None else max(high, last),
        )
    return Hold(
        kind="pinned" if "pinned" in (one.kind, other.kind) else "tied",
        feature=one.feature,
        span=span,
        slots=tuple(dict.fromkeys((*one.slots, *other.slots))),
    )


def _remainders(feature: Feature, hold: Hold, taken: Hold) -> Iterator[Hold]:
    if hold.span and taken.span and isinstance(feature, NumericFeature):
        (low, high), (first, last) = hold.span, taken.span
        if first is not None and (low is None or low < first):
            yield hold.model_copy(update={"span": (low, next_number(feature, first, -1))})
        if last is not None and (high is None or high > last):
            yield hold.model_copy(update={"span": (next_number(feature, last, 1), high)})
    elif slots := tuple(each for each in hold.slots if each not in taken.slots):
        yield hold.model_copy(update={"slots": slots})
