"""This process's Prometheus metrics. No label holds a user's text, so the number of series stays small."""

import os
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

MULTIPROCESS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""The variable that makes prometheus_client keep its values in files, for processes that share a port."""

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

_SHORT_BUCKETS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)
_LONG_BUCKETS = (0.25, 1, 2.5, 5, 10, 30, 60, 300, 1800, 21_600, 86_400)


def _histogram(name: str, description: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
    return Histogram(name, description, labels, "deputize", buckets=buckets, registry=REGISTRY)


def _counter(name: str, description: str, *labels: str) -> Counter:
    return Counter(name, description, labels, "deputize", registry=REGISTRY)


def as_text() -> bytes:
    """This process's metrics, or the sums of all that share its port."""
    if MULTIPROCESS_FOLDER not in os.environ:
        return generate_latest(REGISTRY)
    MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
    return generate_latest(registry)


@cache
def labelled(histogram: Histogram, *labels: str) -> Histogram:
    """As `histogram.labels`, which costs more than an observation does."""
    return histogram.labels(*labels)


REQUEST_SECONDS = _histogram("request_seconds", "Until the reply began.", _SHORT_BUCKETS, "route", "status")
QUEUE_SECONDS = _histogram("queue_seconds", "From being offered to being claimed.", _SHORT_BUCKETS, "kind")
WORK_SECONDS = _histogram(
    "work_seconds", "A run or a call, from start to end, with its waits.", _LONG_BUCKETS, "kind", "status"
)
TOOL_SECONDS = _histogram("tool_seconds", "A tool's own time.", _SHORT_BUCKETS, "status")
REDIS_UP = Gauge(
    "deputize_redis_up",
    "Whether Redis takes this process's writes.",
    registry=REGISTRY,
    multiprocess_mode="livemostrecent",
)
REFRESHES = _counter("refreshes", "Token refreshes.", "result")
TOKENS = _counter("tokens", "Tokens of settled model attempts.", "provider", "kind")
SPEND = _counter("spend_usd", "Known cost of settled model attempts.", "provider")
