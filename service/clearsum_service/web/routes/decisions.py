"""The logged decisions."""

from collections import Counter
from datetime import datetime
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field
from pydantic_core import to_json

from ...audit.live_log import DecisionLog
from ...audit.reader import Selection, read_time
from ...failures import Failure, invalid_request
from ..calls.call import Call, MayReadDecisions
from ..calls.replies import JSON, KEY_ERRORS, Route, errors, json_response

TIME = "a date or time such as 2026-01-31 or 2026-01-31T09:30, in UTC unless it has an offset"

router = APIRouter(route_class=Route, tags=["predict"], responses=errors(*KEY_ERRORS))


class Search(BaseModel, extra="forbid"):
    """A misspelt filter is refused, since it would otherwise match every decision."""

    reference: str | None = Field(None, description="The caller's reference, in full")
    model: str | None = Field(
        None,
        min_length=1,
        description="A model's name, or at least 8 digits of the start of its id",
    )
    since: str | None = Field(None, description=f"The earliest time: {TIME}")
    until: str | None = Field(None, description="The time to stop at, which is not included")
    limit: int = Field(100, ge=1, le=1000, description="The most decisions in a page")
    cursor: str | None = Field(None, description="The last page's `next`, with the same filters")


class DecisionPage(BaseModel):
    decisions: list[dict[str, Any]] = Field(description="Oldest first, as /decisions/{id} has them")
    next: str | None = Field(
        description="The cursor of the next page, or null after the last. Any page may be short"
    )


@router.get(
    "/decisions",
    response_model=DecisionPage,
    responses=errors(404, 422, 503),
    summary="Search the logged decisions, in pages",
)
async def search_decisions(call: MayReadDecisions, search: Annotated[Search, Query()]) -> Response:
    for name, count in Counter(name for name, _ in call.request.query_params.multi_items()).items():
        if count > 1:
            raise invalid_request(name, "it may be given only once")
    since, until = _time("since", search.since), _time("until", search.until)
    if since and until and since > until:
        raise invalid_request("since", "it is later than until")
    asked = Selection(reference=search.reference, since=since, until=until, model_name=search.model)
    served = set(call.worker.catalogue.models)
    decisions, cursor = await log_of(call).search(
        asked, served, search.cursor, search.limit, call.place
    )
    body = b'{"decisions":[%b],"next":%b}' % (b",".join(decisions), to_json(cursor))
    return Response(body, media_type=JSON)


@router.get(
    "/decisions/{id}",
    response_model=dict,
    responses=errors(404, 410, 503),
    summary="Read a logged decision",
)
async def show_decision(call: MayReadDecisions, id: str) -> Response:
    decision, _ = await log_of(call).find(id, call.place)
    return json_response(decision)


def log_of(call: Call) -> DecisionLog:
    if call.worker.log is None:
        raise Failure(HTTPStatus.NOT_FOUND, "unknown_decision", "the decision log is off")
    return call.worker.log


def _time(name: str, text: str | None) -> datetime | None:
    try:
        return None if text is None else read_time(text)
    except ValueError:
        raise invalid_request(name, f"expected {TIME}; in a URL, + is written %2B") from None
