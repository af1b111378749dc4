"""The HTTP routes. They sit ahead of BentoML's middleware, which costs more than a prediction."""

import time
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from . import metrics
from .failures import Failure, as_failure
from .predictions import Predictor, Undelivered, identify
from .schemas import PredictRequest

MOST_BODY_BYTES = 16 * 2**20
# A smaller request is answered sooner than a thread could be woken for it.
INLINE_BODY_BYTES = 8 * 2**10
BENTOML_PATHS = frozenset({"/livez", "/healthz", "/schema.json", "/docs.json"})
ALL_METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]

Endpoint = Callable[[Request], Awaitable[Response]]


class Api:
    """An ASGI app that hands BentoML its lifespan, liveness and schemas, and answers the rest."""

    def __init__(self, predictor: Predictor, bentoml_app: ASGIApp) -> None:
        self._predictor = predictor
        self._catalogue = predictor.catalogue
        self._bentoml_app = bentoml_app
        self._router = Router(
            [
                _route("POST", "/predict", self._predict),
                _route("GET", "/models", self._list_models),
                _route("GET", "/models/{name}", self._describe_model),
                _route("GET", "/decisions/{id}", self._show_decision),
                _route("GET", "/readyz", self._readiness),
                _route("GET", "/metrics", _show_metrics),
                _route("GET", "/", self._index),
                _route(None, "/{other:path}", _not_found),
            ]
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_ours = scope["type"] != "lifespan" and scope["path"] not in BENTOML_PATHS
        await (self._router if is_ours else self._bentoml_app)(scope, receive, send)

    async def _predict(self, request: Request) -> Response:
        body = await _read_body(request)
        caller = request.client.host if request.client else None

        def decide() -> Undelivered:
            return self._predictor.decide(PredictRequest.model_validate_json(body), caller)

        decided = decide() if len(body) <= INLINE_BODY_BYTES else await run_in_threadpool(decide)
        return _json(await self._predictor.deliver(decided))

    async def _show_decision(self, request: Request) -> Response:
        if self._predictor.log is None:
            raise Failure(HTTPStatus.NOT_FOUND, "unknown_decision", "the decision log is off")
        return _json(await run_in_threadpool(self._predictor.log.find, request.path_params["id"]))

    async def _readiness(self, _: Request) -> Response:
        if self._predictor.log is not None:
            self._predictor.log.check_health()
        return Response("\n")

    async def _list_models(self, _: Request) -> Response:
        return _json({"models": [identify(model) for model in self._catalogue.models.values()]})

    async def _describe_model(self, request: Request) -> Response:
        return _json(self._catalogue.find(request.path_params["name"]).describe())

    async def _index(self, _: Request) -> Response:
        # BentoML's own page loads scripts from other hosts.
        routes = [
            "POST /predict",
            "GET /models",
            "GET /models/{name}",
            "GET /decisions/{id}",
            "GET /docs.json",
        ]
        return _json({"models": list(self._catalogue.models), "routes": routes})


async def _show_metrics(_: Request) -> Response:
    return Response(await run_in_threadpool(metrics.render), media_type=CONTENT_TYPE_LATEST)


async def _not_found(_: Request) -> Response:
    raise Failure(HTTPStatus.NOT_FOUND, "not_found", "there is no such route; GET / lists them")


def _route(method: str | None, pattern: str, endpoint: Endpoint) -> Route:
    """Give an endpoint its metrics and the common shape of errors."""

    async def answer(request: Request) -> Response:
        started = time.perf_counter()
        try:
            if method not in (None, "GET" if request.method == "HEAD" else request.method):
                raise Failure(HTTPStatus.METHOD_NOT_ALLOWED, "wrong_method", f"use {method}")
            response = await endpoint(request)
        except Exception as error:
            failure = as_failure(error)
            response = _json(failure.body(), failure.status)
            if failure.status == HTTPStatus.METHOD_NOT_ALLOWED and method:
                response.headers["Allow"] = method
        metrics.REQUESTS.labels(pattern, int(response.status_code)).inc()
        metrics.LATENCY.labels(pattern).observe(time.perf_counter() - started)
        return response

    return Route(pattern, answer, methods=ALL_METHODS)


def _json(content: Any, status: int = HTTPStatus.OK) -> Response:
    return Response(to_json(content, inf_nan_mode="strings"), status, media_type="application/json")


async def _read_body(request: Request) -> bytearray:
    _check_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            _check_size(len(body))
    except ClientDisconnect:
        raise Failure(HTTPStatus.BAD_REQUEST, "incomplete_body", "the body was cut off") from None
    return body


def _check_size(size: int) -> None:
    if size > MOST_BODY_BYTES:
        message = f"the body is over {MOST_BODY_BYTES} bytes; send fewer records at a time"
        raise Failure(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "body_too_large", message)
