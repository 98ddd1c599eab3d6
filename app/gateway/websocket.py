"""The WebSocket transport: one JSON-RPC message in each frame. For an older client, the socket is the session."""

import asyncio
from contextlib import AsyncExitStack, ExitStack, suppress
from typing import Any

from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from app.auth.open_requests import OpenRequest
from app.core.errors import DeputizeError
from app.core.ids import new_id
from app.core.jsontext import Json
from app.core.streams import EndReason, OpenStream, ReaderTooSlow
from app.gateway import methods, responses, rpc, subscriptions, visible_tools
from app.gateway.deps import GatewayServices
from app.gateway.request import ClientCapabilities, ClientChannel, McpCaller, McpRequest, admit, is_modern
from app.gateway.responses import Responder
from app.gateway.rpc import Outbox
from app.gateway.subscriptions import LocalSubscriber

SUBPROTOCOL = "mcp"

_MAX_CONCURRENT = 256
_SMALL_BYTES = 64 * 1024
_PARSED_GROWTH = 16  # About how many times larger dense JSON is as objects.
_PAUSE_AT_BYTES = 1024 * 1024
_CLOSE_FRAMES: dict[EndReason | None, tuple[int, str]] = {
    "stopping": (1001, "The service is stopping."),
    "not_allowed": (1008, "The key or token has expired or was revoked."),
    "unchecked": (1013, "The key or token cannot be checked just now. Try again."),
}


async def serve(services: GatewayServices, scope: Scope, receive: Receive, send: Send) -> None:
    with ExitStack() as stack:
        try:
            caller = await admit(services, scope)
            await visible_tools.endpoint_connections(caller)
            stack.enter_context(services.open_requests.open(caller.principal, scope)).mark_as_stream()
            stream = stack.enter_context(caller.open_stream())
        except DeputizeError as error:
            return await responses.send_refusal(
                services.settings, scope, Responder(receive, send, "websocket.http.response"), error
            )
        socket = WebSocket(scope, receive, send)
        await socket.accept(SUBPROTOCOL if SUBPROTOCOL in scope.get("subprotocols", ()) else None)
        return await _SocketChannel(caller, socket, stream).run()


class _SocketChannel(ClientChannel):
    def __init__(self, caller: McpCaller, socket: WebSocket, stream: OpenStream) -> None:
        self.id = new_id("socket")
        self._caller, self._socket, self._services = caller, socket, caller.services
        self._stream, self._outbox = stream, Outbox(stream)
        self._subscriber = LocalSubscriber(self._outbox.notify)
        self._handshake: ClientCapabilities | None = None
        self._running: set[McpRequest] = set()
        self._watching = AsyncExitStack()

    async def watch(self, uri: str, *, wanted: bool) -> None:
        if wanted and len(self._subscriber.uris) >= subscriptions.MAX_WATCHED:
            raise rpc.bad_params(
                f"A socket watches at most {subscriptions.MAX_WATCHED} resources. Unsubscribe from one."
            )
        (self._subscriber.uris.add if wanted else self._subscriber.uris.discard)(uri)

    async def run(self) -> None:
        tasks = [self._services.tasks.spawn(work) for work in (self._read(), self._write(), self._stream.inbox.next())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for request in self._running:
                request.abandon(cancelled=False)
            for task in tasks:
                task.cancel()
            self._outbox.close()
        if frame := _CLOSE_FRAMES.get(self._stream.end_reason):
            with suppress(RuntimeError, WebSocketDisconnect, ReaderTooSlow):  # The client may have closed it.
                await self._stream.write(lambda frame: self._socket.close(*frame), frame)

    async def _read(self) -> None:
        async with self._watching:
            while await self._read_one():
                if self._outbox.qsize() > _MAX_CONCURRENT or self._stream.backlog > _PAUSE_AT_BYTES:
                    await self._outbox.join()  # Stop reading from a client that does not read.

    async def _read_one(self) -> bool:
        """Returns whether the socket stays open. A method of its own, so that an idle socket holds no message."""
        frame, message = await self._socket.receive(), None
        try:
            if frame["type"] != "websocket.receive":
                return False
            if not await self._caller.is_still_authenticated():
                self._stream.end("not_allowed")
                return False
            data = frame.get("bytes") or (frame.get("text") or "").encode()
            with ExitStack() as stack:
                # A refusal needs the request's id, so a small message is parsed before it is counted.
                opened = await self._admit(stack, len(data)) if len(data) > _SMALL_BYTES else None
                message = await self._parse(data, opened)
                if rpc.is_request(rpc.check(message)):
                    await self._start(message, opened or await self._admit(stack, len(data) * _PARSED_GROWTH), stack)
                else:
                    self._services.message_router.route(self.id, message)
        except rpc.RpcError as error:
            self._outbox.notify(error.reply(rpc.id_of(message)))
        except DeputizeError as error:
            self._outbox.notify(rpc.RpcError.of(error).reply(rpc.id_of(message)))
        return True

    async def _write(self) -> None:
        with suppress(RuntimeError, WebSocketDisconnect, ReaderTooSlow):
            while True:
                await self._stream.write(self._socket.send_text, (await self._outbox.next() or b"").decode())
                self._outbox.task_done()

    async def _admit(self, stack: ExitStack, size: int) -> OpenRequest:
        await self._caller.count_request()
        opened = stack.enter_context(self._services.open_requests.open(self._caller.principal, None))
        opened.hold(size)
        return opened

    async def _parse(self, data: bytes, opened: OpenRequest | None) -> Any:
        settings = self._services.settings
        if len(data) > settings.max_body_bytes:
            raise rpc.malformed(f"The message is over {settings.max_body_bytes:,} bytes (DEPUTIZE_MAX_BODY_BYTES).")
        return await rpc.parse(settings, data, opened)

    async def _start(self, message: Json, opened: OpenRequest, stack: ExitStack) -> None:
        """Takes over `stack`, and closes it when the request has been answered."""
        if len(self._running) >= _MAX_CONCURRENT:
            raise rpc.malformed(f"A socket carries at most {_MAX_CONCURRENT} requests at once. Wait for a reply.")
        request = McpRequest(self._caller, message, await self._capabilities_for(message), self, self._outbox.notify)
        self._running.add(request)
        if request.method == "subscriptions/listen":
            opened.mark_as_stream()
        kept = stack.pop_all()
        self._services.tasks.spawn(self._answer(request)).add_done_callback(lambda _: kept.close())
        await asyncio.sleep(0)  # Let the request start before its cancellation can be read.

    async def _capabilities_for(self, message: Json) -> ClientCapabilities:
        if is_modern(message):
            return ClientCapabilities.from_request(message)
        if message["method"] == "initialize":
            is_first, self._handshake = self._handshake is None, ClientCapabilities.from_handshake(message)
            if is_first:
                await self._watching.enter_async_context(
                    subscriptions.watch_changes(self._caller, self._stream, self._subscriber)
                )
        if self._handshake is None:
            raise rpc.malformed("Send `initialize` first, or speak 2026-07-28.")
        return self._handshake

    async def _answer(self, request: McpRequest) -> None:
        answer, _ = await methods.answer(request)
        self._running.discard(request)
        if not request.is_cancelled:
            self._outbox.notify(answer)
