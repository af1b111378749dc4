"""What happened after the logged decisions."""

from fastapi import APIRouter, Response

from ...audit.outcomes.intake import OutcomeReport
from ...audit.outcomes.requests import OutcomesRequest, SentOutcome
from ..calls.bodies import ShapeGuard, read_body
from ..calls.call import MayRecordOutcomes
from ..calls.replies import JSON, KEY_ERRORS, Route, errors, json_response
from ..inputs.large_json import PIECE_BYTES, SINGLE, Fields, ListOf, parse_in_pieces
from .decisions import log_of

# Upper estimates: a body as Python's objects, and all that one outcome takes on its way.
BYTES_TO_PARSE_A_BYTE, OUTCOME_BYTES = 6, 3000

router = APIRouter(route_class=Route, tags=["predict"], responses=errors(*KEY_ERRORS))


def _request_body() -> dict[str, object]:
    schema = OutcomesRequest.model_json_schema()
    schema["properties"]["outcomes"]["items"] = schema.pop("$defs")[SentOutcome.__name__]
    example = {"outcomes": [{"reference": "A-17", "outcome": "repaid"}]}
    return {"required": True, "content": {JSON: {"schema": schema, "example": example}}}


@router.post(
    "/outcomes",
    response_model=OutcomeReport,
    responses=errors(400, 404, 408, 413, 415, 422, 503),
    openapi_extra={"requestBody": _request_body()},
    summary="Record what happened, by decision id or reference",
)
async def record_outcomes(call: MayRecordOutcomes) -> Response:
    log, settings = log_of(call), call.worker.settings
    body = await read_body(call, ShapeGuard(settings.max_nesting, settings.max_records))
    parsing = len(body) * BYTES_TO_PARSE_A_BYTE
    await call.place.hold(parsing)
    request = await _read_request(body, settings.max_records)
    most = settings.max_records if request.several == "all" else len(request.outcomes)
    await call.place.hold(parsing + most * OUTCOME_BYTES)
    return json_response(await log.record_outcomes(request, call.caller, most))


async def _read_request(body: bytearray, most: int) -> OutcomesRequest:
    if len(body) <= PIECE_BYTES:
        return OutcomesRequest.model_validate_json(body)
    outcomes = ListOf(Fields(lambda _: SINGLE), most)
    wanted = Fields(lambda field: outcomes if field == "outcomes" else SINGLE)
    return OutcomesRequest.model_validate(await parse_in_pieces(body, wanted))
