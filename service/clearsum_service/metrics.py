"""Prometheus metrics. Labels hold route patterns and model names, never what a caller sent."""

import os

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess

_REGISTRY = CollectorRegistry()

REQUESTS = Counter(
    "clearsum_requests_total", "Requests answered", ["route", "status"], registry=_REGISTRY
)
LATENCY = Histogram(
    "clearsum_request_duration_seconds",
    "Time to answer a request",
    ["route"],
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
    registry=_REGISTRY,
)
PREDICTIONS = Counter("clearsum_predictions_total", "Records scored", ["model"], registry=_REGISTRY)


def render() -> bytes:
    """Under `bentoml serve`, workers share their counts through files."""
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(_REGISTRY)
    of_all_workers = CollectorRegistry()
    multiprocess.MultiProcessCollector(of_all_workers)
    return generate_latest(of_all_workers)
