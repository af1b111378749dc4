"""A decision with other inputs. This goes to the model alone: no log, shadow or count sees it."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import APIRouter, Response

from clearsum.display.prediction import Prediction
from clearsum.display.waterfall import what_moved
from clearsum.model import Model

from ...failures import invalid_request
from ..calls.access import check_access
from ..calls.call import Call, MayPredict
from ..calls.pages import ModelName, chosen_model, on_thread, show_page
from ..calls.replies import Route
from ..inputs.form import BEFORE, empty_fields, read_fields, with_record, with_sent
from .sent import read_sent
from .shown import Shown, decision_by_id, decision_by_ticket
from .tickets import new_ticket

router = APIRouter(route_class=Route, include_in_schema=False)


@router.get("/what-if")
async def start_what_if(call: MayPredict, id: str = "", ticket: str = "") -> Response:
    shown = await _decision(call, id, ticket)
    return await _show(call, shown.model, shown, {})


@router.post("/what-if")
async def what_if(
    call: MayPredict, id: str = "", ticket: str = "", name: ModelName = None
) -> Response:
    """A decision that has no address is named by its model, and the form holds its inputs."""
    if id or ticket:
        shown = await _decision(call, id, ticket)
        return await _show(call, shown.model, shown, await read_sent(call))
    model, sent = chosen_model(call, name), await read_sent(call)
    if sent.get("id") != model.id:
        raise invalid_request(None, "the model that made this decision is no longer served")
    return await _show(call, model, None, sent)


async def _decision(call: Call, id: str, ticket: str) -> Shown:
    if ticket:
        return await decision_by_ticket(call, ticket)
    check_access(call.worker, call.request, "decisions")
    return await decision_by_id(call, id)


async def _show(call: Call, model: Model, shown: Shown | None, sent: Mapping[str, str]) -> Response:
    facts = await on_thread(_compare, model, shown, sent)
    reference = shown.facts["reference"] if shown else sent.get("reference")
    return await show_page(
        call,
        "what_if.html",
        HTTPStatus.OK if facts["after"] else HTTPStatus.UNPROCESSABLE_ENTITY,
        model=model,
        shown=shown,
        reference="" if reference is None else reference,
        ticket=new_ticket(),
        has_form=model.name in call.worker.catalogue.models,
        **facts,
    )


def _compare(model: Model, shown: Shown | None, sent: Mapping[str, str]) -> dict[str, Any]:
    empty = empty_fields(model.metadata)
    old_fields = with_record(empty, shown.record) if shown else with_sent(empty, sent, BEFORE)
    old, old_fields = read_fields(model, old_fields)
    if any(each.problem for each in old_fields):
        raise invalid_request(None, "the model refuses the decision's own inputs")
    new, fields = read_fields(model, with_sent(old_fields, sent))
    before = _predict(model, old)
    after = None if any(each.problem for each in fields) else _predict(model, new)
    pairs = zip(old_fields, fields, strict=True)
    return {
        "old_fields": old_fields,
        "fields": fields,
        "changed": [(was, now) for was, now in pairs if old[was.name] != new[was.name]],
        "before": before,
        "after": after,
        "steps": after and what_moved(before, after),
    }


def _predict(model: Model, record: Mapping[str, Any]) -> Prediction:
    return model.explain([record]).for_display()
