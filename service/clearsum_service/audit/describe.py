"""Turn a row of the log back into a decision, with the names from its model."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from clearsum.arrays import Floats
from clearsum.format.model_file import ModelFile
from clearsum.scoring.encoding import FLAG_KINDS
from clearsum.scoring.offset import total_offset

from ..decision import Column, as_results, interpret
from .chain import LogRow
from .outcomes.records import histories
from .payload import FLOAT, REASON_FIELDS, Details, Software, unpack
from .reader import EPOCH, MICROSECOND, LogReader
from .stores.database import LogError


def describe_all(
    reader: LogReader, rows: Sequence[LogRow], model_file: Callable[[str], ModelFile]
) -> Iterator[dict[str, Any]]:
    """Yield each decision, with its outcome and that outcome's history if it ever had one."""
    found = histories(reader, [row.id for row in rows if row.payload is not None])
    for row in rows:
        decision = _describe(row, model_file)
        if history := found.get(row.id):
            decision["outcome"] = history[-1].value
            decision["outcome_history"] = [
                {"outcome": each.value, "time": _as_text(each.time), "caller": each.caller}
                for each in history
            ]
        yield decision


def checked_payload(row: LogRow) -> bytes:
    if row.payload is None or row.is_edited:
        decision = uuid.UUID(bytes=row.id)
        raise LogError(f"the decision {decision} was edited; run clearsum audit verify")
    return row.payload


def _as_text(time: int) -> str:
    return (EPOCH + time * MICROSECOND).isoformat(timespec="microseconds").replace("+00:00", "Z")


def _describe(row: LogRow, model_file: Callable[[str], ModelFile]) -> dict[str, Any]:
    heading = {"decision_id": str(uuid.UUID(bytes=row.id)), "time": _as_text(row.time)}
    if row.payload is None:
        return {**heading, "model": {"id": row.model}, "purged": True}

    details, raw = unpack(checked_payload(row))
    file = model_file(row.model)
    metadata = file.metadata
    inputs, columns = logged_columns(file, [details], [raw])
    interpreted = interpret(metadata, inputs[0])
    components = [component.name for component in metadata.components]
    (result,) = as_results(columns, metadata.labels, components)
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


def logged_columns(
    file: ModelFile, details: Sequence[Details], raw: Sequence[bytes]
) -> tuple[Floats, dict[str, Column | None]]:
    """Return some decisions' inputs as interpreted, and the fields of `Result` that are logged."""
    metadata, count = file.metadata, len(details)
    numbers = np.frombuffer(b"".join(raw), FLOAT).reshape(count, -1)
    input_count = len(metadata.features) + len(metadata.offsets)
    inputs = numbers[:, :input_count].copy()
    classes = [metadata.outputs] if metadata.outputs > 1 else []
    score_then_contributions = numbers[:, input_count:].reshape(count, -1, *classes)

    def flags(kinds: list[int]) -> list[dict[str, str]]:
        pairs = zip(metadata.features, kinds, strict=True)
        return [{"feature": each.name, "kind": FLAG_KINDS[kind]} for each, kind in pairs if kind]

    def column(values: list[Any]) -> Column | None:
        return None if values[0] is None else np.array(values)

    return inputs, {
        "flags": [flags(each.flags) for each in details],
        "prediction": column([each.prediction for each in details]),
        "probability": column([each.probability for each in details]),
        "points": column([each.points for each in details]),
        "offset": total_offset(metadata.offsets, inputs),
        "score": score_then_contributions[:, 0],
        "intercept": np.full((count, *classes), file.formula.intercept.reshape(classes)),
        "contributions": score_then_contributions[:, 1:],
        "reasons": [
            [dict(zip(REASON_FIELDS, reason, strict=True)) for reason in each.reasons]
            for each in details
        ],
    }
