"""Answer a prediction request, whichever way it arrived."""

import uuid
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

import numpy as np

from clearsum.arrays import Floats
from clearsum.explanation import Explanation
from clearsum.model import Model

from . import metrics
from .catalogue import Catalogue
from .failures import Failure
from .schemas import PredictRequest


def identify(model: Model) -> dict[str, str]:
    return {"name": model.name, "id": model.id, "link": model.link}


def predict(catalogue: Catalogue, request: PredictRequest) -> dict[str, Any]:
    """Return a `PredictReply` as plain data, which is far cheaper to build than the models."""
    model = catalogue.find(request.model)
    count = len(request.records)
    if request.references is not None and len(request.references) != count:
        message = f"there are {len(request.references)} references for {count} records"
        raise Failure(HTTPStatus.UNPROCESSABLE_ENTITY, "invalid_request", message)
    explanation = model.explain(request.records)

    fields: dict[str, Sequence[Any]] = {"decision_id": [str(uuid.uuid4()) for _ in range(count)]}
    if request.references is not None:
        fields["reference"] = request.references
    fields["prediction"] = explanation.prediction.tolist()
    if explanation.probability is not None:
        fields["probability"] = _by_row(explanation, explanation.probability)
    fields["score"] = _by_row(explanation, explanation.score)
    if request.explain:
        fields["intercept"] = _by_row(explanation, np.array([explanation.intercept])) * count
        fields["contributions"] = [
            dict(zip(explanation.components, _by_row(explanation, row), strict=True))
            for row in explanation.contributions
        ]
    fields["flags"] = explanation.flags

    metrics.PREDICTIONS.labels(model.name).inc(count)
    results = [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]
    return {"model": identify(model), "results": results}


def _by_row(explanation: Explanation, numbers: Floats) -> list[Any]:
    """List an array along its first axis; a second axis becomes an object keyed by label."""
    rows: list[Any] = numbers.tolist()
    if numbers.ndim == 1:
        return rows
    labels = [str(label) for label in explanation.labels]
    return [dict(zip(labels, row, strict=True)) for row in rows]
