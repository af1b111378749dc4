"""Put values and the slots of an axis into the terms of the user's own data."""

import math
from typing import Literal, NamedTuple

from clearsum.core.features import UNSEEN_CODE, CategoricalFeature, Feature

SlotKind = Literal["knot", "special", "level", "rare", "unseen", "missing"]


class Slot(NamedTuple):
    kind: SlotKind
    value: float | str | None = None


def slots_of(feature: Feature, order: int) -> list[Slot]:
    """Return the feature's slots in a component of `order` features."""
    if isinstance(feature, CategoricalFeature):
        axis = feature.axis(order)
        own = [Slot("level", level) for level in feature.levels[: axis.own]]
        return [*own, *[Slot("rare")] * (axis.codes > axis.own), Slot("unseen"), Slot("missing")]
    knots = [Slot("knot", knot) for knot in feature.axis(order).knots]
    return [*knots, *(Slot("special", code) for code in feature.special), Slot("missing")]


def slot_label(kind: SlotKind) -> str:
    """Name a slot that has no value of its own."""
    return f"({kind})"


def encode_value(feature: Feature, value: float | str | None) -> float:
    """Undo `decode_value`."""
    if value is None:
        return math.nan
    if not isinstance(feature, CategoricalFeature):
        return float(value)
    unnamed = len(feature.levels) if value == slot_label("rare") else UNSEEN_CODE
    return feature.codes.get(str(value), unnamed)


def decode_value(feature: Feature, value: float) -> float | str | None:
    """Undo the encoding, as far as it can be undone."""
    if math.isnan(value):
        return None
    if not isinstance(feature, CategoricalFeature):
        return value
    if value == UNSEEN_CODE:
        return slot_label("unseen")
    return feature.levels[int(value)] if value < len(feature.levels) else slot_label("rare")
