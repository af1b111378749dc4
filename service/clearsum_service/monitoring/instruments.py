"""Prometheus metrics. Labels hold routes and names from model files, never what a caller sent.

Workers share their values through files in a folder that BentoML makes.
"""

from prometheus_client import CollectorRegistry, Counter, Histogram, multiprocess
from prometheus_client.metrics_core import Metric

SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)

REQUESTS = Counter("clearsum_requests", "Requests answered", ["route", "status"], registry=None)
ERRORS = Counter("clearsum_errors", "Errors, by the code in the reply", ["code"], registry=None)
LATENCY = Histogram(
    "clearsum_request_duration_seconds",
    "Time to answer a request",
    ["route"],
    buckets=SECONDS,
    registry=None,
)
LOG_RECORDS = Counter(
    "clearsum_log_records", "Decisions sent to the log, by outcome", ["outcome"], registry=None
)
LOG_LATENCY = Histogram(
    "clearsum_log_duration_seconds",
    "Time until a batch of decisions is durable",
    buckets=SECONDS,
    registry=None,
)
LOG_LOST = Counter(
    "clearsum_log_lost_records", "Records that vanished from the log after a commit", registry=None
)
PREDICTIONS = Counter("clearsum_predictions", "Records scored", ["model"], registry=None)
FLAGS = Counter(
    "clearsum_flags",
    "Values that were missing, special, unseen or out of range",
    ["model", "feature", "kind"],
    registry=None,
)
_SHADOW_RECORDS = Counter(
    "clearsum_shadow_records", "Records for the challenger, by outcome", ["outcome"], registry=None
)
SHADOW_SCORED, SHADOW_SHED, SHADOW_FAILED = map(
    _SHADOW_RECORDS.labels, ("scored", "shed", "failed")
)
SHADOW_AGREEMENTS = Counter(
    "clearsum_shadow_agreements", "Records on which the challenger agreed", registry=None
)
SHADOW_UNREADABLE = Counter(
    "clearsum_shadow_unreadable",
    "Values that were absent, or that the challenger could not read",
    ["feature"],
    registry=None,
)
JOBS = Counter("clearsum_jobs", "Batch jobs that have ended", ["status"], registry=None)


def collect_from_all_workers() -> list[Metric]:
    return list(multiprocess.MultiProcessCollector(CollectorRegistry()).collect())
