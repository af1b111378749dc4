"""One decision's page, at an address of its own."""

from typing import Any

from fastapi import APIRouter, Response

from clearsum.cells.text import cell_text
from clearsum.display.numerals import as_given
from clearsum.display.waterfall import breakdown
from clearsum.recourse.finder import Recourse, why_no_recourse

from ...deadlines import PAGE_RECOURSE_SECONDS
from ...failures import Failure
from ..calls.call import Call, MayPredict, MayReadDecisions
from ..calls.pages import on_thread, show_page
from ..calls.replies import Route
from ..inputs.form import empty_fields, with_record
from ..routes.recourse import find_recourse
from .shown import Shown, decision_by_id, decision_by_ticket, outcome_text

router = APIRouter(route_class=Route, include_in_schema=False)


@router.get("/decision")
async def decision(call: MayReadDecisions, id: str = "") -> Response:
    return await show_decision(call, await decision_by_id(call, id))


@router.get("/result")
async def result(call: MayPredict, ticket: str = "") -> Response:
    return await show_decision(call, await decision_by_ticket(call, ticket))


async def show_decision(call: Call, shown: Shown) -> Response:
    offers_recourse = call.may("predict") and not why_no_recourse(shown.model.metadata)
    recourse = await _recourse(shown) if offers_recourse else None
    served = call.worker.catalogue.models.get(shown.model.name)
    return await show_page(
        call,
        "decision.html",
        shown=shown,
        is_served=served is not None and served.id == shown.model.id,
        offers_recourse=offers_recourse,
        recourse=recourse,
        as_text=as_text,
        outcome_text=outcome_text,
        **await on_thread(_tables, shown, recourse),
    )


def as_text(cell: Any) -> str:
    """Write a JSON value for reading."""
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return as_given(cell) if isinstance(cell, float) or abs(cell) < 2**53 else str(cell)
    return cell_text(cell) or "(empty)"


async def _recourse(shown: Shown) -> Recourse | None:
    """A search that runs out of time must not keep the decision from being shown."""
    try:
        return (await find_recourse(shown.model, shown.inputs, PAGE_RECOURSE_SECONDS))[0]
    except Failure:
        return None


def _tables(shown: Shown, recourse: Recourse | None) -> dict[str, Any]:
    """Each option comes with the fields that it changes, from which a what-if can try it."""
    fields, options = empty_fields(shown.model.metadata), []
    for option in recourse.options if recourse else ():
        changes = {move.feature: move.new for move in option.moves}
        moved = [each for each in fields if each.name in changes]
        options.append((option, with_record(moved, changes)))
    return {
        "steps": breakdown(shown.prediction),
        "fields": with_record(fields, shown.record),
        "options": options,
        "received": {name: _received(shown, name) for name in shown.received},
    }


def _received(shown: Shown, name: str) -> tuple[str | None, str]:
    """Return an input's text, and what the model took it for if that is something else."""
    cell, prediction = shown.received[name], shown.prediction
    if cell is None:
        return None, ""
    # A level that came as a number, such as a postcode, takes no separator.
    text = as_text(cell_text(cell) if name in shown.categories else cell)
    used, is_held = prediction.readings[name].used, prediction.flags.get(name) == "out_of_range"
    is_same = cell == prediction.inputs[name] or text == used
    return text, "" if is_same and not is_held else used
