"""OpenTelemetry traces, when an OTLP endpoint is set. Spans carry ids, names and counts, and never content."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext

from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from app.core.errors import SetupError

_W3C = TraceContextTextMapPropagator()
_NO_SPAN = nullcontext(trace.INVALID_SPAN)
_tracer: trace.Tracer | None = None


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
    name: str, attributes: Mapping[str, str | None], *, parent: str | None = None, kind: SpanKind = SpanKind.INTERNAL
) -> AbstractContextManager[Span]:
    """`parent` is a W3C traceparent. Without one, the span goes under the current span."""
    return _NO_SPAN if _tracer is None else _recorded_span(_tracer, name, attributes, parent, kind)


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
    """The current span, in the form that is stored with queued work."""
    carrier: dict[str, str] = {}
    if _tracer is not None:
        _W3C.inject(carrier)
    return carrier.get("traceparent")
