"""Runs uvicorn, with the limits on sockets that it lacks, and stops it quietly.

Its only timeout is for an idle connection between requests, it takes headers of any size, and its
`limit_concurrency` counts a silent socket as it counts a user's request. So we extend its protocols.
"""

import asyncio
import socket
from collections.abc import AsyncIterator, Hashable
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from functools import partial
from http import HTTPStatus
from typing import Any

import structlog
import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from uvicorn.server import ServerState

from app.api.problems import from_error
from app.auth.open_requests import ON_ADMITTED, OPENED, too_many_connections
from app.core import file_limit
from app.core.errors import BadRequest, DeputizeError, HeadersTooLarge, RateLimited, RequestTimeout
from app.core.settings import Settings

log = structlog.get_logger()

_CHECKS_PER_TIMEOUT = 6
_STOPPING_TIMEOUT_SECONDS = 1
_MIN_BODY_STEP_BYTES = 32 * 1024
_MAX_HEADERS = 200
_MAX_PIPELINED = 16
_SPARE_SOCKETS = 64
"""Beyond those for users' requests, so that a refusal or a health check always has one."""
_MAX_ANONYMOUS = 20_000  # With a high limit on files, memory would run out first.
_LARGE_BYTES = 8 * 1024
_MAX_LARGE_UNADMITTED = 1024
_TRY_AGAIN_LATER = 1013


class _Sockets:
    """The connections that carry no known caller's request, oldest first. These are closed to make room."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.max_open = file_limit.max_client_sockets() + _SPARE_SOCKETS
        self.anonymous: dict[_HttpProtocol, None] = {}
        self.idle: dict[_HttpProtocol, None] = {}
        """Between the requests of a known caller."""
        self.large: dict[_HttpProtocol, None] = {}
        """Those of either kind that take up memory, with an unfinished request or an unread reply."""

    def make_room(self) -> None:
        candidates = self.idle if self.idle and len(self.anonymous) < _SPARE_SOCKETS else self.anonymous
        if candidates:
            next(iter(candidates)).refuse(too_many_connections())

    def add_large(self, connection: "_HttpProtocol") -> None:
        self.large[connection] = None
        if len(self.large) > _MAX_LARGE_UNADMITTED:
            next(iter(self.large)).refuse(too_many_connections())

    def forget(self, connection: "_HttpProtocol") -> None:
        self.anonymous.pop(connection, None)
        self.idle.pop(connection, None)
        self.large.pop(connection, None)


class _HttpProtocol(HttpToolsProtocol):
    def __init__(self, sockets: _Sockets, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._sockets = sockets
        self.app_state = self.app_state | {ON_ADMITTED: self._on_admitted}
        self._has_had_caller = self._is_admitted = self._stopped_parsing = False
        self._requests = 0
        self._received = 0
        """Bytes since the last reply."""
        self._head_bytes = 0
        """Bytes since the end of the headers or the last piece of a body. Trailers count too."""
        self._error: DeputizeError | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if len(self.connections) > self._sockets.max_open or len(self._sockets.anonymous) >= _MAX_ANONYMOUS:
            self._sockets.make_room()
        self._sockets.anonymous[self] = None

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._leave()

    def handle_websocket_upgrade(self) -> None:
        super().handle_websocket_upgrade()
        self._leave()

    def data_received(self, data: bytes) -> None:
        if self._stopped_parsing:
            return
        self._received += len(data)
        self._head_bytes += len(data)
        if self._received > _LARGE_BYTES and not self._is_admitted:
            self._sockets.add_large(self)
        super().data_received(data)
        if self._is_head_too_large(self._head_bytes):
            self.refuse(self._head_too_large())

    def on_headers_complete(self) -> None:
        # The bytes received may include the start of the body.
        size, self._head_bytes = self._head_bytes, 0
        if size > self._sockets.settings.max_header_bytes:
            size = len(self.url) + sum(len(name) + len(value) for name, value in self.headers)
        if self._is_head_too_large(size):
            self._error = self._head_too_large()
            raise self._error
        if len(self.pipeline) >= _MAX_PIPELINED:
            self._stopped_parsing, self.cycle.keep_alive = True, False
            raise OverflowError  # The queued requests are answered, and then the connection is closed.
        self._requests += 1
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def send_400_response(self, msg: str) -> None:
        """Called when the parser fails, or one of its callbacks raises."""
        if not self._stopped_parsing:
            self.refuse(self._error or BadRequest("invalid_http", "This is not a valid HTTP/1.1 request."))

    def on_response_complete(self) -> None:
        self._is_admitted, self._received = False, 0
        self._sockets.forget(self)
        if not self.transport.is_closing():
            (self._sockets.idle if self._has_had_caller else self._sockets.anonymous)[self] = None
            if self.flow.write_paused and not self._has_had_caller:
                self._sockets.add_large(self)
        super().on_response_complete()

    def awaited(self) -> Hashable:
        """What we wait for the client to send, as a value that changes when it makes progress. None for nothing."""
        cycle = self.cycle
        if cycle is None or cycle.response_complete:
            return None if self.timeout_keep_alive_task else ("headers", self._requests)
        if cycle.more_body and not (self.flow.read_paused or cycle.waiting_for_100_continue):
            return "body", self._requests, self._received // _MIN_BODY_STEP_BYTES
        return None

    def refuse(self, error: DeputizeError) -> None:
        """Closes the connection, with the reason unless its request already has the start of a reply."""
        self._sockets.forget(self)
        if self.transport.get_write_buffer_size():
            self.transport.abort()  # `close` would wait until the client has read.
        if self.transport.is_closing():
            return
        cycle = self.cycle
        if cycle is None or not cycle.response_started or (cycle.response_complete and not cycle.more_body):
            response, status = from_error(error), HTTPStatus(error.status)
            headers = b"".join(b"%b: %b\r\n" % header for header in response.raw_headers)
            line = f"HTTP/1.1 {status.value} {status.phrase}\r\nconnection: close\r\n".encode()
            self.transport.write(line + headers + b"\r\n" + response.body)
        if cycle is not None and not cycle.response_complete:
            cycle.disconnected = True
        self.transport.close()

    def _on_admitted(self) -> None:
        self._has_had_caller = self._is_admitted = True
        self._sockets.forget(self)

    def _leave(self) -> None:
        self._sockets.forget(self)
        # Both refer to this object, which would then wait for the garbage collector.
        self.app_state = {}
        if self.scope:
            self.scope["state"].pop(ON_ADMITTED, None)

    def _is_head_too_large(self, size: int) -> bool:
        return size > self._sockets.settings.max_header_bytes or len(self.headers or ()) > _MAX_HEADERS

    def _head_too_large(self) -> DeputizeError:
        return HeadersTooLarge(
            "headers_too_large",
            f"The URL and headers are over {self._sockets.settings.max_header_bytes:,} bytes "
            f"(DEPUTIZE_MAX_HEADER_BYTES), or there are over {_MAX_HEADERS} headers. Send less.",
        )


class _WebSocketProtocol(WebSocketsSansIOProtocol):
    """Counts the bytes of a message that is still arriving against its caller's share."""

    _unfinished = _held = 0

    def data_received(self, data: bytes) -> None:
        self._unfinished += len(data)
        super().data_received(data)
        size = self._unfinished if self._unfinished > _LARGE_BYTES else 0
        if size != self._held and not self.close_sent and (opened := self.scope["state"].get(OPENED)):
            try:
                opened.hold(size - self._held)
                self._held = size
            except RateLimited:
                self.conn.fail(
                    _TRY_AGAIN_LATER, "This user is sending too much at once (DEPUTIZE_MAX_BYTES_IN_FLIGHT)."
                )
                self.handle_parser_exception()

    def send_receive_event_to_app(self) -> None:
        self._unfinished = 0
        super().send_receive_event_to_app()


async def _close_stalled(state: ServerState, timeout: float) -> None:
    """Closes each connection that has kept us waiting for `timeout` with no progress.

    One pass over all of them costs less than a timer for each request. It counts passes and not seconds, so that a
    stall of our own is not blamed on the clients.
    """
    error = RequestTimeout(
        "request_timeout",
        f"The request came too slowly for {timeout:g} s (DEPUTIZE_CLIENT_TIMEOUT_SECONDS). Repeat it.",
    )
    waiting: dict[object, tuple[Hashable, int]] = {}
    while True:
        before, waiting = waiting, {}
        for connection in tuple(state.connections):
            unread = connection.transport.get_write_buffer_size()
            if not (awaited := unread or (isinstance(connection, _HttpProtocol) and connection.awaited())):
                continue
            last, checks = before.get(connection, (None, 0))
            if awaited != last or checks < _CHECKS_PER_TIMEOUT:
                waiting[connection] = awaited, checks + 1 if awaited == last else 1
            elif isinstance(connection, _HttpProtocol):
                connection.refuse(error)
            else:
                connection.transport.abort()
        await asyncio.sleep(timeout / _CHECKS_PER_TIMEOUT)


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """Leaves signals to the caller, since a worker and several servers must stop in order."""
        return nullcontext()


@asynccontextmanager
async def serving(
    app: ASGIApp, listener: socket.socket, settings: Settings, *, grace_seconds: float = 10, **options: Any
) -> AsyncIterator[None]:
    async def cancellable(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await app(scope, receive, send)
        except asyncio.CancelledError:
            if not server.should_exit:  # Otherwise we cancelled it, and uvicorn would log a traceback.
                raise

    proxies = [str(network) for network in settings.trusted_proxies]
    defaults: dict[str, Any] = {
        "http": partial(_HttpProtocol, _Sockets(settings)),
        "ws": _WebSocketProtocol,
        "ws_max_size": settings.max_body_bytes,
        "ws_per_message_deflate": False,  # One read of compressed messages could unpack to hundreds of megabytes.
        "lifespan": "off",
        "proxy_headers": bool(proxies),
        "forwarded_allow_ips": proxies,
        "timeout_keep_alive": 75,
    }
    config = uvicorn.Config(cancellable, log_config=None, access_log=False, server_header=False, **defaults | options)
    server = _Server(config)
    task = asyncio.create_task(server.serve([listener]))
    watcher = asyncio.create_task(_close_stalled(server.server_state, settings.client_timeout_seconds))
    try:
        yield
    finally:
        watcher.cancel()
        await _stop(server, task, grace_seconds)


async def _stop(server: _Server, task: asyncio.Task[None], grace_seconds: float) -> None:
    server.should_exit, state = True, server.server_state
    watcher = asyncio.create_task(_close_stalled(state, _STOPPING_TIMEOUT_SECONDS))
    try:
        await asyncio.wait([task], timeout=grace_seconds)
        if not task.done():
            # They get no reply, since a call among them goes on, and an error would invite a repeat.
            log.warning("stopping with requests unanswered", count=len(state.tasks))
            for connection in tuple(state.connections):
                connection.transport.abort()
            await asyncio.sleep(0)
            for request in state.tasks:
                request.cancel()
        await task
    finally:
        watcher.cancel()
