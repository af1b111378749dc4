"""The logged decisions."""

import asyncio
from http import HTTPStatus
from typing import Any

from fastapi import APIRouter, Response

from clearsum.format.model_file import ModelFile

from ...failures import Failure
from ...worker import Worker
from ..calls.call import MayReadDecisions
from ..calls.replies import KEY_ERRORS, Route, errors, json_response

router = APIRouter(route_class=Route, tags=["predict"], responses=errors(*KEY_ERRORS))


@router.get(
    "/decisions/{id}",
    response_model=dict,
    responses=errors(404, 410, 503),
    summary="Read a logged decision",
)
async def show_decision(call: MayReadDecisions, id: str) -> Response:
    decision, _ = await find_decision(call.worker, id)
    return json_response(decision)


async def find_decision(worker: Worker, text: str) -> tuple[dict[str, Any], ModelFile]:
    if worker.log is None:
        raise Failure(HTTPStatus.NOT_FOUND, "unknown_decision", "the decision log is off")
    return await asyncio.to_thread(worker.log.find, text)
