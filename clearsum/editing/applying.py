"""Apply a file's changes in order, and refuse any that would break one of the model's promises."""

from dataclasses import dataclass, replace

import numpy as np

from clearsum.arrays import Floats
from clearsum.cells.text import NameMatcher, cell_text
from clearsum.core.centring import centre
from clearsum.core.features import Direction, NumericFeature
from clearsum.core.slots import Slot
from clearsum.editing import changes, curves
from clearsum.editing.changes import Entry, as_written, title_of
from clearsum.editing.draft import Draft
from clearsum.editing.parts import (
    describe_end,
    describe_part,
    find_feature,
    find_features,
    find_slots,
    find_span,
    hold_part,
)
from clearsum.editing.policy import change_policy, describe_policy_change
from clearsum.errors import ClearsumError, quote
from clearsum.format.history import Change, Hold
from clearsum.format.metadata import Metadata
from clearsum.format.proof import prove_tables
from clearsum.scoring.offset import POINTS_WITH_OFFSET

UNSEEN = Slot("unseen")
# These keep every score and prediction finite.
LARGEST_VALUES = {"identity": 1e100, "log": 100, "logit": 100, "softmax": 100}


@dataclass(frozen=True)
class Applied:
    """`settled` holds the features whose components must now stay as they are."""

    draft: Draft
    changes: tuple[Change, ...]
    settled: frozenset[int]


def apply_changes(draft: Draft, entries: list[Entry], metadata: Metadata) -> Applied:
    """A promise may be broken on the way, so long as a later change mends it."""
    done, settled = [], set()
    broken_by: dict[str, str] = {}
    faults: dict[str, str] = {}
    for number, entry in enumerate(entries, start=1):
        title = title_of(number, as_written(entry))
        try:
            draft, text, place = _apply(draft, entry, metadata)
            if metadata.unseen == "refuse" and any(UNSEEN in each.slots for each in draft.holds):
                raise ClearsumError("the model refuses unseen levels, so they have no value")
        except ClearsumError as error:
            raise ClearsumError(f"{title}: {error}") from None
        done.append(Change(text=text, why=entry.why, entry=as_written(entry)))
        settled |= {place} - {None}
        checks = prove_tables(centre(draft.formula, draft.shares), metadata.hierarchy)
        faults = {each.claim: each.failure for each in checks if each.failure}
        broken_by = {claim: broken_by.get(claim, title) for claim in faults}
    if faults:
        lines = (f"{broken_by[claim]} would break {claim}: {why}" for claim, why in faults.items())
        raise ClearsumError("\n".join(lines))
    return Applied(draft, tuple(done), frozenset(each for each in settled if each is not None))


def change_tables(draft: Draft, entries: list[Entry], metadata: Metadata) -> Draft:
    """Apply changes that are known to be allowed."""
    for entry in entries:
        draft = _apply(draft, entry, metadata)[0]
    return draft


def _apply(draft: Draft, entry: Entry, metadata: Metadata) -> tuple[Draft, str, int | None]:
    """Return the new draft, the change in words, and the feature that it settles."""
    match entry:
        case changes.Flatten():
            return _flatten(draft, find_feature(draft, entry.flatten), entry)
        case changes.Set():
            return _set(draft, find_feature(draft, entry.set), entry, metadata)
        case changes.Merge():
            return _merge(draft, find_feature(draft, entry.merge), entry)
        case changes.Smooth():
            return _smooth(draft, find_feature(draft, entry.smooth), entry)
        case changes.Monotone():
            return _monotone(draft, find_feature(draft, entry.monotone), entry)
        case changes.Drop():
            return *_drop(draft, entry), None
        case changes.ChangePolicy():
            used = [draft.features[each] for each in draft.formula.used_features]
            joints = [[draft.features[f].name for f in c] for c in draft.tables if len(c) > 2]
            policy = change_policy(draft.policy, entry.policy, metadata.task, used, joints)
            if policy.points and metadata.offsets:
                raise ClearsumError(POINTS_WITH_OFFSET)
            text = describe_policy_change(draft.policy, policy)
            if draft.bands and policy.points and policy.points != draft.policy.points:
                text += ", and rounded the card to whole points on that scale"
            return replace(draft, policy=policy), text, None


def _flatten(draft: Draft, place: int, entry: changes.Flatten) -> tuple[Draft, str, int]:
    feature = draft.features[place]
    low, high = span = find_span(feature, entry)
    assert isinstance(feature, NumericFeature)
    # A tail carries on from the rest of the curve, with no jump.
    where = entry.at or (
        "average" if (low is None) == (high is None) else "from" if high is None else "to"
    )
    ends = {
        "from": feature.knots[0] if low is None else low,
        "to": feature.knots[-1] if high is None else high,
    }
    draft, hold = hold_part(draft, place, "tied", span, jumps=(where != "from", where != "to"))
    level = f"its value at {describe_end(ends[where])}" if where in ends else "its average there"
    text = f"flattened {feature.name} {describe_part(hold)}, to {level}"
    return curves.level_out(draft, place, hold, ends.get(where)), text, place


def _set(
    draft: Draft, place: int, entry: changes.Set, metadata: Metadata
) -> tuple[Draft, str, int]:
    feature, has_range = draft.features[place], {entry.low, entry.high, entry.below} != {None}
    if has_range == bool(entry.levels):
        raise ClearsumError("it needs either a range, as from and to, or levels")
    value, shown = _value_of(entry, draft, metadata)
    span = find_span(feature, entry) if has_range else None
    draft, hold = hold_part(draft, place, "pinned", span, find_slots(feature, entry.levels))
    text = f"set {feature.name} {describe_part(hold)} to {shown}"
    return curves.pin(draft, place, hold, value), text, place


def _value_of(entry: changes.Set, draft: Draft, metadata: Metadata) -> tuple[Floats, str]:
    if [entry.value, entry.relativity, entry.points].count(None) != 2:
        raise ClearsumError("it needs one of value, relativity and points")
    if entry.relativity is not None:
        if metadata.link != "log":
            raise ClearsumError("only a model with a log link has relativities; give a value")
        value, shown = np.log([entry.relativity]), f"a relativity of {entry.relativity:g}"
    elif entry.points is not None:
        if draft.policy.points is None:
            raise ClearsumError("the model has no points; give a value")
        value = np.array([entry.points / draft.policy.points_for_each_unit])
        shown = f"{entry.points} points"
    elif isinstance(entry.value, dict):
        labels = [str(cell_text(each)) for each in metadata.labels]
        given = NameMatcher(list(entry.value)).candidates_for_each(labels)
        if metadata.outputs == 1 or len(entry.value) != len(labels) or not all(given):
            raise ClearsumError(_values_needed(metadata))
        value = np.array([entry.value[found[0]] for found in given])
        shown = ", ".join(
            f"{each:g} for {label}" for each, label in zip(value, labels, strict=True)
        )
    elif entry.value and metadata.outputs > 1:
        raise ClearsumError(_values_needed(metadata))
    else:
        value, shown = np.full(metadata.outputs, entry.value), f"{entry.value:g}"
    if np.abs(value).max() > (largest := LARGEST_VALUES[metadata.link]):
        raise ClearsumError(f"that is beyond ±{largest:g} on the score's scale")
    return value, shown


def _values_needed(metadata: Metadata) -> str:
    if metadata.outputs == 1:
        return "its value must be one number"
    return f"its value must be 0, or a number for each of {', '.join(map(quote, metadata.labels))}"


def _merge(draft: Draft, place: int, entry: changes.Merge) -> tuple[Draft, str, int]:
    feature = draft.features[place]
    if len(slots := find_slots(feature, entry.levels)) < 2:
        raise ClearsumError("its levels are all one")
    for earlier in draft.holds:  # A level brings along those that it was merged with.
        is_merge = earlier.feature == feature.name and earlier.kind == "tied"
        if is_merge and set(slots) & set(earlier.slots):
            slots = tuple(dict.fromkeys((*earlier.slots, *slots)))
    draft, hold = hold_part(draft, place, "tied", slots=slots)
    text = f"merged {hold.feature} {describe_part(hold)}"
    return curves.level_out(draft, place, hold), text, place


def _smooth(draft: Draft, place: int, entry: changes.Smooth) -> tuple[Draft, str, int]:
    feature = draft.features[place]
    hold = Hold(kind="smooth", feature=feature.name, span=find_span(feature, entry))
    if draft.bands:
        raise ClearsumError("the model is banded; smooth its parent, and band that again")
    if (place,) not in draft.tables or feature.axis().ordered < 3:
        raise ClearsumError("it has no curve of its own to smooth")
    text = f"smoothed {feature.name} {describe_part(hold)}, over {entry.over:.0%} of the rows"
    return curves.smooth(draft, place, hold, entry.over).with_hold(place, hold), text, place


def _monotone(draft: Draft, place: int, entry: changes.Monotone) -> tuple[Draft, str, int]:
    feature = draft.features[place]
    direction: Direction = 1 if entry.direction == "increasing" else -1
    if len(draft.formula.intercept) > 1:
        raise ClearsumError("a multiclass model has no one score to be monotone")
    if feature.monotone == -direction:
        raise ClearsumError("the model promises the opposite direction")
    if not isinstance(feature, NumericFeature) and not feature.monotone:
        raise ClearsumError("its levels have no order; train with --order to give them one")
    text = f"made the score {entry.direction} in {feature.name}"
    return curves.make_monotone(draft, place, direction), text, place


def _drop(draft: Draft, entry: changes.Drop) -> tuple[Draft, str]:
    named = find_features(draft, entry.drop)
    dropped = [each for each in draft.tables if set(named) <= set(each)]
    if len(named) == 1 and len(dropped[-1]) > 2:
        whole = quote(draft.name_of(dropped[-1]))
        raise ClearsumError(f"it is a part of the joint lattice {whole}; drop that whole")
    if entry.keep_pairs:
        if named not in dropped or len(named) > 1:
            raise ClearsumError("keep_pairs is for a feature that has a main effect")
        dropped = [named]
    if len(dropped) == len(draft.tables):
        raise ClearsumError("the model would have no component left")
    return curves.drop(draft, dropped), f"dropped {', '.join(map(draft.name_of, dropped))}"
