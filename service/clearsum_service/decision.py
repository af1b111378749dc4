"""What a decision is. Replies, tensors, the log and the pages all take their fields from here.

`Result` declares the fields. `ScoredBatch.column` gives one of them for many decisions at once, and
`as_results` turns columns into one object for each decision. To add a field to the reply, declare
it in `Result`, and give `Explanation` an attribute of that name or `column` a case for it.
"""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from clearsum.arrays import Floats
from clearsum.core.slots import decode_value
from clearsum.core.tasks import Label
from clearsum.explanation import Explanation
from clearsum.format.metadata import Metadata

# For a multiclass model, each number is an object keyed by label.
Number = float | dict[str, float]
# One field of many decisions. An array's axes are the decisions, then the components or features
# if the field goes by those, and then the classes of a multiclass model.
Column = NDArray[Any] | list[Any]


class Flag(BaseModel):
    feature: str
    kind: str = Field(description="missing, special, unseen or out_of_range")


class Reason(BaseModel):
    feature: str = Field(description="A feature, a joint lattice or a group")
    text: str
    impact: float = Field(description="The push in the adverse direction, on the score's scale")


class Result(BaseModel):
    """One decision, as its caller sees it."""

    decision_id: str
    reference: str | int | None = None
    prediction: Label
    probability: Number | None = None
    score: Number = Field(
        description="Intercept, offset and contributions, before the inverse link"
    )
    offset: float | None = Field(None, description="Any offset plus the log of any exposure")
    points: int | None = Field(None, description="For a model with a scorecard")
    intercept: Number | None = None
    contributions: dict[str, Number] | None = None
    base_points: int | None = None
    component_points: dict[str, int] | None = None
    attributions: dict[str, Number] | None = Field(None, description="Shapley values, by feature")
    reasons: list[Reason]
    flags: list[Flag]


FIELDS = tuple(Result.model_fields)
# What a request with `"explain": false` leaves out.
BREAKDOWN = {"intercept", "contributions", "base_points", "component_points", "attributions"}


class Case(NamedTuple):
    """A record as it arrived: the cell for each of the model's inputs, and its field's name."""

    caller: str | None
    reference: str | int | None
    received: list[Any]
    fields: Sequence[object]


class ScoredBatch:
    """Decisions that were made together. Several requests may each own some of its rows.

    `known` has columns that are to be given as they are, such as those read back from the log.
    """

    def __init__(
        self,
        explanation: Explanation,
        ids: list[uuid.UUID],
        cases: list[Case],
        known: Mapping[str, Column | None] | None = None,
    ) -> None:
        self.explanation, self.ids, self.cases = explanation, ids, cases
        self._columns = dict(known or {})

    def column(self, field: str) -> Column | None:
        """Return a field of `Result` for every row, or None if this model has no such field."""
        if field not in self._columns:
            self._columns[field] = self._make_column(field)
        return self._columns[field]

    @cached_property
    def explained(self) -> list[dict[str, Any]]:
        """Each row's `Result`."""
        return self._results(FIELDS)

    @cached_property
    def brief(self) -> list[dict[str, Any]]:
        """Each row's `Result`, without the breakdown."""
        return self._results(field for field in FIELDS if field not in BREAKDOWN)

    def _make_column(self, field: str) -> Column | None:
        explanation, points = self.explanation, self.explanation.points
        match field:
            case "decision_id":
                return list(map(str, self.ids))
            case "reference":
                return [case.reference for case in self.cases]
            case "intercept":
                return np.full(explanation.score.shape, explanation.intercept)
            case "points":
                return None if points is None else points.total
            case "base_points":
                return None if points is None else [points.base] * len(self.ids)
            case "component_points":
                return None if points is None else points.contributions
            case _:
                column: Column | None = getattr(explanation, field)
                return column

    def _results(self, fields: Iterable[str]) -> list[dict[str, Any]]:
        explanation, columns = self.explanation, {field: self.column(field) for field in fields}
        results = as_results(
            columns, explanation.labels, explanation.components, explanation.features
        )
        for result in results:
            if result["reference"] is None:
                del result["reference"]
        return results


def as_results(
    columns: Mapping[str, Column | None],
    labels: Sequence[Label],
    components: Sequence[str],
    features: Sequence[str] = (),
) -> list[dict[str, Any]]:
    """Return one object for each decision, with the fields in the order of `columns`.

    These are plain data in the shape of `Result`, since making instances of it would cost more than
    the scoring does. A column that is None is left out.
    """
    label_keys = [str(label) for label in labels]
    keys = {"contributions": components, "component_points": components, "attributions": features}

    def by_class(numbers: NDArray[Any]) -> list[Any]:
        """A second axis becomes an object keyed by label."""
        rows: list[Any] = numbers.tolist()
        if numbers.ndim == 1:
            return rows
        return [dict(zip(label_keys, row, strict=True)) for row in rows]

    def as_list(field: str, column: Column) -> list[Any]:
        if isinstance(column, list):
            return column
        if field not in keys:
            return by_class(column)
        rows = column.tolist() if column.ndim == 2 else map(by_class, column)
        return [dict(zip(keys[field], row, strict=True)) for row in rows]

    lists = {field: as_list(field, each) for field, each in columns.items() if each is not None}
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def input_names(metadata: Metadata) -> list[str]:
    """Return the features and then the offsets, as a `Case` has them."""
    return [each.name for each in metadata.features] + [each.name for each in metadata.offsets]


def interpret(metadata: Metadata, inputs: Floats) -> dict[str, Any]:
    """Return what the model took each of a decision's inputs to be, from their encoded values."""
    features, values = metadata.features, inputs.tolist()
    read = {each.name: decode_value(each, values[place]) for place, each in enumerate(features)}
    offsets = zip(metadata.offsets, values[len(features) :], strict=True)
    return read | {offset.name: value for offset, value in offsets}
