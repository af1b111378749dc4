"""What differs between two models, from their files alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from clearsum.arrays import Floats
from clearsum.cells.levels import LevelMatcher, read_level
from clearsum.cells.text import NameMatcher, loose_name
from clearsum.core.centring import centre
from clearsum.core.features import UNSEEN_CODE, CategoricalFeature, Feature, NumericFeature
from clearsum.core.formula import coarse_shares, read_along, spread_rows
from clearsum.core.slots import Slot, SlotKind, slots_of
from clearsum.errors import ClearsumError, quote
from clearsum.format.metadata import ComponentInfo, Metadata
from clearsum.model import Model
from clearsum.scoring.encoding import Encoder

# Centring a table again leaves differences of about this size, against the size of its values.
ROUNDING = 1e-9
# Centring sets a slot with no share to the average. This much share keeps its value.
TRACE = 1e-100


@dataclass(frozen=True)
class Alignment:
    """Puts the old model's outputs in the new one's terms, where their labels differ in order.

    `classes` has each new label's place among the old labels.
    """

    classes: list[int]

    @property
    def is_reversed(self) -> bool:
        """Whether two binary models have opposite positive classes."""
        return self.classes == [1, 0]

    def outputs(self, old: Floats) -> Floats:
        """`old` has the outputs as its last axis."""
        if len(self.classes) > 2:
            return old[..., self.classes]
        return -old if self.is_reversed else old


def align(old: Metadata, new: Metadata) -> Alignment:
    """Refuse two models that do not answer the same question."""

    def refuse(what: str, before: object, after: object) -> ClearsumError:
        return ClearsumError(
            f"the models have different {what}, {before} and {after}, so they cannot be compared"
        )

    if loose_name(old.target) != loose_name(new.target):
        raise refuse("targets", quote(old.target), quote(new.target))
    if old.link != new.link or (old.task == "quantile") != (new.task == "quantile"):
        raise refuse("tasks", old.task, new.task)
    if new.task == "quantile" and old.task_parameter != new.task_parameter:
        raise refuse("quantiles", old.task_parameter, new.task_parameter)
    before, after = ([read_level(label) or "" for label in each.labels] for each in (old, new))
    found = NameMatcher(before).candidates_for_each(after)
    if len(before) != len(after) or not all(found):
        raise refuse("classes", quote(sorted(before)), quote(sorted(after)))
    return Alignment([before.index(each[0]) for each in found])


@dataclass(frozen=True)
class Change:
    """How far a component of both models has moved, apart from any shift of its whole table.

    `mean` is over the new model's training rows. Both sizes are None if a feature is a number in
    one model and a category in the other.
    """

    component: str
    mean: float | None
    largest: float | None


@dataclass(frozen=True)
class CurvePoint:
    """Both main effects at a slot of either one. Each is a list, with a value for each output.

    `share` is the new model's training weight there.
    """

    kind: SlotKind
    value: float | str | None
    share: float
    old: list[float]
    new: list[float]


@dataclass(frozen=True)
class Differences:
    """Components are listed from the most important, or from the most changed.

    `policy` has the old and new value of each setting that differs. `steps` is what was done to the
    old model to make the new one, or None if the new one was not made from it.
    """

    added: list[str]
    removed: list[str]
    changed: list[Change]
    unchanged: list[str]
    features_added: list[str]
    features_removed: list[str]
    intercept_change: list[float]
    policy: dict[str, dict[str, Any]]
    steps: list[dict[str, Any]] | None
    curves: dict[str, list[CurvePoint]]


def differences(old: Model, new: Model, alignment: Alignment) -> Differences:
    spelling = new_spellings(old, new)
    before = {frozenset(map(spelling.__getitem__, each.features)): each for each in _ranked(old)}
    after = {frozenset(each.features): each for each in _ranked(new)}
    centred = centre(old.file.formula, shares_like_new(old, new))
    tables = dict(zip((each.name for each in old.metadata.components), centred.tables, strict=True))
    changed, unchanged, curves = [], [], {}
    for key in (key for key in after if key in before):
        name, table = after[key].name, tables[before[key].name]
        both = _overlay(old, new, before[key], after[key], table)
        if both is None:
            changed.append(Change(name, None, None))
            continue
        grids, was, now = both
        was = alignment.outputs(was)
        if len(grids) == 1:
            curves[name] = grids[0].points(was, now)
        shares = reduce(np.multiply.outer, [each.shares for each in grids])
        move = now - was
        move = np.abs(move - np.tensordot(shares, move, shares.ndim))
        if move.max() <= ROUNDING * np.abs(now).max():
            unchanged.append(name)
        else:
            mean = np.tensordot(shares, move, shares.ndim).mean()
            changed.append(Change(name, float(mean), float(move.max())))
    parents = [step.parent for step in new.metadata.history]
    steps = new.metadata.history[parents.index(old.id) :] if old.id in parents else None
    policies = [each.metadata.policy.model_dump(mode="json") for each in (old, new)]
    return Differences(
        added=[each.name for key, each in after.items() if key not in before],
        removed=[each.name for key, each in before.items() if key not in after],
        changed=sorted(changed, key=lambda each: -np.inf if each.mean is None else -each.mean),
        unchanged=unchanged,
        features_added=[name for name in new.features if name not in spelling.values()],
        features_removed=[name for name in old.features if spelling[name] not in new.features],
        intercept_change=(
            new.file.formula.intercept - alignment.outputs(centred.intercept)
        ).tolist(),
        policy={
            key: {"old": was, "new": policies[1][key]}
            for key, was in policies[0].items()
            if was != policies[1][key]
        },
        steps=None if steps is None else [each.model_dump(mode="json") for each in steps],
        curves=curves,
    )


def shares_like_new(old: Model, new: Model) -> list[Floats]:
    """Return the new model's training shares on the slots of the old model's features.

    Each model is centred on its own rows. Unless the old one is centred again on these, a curve
    that both have would seem to have moved, and the intercept to have moved back.
    """
    spelling, result = new_spellings(old, new), []
    for feature in old.metadata.features:
        shares, name = np.array(old.metadata.shares[feature.name]), spelling[feature.name]
        if name in new.features and type(other := _feature(new, name)) is type(feature):
            values = _reaching(feature, 1, slots_of(other, 1))[:, None]
            weights = np.array(new.metadata.shares[name])[:, None]
            shares = spread_rows([feature.axis()], values, weights)[:, 0] + TRACE * (shares > 0)
        result.append(shares)
    return result


def new_spellings(old: Model, new: Model) -> dict[str, str]:
    """Return each old feature's name in the new model, which may differ as Age does from age."""
    found = NameMatcher(list(new.features)).candidates_for_each(old.features)
    pairs = zip(old.features, found, strict=True)
    return {name: own[0] if len(own) == 1 else name for name, own in pairs}


def _ranked(model: Model) -> list[ComponentInfo]:
    return sorted(model.metadata.components, key=lambda each: -each.importance)


@dataclass(frozen=True)
class _Grid:
    """The slots of a feature in either model, and a value that reaches each one in each model."""

    slots: list[Slot]
    old: Floats
    new: Floats
    shares: Floats

    def points(self, old: Floats, new: Floats) -> list[CurvePoint]:
        rows = zip(self.slots, self.shares.tolist(), old.tolist(), new.tolist(), strict=True)
        return [CurvePoint(*slot, *figures) for slot, *figures in rows]


def _overlay(
    old: Model, new: Model, before: ComponentInfo, after: ComponentInfo, old_table: Floats
) -> tuple[list[_Grid], Floats, Floats] | None:
    """Read a component of both models on one grid, whose axes are in the new one's order."""
    old_names = [NameMatcher(list(before.features)).candidates(each)[0] for each in after.features]
    pairs = [
        (_feature(old, was), _feature(new, now))
        for was, now in zip(old_names, after.features, strict=True)
    ]
    if any(type(was) is not type(now) for was, now in pairs):
        return None
    order = len(pairs)
    grids = [_grid(was, now, order, new.metadata.shares[now.name]) for was, now in pairs]
    was = old_table.transpose(*map(before.features.index, old_names), order)
    now = new.file.formula.tables[new.metadata.components.index(after)]
    for along, ((old_feature, new_feature), grid) in enumerate(zip(pairs, grids, strict=True)):
        was = read_along(was, along, old_feature.axis(order), grid.old)
        now = read_along(now, along, new_feature.axis(order), grid.new)
    return grids, was, now


def _feature(model: Model, name: str) -> Feature:
    return model.metadata.features[model.features.index(name)]


def _grid(old: Feature, new: Feature, order: int, fine_shares: Sequence[float]) -> _Grid:
    own, shares = slots_of(new, order), coarse_shares(new, order, np.array(fine_shares))
    others = slots_of(old, order)
    if isinstance(new, CategoricalFeature):  # A level that is only spelled otherwise is not new.
        matcher = LevelMatcher(new.levels)
        others = [
            Slot(kind, value and (matcher.find(str(value)) or value)) for kind, value in others
        ]
    slots = list(dict.fromkeys([*own, *others]))
    if isinstance(new, NumericFeature):
        slots.sort(key=lambda each: (each.kind == "missing", each.kind != "knot", each.value or 0))
    weights = dict(zip(own, shares, strict=True))
    return _Grid(
        slots,
        _reaching(old, order, slots),
        _reaching(new, order, slots),
        np.array([weights.get(each, 0) for each in slots]),
    )


def _reaching(feature: Feature, order: int, slots: list[Slot]) -> Floats:
    """Return the value that the model would get for a row of each slot."""
    if isinstance(feature, NumericFeature):
        return np.array([each.value for each in slots], np.float64)
    values = Encoder([feature]).encode_cells([[each.value] for each in slots])[:, 0]
    kinds = np.array([each.kind for each in slots])
    values[kinds == "unseen"] = UNSEEN_CODE
    axis = feature.axis(order)
    values[kinds == "rare"] = axis.own if axis.codes > axis.own else UNSEEN_CODE
    return values
