"""The bodies of requests and replies."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from clearsum.model import Model

from .decision import Result

LONGEST_REFERENCE = 256
ReferenceText = Annotated[str, Field(max_length=LONGEST_REFERENCE)]


class PredictRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    records: list[dict[str, Any]] = Field(
        min_length=1,
        fail_fast=True,
        description="One object for each case, keyed by feature. null means missing.",
    )
    model: str | None = Field(None, description="Needed with several models and no default")
    references: list[ReferenceText | int] | None = Field(
        None, fail_fast=True, description="Your own id for each record"
    )
    explain: bool = Field(True, description="false leaves the breakdown out of the reply")


class ModelIdentity(BaseModel):
    name: str
    id: str = Field(description="SHA-256 of the model file")
    link: str
    reasons_for: str | None = Field(
        None, description="What reasons are reasons for. Only a job of an older release has none"
    )


def identify(model: Model) -> dict[str, str]:
    """Return a `ModelIdentity` as plain data."""
    return {
        "name": model.name,
        "id": model.id,
        "link": model.link,
        "reasons_for": model.metadata.reasons_for,
    }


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
