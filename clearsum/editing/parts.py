"""Find what a change names: a feature, a component, or a part of a feature."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from typing import Literal

import numpy as np

from clearsum.cells.levels import LevelMatcher, read_level
from clearsum.cells.text import NameMatcher, loose_name
from clearsum.core.features import CategoricalFeature, Feature, NumericFeature
from clearsum.core.formula import Component
from clearsum.core.policy import code_name
from clearsum.core.slots import Slot, slot_label, slots_of
from clearsum.editing.changes import OfRange
from clearsum.editing.draft import TINY, Draft, next_number
from clearsum.errors import ClearsumError, quote, suggest
from clearsum.format.history import Hold

Span = tuple[float | None, float | None]


def find_feature(draft: Draft, name: str) -> int:
    places = {draft.features[each].name: each for each in draft.formula.used_features}
    if len(found := NameMatcher(list(places)).candidates(name)) != 1:
        raise ClearsumError(f"the model has no feature {quote(name)}{suggest(name, places)}")
    return places[found[0]]


def find_features(draft: Draft, name: str) -> Component:
    """Return the one feature of that name, or the features of a component in any order."""
    spellings = {draft.features[each].name: (each,) for each in draft.formula.used_features} | {
        draft.name_of(order): component
        for component in draft.tables
        for order in permutations(component)
    }
    matcher = NameMatcher(list(spellings))
    found = matcher.candidates(name) or matcher.candidates(name.replace("&", " & "))
    if len({spellings[each] for each in found}) != 1:
        hint = suggest(name, spellings)
        raise ClearsumError(f"the model has no feature or component {quote(name)}{hint}")
    return spellings[found[0]]


def find_span(feature: Feature, entry: OfRange) -> Span:
    """A range that reaches an end knot has no limit there, since the curve is held beyond it."""
    if not isinstance(feature, NumericFeature):
        raise ClearsumError("it is a category, and has no range; set or merge its levels")
    low, high, first, last = entry.low, entry.high, feature.knots[0], feature.knots[-1]
    if entry.below is not None:
        if high is not None:
            raise ClearsumError("it has both to and below; give one of them")
        if low is not None and low >= entry.below:
            raise ClearsumError(
                f"from ({code_name(low)}) is not under below ({code_name(entry.below)})"
            )
        high = next_number(feature, entry.below, -1)
    if low is not None and high is not None and low > high:
        raise ClearsumError(f"from ({code_name(low)}) is above to ({code_name(high)})")
    if (low is not None and low > last) or (high is not None and high < first):
        raise ClearsumError(
            f"the range is outside the feature's, which is {code_name(first)} to {code_name(last)}"
        )
    if low == high and low in feature.special:
        raise ClearsumError(f"{code_name(low or 0)} is a special code; name it under levels")
    if low is not None and low in feature.special:
        low = next_number(feature, low, 1)
    if high is not None and high in feature.special:
        high = next_number(feature, high, -1)
    return (
        None if low is None or low <= first else low + 0.0,
        None if high is None or high >= last else high + 0.0,
    )


def find_slots(feature: Feature, names: Sequence[str]) -> tuple[Slot, ...]:
    """A level wins over a slot that is named like it, such as "missing"."""
    slots = slots_of(feature, 1)
    others = {
        spelling: slot
        for slot in slots
        if slot.value is None
        for spelling in (slot_label(slot.kind), slot.kind)
    }
    if isinstance(feature, CategoricalFeature):
        own = {level: Slot("level", level) for level in feature.levels}
    else:
        own = {code_name(code): Slot("special", code) for code in feature.special}
    rare = feature.rare if isinstance(feature, CategoricalFeature) else ()
    matcher, found = LevelMatcher([*own, *rare]), []
    for name in names:
        level = read_level(name)
        known = None if level is None else matcher.find(level)
        if known in rare:
            raise ClearsumError(
                f"{quote(name)} is a rare level, and has no value of its own; name (rare) to "
                "change all such levels"
            )
        slot = own[known] if known else others.get("missing" if level is None else loose_name(name))
        if slot is None and feature.kind == "boolean":
            raise ClearsumError("it is read as 0 and 1; use `from: 1` for true, `to: 0` for false")
        if slot is None:
            what = "level" if isinstance(feature, CategoricalFeature) else "special code"
            raise ClearsumError(f"it has no {what} {quote(name)}{suggest(name, [*own, *others])}")
        found.append(slot)
    return tuple(dict.fromkeys(found))


def hold_part(
    draft: Draft,
    place: int,
    kind: Literal["tied", "pinned"],
    span: Span | None = None,
    slots: tuple[Slot, ...] = (),
    jumps: tuple[bool, bool] = (True, True),
) -> tuple[Draft, Hold]:
    """Give the part slots of its own in every component, so that nothing outside it need change.

    `jumps` says at which ends of the span the curve may have to jump.
    """
    feature = draft.features[place]
    if Slot("missing") in slots:  # It now has a value, so is neither refused nor warned of.
        feature = replace(feature, missing_seen=True)
    if isinstance(feature, CategoricalFeature):
        last = max(slot for slot, each in enumerate(slots_of(feature, 1)) if each in slots)
        if last < feature.axis().size - 2:
            reach = min(max(feature.pair_levels, last + 1), len(feature.levels))
            feature = replace(feature, pair_levels=reach)
    elif span:
        knots = {end for end in span if end is not None}
        for end, side, jump in zip(span, (-1, 1), jumps, strict=True):
            if end is not None and (jump or draft.bands):
                knots.add(next_number(feature, end, side))
        feature = replace(
            feature,
            knots=tuple(sorted({*feature.knots, *knots})),
            pair_knots=tuple(sorted({*feature.pair_knots, *knots})),
        )
    hold = Hold(kind=kind, feature=feature.name, span=span, slots=slots)
    return draft.with_feature(place, feature).with_hold(place, hold), hold


def describe_part(hold: Hold) -> str:
    """Return words to follow the feature's name, as in "from 70 up"."""
    if hold.span is None:
        names = (slot_label(k) if value is None else code_name(value) for k, value in hold.slots)
        return f"at {', '.join(names)}"
    low, high = hold.span
    if high is None:
        return "over its whole range" if low is None else f"from {code_name(low)} up"
    return f"{'up' if low is None else f'from {code_name(low)}'} to {describe_end(high)}"


def describe_end(high: float) -> str:
    """A range that was given with `below` ends just under a round number."""
    above = 0.0 if high == -TINY else float(np.nextafter(high, np.inf))
    is_shorter = len(code_name(above)) < len(code_name(high)) - 1
    return f"under {code_name(above)}" if is_shorter else code_name(high)
