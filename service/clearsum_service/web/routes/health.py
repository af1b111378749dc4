"""Probes and metrics. None takes a place in the budget or a shared thread, or asks the log."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from ..calls.call import AnyKeyEvenWhenBusy, Anyone
from ..calls.replies import KEY_ERRORS, Route, errors

# These replies are text, and their errors are JSON, so no one response class describes both.
router = APIRouter(
    route_class=Route,
    tags=["health"],
    default_response_class=Response,
    responses={200: {"content": {"text/plain": {}}}},
)


@router.get("/livez", responses=errors(503), summary="Whether the process answers")
@router.get("/healthz", responses=errors(503), summary="Whether the process answers")
async def live() -> Response:
    return PlainTextResponse("\n")


@router.get("/readyz", responses=errors(503), summary="Whether decisions can be made and logged")
async def ready(call: Anyone) -> Response:
    call.worker.readiness.check()
    return PlainTextResponse("\n")


@router.get(
    "/metrics", responses=errors(*KEY_ERRORS), summary="Metrics for Prometheus, over all workers"
)
async def show_metrics(call: AnyKeyEvenWhenBusy) -> Response:
    return Response(await call.worker.metrics(), media_type=CONTENT_TYPE_LATEST)
