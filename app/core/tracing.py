"""OpenTelemetry traces, when an OTLP endpoint is set. Spans carry ids, names and counts, and never content."""

import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from types import EllipsisType

from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from app.core.errors import SetupError

_W3C = TraceContextTextMapPropagator()
_NO_SPAN = nullcontext(trace.INVALID_SPAN)
_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
_tracer: trace.Tracer | None = None
_given: ContextVar[str | None] = ContextVar("traceparent", default=None)
"""The caller's traceparent, which is passed on unchanged when we record no spans of our own."""


@contextmanager
def exporting(environ: Mapping[str, str]) -> Iterator[None]:
    global _tracer
    base = environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    endpoint = environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or (base and f"{base.rstrip('/')}/v1/traces")
    if not endpoint:
        yield
        return
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        raise SetupError("OTEL_EXPORTER_OTLP_ENDPOINT is set. Install Deputize with its `tracing` extra.") from None

    # Not the global provider, or libraries would add spans that hold URLs and prompts.
    provider = TracerProvider(resource=Resource.create({"service.name": environ.get("OTEL_SERVICE_NAME", "deputize")}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint)))
    _tracer = provider.get_tracer("deputize")
    try:
        yield
    finally:
        _tracer = None
        provider.shutdown()


def span(
    name: str,
    attributes: Mapping[str, str | None],
    *,
    parent: str | EllipsisType | None = ...,
    kind: SpanKind = SpanKind.INTERNAL,
) -> AbstractContextManager[Span]:
    """`parent` is a W3C traceparent, or None for work that came with none. Left out, it is the current span."""
    if _tracer is not None:
        return _recorded_span(_tracer, name, attributes, None if parent is ... else parent, kind)
    if parent is ... or not (parent or _given.get()):
        return _NO_SPAN
    return _passing_on(parent if is_traceparent(parent) else None)


def is_traceparent(value: object) -> bool:
    return isinstance(value, str) and _TRACEPARENT.fullmatch(value) is not None


@contextmanager
def _passing_on(parent: str | None) -> Iterator[Span]:
    token = _given.set(parent)
    try:
        yield trace.INVALID_SPAN
    finally:
        _given.reset(token)


@contextmanager
def _recorded_span(
    tracer: trace.Tracer, name: str, attributes: Mapping[str, str | None], parent: str | None, kind: SpanKind
) -> Iterator[Span]:
    context = _W3C.extract({"traceparent": parent}) if parent else None
    known = {key: value for key, value in attributes.items() if value is not None}
    with tracer.start_as_current_span(
        name, context, kind, known, record_exception=False, set_status_on_exception=False
    ) as current:
        try:
            yield current
        except Exception as error:
            fail(current, getattr(error, "code", type(error).__name__))
            raise


def fail(current: Span, code: object) -> None:
    current.set_status(StatusCode.ERROR)
    current.set_attribute("error.type", str(code))


def traceparent() -> str | None:
    """The current span, in the form that is stored with queued work and sent to MCP servers."""
    if _tracer is None:
        return _given.get()
    carrier: dict[str, str] = {}
    _W3C.inject(carrier)
    return carrier.get("traceparent")
