"""The outermost middleware, which gives each request an id, a span, a timing and a log line."""

import logging
from time import monotonic

import structlog
from opentelemetry.trace import SpanKind
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.core import metrics, tracing
from app.core.ids import new_id

log = structlog.get_logger()


class TelemetryMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request_id, began, method = new_id("req"), monotonic(), scope["method"]

        async def respond(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", request_id.encode())]
                # Only the route's pattern is recorded, since a path or a query may hold a ticket or a code.
                route, status, seconds = _route_of(scope), message["status"], monotonic() - began
                metrics.labelled(metrics.REQUEST_SECONDS, route, f"{status // 100}xx").observe(seconds)
                if span.is_recording():
                    span.update_name(f"{method} {route}")
                    span.set_attributes({"http.route": route, "http.response.status_code": status})
                if log.is_enabled_for(logging.DEBUG):
                    client, ms = scope["client"][0] if scope.get("client") else None, round(seconds * 1000)
                    log.debug("request", method=method, route=route, status=status, ms=ms, client=client)
            await send(message)

        parent = dict(scope["headers"]).get(b"traceparent", b"").decode("latin-1")
        bound = structlog.contextvars.bind_contextvars(request_id=request_id)
        try:
            with tracing.span(method, {"http.request.method": method}, parent=parent, kind=SpanKind.SERVER) as span:
                await self._app(scope, receive, respond)
        finally:
            structlog.contextvars.reset_contextvars(**bound)


def _route_of(scope: Scope) -> str:
    pattern: str | None = getattr(scope.get("route"), "path", None)
    return pattern or ("/mcp" if scope["path"].split("/")[1:2] == ["mcp"] else "other")
