"""How every route replies: with its metrics counted, and with errors in one form."""

import time
import traceback
from collections.abc import Awaitable, Callable, Coroutine
from functools import cache, partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from prometheus_client import Counter, Histogram
from pydantic import BaseModel
from pydantic_core import to_json

from clearsum.display.rendering import make_environment

from ...failures import Failure, as_failure, invalid_fields
from ...monitoring import instruments
from ...schemas import ErrorReply
from .access import READING_METHODS
from .call import PLACE

JSON, BINARY = "application/json", "application/octet-stream"
TEMPLATES = Path(__file__).parent.parent / "templates"
PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}
FAILURE_HEADERS = {
    HTTPStatus.UNAUTHORIZED: {
        "WWW-Authenticate": 'Basic realm="Clearsum: the key is the password"'
    },
    HTTPStatus.REQUEST_TIMEOUT: {"Connection": "close"},
    HTTPStatus.TOO_MANY_REQUESTS: {"Retry-After": "1"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "1"},
}
ERROR_CODES = {
    400: "invalid_json, incomplete_body",
    401: "invalid_key",
    403: "missing_right, no_keys_set, cross_site",
    404: "unknown_model, unknown_decision, unknown_job, not_found",
    408: "body_stalled",
    409: "no_result, idempotency_conflict",
    410: "decision_purged, job_damaged",
    413: "body_too_large",
    415: "unsupported_body",
    422: "invalid_request, invalid_record, model_required, too_many_records, too_deep, no_actions",
    429: "too_many_requests, too_many_jobs",
    503: "log_unavailable, jobs_unavailable, report_unavailable, no_models, model_unavailable, "
    "recourse_unavailable, stopping",
}
# The statuses that come of needing a key, and those that come of deciding on a body.
KEY_ERRORS, BODY_ERRORS = (401, 403, 429), (400, 404, 408, 409, 410, 413, 415, 422, 503)
# The label in metrics of every path that is no route's. A caller's own path is never a label.
NO_ROUTE = "other"

_environment = make_environment(TEMPLATES)


def json_response(content: Any, status: int = HTTPStatus.OK) -> Response:
    return Response(to_json(content, inf_nan_mode="strings"), status, media_type=JSON)


def page_response(template: str, status: int = HTTPStatus.OK, **facts: Any) -> Response:
    return HTMLResponse(_environment.get_template(template).render(facts), status, PAGE_HEADERS)


def errors(*statuses: int, shape: type[BaseModel] = ErrorReply) -> dict[int | str, dict[str, Any]]:
    """Declare the errors that a route can give, for its `responses`."""
    return {
        each: {"model": shape, "description": f"Codes: {ERROR_CODES[each]}"} for each in statuses
    }


class Route(APIRoute):
    """Every router's `route_class`, so that all that FastAPI does for a call is inside `reply`."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return partial(self.reply, super().get_route_handler())

    async def reply(
        self, handler: Callable[[Request], Awaitable[Response]], request: Request
    ) -> Response:
        started = time.perf_counter()
        try:
            response = await handler(request)
            if request.method in READING_METHODS:  # Only these can still be refused.
                request.scope[PLACE].hold_at_once(len(getattr(response, "body", b"")))
        except RequestValidationError as error:
            # FastAPI starts each path with where it looked, such as "query".
            failure = invalid_fields((each["loc"][1:], each["msg"]) for each in error.errors())
            response = self.refuse(request, failure)
        except Exception as error:
            response = self.refuse(request, as_failure(error))
            _let_go(error)
        count_reply(self.path, response, started)
        return response

    @classmethod
    def refuse(cls, request: Request, failure: Failure) -> Response:
        instruments.ERRORS.labels(failure.code).inc()
        if _is_from_a_person(request):
            root = "../" * (request.scope["path"].count("/") - 1) or "./"
            response = page_response("error.html", failure.status, failure=failure, root=root)
        else:
            response = json_response(cls.error_body(failure), failure.status)
        response.headers.update(FAILURE_HEADERS.get(failure.status, {}))
        return response

    @staticmethod
    def error_body(failure: Failure) -> dict[str, Any]:
        return failure.body()


def _is_from_a_person(request: Request) -> bool:
    """A browser sends both headers when it opens a page, but over plain HTTP only the second."""
    headers = request.headers
    return headers.get("sec-fetch-mode") == "navigate" or "upgrade-insecure-requests" in headers


def _let_go(error: BaseException | None) -> None:
    """An error that came through a future is in a cycle with its frames, which hold the body.

    That would stay, outside the budget, until the garbage collector happened to run.
    """
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


def count_reply(path: str, response: Response, started: float) -> None:
    _requests_of(path, int(response.status_code)).inc()
    latency_of(path).observe(time.perf_counter() - started)


@cache
def _requests_of(path: str, status: int) -> Counter:
    return instruments.REQUESTS.labels(path, status)


@cache
def latency_of(path: str) -> Histogram:
    return instruments.LATENCY.labels(path)
