"""Decide a form once, or give it back with its texts kept and a word on why it was not."""

import uuid
from collections.abc import Mapping
from dataclasses import replace
from http import HTTPStatus
from typing import Any

from fastapi import APIRouter, Response

from clearsum.model import Model

from ...audit.repeats import Claim
from ...deciding.predictor import Order
from ...failures import Failure, invalid_request
from ...schemas import LONGEST_REFERENCE
from ..calls.call import Call, MayPredict
from ..calls.pages import ModelName, chosen_model, on_thread, see_other
from ..calls.replies import Route
from ..inputs.form import empty_fields, query_unseen, read_fields, with_sent
from ..routes.decisions import log_of
from .home import Form, show_form
from .results import show_decision
from .sent import read_sent
from .shown import fresh_decision
from .tickets import TICKET, address_by_ticket, claim_for, new_ticket, next_ticket

# These refusals give the form back, with a notice of the same name. Two mean its ticket is used up.
_SPENT = ("idempotency_conflict", "decision_purged")
_NOTICED = (*_SPENT, "log_unavailable")

router = APIRouter(route_class=Route, include_in_schema=False)


@router.post("/")
async def decide(call: MayPredict, name: ModelName = None) -> Response:
    sent = await read_sent(call)
    claim = claim_for(call, name, sent)
    try:
        return await _decide_once(call, name, sent, claim)
    except Failure as failure:
        if failure.code not in _NOTICED:
            raise
        form, _ = await on_thread(_read_form, chosen_model(call, name), sent)
        form = replace(form, notice=failure.code, earlier=address_by_ticket(form.ticket))
        if claim and failure.code in _SPENT:
            form = replace(form, ticket=next_ticket(claim))
        return await show_form(call, form, failure.status)


async def _decide_once(
    call: Call, name: str | None, sent: Mapping[str, str], claim: Claim | None
) -> Response:
    # A repeat comes first, since its model may be gone by now.
    if claim and (first := await log_of(call).recall(claim)):
        return _see_decision(call, uuid.UUID(bytes=first.rows[0].id), sent[TICKET])
    model = chosen_model(call, name)
    form, record = await on_thread(_read_form, model, sent)
    if form.notice or form.has_problems:
        return await show_form(call, form, HTTPStatus.UNPROCESSABLE_ENTITY)

    references = [reference] if (reference := form.reference.strip()) else None
    # The claim covers the model's id, so a copy that wins the race was decided by this model too.
    order = Order(model, [record], references, call.caller, claim)
    batch, rows = (await call.worker.predictor.decide(order)).slices[0]()
    if claim:
        return _see_decision(call, batch.ids[rows][0], form.ticket)
    return await show_decision(call, fresh_decision(model, batch, rows.start))


def _see_decision(call: Call, id: uuid.UUID, ticket: str) -> Response:
    return see_other(f"decision?id={id}" if call.may("decisions") else address_by_ticket(ticket))


def _read_form(model: Model, sent: Mapping[str, str]) -> tuple[Form, dict[str, Any]]:
    """Return the form as it was sent, with whatever stops it from being decided, and its record."""
    fields, is_own = empty_fields(model.metadata), sent.get("id") == model.id
    if is_own and TICKET not in sent:  # Release 0.1.0's form names its fields by their places.
        places = {str(place): each.key() for place, each in enumerate(fields)}
        sent = {places.get(key, key): text for key, text in sent.items()}
    # Another model's form is carried over by its fields' names, which one with no ticket lacks.
    if not (all(each.key() in sent for each in fields) if is_own else TICKET in sent):
        raise invalid_request(None, "the form is not this model's; open the page again")

    reference = sent.get("reference", "")
    form = Form(model, with_sent(fields, sent), sent.get(TICKET) or new_ticket(), reference)
    if not is_own:
        return replace(form, notice="replaced"), {}
    if not any(each.text.strip() for each in form.fields[: len(model.features)]):
        return replace(form, notice="empty"), {}
    record, fields = read_fields(model, form.fields)
    form = replace(form, fields=query_unseen(model, fields, sent))
    if len(reference.strip()) > LONGEST_REFERENCE:
        form = replace(
            form, reference_problem=f"it may have {LONGEST_REFERENCE} characters at most"
        )
    return form, record
