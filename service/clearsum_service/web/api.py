"""The ASGI app. FastAPI serves every route, but for those that decide, which go ahead of it."""

import asyncio
import time
from functools import partial
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from starlette.routing import Match
from starlette.types import Message, Receive, Scope, Send

from clearsum.version import VERSION

from ..budget import Place
from ..deadlines import Pace
from ..failures import Failure
from ..worker import Worker
from .calls.call import JOIN_WRITES, PACE, PLACE, WORKER, admit
from .calls.replies import NO_ROUTE, Route, count_reply, latency_of
from .desk import deciding, home, results, search, what_if
from .routes import decisions, docs, health, inference, jobs, outcomes, predict, recourse, report

FOR_PROGRAMS = (predict, recourse, decisions, outcomes, health, inference, jobs)
FOR_PEOPLE = (home, deciding, results, what_if, search, report, docs)
ROUTERS = [module.router for module in (*FOR_PROGRAMS, *FOR_PEOPLE)]
ROUTES = [route for router in ROUTERS for route in router.routes if isinstance(route, Route)]
# FastAPI's middleware and its solving of dependencies would double what a prediction costs under
# load, so `Api` calls these functions itself. Each must take `call: MayPredict`, and nothing else.
HOT_ROUTES = [route for route in ROUTES if route.endpoint in (predict.predict, inference.infer)]
PIECE_BYTES = 2**16


class Api:
    def __init__(self, worker: Worker) -> None:
        self._worker, self._fastapi = worker, _make_fastapi()
        for path in (*(route.path for route in ROUTES), NO_ROUTE):
            latency_of(path)  # Prometheus can only take the rate of a series that starts at 0.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        budget = self._worker.budget
        scope[WORKER] = self._worker
        scope[PLACE] = place = Place(budget, scope.get(PACE) or Pace())
        try:
            await self._route(scope, receive, send)
        except asyncio.CancelledError:
            pass  # At shutdown. Uvicorn would log it with its context, which could quote an input.
        finally:
            budget.leave(place)

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        for route in HOT_ROUTES:
            match, found = route.matches(scope)
            if match is Match.FULL:
                response = await route.reply(_call_hot_route, Request({**scope, **found}, receive))
                if type(response) is not Response or len(response.body) > PIECE_BYTES:
                    send = partial(_send_in_pieces, send)
                elif JOIN_WRITES in scope:
                    scope[JOIN_WRITES]()
                await response(scope, receive, send)
                return
        await self._fastapi(scope, receive, partial(_send_in_pieces, send))


async def _send_in_pieces(send: Send, message: Message) -> None:
    """The server would take a body of any size at once, and hold it outside the budget."""
    body = message.get("body", b"")
    if len(body) > PIECE_BYTES:
        for first in range(0, len(body), PIECE_BYTES):
            await send({**message, "body": body[first : first + PIECE_BYTES], "more_body": True})
        message = {**message, "body": b""}
    await send(message)


async def _call_hot_route(request: Request) -> Response:
    response: Response = await request.scope["endpoint"](admit(request, "predict"))
    return response


def _make_fastapi() -> FastAPI:
    app = FastAPI(
        title="Clearsum",
        version=VERSION,
        description="Predictions with their exact breakdown by component.",
        # FastAPI's own documentation needs no key and loads from a CDN. routes/docs.py has ours.
        openapi_url=None,
        separate_input_output_schemas=False,
        redirect_slashes=False,
        exception_handlers={404: _refuse_path, 405: _refuse_method},
        # Its traces and logs could carry what a caller sent to whatever exporter is set up.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    for router in ROUTERS:
        app.include_router(router)
    for route in ROUTES:
        if route.methods == {"GET"}:  # FastAPI does not answer HEAD unless it is told to.
            app.router.add_api_route(
                route.path,
                route.endpoint,
                methods=["HEAD"],
                include_in_schema=False,
                route_class_override=type(route),
            )
    return app


async def _refuse_path(request: Request, _: Exception) -> Response:
    started, message = time.perf_counter(), "there is no such route; /docs.json lists them"
    response = Route.refuse(request, Failure(HTTPStatus.NOT_FOUND, "not_found", message))
    count_reply(NO_ROUTE, response, started)
    return response


async def _refuse_method(request: Request, _: Exception) -> Response:
    started, route = time.perf_counter(), request.scope["route"]
    allowed = [name for each in ROUTES if each.path == route.path for name in each.methods or ()]
    failure = Failure(HTTPStatus.METHOD_NOT_ALLOWED, "wrong_method", f"use {' or '.join(allowed)}")
    response: Response = route.refuse(request, failure)
    response.headers["Allow"] = ", ".join(allowed)
    count_reply(route.path, response, started)
    return response
