"""Predictions, the models that make them, and the decisions on record."""

import asyncio
from http import HTTPStatus
from typing import Any

from pydantic_core import to_json
from starlette.responses import Response

from clearsum.format.model_file import ModelFile

from ...decision import identify
from ...failures import Failure
from ...schemas import ModelList, PredictReply, PredictRequest
from ...worker import Worker
from ..calls.bodies import ShapeGuard, read_body
from ..calls.call import JSON, Call, Operation, json_response


async def answer(worker: Worker, request: PredictRequest, caller: str | None) -> bytes:
    """Return the reply's JSON. It is written a slice at a time, so that others need not wait."""
    model, pieces = worker.catalogue.find(request.model), []
    async for batch, rows in worker.predictor.predict(
        model, request.records, request.references, caller
    ):
        results = batch.explained if request.explain else batch.brief
        pieces.append(to_json(results[rows], inf_nan_mode="strings")[1:-1])
    return b'{"model":%b,"results":[%b]}' % (to_json(identify(model)), b",".join(pieces))


async def find_decision(worker: Worker, text: str) -> tuple[dict[str, Any], ModelFile]:
    if worker.log is None:
        raise Failure(HTTPStatus.NOT_FOUND, "unknown_decision", "the decision log is off")
    return await asyncio.to_thread(worker.log.find, text)


async def predict(call: Call) -> Response:
    """Score records, with each score's breakdown and reasons"""
    settings = call.worker.settings
    body = await read_body(call, ShapeGuard(settings.max_nesting, settings.max_records))
    request = PredictRequest.model_validate_json(body)
    return Response(await answer(call.worker, request, call.caller), media_type=JSON)


async def list_models(call: Call) -> Response:
    """List the models"""
    return json_response({"models": list(map(identify, call.worker.catalogue.models.values()))})


async def describe_model(call: Call) -> Response:
    """Describe a model, as `clearsum inspect --json` does"""
    return json_response(call.worker.catalogue.find(call.request.path_params["name"]).describe())


async def show_decision(call: Call) -> Response:
    """Read a logged decision"""
    decision, _ = await find_decision(call.worker, call.request.path_params["id"])
    return json_response(decision)


OPERATIONS = [
    Operation("POST", "/predict", "predict", predict, {JSON: PredictReply}),
    Operation("GET", "/models", "key", list_models, {JSON: ModelList}),
    Operation("GET", "/models/{name}", "key", describe_model, {JSON: None}),
    Operation("GET", "/decisions/{id}", "decisions", show_decision, {JSON: None}),
]
