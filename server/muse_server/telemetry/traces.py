"""OpenTelemetry spans. With no collector named, none is made, and they cost nothing."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext

from opentelemetry import trace
from opentelemetry.trace import INVALID_SPAN, Span, SpanKind
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from muse_server.telemetry.metrics import STAGE_SECONDS, series

_PROPAGATOR = TraceContextTextMapPropagator()
_NO_SPAN = nullcontext(INVALID_SPAN)
_tracer: trace.Tracer | None = None


def export_traces(role: str, endpoint: str) -> None:
    """OpenTelemetry's own variables set the rest, such as `OTEL_TRACES_SAMPLER`."""
    from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    global _tracer
    provider = TracerProvider(resource=Resource.create({"service.name": f"muse-{role}"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint, timeout=3)))
    _tracer = provider.get_tracer("muse")


def current_span(
    name: str, metadata: Iterable[tuple[str, str]] | None = None, *, wanted: bool = True
) -> AbstractContextManager[Span]:
    """A call's `metadata` makes it a server span, in the caller's trace if they have one."""
    if _tracer is None or not wanted:
        return _NO_SPAN
    return _tracer.start_as_current_span(
        name,
        None if metadata is None else _PROPAGATOR.extract(dict(metadata)),
        SpanKind.INTERNAL if metadata is None else SpanKind.SERVER,
        # An exception's text can quote a request.
        record_exception=False,
        set_status_on_exception=False,
    )


@contextmanager
def stage(name: str) -> Iterator[None]:
    started = time.perf_counter()
    try:
        with current_span(name):
            yield
    finally:
        series(STAGE_SECONDS, name).observe(time.perf_counter() - started)


def sending_span(name: str) -> tuple[Span, dict[str, str]]:
    """With what another process needs to continue it. The caller ends it."""
    if _tracer is None:
        return INVALID_SPAN, {}
    span, carrier = _tracer.start_span(name, kind=SpanKind.CLIENT), dict[str, str]()
    _PROPAGATOR.inject(carrier, trace.set_span_in_context(span))
    return span, carrier


def receiving_span(name: str, carrier: Mapping[str, str]) -> Span:
    """The caller ends it."""
    if _tracer is None or not carrier:
        return INVALID_SPAN
    return _tracer.start_span(name, _PROPAGATOR.extract(dict(carrier)), SpanKind.SERVER)
