"""Probes and metrics."""

import asyncio
from http import HTTPStatus

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.responses import PlainTextResponse, Response

from ...failures import Failure
from ...monitoring.monitor import Scrape
from ...worker import Worker
from ..calls.call import Call, Operation

TEXT = {"text/plain": None}


def check_ready(worker: Worker) -> None:
    if not worker.catalogue.models:
        raise Failure(HTTPStatus.SERVICE_UNAVAILABLE, "no_models", "no model file can be loaded")
    if worker.log is not None:
        worker.log.check_health()


async def live(_: Call) -> Response:
    """Whether the process answers"""
    return PlainTextResponse("\n")


async def ready(call: Call) -> Response:
    """Whether decisions can be made and logged"""
    check_ready(call.worker)
    return PlainTextResponse("\n")


async def show_metrics(call: Call) -> Response:
    """Metrics for Prometheus, over all workers"""
    call.worker.monitor.publish()
    catalogue = call.worker.catalogue
    scrape = Scrape(catalogue.models, len(catalogue.refused))
    text = await asyncio.to_thread(generate_latest, scrape)
    return Response(text, media_type=CONTENT_TYPE_LATEST)


METRICS = Operation("GET", "/metrics", "key", show_metrics, TEXT)
OPERATIONS = [
    Operation("GET", "/livez", "nothing", live, TEXT),
    Operation("GET", "/healthz", "nothing", live, TEXT),
    Operation("GET", "/readyz", "nothing", ready, TEXT),
    METRICS,
]
