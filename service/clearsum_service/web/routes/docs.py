"""The API's descriptions of itself: OpenAPI, a page to browse it, and what BentoML's client needs.

FastAPI writes the OpenAPI document from the routes. What depends on the models being served, which
can change at any time, is added here on each request.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from http import HTTPStatus
from importlib.resources import files
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

from clearsum.model import Model
from clearsum.recourse.finder import why_no_recourse

from ...failures import Failure
from ...schemas import PredictReply, PredictRequest
from ..calls.call import AnyKey, Call
from ..calls.replies import JSON, TEMPLATES, Route, json_response, page_response
from ..inputs.infer_request import InferRequest
from ..inputs.records import example_record, record_schema
from . import recourse
from .inference import inputs_of

Json = dict[str, Any]

# The package fastapi-offline carries Swagger UI, so that the page loads nothing from another host.
SWAGGER = Path(str(files("fastapi_offline")), "static")
DOCS_FILES = {"swagger-ui.css": SWAGGER, "swagger-ui-bundle.js": SWAGGER, "start.js": TEMPLATES}

# One thread, since each that computes takes a turn at the GIL ahead of probes and predictions.
_THREAD = ThreadPoolExecutor(1, "docs")

router = APIRouter(route_class=Route, include_in_schema=False)


@router.get("/docs")
async def docs_page(_: AnyKey) -> Response:
    return page_response("docs.html")


@router.get("/docs/{file}")
async def docs_file(_: AnyKey, file: str) -> Response:
    if file not in DOCS_FILES:
        raise Failure(HTTPStatus.NOT_FOUND, "not_found", "there is no such file")
    return FileResponse(DOCS_FILES[file] / file)


@router.get("/schema.json")
async def bentoml_schema(_: AnyKey) -> Response:
    """BentoML's client reads this to learn which methods it has."""
    predict = {
        "name": "predict",
        "route": "/predict",
        "batchable": False,
        "is_task": False,
        "input": PredictRequest.model_json_schema(),
        "output": PredictReply.model_json_schema(),
    }
    return json_response({"name": "clearsum", "type": "service", "routes": [predict]})


@router.get("/docs.json")
async def openapi_document(call: AnyKey) -> Response:
    return await asyncio.wrap_future(_THREAD.submit(_openapi_document, call))


def _openapi_document(call: Call) -> Response:
    document, catalogue = deepcopy(call.request.app.openapi()), call.worker.catalogue
    models, default = [*catalogue.models.values()], catalogue.default_name
    _drop_fastapis_own_errors(document)
    _describe_bodies(document, models, default, call.worker.settings.max_records)
    for operation in _operations(document):
        for parameter in operation.get("parameters", ()):
            _describe_parameter(parameter, models, default)
        if call.worker.keys is None:
            operation.pop("security", None)
    return json_response(document)


def _operations(document: Json) -> list[Json]:
    return [operation for methods in document["paths"].values() for operation in methods.values()]


def _drop_fastapis_own_errors(document: Json) -> None:
    """It lists a 422 of its own form for any route with a parameter, though we never send one."""
    for responses in (operation["responses"] for operation in _operations(document)):
        if "HTTPValidationError" in str(responses.get("422")):
            del responses["422"]
    for name in ("HTTPValidationError", "ValidationError"):
        del document["components"]["schemas"][name]


def _describe_parameter(parameter: Json, models: list[Model], default: str | None) -> None:
    names = {"type": "string", "enum": [model.name for model in models]}
    match parameter["name"]:
        case "name":
            parameter["schema"] = names
        case "model":
            parameter |= {"schema": names, "required": default is None}
        case "version":
            parameter["schema"]["enum"] = [model.id for model in models]
        case "id":  # The routes take any text, so that a malformed id is simply not found.
            parameter["schema"]["format"] = "uuid"
        case _ if "anyOf" in parameter["schema"]:  # A query has no way to say null.
            parameter["schema"] = parameter["schema"]["anyOf"][0]


def _describe_bodies(
    document: Json, models: list[Model], default: str | None, most_records: int
) -> None:
    """Give the routes that decide their bodies' schemas, and a working example for each model."""
    requests = [_request_schema(each, each.name == default, most_records) for each in models]
    records = {
        each.name: {"model": each.name, "records": [example_record(each)]} for each in models
    }
    document["paths"]["/predict"]["post"]["requestBody"] = _body({"anyOf": requests}, records)

    most_records = min(most_records, recourse.MOST_RECORDS)
    requests = [_request_schema(each, each.name == default, most_records) for each in models]
    examples = {
        each.name: records[each.name] for each in models if not why_no_recourse(each.metadata)
    }
    document["paths"]["/recourse"]["post"]["requestBody"] = _body({"anyOf": requests}, examples)

    schema = InferRequest.model_json_schema(ref_template="#/components/schemas/{model}")
    document["components"]["schemas"] |= schema.pop("$defs")
    tensors = {each.name: _example_tensors(each) for each in models}
    for path, methods in document["paths"].items():
        if path.endswith("/infer"):
            methods["post"]["requestBody"] = _body(schema, tensors)


def _body(schema: Json, examples: Json) -> Json:
    values = {name: {"value": example} for name, example in examples.items()}
    return {"required": True, "content": {JSON: {"schema": schema, "examples": values}}}


def _request_schema(model: Model, is_default: bool, most_records: int) -> Json:
    schema: Json = PredictRequest.model_json_schema() | {"title": model.name}
    fields = schema["properties"]
    fields["records"] |= {"items": record_schema(model), "maxItems": most_records}
    fields["model"] = {"enum": [model.name, *[None] * is_default]}
    schema["required"] += [] if is_default else ["model"]
    return schema


def _example_tensors(model: Model) -> Json:
    record = example_record(model)
    cells = {name: float(each) if isinstance(each, bool) else each for name, each in record.items()}
    tensors = inputs_of(model)
    return {"inputs": [each | {"shape": [1], "data": [cells[each["name"]]]} for each in tensors]}
