"""A banded model as the rows of a scorecard or a tariff."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from clearsum.arrays import Floats
from clearsum.core.features import CategoricalFeature, Feature, NumericFeature
from clearsum.core.formula import JOINER
from clearsum.core.policy import code_name
from clearsum.core.slots import Slot, slot_label, slots_of
from clearsum.format.card import BandData, by_band
from clearsum.format.metadata import Metadata
from clearsum.format.model_file import ModelFile
from clearsum.format.printed import printed_formula

BASE = "(base)"
LEVELS_NAMED = 12


@dataclass(frozen=True)
class Band:
    """The numbers from `low` to just below `high`, if it has any, and the other `values` listed.

    Among those, None is missing. A limit of None is no limit.
    """

    words: str
    has_numbers: bool
    low: float | None
    high: float | None
    values: list[float | str | None]
    has_unseen: bool

    def rule(self, suffix: str) -> dict[str, Any]:
        """Return the columns from which a program can tell which rows are in the band."""
        low, high = (
            (-np.inf if self.low is None else self.low),
            (np.inf if self.high is None else self.high),
        )
        return {
            f"from{suffix}": low if self.has_numbers else None,
            f"below{suffix}": high if self.has_numbers else None,
            f"values{suffix}": json.dumps(self.values, ensure_ascii=False) if self.values else None,
            f"unseen{suffix}": self.has_unseen or None,
        }


def bands_of(metadata: Metadata, feature: Feature, order: int) -> list[Band]:
    assert metadata.card
    numbers, slots = metadata.card.bands[feature.name].of(order), slots_of(feature, order)
    wording = metadata.policy.code_wording.get(feature.name, {})
    return [
        _band(
            feature,
            order,
            [(at, slots[at]) for at in np.flatnonzero(numbers == each).tolist()],
            wording,
        )
        for each in range(numbers.max() + 1)
    ]


def card_rows(file: ModelFile) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Yield each row as what people read, and what programs read."""
    metadata, printed = file.metadata, printed_formula(file)
    assert metadata.card
    whole = next(iter(metadata.card.data.values()), None)
    totals = whole and _figures(metadata, whole, slice(None))
    base = _effect(metadata, printed.intercept, is_base=True)
    name = (
        "base points" if "points" in base else "base rate" if "relativity" in base else "intercept"
    )
    yield {"component": BASE, "band": name, **(totals or {}), **base}, {}
    for place in np.argsort([-each.importance for each in metadata.components], kind="stable"):
        info, component = metadata.components[place], printed.components[place]
        features = [printed.features[each] for each in component]
        table = by_band(
            printed.tables[place], [metadata.card.bands[each] for each in info.features]
        )
        cells = product(*(bands_of(metadata, each, len(features)) for each in features))
        data = metadata.card.data.get(info.name)
        for cell, (bands, values) in enumerate(
            zip(cells, table.reshape(-1, metadata.outputs), strict=True)
        ):
            figures = _figures(metadata, data, slice(cell, cell + 1)) if data else {}
            rules: dict[str, Any] = {}
            for number, (feature, band) in enumerate(zip(features, bands, strict=True), start=1):
                rules |= {f"feature_{number}": feature.name, **band.rule(f"_{number}")}
            names = {"component": info.name, "band": JOINER.join(each.words for each in bands)}
            yield names | figures | _effect(metadata, values), rules


def _figures(metadata: Metadata, data: BandData, cells: slice) -> dict[str, Any]:
    weight = sum(data.weight[cells])
    figures: dict[str, Any] = {"rows": sum(data.rows[cells])}
    if any(each.kind == "exposure" for each in metadata.offsets):
        figures["exposure"] = weight
    figures["share"] = weight / sum(data.weight)
    if data.outcome is not None:
        name = "outcome_rate" if metadata.labels or "exposure" in figures else "mean_outcome"
        figures[name] = sum(data.outcome[cells]) / weight if weight else None
    return figures


def _effect(metadata: Metadata, values: Floats, is_base: bool = False) -> dict[str, Any]:
    policy = metadata.policy
    if policy.points:
        points = policy.running_points(values) if is_base else values * policy.points_for_each_unit
        return {"points": round(float(points[0]))}
    if metadata.link == "log":
        return {"relativity": float(np.exp(values[0]))}
    if metadata.outputs == 1:
        return {"contribution": float(values[0])}
    return {
        f"contribution:{label}": float(each)
        for label, each in zip(metadata.labels, values, strict=True)
    }


def _band(
    feature: Feature, order: int, slots: list[tuple[int, Slot]], wording: dict[str, str]
) -> Band:
    knots = [place for place, slot in slots if slot.kind == "knot"]
    words, low, high = [], None, None
    if knots and isinstance(feature, NumericFeature):
        every = feature.axis(order).knots
        low = every[knots[0]] if knots[0] else None
        high = every[knots[-1] + 1] if knots[-1] + 1 < len(every) else None
        words.append(_range_in_words(feature, low, high))

    values: list[float | str | None] = []
    for _, slot in slots:
        if slot.kind == "rare" and isinstance(feature, CategoricalFeature):
            values += feature.rare
        elif slot.kind in ("level", "special", "missing"):
            values.append(slot.value)
    names = [_value_in_words(feature, each, wording) for each in values]
    more = f" and {len(names) - LEVELS_NAMED:,} more" if len(names) > LEVELS_NAMED else ""
    words += [", ".join(names[:LEVELS_NAMED]) + more] if names else []
    has_unseen = any(slot.kind == "unseen" for _, slot in slots)
    words += [slot_label("unseen")] * has_unseen
    return Band(" or ".join(words), bool(knots), low, high, values, has_unseen)


def _value_in_words(feature: Feature, value: float | str | None, wording: dict[str, str]) -> str:
    if isinstance(value, str):
        return value
    key = "missing" if value is None else code_name(value)
    name = slot_label("missing") if value is None else f"code {key}"
    return f"{name}: {wording[key]}" if key in wording else name


def _range_in_words(feature: NumericFeature, low: float | None, high: float | None) -> str:
    """An edit's range includes its end, and so has an edge just above a round number."""

    def shortest(edge: float) -> tuple[str, bool]:
        below = max(each for each in feature.knots if each < edge)
        is_shorter = len(code_name(below)) < len(code_name(edge))
        return code_name(below if is_shorter else edge), is_shorter

    if feature.kind == "boolean" and (low, high) in ((None, 1), (1, None)):
        return "true" if low else "false"
    words = []
    if low is not None:
        number, is_excluded = shortest(low)
        words.append(f"{'over' if is_excluded else 'from'} {number}")
    if high is not None:
        number, is_included = shortest(high)
        words.append(f"{'up to' if is_included else 'to under' if words else 'under'} {number}")
    return " ".join(words) or "any number"
