"""Find logged decisions by id, reference, date or model, a page at a time."""

from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from http import HTTPStatus
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel
from pydantic_core import from_json

from clearsum.display.numerals import amount
from clearsum.display.prediction import ANSWER_DIGITS
from clearsum.errors import quote

from ...audit.reader import Selection
from ...failures import Failure
from ..calls.call import Call, MayReadDecisions
from ..calls.pages import on_thread, see_other, show_page
from ..calls.replies import Route
from ..routes.decisions import log_of
from .shown import outcome_text

PAGE_DECISIONS = 50
LISTED = ("decision_id", "time", "model", "reference", "caller", "purged")

router = APIRouter(route_class=Route, include_in_schema=False)


class Asked(BaseModel, extra="forbid", str_strip_whitespace=True):
    """`text` is an id or a reference. `first` and `last` are days in UTC, and both are included."""

    text: str = ""
    first: str = ""
    last: str = ""
    model: str = ""
    cursor: str = ""

    def address(self, cursor: str = "") -> str:
        given = {key: text for key, text in (dict(self) | {"cursor": cursor}).items() if text}
        return f"search?{urlencode(given)}"


@router.get("/search")
async def search(call: MayReadDecisions, asked: Annotated[Asked, Query()]) -> Response:
    log, served = log_of(call), list(call.worker.catalogue.models)
    if id := await _logged_id(call, asked.text):
        return see_other(f"decision?{urlencode({'id': id})}")
    found: list[bytes] = []
    cursor, problems = None, _problems(asked)
    if not problems:
        since, until = _start_of(asked.first), _start_of(asked.last, days_later=1)
        selection = Selection(None, asked.text or None, since, until, None, asked.model or None)
        found, cursor = await log.search(
            selection, served, asked.cursor or None, PAGE_DECISIONS, call.place
        )
    return await show_page(
        call,
        "search.html",
        HTTPStatus.UNPROCESSABLE_ENTITY if problems else HTTPStatus.OK,
        asked=asked,
        problems=problems,
        names=served,
        decisions=await on_thread(list, map(_listed, found)),
        cursor=cursor,
    )


async def _logged_id(call: Call, text: str) -> str | None:
    """A text that is no decision's id is a reference, even if it has the form of an id."""
    try:
        await log_of(call).find(text, call.place)
    except Failure as failure:
        if failure.status == HTTPStatus.NOT_FOUND:
            return None
        raise
    return text


def _problems(asked: Asked) -> dict[str, str]:
    problems, days = {}, {}
    for key, text in (("first", asked.first), ("last", asked.last)):
        try:
            days[key] = _start_of(text)
        except ValueError:
            problems[key] = f"{quote(text)} is not a day such as 2026-01-31"
    if (first := days.get("first")) and (last := days.get("last")) and first > last:
        problems["last"] = "it is before the first day"
    return problems


def _start_of(day: str, days_later: int = 0) -> datetime | None:
    with suppress(OverflowError):  # No decision is later than the year 9999.
        if day:
            return datetime.combine(date.fromisoformat(day), time(), UTC) + timedelta(days_later)
    return None


def _listed(text: bytes) -> dict[str, Any]:
    decision = from_json(text)
    prediction = decision.get("prediction")
    if prediction is not None and "probability" not in decision:
        prediction = amount(float(prediction), ANSWER_DIGITS)
    history, outcome = decision.get("outcome_history"), None
    if history:
        latest = history[-1]["outcome"]
        outcome = outcome_text(latest) + " (corrected)" * (latest is not None and len(history) > 1)
    listed = {key: decision.get(key) for key in LISTED}
    return listed | {"prediction": prediction, "outcome": outcome}
