"""A decision's payload: the salt, the length of some JSON, that JSON, and then float64 numbers.

Names of features and components are in the model file, so the payload goes by position.
"""

import struct
from collections.abc import Sequence
from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from pydantic_core import from_json, to_json

from clearsum.arrays import Floats
from clearsum.explanation import Explanation
from clearsum.model import Model
from clearsum.version import VERSION

from ..decision import ScoredBatch
from .chain import SALT_BYTES, Entry, reference_key, salted

_LENGTH = struct.Struct("<I")
FLOAT = np.dtype("<f8")
# A reason is stored as a list of these.
REASON_FIELDS = ("feature", "text", "impact")
_reason_values = itemgetter(*REASON_FIELDS)


class Software(NamedTuple):
    clearsum: str
    onnxruntime: str
    provider: str


class Details(NamedTuple):
    """The JSON, as a list. `received` and `flags` go by feature; the offsets are received last.

    `field_names` maps a feature to the field that the caller sent, where the two differ.
    """

    caller: str | None
    reference: str | int | None
    model_name: str
    software: Sequence[str]
    received: list[Any]
    field_names: dict[str, str]
    flags: list[int]
    prediction: Any
    probability: Any
    reasons: list[Sequence[Any]]
    points: int | None


@cache
def software(provider: str) -> Software:
    return Software(VERSION, onnxruntime.__version__, provider)


def numbers_of(explanation: Explanation) -> Floats:
    """Return, for each row: the inputs as interpreted, the score, and the contributions."""
    columns = (explanation.inputs, explanation.score, explanation.contributions)
    return np.hstack([each.reshape(len(explanation), -1) for each in columns], dtype=FLOAT)


def answers_of(explanation: Explanation, row: int) -> dict[str, Any]:
    """Return the fields of `Details` that hold what one row's caller is told."""
    probability, points = explanation.probability, explanation.points
    return {
        "flags": explanation.flag_kinds[row],
        "prediction": explanation.prediction[row].item(),
        "probability": None if probability is None else probability[row].tolist(),
        "reasons": list(map(_reason_values, explanation.reasons[row])),
        "points": None if points is None else int(points.total[row]),
    }


def make_entries(model: Model, batch: ScoredBatch) -> list[Entry]:
    explanation, ids, cases = batch.explanation, batch.ids, batch.cases
    names, numbers = model.encoder.names, numbers_of(explanation)
    bodies, used = [], software(model.session.provider)
    for row, case in enumerate(cases):
        renamed = {}
        if case.fields is not names:
            pairs = zip(names, case.fields, strict=True)
            renamed = {name: str(field) for name, field in pairs if name != field}
        details = Details(
            caller=case.caller,
            reference=case.reference,
            model_name=model.name,
            software=used,
            received=case.received,
            field_names=renamed,
            **answers_of(explanation, row),
        )
        text = to_json(details)
        bodies.append(_LENGTH.pack(len(text)) + text + numbers[row].tobytes())
    return [
        Entry(own.bytes, model.id, reference_key(case.reference), payload)
        for own, case, payload in zip(ids, cases, salted(bodies), strict=True)
    ]


def model_name_mark(name: str) -> bytes:
    """Return bytes that the payload of every decision by a model of this name holds."""
    return b",%b,[" % to_json(name)


def unpack(payload: bytes) -> tuple[Details, bytes]:
    """Raises ValueError for bytes that are not a payload."""
    start = SALT_BYTES + _LENGTH.size
    try:
        end = start + _LENGTH.unpack_from(payload, SALT_BYTES)[0]
        return Details(*from_json(payload[start:end])), payload[end:]
    except (struct.error, TypeError) as error:
        raise ValueError("the payload is damaged") from error
