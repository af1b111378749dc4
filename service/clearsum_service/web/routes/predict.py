"""Predictions, and the models that make them."""

from fastapi import APIRouter, Response
from pydantic_core import to_json

from ...deciding.decided import Decided, Slice
from ...schemas import ModelList, PredictReply, identify
from ..calls.bodies import ShapeGuard, read_body
from ..calls.call import AnyKey, MayPredict
from ..calls.deciding import KEY_HEADER, Attempt, answer_once
from ..calls.replies import BODY_ERRORS, JSON, KEY_ERRORS, Route, errors, json_response
from ..calls.streams import Sections, respond_with
from ..inputs.predict_request import read_predict_request

router = APIRouter(route_class=Route, tags=["predict"], responses=errors(*KEY_ERRORS))


@router.post(
    "/predict",
    response_model=PredictReply,
    responses=errors(*BODY_ERRORS),
    dependencies=[KEY_HEADER],
    summary="Score records, with each score's breakdown and reasons",
)
async def predict(call: MayPredict) -> Response:
    # The body is no parameter, since FastAPI would read all of it before any limit was checked.
    settings = call.worker.settings
    body = await read_body(call, ShapeGuard(settings.max_nesting, settings.max_records))
    return await answer_once(call, body, _answer)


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


async def _answer(attempt: Attempt) -> Response:
    catalogue, first_model = attempt.call.worker.catalogue, attempt.first_model
    most_records = attempt.call.worker.settings.max_records
    while True:
        models = [first_model] if first_model else [*catalogue.models.values()]
        readers = filter(None, [*models, catalogue.challenger])
        request = await read_predict_request(attempt.body, readers, most_records)
        model = first_model or catalogue.find(request.model)
        if model in models:  # One that came during the reading may need fields that were dropped.
            break
    decided = await attempt.decide(model, request.records, request.references)
    response = await respond_with(attempt.call, write_reply(decided, request.explain), JSON)
    return await attempt.hand_over(decided, response)


def write_reply(decided: Decided, explain: bool) -> Sections:
    def results(own: Slice) -> bytes:
        rows = (own.batch.explained if explain else own.batch.brief)[own.rows]
        return to_json(rows, inf_nan_mode="strings")[1:-1]

    start = b'{"model":%b,"results":[' % to_json(identify(decided.model))
    return [[start], decided.write(results, b","), [b"]}"]]
