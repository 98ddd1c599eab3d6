"""WebSocket: one JSON-RPC message to a frame. The socket is an older client's session."""

import asyncio
from contextlib import AsyncExitStack, suppress

from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from app.core.errors import DeputizeError
from app.core.ids import new_id
from app.core.runtime import Runtime
from app.gateway import admission, changes, listening, methods, offer, rpc
from app.gateway.callers import Caller
from app.gateway.listening import Listener
from app.gateway.outbox import Outbox
from app.gateway.request import Conversation, Request, Terms, is_modern
from app.gateway.responses import Responder
from app.gateway.switchboard import Switchboard
from app.upstream.exchange import Json

SUBPROTOCOL = "mcp"

_MOST_AT_ONCE = 256
_GOING_AWAY, _NOT_ALLOWED = 1001, 1008


async def serve(rt: Runtime, scope: Scope, receive: Receive, send: Send) -> None:
    try:
        caller = await admission.admit(rt, scope)
        await offer.served(caller)
    except DeputizeError as error:
        return await admission.turn_away(rt, scope, Responder(receive, send, "websocket.http.response"), error)
    socket = WebSocket(scope, receive, send)
    await socket.accept(SUBPROTOCOL if SUBPROTOCOL in scope.get("subprotocols", ()) else None)
    return await _Talk(caller, socket).run()


class _Talk(Conversation):
    def __init__(self, caller: Caller, socket: WebSocket) -> None:
        self.id = new_id("socket")
        self._caller, self._socket, self._rt = caller, socket, caller.rt
        self._outbox = Outbox()
        self._listener = Listener(self._outbox.tell)
        self._agreed: Terms | None = None
        self._running: set[Request] = set()
        self._following = AsyncExitStack()

    async def watch(self, uri: str, *, wanted: bool) -> None:
        if wanted and len(self._listener.uris) >= changes.MOST_WATCHED:
            raise rpc.bad_params(f"A socket watches at most {changes.MOST_WATCHED} resources. Unsubscribe from one.")
        (self._listener.uris.add if wanted else self._listener.uris.discard)(uri)

    async def run(self) -> None:
        duties = [self._rt.spawn(work) for work in (self._read(), self._write(), self._check_caller())]
        try:
            await asyncio.wait(duties, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for request in self._running:
                request.leave(cancelled=False)
            for duty in duties:
                duty.cancel()
        with suppress(RuntimeError, WebSocketDisconnect):  # The client may have closed it.
            if self._rt.stopping.is_set():
                await self._socket.close(_GOING_AWAY, "The service is stopping.")
            else:
                await self._socket.close(_NOT_ALLOWED, "The key or token has expired or was revoked.")

    async def _read(self) -> None:
        async with self._following:
            while (frame := await self._socket.receive())["type"] == "websocket.receive":
                message = None
                try:
                    if not await self._caller.is_still_welcome():
                        return
                    message = self._parse(frame.get("bytes") or (frame.get("text") or "").encode())
                    await self._take(rpc.check(message))
                except rpc.RpcError as error:
                    self._outbox.tell(error.reply(rpc.id_of(message)))
                except DeputizeError as error:
                    self._outbox.tell(rpc.RpcError.of(error).reply(rpc.id_of(message)))
                if self._outbox.qsize() > _MOST_AT_ONCE:
                    await self._outbox.join()  # A client that does not read is not read either.

    async def _write(self) -> None:
        with suppress(RuntimeError, WebSocketDisconnect):
            while message := await self._outbox.get():
                await self._socket.send_text(rpc.encode(message).decode())
                self._outbox.task_done()

    async def _check_caller(self) -> None:
        while not self._rt.stopping.is_set() and await self._caller.is_still_welcome():
            with suppress(TimeoutError):
                async with asyncio.timeout(listening.CHECK_CALLER_SECONDS):
                    await self._rt.stopping.wait()

    def _parse(self, data: bytes) -> object:
        settings = self._rt.settings
        if len(data) > settings.max_body_bytes:
            raise rpc.malformed(f"The message is over {settings.max_body_bytes:,} bytes (DEPUTIZE_MAX_BODY_BYTES).")
        return rpc.parse(data, settings.max_json_depth)

    async def _take(self, message: Json) -> None:
        if not rpc.is_request(message):
            self._rt.shared(Switchboard).take(self.id, message)
            return
        await admission.count(self._caller)
        if len(self._running) >= _MOST_AT_ONCE:
            raise rpc.malformed(f"A socket carries at most {_MOST_AT_ONCE} requests at once. Wait for a reply.")
        request = Request(self._caller, message, await self._terms(message), self, self._outbox.tell)
        self._running.add(request)
        self._rt.spawn(self._answer(request))
        await asyncio.sleep(0)  # It begins before its cancellation can be read.

    async def _terms(self, message: Json) -> Terms:
        if is_modern(message):
            return Terms.of_modern(message)
        if message["method"] == "initialize":
            is_first, self._agreed = self._agreed is None, Terms.of_handshake(message)
            if is_first:
                await self._following.enter_async_context(changes.following(self._caller, self._listener))
        if self._agreed is None:
            raise rpc.malformed("Send `initialize` first, or speak 2026-07-28.")
        return self._agreed

    async def _answer(self, request: Request) -> None:
        answer, _ = await methods.answer(request)
        self._running.discard(request)
        if not request.is_cancelled:
            self._outbox.tell(answer)
