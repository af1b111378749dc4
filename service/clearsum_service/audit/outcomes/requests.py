"""Record the outcomes in a request."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from clearsum.cells.frame import as_frame
from clearsum.core.tasks import Label
from clearsum.errors import InputError, Problem, quote
from clearsum.format.model_file import ModelFile

from ...failures import check_record_count
from ...schemas import ReferenceText
from ..reader import IDS_AT_ONCE, LogReader
from ..stores.store import Store
from .intake import Claimed, Intake, OutcomeReport, Several, Target
from .matching import Key


class SentOutcome(BaseModel):
    """Give `decision_id` or `reference`, and `outcome` or `withdraw`."""

    model_config = ConfigDict(extra="forbid", strict=True)

    decision_id: Annotated[str, Field(max_length=256)] | None = None
    reference: ReferenceText | int | None = None
    outcome: Label | None = Field(None, description="One of the model's labels, or an amount")
    withdraw: bool = Field(False, description="true takes back the decision's outcome")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.decision_id is None) == (self.reference is None):
            raise ValueError("give either decision_id or reference")
        if (self.outcome is None) != self.withdraw:
            raise ValueError('give either an outcome or "withdraw": true')
        return self

    @property
    def key(self) -> Key:
        if self.decision_id is None:
            return Key("reference", str(self.reference))
        return Key("decision_id", self.decision_id)


class OutcomesRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    outcomes: list[SentOutcome] = Field(min_length=1, fail_fast=True)
    several: Several = Field("skip", description="For a reference that matches several decisions")


def record_request(
    store: Store,
    reader: LogReader,
    model_file: Callable[[str], ModelFile],
    request: OutcomesRequest,
    caller: str | None,
    most_decisions: int,
) -> OutcomeReport:
    """The outcomes that match are recorded in one transaction, or a bad one stops them all."""
    sent, count = request.outcomes, 0
    with closing(Intake(store, reader, request.several, model_file)) as intake:
        for first in range(0, len(sent), IDS_AT_ONCE):
            keys = dict(enumerate((each.key for each in sent[first : first + IDS_AT_ONCE]), first))
            for target, claimed in intake.match(keys).items():
                check_record_count(count := count + len(claimed), most_decisions)
                withdrawn = [each for each in claimed if sent[each.row].withdraw]
                intake.stage(withdrawn, [None] * len(withdrawn))
                given = [each for each in claimed if not sent[each.row].withdraw]
                intake.stage(given, _read(target, given, sent) if given else [])
        intake.check_clashes("outcome", lambda row: f"record {row}")
        return intake.commit(caller, most_decisions)


def _read(target: Target, claimed: list[Claimed], sent: list[SentOutcome]) -> list[Label]:
    rows = [each.row for each in claimed]
    cells = [sent[row].outcome for row in rows]
    # As in a record to score, text in a number's place is a caller's mistake.
    if not target.labels and (
        problems := [
            Problem(row, "outcome", f"{quote(cell)} is not a JSON number")
            for row, cell in zip(rows, cells, strict=True)
            if isinstance(cell, str | bool)
        ]
    ):
        raise InputError(problems)
    try:
        return target.read(replace(as_frame({"outcome": cells}), row_ids=np.array(rows)), "outcome")
    except InputError as error:  # A reply has no place for advice.
        ending = f". {error.advice}" if error.advice else ""
        problems = [replace(each, cause=each.cause + ending) for each in error.problems]
        raise InputError(problems) from None
