"""A decision as the pages take it: with the model that made it, whether or not that is served."""

from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlencode

import numpy as np

from clearsum.arrays import Floats
from clearsum.caching import cached_property
from clearsum.core.slots import encode_value
from clearsum.core.tasks import Label
from clearsum.display.numerals import as_given
from clearsum.display.prediction import Prediction
from clearsum.format.model_file import ModelFile
from clearsum.model import Model

from ...decision import ScoredBatch
from ..calls.call import Call
from ..calls.pages import in_time, on_thread
from ..routes.decisions import log_of
from .tickets import TICKET, claim_key

# An upper estimate of a loaded model, with its session, for each byte of its file.
MODEL_BYTES_FOR_EACH_BYTE = 10


@dataclass(frozen=True)
class Shown:
    """`facts` are as `GET /decisions/{id}` gives them, and `inputs` is the encoded row.

    `query` finds the decision again, for this caller. It is empty if nothing does.
    """

    model: Model
    facts: dict[str, Any]
    inputs: Floats
    prediction: Prediction
    query: str = ""

    @cached_property
    def received(self) -> dict[str, Any]:
        """Under the model's names, whatever the caller called them."""
        return dict(zip(self.model.encoder.names, self.facts["received"].values(), strict=True))

    @cached_property
    def categories(self) -> set[str]:
        return {each.name for each in self.model.metadata.features if each.kind == "categorical"}

    @property
    def record(self) -> dict[str, Any]:
        """Levels as they were received, since a rare or unseen one is known only from that."""
        return {
            name: cell if name in self.categories else self.prediction.inputs[name]
            for name, cell in self.received.items()
        }


def outcome_text(outcome: Label | None) -> str:
    """An amount is logged as a float, and a label as the model has it."""
    if outcome is None:
        return "(withdrawn)"
    return as_given(outcome) if isinstance(outcome, float) else str(outcome)


def fresh_decision(model: Model, batch: ScoredBatch, row: int) -> Shown:
    """For a decision that has no address."""
    case, explanation = batch.cases[row], batch.explanation[row]
    facts = {
        "decision_id": str(batch.ids[row]),
        "reference": case.reference,
        "received": dict(zip(model.encoder.names, case.received, strict=True)),
    }
    return Shown(model, facts, explanation.inputs, explanation.for_display())


async def decision_by_id(call: Call, id: str) -> Shown:
    facts, file = await log_of(call).find(id.strip(), call.place)
    return await _logged_decision(call, facts, file, {"id": facts["decision_id"]})


async def decision_by_ticket(call: Call, ticket: str) -> Shown:
    """A ticket shows what its form was told. What happened later is for those who read the log."""
    facts, file = await log_of(call).find_claimed(claim_key(call, ticket), call.place)
    if not call.may("decisions"):
        facts.pop("outcome_history", None)
    return await _logged_decision(call, facts, file, {TICKET: ticket})


async def _logged_decision(
    call: Call, facts: dict[str, Any], file: ModelFile, query: dict[str, str]
) -> Shown:
    name = facts["model"]["name"]
    model = call.worker.catalogue.models.get(name)
    if model is None or model.id != file.id:
        await call.place.hold(call.place.held + len(file.content) * MODEL_BYTES_FOR_EACH_BYTE)
        model = await in_time(call.worker.former_models.load(file, name))
    return Shown(model, facts, *await on_thread(_as_logged, model, facts), urlencode(query))


def _as_logged(model: Model, facts: dict[str, Any]) -> tuple[Floats, Prediction]:
    """What the log keeps is shown as logged. Only the points by component are worked out anew."""
    features, values = model.metadata.features, list(facts["interpreted"].values())
    inputs = np.array([[*map(encode_value, features, values), *values[len(features) :]]])

    def by_output(number: float | dict[str, float]) -> Floats:
        return np.array(list(number.values()) if isinstance(number, dict) else [number])

    return inputs, replace(
        model.explain_encoded(inputs).for_display(),
        flags={each["feature"]: each["kind"] for each in facts["flags"]},
        predicted=facts["prediction"],
        mean=by_output(facts.get("probability", facts["prediction"])),
        score=by_output(facts["score"]),
        contributions=np.array(list(map(by_output, facts["contributions"].values()))),
        reasons=facts["reasons"],
    )
