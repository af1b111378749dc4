"""Answer a prediction request, whichever way it arrived."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clearsum.explanation import Explanation
from clearsum.model import Model

from . import metrics
from .audit.chain import Entry, new_id
from .audit.payload import make_entries
from .catalogue import Catalogue
from .decisions import DecisionLog
from .failures import Failure
from .schemas import PredictRequest


def identify(model: Model) -> dict[str, str]:
    return {"name": model.name, "id": model.id, "link": model.link}


@dataclass(frozen=True)
class Undelivered:
    """A reply that may leave only through `Predictor.deliver`."""

    reply: dict[str, Any]
    entries: list[Entry]


@dataclass(frozen=True)
class Predictor:
    catalogue: Catalogue
    log: DecisionLog | None

    def decide(self, request: PredictRequest, caller: str | None) -> Undelivered:
        model = self.catalogue.find(request.model)
        count = len(request.records)
        if request.references is not None and len(request.references) != count:
            message = f"there are {len(request.references)} references for {count} records"
            raise Failure(HTTPStatus.UNPROCESSABLE_ENTITY, "invalid_request", message)
        explanation = model.explain(request.records)
        ids = [new_id() for _ in range(count)]
        reply = {"model": identify(model), "results": _results(explanation, request, ids)}
        if self.log is None:
            return Undelivered(reply, [])
        references: Sequence[str | int | None] = request.references or [*repeat(None, count)]
        return Undelivered(
            reply, make_entries(model, explanation, request.records, ids, references, caller)
        )

    async def deliver(self, decided: Undelivered) -> dict[str, Any]:
        if self.log is not None:
            await self.log.record(decided.entries)
        reply = decided.reply
        metrics.PREDICTIONS.labels(reply["model"]["name"]).inc(len(reply["results"]))
        return reply


def _results(
    explanation: Explanation, request: PredictRequest, ids: list[uuid.UUID]
) -> list[dict[str, Any]]:
    """Return each `Result` as plain data, which is far cheaper to build than the models."""

    def by_name(names: Sequence[str], numbers: NDArray[Any]) -> list[dict[str, Any]]:
        return [dict(zip(names, _by_row(explanation, row), strict=True)) for row in numbers]

    fields: dict[str, Sequence[Any]] = {"decision_id": list(map(str, ids))}
    if request.references is not None:
        fields["reference"] = request.references
    fields["prediction"] = explanation.prediction.tolist()
    if explanation.probability is not None:
        fields["probability"] = _by_row(explanation, explanation.probability)
    fields["score"] = _by_row(explanation, explanation.score)
    if (points := explanation.points) is not None:
        fields["points"] = points.total.tolist()
    if request.explain:
        fields["intercept"] = _by_row(explanation, np.array([explanation.intercept])) * len(ids)
        fields["contributions"] = by_name(explanation.components, explanation.contributions)
        if points is not None:
            fields["base_points"] = [points.base] * len(ids)
            fields["component_points"] = by_name(explanation.components, points.contributions)
        fields["attributions"] = by_name(explanation.features, explanation.attributions)
    fields["reasons"] = explanation.reasons
    fields["flags"] = explanation.flags
    return [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]


def _by_row(explanation: Explanation, numbers: NDArray[Any]) -> list[Any]:
    """List an array along its first axis; a second axis becomes an object keyed by label."""
    rows: list[Any] = numbers.tolist()
    if numbers.ndim == 1:
        return rows
    labels = [str(label) for label in explanation.labels]
    return [dict(zip(labels, row, strict=True)) for row in rows]
