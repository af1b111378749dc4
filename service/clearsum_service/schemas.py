"""The bodies of requests and replies."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from clearsum.core.tasks import Label

# For a multiclass model, each number is an object keyed by label.
Number = float | dict[str, float]
ReferenceText = Annotated[str, Field(max_length=256)]


class PredictRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    records: list[dict[str, Any]] = Field(
        min_length=1,
        fail_fast=True,
        description="One object for each case, keyed by feature. null means missing.",
    )
    model: str | None = Field(None, description="Needed when several models are served")
    references: list[ReferenceText | int] | None = Field(
        None, fail_fast=True, description="Your own id for each record"
    )
    explain: bool = Field(True, description="false leaves the breakdown out of the reply")


class ModelIdentity(BaseModel):
    name: str
    id: str = Field(description="SHA-256 of the model file")
    link: str


class Flag(BaseModel):
    feature: str
    kind: str = Field(description="missing, special, unseen or out_of_range")


class Reason(BaseModel):
    feature: str = Field(description="A feature, a joint lattice or a group")
    text: str
    impact: float = Field(description="The push in the adverse direction, on the score's scale")


class Result(BaseModel):
    decision_id: str
    reference: str | int | None = None
    prediction: Label
    probability: Number | None = None
    score: Number = Field(
        description="Intercept, offset and contributions, before the inverse link"
    )
    offset: float | None = Field(None, description="For a model with an exposure or offset")
    intercept: Number | None = None
    contributions: dict[str, Number] | None = None
    points: int | None = Field(None, description="For a model with a scorecard")
    base_points: int | None = None
    component_points: dict[str, int] | None = None
    attributions: dict[str, Number] | None = Field(None, description="Shapley values, by feature")
    reasons: list[Reason]
    flags: list[Flag]


class PredictReply(BaseModel):
    model: ModelIdentity
    results: list[Result]


class ModelList(BaseModel):
    models: list[ModelIdentity]


class ErrorDetail(BaseModel):
    record: int | None = Field(description="Counted from 0")
    field: str | None
    problem: str


class Error(BaseModel):
    code: str = Field(description="For programs; it does not change")
    message: str
    details: list[ErrorDetail]


class ErrorReply(BaseModel):
    error: Error
