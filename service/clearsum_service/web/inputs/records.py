"""What a model takes as a record: its JSON Schema, and an example."""

from typing import Any

import numpy as np

from clearsum.core.features import CategoricalFeature, Feature
from clearsum.model import Model


def example_record(model: Model) -> dict[str, Any]:
    """Return each feature's median or commonest level."""
    metadata = model.metadata
    record = {each.name: _typical(each, metadata.shares[each.name]) for each in metadata.features}
    return record | {each.name: int(each.kind == "exposure") for each in metadata.offsets}


def _typical(feature: Feature, shares: tuple[float, ...]) -> Any:
    if isinstance(feature, CategoricalFeature):
        return feature.levels[np.argmax(shares[: len(feature.levels)])] if feature.levels else None
    below = np.cumsum(shares[: len(feature.knots)])
    median = feature.knots[np.searchsorted(below, below[-1] / 2)]
    if abs(median) <= np.finfo(float).tiny:  # A band's edge at 0 has a knot just below it.
        median = 0
    return bool(median) if feature.kind == "boolean" else float(f"{median:.6g}")


def record_schema(model: Model) -> dict[str, Any]:
    metadata = model.metadata
    takes_unseen = metadata.unseen != "refuse"
    fields = {each.name: _feature_schema(each, takes_unseen) for each in metadata.features}
    for offset in metadata.offsets:
        bounds: dict[str, dict[str, float]] = {
            "exposure": {"exclusiveMinimum": 0, "maximum": offset.largest},
            "offset": {"minimum": -offset.largest, "maximum": offset.largest},
        }
        fields[offset.name] = {"type": "number", "description": offset.kind, **bounds[offset.kind]}
    return {
        "type": "object",
        "description": "null is missing. Other fields are ignored.",
        "properties": fields,
        "required": list(fields),
    }


def _feature_schema(feature: Feature, takes_unseen: bool) -> dict[str, Any]:
    choices: list[dict[str, Any]]
    if isinstance(feature, CategoricalFeature):
        choices = [{"enum": [*feature.levels, *feature.rare]}]
        choices += [{"type": ["string", "number", "boolean"]}] * takes_unseen
        text = f"Any other level is {'flagged as unseen' if takes_unseen else 'refused'}"
    elif feature.kind == "boolean":
        choices = [{"type": ["boolean", "number"]}, {"enum": ["true", "false", "1", "0"]}]
        text = "true or false"
    else:
        choices = [{"type": "number"}]
        text = f"Trained from {feature.knots[0]:g} to {feature.knots[-1]:g}, and held there beyond"
    if feature.special:
        text += f". Special codes: {', '.join(map(str, feature.special))}"
    choices += [{"type": "null"}] * (takes_unseen or feature.missing_seen)
    return {"anyOf": choices, "description": text}
