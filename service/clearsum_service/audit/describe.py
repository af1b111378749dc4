"""Turn a row of the log back into a decision, with the names from its model."""

import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from clearsum.arrays import Floats
from clearsum.format.model_file import ModelFile
from clearsum.scoring.encoding import FLAG_KINDS

from ..decision import Column, as_results, interpret
from .chain import LogRow, digest_of
from .payload import FLOAT, REASON_FIELDS, Details, Software, unpack
from .reader import EPOCH, MICROSECOND
from .stores.database import LogError


def describe(row: LogRow, model_file: Callable[[str], ModelFile]) -> dict[str, Any]:
    moment = (EPOCH + row.time * MICROSECOND).isoformat(timespec="microseconds")
    heading = {
        "decision_id": str(uuid.UUID(bytes=row.id)),
        "time": moment.replace("+00:00", "Z"),
    }
    if row.payload is None:
        return {**heading, "model": {"id": row.model}, "purged": True}
    if not isinstance(row.payload, bytes) or digest_of(row.payload) != row.digest:
        raise LogError(
            f"the decision {heading['decision_id']} was edited; run clearsum audit verify"
        )

    details, raw = unpack(row.payload)
    file = model_file(row.model)
    metadata = file.metadata
    input_count = len(metadata.features) + bool(metadata.offset)
    numbers = np.frombuffer(raw, FLOAT)
    inputs, outputs = numbers[:input_count], numbers[input_count:]
    interpreted = interpret(metadata, inputs)
    components = [component.name for component in metadata.components]
    (result,) = as_results(_columns(file, details, inputs, outputs), metadata.labels, components)
    return {
        **heading,
        "caller": details.caller,
        "reference": details.reference,
        "model": {
            "name": details.model_name,
            "id": row.model,
            "link": metadata.link,
            "reasons_for": metadata.reasons_for,
        },
        "software": Software(*details.software)._asdict(),
        "received": {
            details.field_names.get(name, name): cell
            for name, cell in zip(interpreted, details.received, strict=True)
        },
        "interpreted": interpreted,
        **result,
    }


def _columns(
    file: ModelFile, details: Details, inputs: Floats, outputs: Floats
) -> dict[str, Column | None]:
    """Return the fields of `Result` that the log keeps, each as a column of one decision."""
    metadata = file.metadata
    classes = [metadata.outputs] if metadata.outputs > 1 else []
    score_then_contributions = outputs.reshape(1, -1, *classes)
    flags = [
        {"feature": feature.name, "kind": FLAG_KINDS[kind]}
        for feature, kind in zip(metadata.features, details.flags, strict=True)
        if kind
    ]
    return {
        "flags": [flags],
        "prediction": [details.prediction],
        "probability": None if details.probability is None else np.array([details.probability]),
        "points": None if details.points is None else [details.points],
        "offset": metadata.offset.on_score_scale(inputs[-1:]) if metadata.offset else None,
        "score": score_then_contributions[:, 0],
        "intercept": file.formula.intercept.reshape(1, *classes),
        "contributions": score_then_contributions[:, 1:],
        "reasons": [[dict(zip(REASON_FIELDS, each, strict=True)) for each in details.reasons]],
    }
