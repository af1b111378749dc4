"""Spell a stored decision out, with the names from its model."""

import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from clearsum.core.slots import decode_value
from clearsum.format.model_file import ModelFile
from clearsum.scoring.encoding import FLAG_KINDS

from .chain import LogRow, digest_of
from .payload import FLOAT, Software, unpack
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
    metadata, numbers = file.metadata, np.frombuffer(raw, FLOAT)
    names = [feature.name for feature in metadata.features]
    inputs = [*names, metadata.offset.name] if metadata.offset else names
    interpreted = numbers[: len(inputs)].tolist()
    interpreted[: len(names)] = map(decode_value, metadata.features, interpreted)
    score, *contributions = numbers[len(inputs) :].reshape(-1, metadata.outputs).tolist()

    def by_class(outputs: list[float]) -> Any:
        return (
            outputs[0]
            if len(outputs) == 1
            else dict(zip(map(str, metadata.labels), outputs, strict=True))
        )

    optional = {
        "probability": by_class(details.probability)
        if metadata.outputs > 1
        else details.probability,
        "points": details.points,
        "offset": metadata.offset and metadata.offset.on_score_scale(numbers[[len(names)]]).item(),
    }
    return {
        **heading,
        "caller": details.caller,
        "reference": details.reference,
        "model": {"name": details.model_name, "id": row.model, "link": metadata.link},
        "software": Software(*details.software)._asdict(),
        "received": {
            details.spellings.get(name, name): cell
            for name, cell in zip(inputs, details.received, strict=True)
        },
        "interpreted": dict(zip(inputs, interpreted, strict=True)),
        "flags": [
            {"feature": name, "kind": FLAG_KINDS[kind]}
            for name, kind in zip(names, details.flags, strict=True)
            if kind
        ],
        "prediction": details.prediction,
        **{key: value for key, value in optional.items() if value is not None},
        "score": by_class(score),
        "intercept": by_class(file.formula.intercept.tolist()),
        "contributions": {
            component.name: by_class(each)
            for component, each in zip(metadata.components, contributions, strict=True)
        },
        "reasons": [
            dict(zip(("feature", "text", "impact"), each, strict=True)) for each in details.reasons
        ],
    }
