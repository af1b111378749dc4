"""Predictions, and the models that make them."""

from fastapi import APIRouter, Response
from pydantic_core import to_json

from ...schemas import ModelList, PredictReply, PredictRequest, identify
from ...worker import Worker
from ..calls.bodies import ShapeGuard, read_body
from ..calls.call import AnyKey, MayPredict
from ..calls.replies import BODY_ERRORS, JSON, KEY_ERRORS, Route, errors, json_response

router = APIRouter(route_class=Route, tags=["predict"], responses=errors(*KEY_ERRORS))


@router.post(
    "/predict",
    response_model=PredictReply,
    responses=errors(*BODY_ERRORS),
    summary="Score records, with each score's breakdown and reasons",
)
async def predict(call: MayPredict) -> Response:
    # The body is no parameter, since FastAPI would read all of it before any limit was checked.
    settings = call.worker.settings
    body = await read_body(call, ShapeGuard(settings.max_nesting, settings.max_records))
    request = PredictRequest.model_validate_json(body)
    return Response(await answer(call.worker, request, call.caller), media_type=JSON)


@router.get("/models", response_model=ModelList, summary="List the models")
async def list_models(call: AnyKey) -> Response:
    return json_response({"models": list(map(identify, call.worker.catalogue.models.values()))})


@router.get(
    "/models/{name}",
    response_model=dict,
    responses=errors(404),
    summary="Describe a model, as `clearsum inspect --json` does",
)
async def describe_model(call: AnyKey, name: str) -> Response:
    return json_response(call.worker.catalogue.find(name).describe())


async def answer(worker: Worker, request: PredictRequest, caller: str | None) -> bytes:
    """Return the reply's JSON. It is written a slice at a time, so that others need not wait."""
    model, pieces = worker.catalogue.find(request.model), []
    async for batch, rows in worker.predictor.predict(
        model, request.records, request.references, caller
    ):
        results = batch.explained if request.explain else batch.brief
        pieces.append(to_json(results[rows], inf_nan_mode="strings")[1:-1])
    return b'{"model":%b,"results":[%b]}' % (to_json(identify(model)), b",".join(pieces))
