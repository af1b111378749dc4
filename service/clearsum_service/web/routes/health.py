"""Probes and metrics."""

import asyncio
from http import HTTPStatus

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ...failures import Failure
from ...monitoring.monitor import Scrape
from ...worker import Worker
from ..calls.call import AnyKeyEvenWhenBusy, Anyone
from ..calls.replies import KEY_ERRORS, Route, errors

# These replies are text, and their errors are JSON, so no one response class describes both.
router = APIRouter(
    route_class=Route,
    tags=["health"],
    default_response_class=Response,
    responses={200: {"content": {"text/plain": {}}}},
)


def check_ready(worker: Worker) -> None:
    if not worker.catalogue.models:
        raise Failure(HTTPStatus.SERVICE_UNAVAILABLE, "no_models", "no model file can be loaded")
    if worker.log is not None:
        worker.log.check_health()


@router.get("/livez", responses=errors(503), summary="Whether the process answers")
@router.get("/healthz", responses=errors(503), summary="Whether the process answers")
async def live() -> Response:
    return PlainTextResponse("\n")


@router.get("/readyz", responses=errors(503), summary="Whether decisions can be made and logged")
async def ready(call: Anyone) -> Response:
    check_ready(call.worker)
    return PlainTextResponse("\n")


@router.get(
    "/metrics", responses=errors(*KEY_ERRORS), summary="Metrics for Prometheus, over all workers"
)
async def show_metrics(call: AnyKeyEvenWhenBusy) -> Response:
    call.worker.monitor.publish()
    catalogue = call.worker.catalogue
    scrape = Scrape(catalogue.models, len(catalogue.refused))
    text = await asyncio.to_thread(generate_latest, scrape)
    return Response(text, media_type=CONTENT_TYPE_LATEST)
