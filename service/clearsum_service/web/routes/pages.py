"""Pages for people. They load nothing from other hosts, and only the API docs run a script."""

import asyncio
from http import HTTPStatus
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from starlette.responses import FileResponse, HTMLResponse, Response

from clearsum.core.slots import decode_value
from clearsum.display.rendering import make_environment
from clearsum.errors import InputError
from clearsum.format.metadata import Metadata
from clearsum.model import Model

from ...decision import identify
from ...failures import Failure
from ..calls.bodies import read_body
from ..calls.call import Call, Operation
from ..inputs.form import Field, example_fields, filled_fields
from .predict import find_decision

TEMPLATES = Path(__file__).parent.parent / "templates"
SWAGGER = Path(str(files("bentoml")), "_internal", "server", "static_content")
DOCS_FILES = {"swagger-ui.css": SWAGGER, "swagger-ui-bundle.js": SWAGGER, "start.js": TEMPLATES}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}

_environment = make_environment(TEMPLATES)


def _page(name: str, status: int = HTTPStatus.OK, **facts: Any) -> Response:
    return HTMLResponse(_environment.get_template(name).render(facts), status, HEADERS)


def error_page(failure: Failure) -> Response:
    return _page("error.html", failure.status, failure=failure)


def _chosen_model(call: Call) -> Model:
    first = next(iter(call.worker.catalogue.models), None)
    return call.worker.catalogue.find(call.request.query_params.get("model", first))


def _home_page(call: Call, model: Model, fields: list[Field], problem: str = "") -> Response:
    return _page(
        "home.html",
        HTTPStatus.UNPROCESSABLE_ENTITY if problem else HTTPStatus.OK,
        models=[(each, each.metadata) for each in call.worker.catalogue.models.values()],
        model=model,
        fields=fields,
        problem=problem,
        keeps_log=call.worker.log is not None,
    )


def _decision_page(decision: dict[str, Any], metadata: Metadata) -> Response:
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
        "probability": own(decision.get("probability")),
        "waterfall": draw_waterfall(metadata, read, intercept, offset, [*contributions.values()]),
    }
    return _page(
        "decision.html",
        decision=decision | shown,
        inputs=zip(read, decision["received"].values(), read.values(), strict=True),
        terms=[*terms, *contributions.items()],
        score=own(decision["score"]),
    )


async def home(call: Call) -> Response:
    model = _chosen_model(call)
    return _home_page(call, model, example_fields(model))


async def try_model(call: Call) -> Response:
    model, body = _chosen_model(call), await read_body(call)
    fields = filled_fields(model, dict(parse_qsl(body.decode("latin-1"), keep_blank_values=True)))
    record = {field.name: field.cell for field in fields}
    try:
        ((batch, rows),) = [
            each async for each in call.worker.predictor.predict(model, [record], None, call.caller)
        ]
    except InputError as error:
        problem = "; ".join(f"{each.column}: {each.cause}" for each in error.problems)
        return _home_page(call, model, fields, problem)
    metadata = model.metadata
    values = zip(metadata.features, batch.explanation.values[rows.start].tolist(), strict=True)
    read = record | {feature.name: decode_value(feature, value) for feature, value in values}
    facts = {"model": identify(model), "received": record, "interpreted": read}
    return await asyncio.to_thread(_decision_page, batch.explained[rows.start] | facts, metadata)


async def decision(call: Call) -> Response:
    found, file = await find_decision(call.worker, call.request.query_params.get("id", "").strip())
    return await asyncio.to_thread(_decision_page, found, file.metadata)


async def report(call: Call) -> Response:
    return HTMLResponse(await call.worker.reports.page(_chosen_model(call)), headers=HEADERS)


async def docs(_: Call) -> Response:
    return _page("docs.html")


async def docs_file(call: Call) -> Response:
    if (name := call.request.path_params["file"]) not in DOCS_FILES:
        raise Failure(HTTPStatus.NOT_FOUND, "not_found", "there is no such file")
    return FileResponse(DOCS_FILES[name] / name)


OPERATIONS = [
    Operation("GET", "/", "key", home),
    Operation("POST", "/", "predict", try_model),
    Operation("GET", "/decision", "decisions", decision),
    Operation("GET", "/report", "key", report),
    Operation("GET", "/docs", "key", docs),
    Operation("GET", "/docs/{file}", "key", docs_file),
]
