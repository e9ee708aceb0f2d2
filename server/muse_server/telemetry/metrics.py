"""Every Prometheus metric, and the port that serves them."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar
from wsgiref.simple_server import WSGIRequestHandler, make_server

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import ThreadingWSGIServer
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from muse_jobs.errors import MuseError

MetricT = TypeVar("MetricT", prometheus.Counter, prometheus.Histogram)

SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
"""Processes that are given one folder in it add up their counters and histograms."""

prometheus.disable_created_metrics()
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)


def _histogram(name: str, meaning: str, label: str) -> prometheus.Histogram:
    return prometheus.Histogram(name, meaning, [label], buckets=_SECONDS)


REQUESTS = prometheus.Counter(
    "muse_requests", "Calls answered. A batch is one.", ["method", "code"]
)
REQUEST_SECONDS = _histogram("muse_request_seconds", "The time to answer a call.", "method")
STAGE_SECONDS = _histogram("muse_stage_seconds", "The time in one stage, with its queue.", "stage")
STAGES = {
    "understand": "Reading a query",
    "encode": "Matching the title and embedding the seeker",
    "fan_out": "The gateway's wait for shard servers",
    "search": "Filtering, retrieval and reranking",
    "skills": "Finding the skills of a text",
    "merge": "Making the page",
    "explain": "Finding its reasons",
    "catalogue_read": "One read of the database",
    "catalogue_write": "One write to it",
    "apply": "Applying changes to a shard",
    "compact": "Rebuilding a shard",
}
PARTIAL_ANSWERS = prometheus.Counter("muse_partial_answers", "Answers that lacked a region.")
ANSWERS = prometheus.Counter("muse_answers", "Pages of recommendations. A batch has several.")
EMPTY_ANSWERS = prometheus.Counter("muse_empty_answers", "First pages with no match.")
EVENTS = prometheus.Counter(
    "muse_events",
    "New events that carry an answer's `request_id`: `shown`, `clicks` or `applications`.",
    ["kind"],
)
REQUEST_TERMS = prometheus.Counter(
    "muse_request_terms", "The `words` or `codes` in a sample of requests.", ["kind"]
)
UNKNOWN_REQUEST_TERMS = prometheus.Counter(
    "muse_unknown_request_terms", "Those of them that the model does not know.", ["kind"]
)
SHARD_CALLS = prometheus.Counter(
    "muse_shard_calls",
    "Queries to a shard. A hedged one that lost is CANCELLED.",
    ["shard", "code"],
)
SHARD_SECONDS = _histogram("muse_shard_seconds", "The gateway's wait for a shard.", "shard")


@functools.lru_cache(maxsize=4_096)
def series(metric: MetricT, *labels: str) -> MetricT:
    """`metric.labels`, which checks and locks on every call, for the request path."""
    return metric.labels(*labels)


_gauges: list[Collector] = []


class Gauge(Collector):
    """Read at each scrape, so that a shard or a release that has gone leaves no series behind."""

    def __init__(self, name: str, meaning: str, *labels: str) -> None:
        self._name, self._meaning, self._labels = name, meaning, labels
        self.read: Callable[[], Iterable[tuple[Any, ...]]] = tuple
        """Gives each series' labels, then its value."""
        _gauges.append(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        family = GaugeMetricFamily(self._name, self._meaning, labels=self._labels)
        for *labels, value in self.read():
            family.add_metric(labels, value)
        yield family


RELEASE = Gauge("muse_release", "1 for the release that a gateway serves.", "release", "model")
MODEL_AGE = Gauge("muse_model_age_seconds", "Time since training. NaN for a model in format 1.")
CLICK_RATE = Gauge(
    "muse_click_rate",
    "Clicks for each ad shown, over the whole cluster, for each of the latest 10 releases.",
    "release",
)
APPLICATION_RATE = Gauge("muse_application_rate", "The same for applications.", "release")
UNKNOWN_AD_TERMS = Gauge(
    "muse_unknown_ad_terms_ratio",
    "The share of the `words` or `codes` in the latest 200 ads that the model does not know.",
    "kind",
)
SHARD_REPLICAS = Gauge("muse_shard_replicas", "Replicas that a gateway can use.", "shard")
SHARD_ADS = Gauge("muse_shard_ads", "Ads in a shard that this server holds.", "release", "shard")
LAG_SECONDS = Gauge("muse_lag_seconds", "Time since caught up with the catalogue.", "release")


def serve_metrics(host: str, port: int, probes: Mapping[str, Callable[[], bool]]) -> None:
    """With `probes` by their path, for those who cannot speak gRPC over TLS."""
    registry = prometheus.REGISTRY
    if SHARED_FOLDER_VARIABLE in os.environ:
        MultiProcessCollector(registry := prometheus.CollectorRegistry())
        registry.register(prometheus.PROCESS_COLLECTOR)
    for gauge in _gauges:
        registry.register(gauge)
    metrics = prometheus.make_wsgi_app(registry)

    def application(environ: dict[str, Any], start: Callable[..., Any]) -> Iterable[bytes]:
        if not (probe := probes.get(environ["PATH_INFO"])):
            return metrics(environ, start)
        start("200 OK" if probe() else "503 Service Unavailable", [])
        return []

    try:
        server = make_server(host, port, application, ThreadingWSGIServer, _QuietHandler)
    except OSError as error:
        raise MuseError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from error
    threading.Thread(target=server.serve_forever, daemon=True).start()


class _QuietHandler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, *_: object) -> None:
        pass
