"""The outermost layer: each request's id, span, timing and log line."""

from time import monotonic

import structlog
from opentelemetry.trace import SpanKind
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.core import metrics, tracing
from app.core.ids import new_id

log = structlog.get_logger()


class Observed:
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
                metrics.REQUEST_SECONDS.labels(route, f"{status // 100}xx").observe(seconds)
                span.update_name(f"{method} {route}")
                span.set_attributes({"http.route": route, "http.response.status_code": status})
                client = scope["client"][0] if scope.get("client") else None
                log.debug("request", method=method, route=route, status=status, ms=round(seconds * 1000), client=client)
            await send(message)

        parent = Headers(scope=scope).get("traceparent")
        with (
            structlog.contextvars.bound_contextvars(request_id=request_id),
            tracing.span(method, {"http.request.method": method}, parent=parent, kind=SpanKind.SERVER) as span,
        ):
            await self._app(scope, receive, respond)


def _route_of(scope: Scope) -> str:
    pattern: str | None = getattr(scope.get("route"), "path", None)
    return pattern or ("/mcp" if scope["path"].split("/")[1:2] == ["mcp"] else "other")
