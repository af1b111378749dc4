"""Pages for people. They load nothing from other hosts, and run no script."""

import asyncio
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse

from clearsum.errors import InputError
from clearsum.format.metadata import Metadata
from clearsum.model import Model

from ...deciding.decided import bytes_needed
from ...deciding.predictor import Order
from ...decision import interpret
from ...reports import REPORT_HEADERS
from ...schemas import identify
from ..calls.bodies import read_body
from ..calls.call import AnyKey, Call, MayPredict, MayReadDecisions
from ..calls.deciding import BYTES_FOR_EACH_BYTE
from ..calls.replies import PAGE_HEADERS, Route, page_response
from ..inputs.form import FormField, example_fields, filled_fields, read_record, with_problems
from .decisions import find_decision

ModelName = Annotated[str | None, Query(alias="model")]

router = APIRouter(route_class=Route, include_in_schema=False)


def _chosen_model(call: Call, name: str | None) -> Model:
    catalogue = call.worker.catalogue
    first = catalogue.default_name or next(iter(catalogue.models), None)
    return catalogue.find(first if name is None else name)


def _home_page(call: Call, model: Model, fields: list[FormField]) -> Response:
    problems = [f"{field.name}: {field.problem}" for field in fields if field.problem]
    return page_response(
        "home.html",
        HTTPStatus.UNPROCESSABLE_ENTITY if problems else HTTPStatus.OK,
        models=[(each, each.metadata) for each in call.worker.catalogue.models.values()],
        model=model,
        fields=fields,
        problems=problems,
        keeps_log=call.worker.log is not None,
    )


def _decision_page(decision: dict[str, Any], metadata: Metadata) -> Response:
    """Draw a `Result` that also has `model`, `received` and `interpreted`, as a logged one does."""
    from clearsum.display.waterfall import draw_waterfall  # Matplotlib is slow to import.

    def own(number: Any) -> Any:
        """Of a number for each class, the predicted class's."""
        return number[str(decision["prediction"])] if isinstance(number, dict) else number

    read, intercept, offset = (
        decision["interpreted"],
        own(decision["intercept"]),
        decision.get("offset"),
    )
    contributions = {name: own(each) for name, each in decision["contributions"].items()}
    terms = [("intercept", intercept), *[("offset", offset)] * (offset is not None)]
    shown = {
        "labels": metadata.labels,
        "reasons_for": metadata.reasons_for,
        "probability": own(decision.get("probability")),
        "waterfall": draw_waterfall(metadata, read, intercept, offset, [*contributions.values()]),
    }
    return page_response(
        "decision.html",
        decision=decision | shown,
        inputs=zip(read, decision["received"].values(), read.values(), strict=True),
        terms=[*terms, *contributions.items()],
        score=own(decision["score"]),
    )


@router.get("/")
async def home(call: AnyKey, name: ModelName = None) -> Response:
    model = _chosen_model(call, name)
    return _home_page(call, model, example_fields(model))


@router.post("/")
async def try_model(call: MayPredict, name: ModelName = None) -> Response:
    model, body = _chosen_model(call, name), await read_body(call)
    # The page shows what was typed, so this is held until the page has been sent.
    await call.place.hold(len(body) * BYTES_FOR_EACH_BYTE + bytes_needed(model, 1))
    fields = await asyncio.to_thread(filled_fields, model, body)
    try:
        record = read_record(fields)
        decided = await call.worker.predictor.decide(Order(model, [record], None, call.caller))
    except InputError as error:
        return _home_page(call, model, with_problems(fields, error))
    metadata, (batch, rows) = model.metadata, decided.slices[0]()
    read = interpret(metadata, batch.explanation.inputs[rows.start])
    facts = {"model": identify(model), "received": record, "interpreted": read}
    return await asyncio.to_thread(_decision_page, batch.explained[rows.start] | facts, metadata)


@router.get("/decision")
async def decision(call: MayReadDecisions, id: str = "") -> Response:
    found, file = await find_decision(call, id.strip())
    return await asyncio.to_thread(_decision_page, found, file.metadata)


@router.get("/report")
async def report(call: AnyKey, name: ModelName = None) -> Response:
    page = await call.worker.reports.page(_chosen_model(call, name))
    return HTMLResponse(page, headers=PAGE_HEADERS | REPORT_HEADERS)
