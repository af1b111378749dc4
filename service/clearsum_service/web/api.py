"""The ASGI app: every route, behind the same keys, limits, metrics and form of errors."""

import time
from collections import defaultdict
from http import HTTPStatus

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from ..failures import Failure, as_failure
from ..monitoring import instruments
from ..worker import Worker
from .calls.access import admit
from .calls.call import Call, Operation
from .routes import docs, health, inference, jobs, pages, predict

OPERATIONS = [
    *predict.OPERATIONS,
    *health.OPERATIONS,
    *inference.OPERATIONS,
    *jobs.OPERATIONS,
    *pages.OPERATIONS,
]
FAILURE_HEADERS = {
    HTTPStatus.UNAUTHORIZED: {
        "WWW-Authenticate": 'Basic realm="Clearsum: the key is the password"'
    },
    HTTPStatus.REQUEST_TIMEOUT: {"Connection": "close"},
    HTTPStatus.TOO_MANY_REQUESTS: {"Retry-After": "1"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "1"},
}


class Api:
    """BentoML's own app gets the lifespan, and the schema that its clients ask for."""

    def __init__(self, worker: Worker, bentoml_app: ASGIApp) -> None:
        self._worker, self._bentoml_app = worker, bentoml_app
        self._in_flight = 0

        async def client_schema(_: Call) -> ASGIApp:
            return bentoml_app

        by_path: dict[str, dict[str, Operation]] = defaultdict(dict)
        for operation in (
            *OPERATIONS,
            docs.operation_for(OPERATIONS),
            Operation("GET", "/schema.json", "key", client_schema),
        ):
            by_path[operation.path][operation.method] = operation
        routes = [Route(path, _Path(self, path, each)) for path, each in by_path.items()]
        self._router = Router(routes, redirect_slashes=False, default=_Path(self, "other", {}))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._bentoml_app(scope, receive, send)
        elif scope["type"] == "http":
            await self._router(scope, receive, send)

    async def perform(self, operation: Operation, request: Request) -> ASGIApp:
        call = Call(self._worker, request, admit(self._worker, request, operation.need))
        if operation.need == "nothing" or operation is health.METRICS:  # Most needed when busy.
            return await operation.endpoint(call)
        if self._in_flight >= self._worker.settings.max_in_flight:
            message = "the server is handling all the requests that it may; try again shortly"
            raise Failure(HTTPStatus.TOO_MANY_REQUESTS, "too_many_requests", message)
        self._in_flight += 1
        try:
            return await operation.endpoint(call)
        finally:
            self._in_flight -= 1


class _Path:
    """The operations of one path, by method."""

    def __init__(self, api: Api, path: str, operations: dict[str, Operation]) -> None:
        self._api, self._path, self._operations = api, path, operations
        self._errors = next(iter(operations.values()), OPERATIONS[0]).errors
        self._latency = instruments.LATENCY.labels(path)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, request = time.perf_counter(), Request(scope, receive)
        try:
            response = await self._api.perform(self._choose(request.method), request)
        except Exception as error:
            response = self._refuse(request, as_failure(error))
        status = getattr(response, "status_code", HTTPStatus.OK)
        instruments.REQUESTS.labels(self._path, int(status)).inc()
        self._latency.observe(time.perf_counter() - started)
        await response(scope, receive, send)

    def _choose(self, method: str) -> Operation:
        if operation := self._operations.get("GET" if method == "HEAD" else method):
            return operation
        if not self._operations:
            message = "there is no such route; /docs.json lists them"
            raise Failure(HTTPStatus.NOT_FOUND, "not_found", message)
        message = f"use {' or '.join(self._operations)}"
        raise Failure(HTTPStatus.METHOD_NOT_ALLOWED, "wrong_method", message)

    def _refuse(self, request: Request, failure: Failure) -> Response:
        instruments.ERRORS.labels(failure.code).inc()
        is_browser = request.headers.get("sec-fetch-mode") == "navigate"
        response = pages.error_page(failure) if is_browser else self._errors.respond(failure)
        response.headers.update(FAILURE_HEADERS.get(failure.status, {}))
        if failure.status == HTTPStatus.METHOD_NOT_ALLOWED:
            response.headers["Allow"] = ", ".join(self._operations)
        return response
