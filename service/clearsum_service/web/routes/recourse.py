"""What would reverse an adverse prediction. It is no decision, so nothing is logged."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from clearsum.arrays import Floats
from clearsum.core.tasks import Label
from clearsum.model import Model
from clearsum.recourse.finder import Recourse, Status, Value

from ...deadlines import RECOURSE_SECONDS, Deadline
from ...failures import Failure, check_recourse, invalid_request
from ...schemas import ModelIdentity, identify
from ..calls.bodies import ShapeGuard, read_body
from ..calls.call import MayPredict
from ..calls.deciding import BYTES_FOR_EACH_BYTE
from ..calls.replies import KEY_ERRORS, Route, errors, json_response
from ..inputs.predict_request import read_predict_request

# A record takes milliseconds, which is some hundred times what a prediction does.
MOST_RECORDS = 100
# An upper estimate of one record's options, as objects and as text.
RESULT_BYTES = 2**14

# One thread, since each that computes takes a turn at the GIL ahead of probes and predictions.
# So a worker also holds the memory of only one search.
_THREAD = ThreadPoolExecutor(1, "recourse")

router = APIRouter(route_class=Route, tags=["predict"], responses=errors(*KEY_ERRORS))


class RecourseOption(BaseModel):
    changes: dict[str, Value] = Field(description="The new values of up to three features")
    before: dict[str, Value] = Field(alias="from", description="Their present values")
    size: float = Field(description="Roughly, the shares of the training weight passed over")
    score: float
    prediction: Label


class RecourseResult(BaseModel):
    reference: str | int | None = None
    prediction: Label
    score: float
    status: Status
    options: list[RecourseOption] = Field(description="Smallest first; empty unless found")


class RecourseReply(BaseModel):
    model: ModelIdentity
    results: list[RecourseResult]


@router.post(
    "/recourse",
    response_model=RecourseReply,
    responses=errors(400, 404, 408, 413, 415, 422, 503),
    summary="Find the smallest changes that would reverse adverse predictions",
)
async def recourse(call: MayPredict) -> Response:
    settings, catalogue = call.worker.settings, call.worker.catalogue
    most_records = min(settings.max_records, MOST_RECORDS)
    body = await read_body(call, ShapeGuard(settings.max_nesting, most_records))
    await call.place.hold(len(body) * BYTES_FOR_EACH_BYTE)
    while True:
        models = [*catalogue.models.values()]
        request = await read_predict_request(body, models, most_records)
        model = catalogue.find(request.model)
        if model in models:  # One that came during the reading may need fields that were dropped.
            break
    check_recourse(model)
    references, count = request.references, len(request.records)
    if references is not None and len(references) != count:
        problem = f"there are {len(references)} references for {count} records"
        raise invalid_request("references", problem)
    inputs = model.encoder.encode_records(request.records)
    # A request may wait long for the thread, and must not keep predictions from their memory.
    del body, request
    await call.place.hold(inputs.nbytes + count * RESULT_BYTES)

    answers = await find_recourse(model, inputs, RECOURSE_SECONDS)
    results: list[dict[str, Any]] = [each.as_dict() for each in answers]
    for result, reference in zip(results, references or (), strict=False):
        result["reference"] = reference
    return json_response({"model": identify(model), "results": results})


async def find_recourse(model: Model, inputs: Floats, seconds: float) -> list[Recourse]:
    """Rows go to the thread one at a time, so that requests take turns."""
    deadline, answers = Deadline(seconds), []
    try:
        for row in inputs:
            search = _THREAD.submit(model.recourse_encoded, row[None])
            answers += await deadline.wait(asyncio.wrap_future(search))
    except TimeoutError:
        message = "the search took too long; try again with fewer records, or use /jobs"
        raise Failure(HTTPStatus.SERVICE_UNAVAILABLE, "recourse_unavailable", message) from None
    return answers
