"""Spell decisions as `schemas.Result` describes them, in plain data, which is far cheaper."""

import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clearsum.explanation import Explanation
from clearsum.model import Model


class Case(NamedTuple):
    """A record as it arrived: the cell for each of the model's inputs, and its field's name."""

    caller: str | None
    reference: str | int | None
    received: list[Any]
    fields: Sequence[object]


def identify(model: Model) -> dict[str, str]:
    return {"name": model.name, "id": model.id, "link": model.link}


def spell_results(
    explanation: Explanation, ids: Sequence[uuid.UUID], cases: Sequence[Case], explain: bool
) -> list[dict[str, Any]]:
    labels = [str(label) for label in explanation.labels]

    def by_row(numbers: NDArray[Any]) -> list[Any]:
        """A second axis becomes an object keyed by label."""
        rows: list[Any] = numbers.tolist()
        return rows if numbers.ndim == 1 else [dict(zip(labels, row, strict=True)) for row in rows]

    def by_name(names: Sequence[str], numbers: NDArray[Any]) -> list[dict[str, Any]]:
        rows = numbers.tolist() if numbers.ndim == 2 else map(by_row, numbers)
        return [dict(zip(names, row, strict=True)) for row in rows]

    fields: dict[str, Sequence[Any]] = {
        "decision_id": list(map(str, ids)),
        "reference": [case.reference for case in cases],
        "prediction": explanation.prediction.tolist(),
    }
    if explanation.probability is not None:
        fields["probability"] = by_row(explanation.probability)
    fields["score"] = by_row(explanation.score)
    if explanation.offset is not None:
        fields["offset"] = explanation.offset.tolist()
    if (points := explanation.points) is not None:
        fields["points"] = points.total.tolist()
    if explain:
        fields["intercept"] = by_row(np.array([explanation.intercept])) * len(ids)
        fields["contributions"] = by_name(explanation.components, explanation.contributions)
        if points is not None:
            fields["base_points"] = [points.base] * len(ids)
            fields["component_points"] = by_name(explanation.components, points.contributions)
        fields["attributions"] = by_name(explanation.features, explanation.attributions)
    fields["reasons"] = explanation.reasons
    fields["flags"] = explanation.flags

    results = [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]
    for result in results:
        if result["reference"] is None:
            del result["reference"]
    return results
