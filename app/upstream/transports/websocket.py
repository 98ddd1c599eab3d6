"""MCP over a WebSocket: one message in each frame."""

import logging
from contextlib import suppress
from typing import Any

import httpx2
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import CloseCode
from websockets.protocol import State
from websockets.typing import Subprotocol

from app.core.jsontext import Json
from app.core.outbound import USER_AGENT, Blocked
from app.core.outbound.dialer import describe_connect_error, tls_context
from app.core.outbound.tunnels import ProxyFailure
from app.upstream.jsonrpc import encode
from app.upstream.messages import Lost, NotSent, RequestOutcome, UpstreamTarget, too_large
from app.upstream.transports import http, http_status
from app.upstream.transports.base import PendingRequest, Transport

# At debug level the library logs the handshake's headers.
_protocol_log = logging.getLogger(f"{__name__}.protocol")
_protocol_log.setLevel(logging.WARNING)


class _ConnectWithoutRedirects(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        return exc


class WebSocketTransport(Transport):
    name = "websocket"
    _socket: ClientConnection | None = None

    async def connect(self) -> RequestOutcome | None:
        failure = await self._open()
        self.ended = self.ended or failure is not None
        return failure

    def reuse_for(self, target: UpstreamTarget) -> bool:
        """Credentials travel only in the opening request, so new ones need a new socket."""
        return target.headers == self.target.headers and super().reuse_for(target)

    async def deliver(self, call: PendingRequest) -> None:
        if self._socket is None or self._socket.state is not State.OPEN:
            return  # The reader settles every call once it has seen the close.
        call.mark_sent()
        with suppress(ConnectionClosed):
            await self._socket.send(call.body, text=True)

    async def post(self, message: Json) -> RequestOutcome | None:
        assert self._socket is not None
        try:
            await self._socket.send(encode(message), text=True)
        except ConnectionClosed:
            return http.DISCONNECTED
        return None

    async def disconnect(self) -> None:
        if self._socket is not None:
            await self._socket.close()

    async def _open(self) -> RequestOutcome | None:
        address, headers = str(self.target.address), http_status.credential_headers(self.target)
        try:
            self.outbound.check_url(address)
            url = httpx2.URL(address).copy_with(fragment=None)
            tls: dict[str, Any] = {"ssl": tls_context()} if url.scheme == "wss" else {}
            opening = _ConnectWithoutRedirects(
                str(url),
                subprotocols=[Subprotocol("mcp")],
                user_agent_header=headers.pop("user-agent", USER_AGENT),
                additional_headers=headers,
                max_size=self.max_reply_bytes,
                compression=None,  # One read of small frames could unpack to hundreds of megabytes at once.
                close_timeout=1,
                logger=_protocol_log,
                sock=await self.outbound.connect(url),
                **tls,
            )
            self._socket = await opening
        except Blocked as refusal:
            return NotSent("blocked", refusal.detail)
        except InvalidStatus as refusal:
            answer = refusal.response
            return self._refused(url, answer.status_code, httpx2.Headers(list(answer.headers.raw_items())), answer.body)
        except WebSocketException:
            return Lost("bad_reply", "The server did not open a WebSocket.")
        except OSError as error:
            return http_status.unreachable(url, describe_connect_error(error), by_proxy=isinstance(error, ProxyFailure))
        self.spawn(self._read(self._socket))
        return None

    def _refused(
        self, url: httpx2.URL, status: int, headers: httpx2.Headers, body: bytes | bytearray
    ) -> RequestOutcome:
        if status >= 400:
            return http_status.classify_status(status, headers, bytes(body), self.target, in_session=False)
        if status >= 300:
            return http_status.unfollowed_redirect(status, url, http_status.redirect_location(url, headers))
        return Lost("bad_reply", f"The server answered HTTP {status} and opened no WebSocket.")

    async def _read(self, socket: ClientConnection) -> None:
        try:
            while True:
                await self.receive(await socket.recv())
        except ConnectionClosed as closed:
            overflowed = closed.sent and closed.sent.code == CloseCode.MESSAGE_TOO_BIG and not closed.rcvd_then_sent
            self.end(too_large(self.max_reply_bytes) if overflowed else http.DISCONNECTED)
