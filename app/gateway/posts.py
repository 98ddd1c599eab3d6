"""Answers a POSTed request: as JSON when the reply is quick and comes alone, otherwise as a stream."""

import asyncio
import secrets
from contextlib import suppress

from mcp_types.jsonrpc import INTERNAL_ERROR

from app.core.errors import Unavailable
from app.gateway import methods, responses, rpc, streams
from app.gateway.outbox import Outbox
from app.gateway.request import Request
from app.gateway.responses import Responder
from app.gateway.sessions import Session
from app.upstream.exchange import Json

_QUICK_SECONDS = 2.0
_LARGEST_LOGGED = 1024 * 1024
_TOO_LARGE = rpc.RpcError(INTERNAL_ERROR, "The request was carried out, but its reply is too large to send again.")


async def reply(request: Request, outbox: Outbox, out: Responder, *, takes_json: bool) -> None:
    answering = request.rt.spawn(methods.answer(request))
    answering.add_done_callback(lambda _: outbox.put_nowait(None))
    stream = _Stream(request, out)
    with out.noticing_hang_up(lambda: request.leave(cancelled=False)):
        while True:
            try:
                async with asyncio.timeout(responses.KEEP_ALIVE_SECONDS if out.has_begun else _QUICK_SECONDS):
                    message = await outbox.get()
            except TimeoutError:
                if request.tell:
                    await stream.keep_alive()
                continue
            if message is None:
                break
            await stream.send(message)
    answer, status = answering.result()
    if out.has_begun or (status == 200 and not takes_json):
        await stream.send(answer, is_last=True)
        await out.end_stream()
    else:
        await out.whole(status, rpc.encode(answer))


class _Stream:
    """In a session its events are logged, so that a client whose connection broke can get the rest."""

    def __init__(self, request: Request, out: Responder) -> None:
        self._request, self._out = request, out
        self._session = request.conversation if isinstance(request.conversation, Session) else None
        self._name = ""

    async def keep_alive(self) -> None:
        await self._begin()
        await self._out.keep_alive(now=True)

    async def send(self, message: Json, *, is_last: bool = False) -> None:
        await self._begin()
        if is_last and self._session and self._request.owed:
            with suppress(Unavailable):
                await self._session.note(**{f"owed:{self._name}": " ".join(self._request.owed)})
        data = rpc.encode(message)
        logged = rpc.encode(_TOO_LARGE.reply(self._request.id)) if is_last and len(data) > _LARGEST_LOGGED else data
        id = await self._log(logged, is_last=is_last)
        if is_last and self._session:
            with suppress(Unavailable):
                await self._session.forget(f"open:{self._name}")
        await self._out.event(data, id)

    async def _begin(self) -> None:
        if not self._out.has_begun:
            await self._out.begin_stream()
            self._name = secrets.token_hex(6)
            if self._session:
                with suppress(Unavailable):
                    await self._session.note(**{f"open:{self._name}": "1"})
            if self._session and streams.takes_empty_events(self._session):
                await self._out.event(b"", await self._log(b""))

    async def _log(self, data: bytes, *, is_last: bool = False) -> str | None:
        if self._session:
            with suppress(Unavailable):  # The client that is still connected gets its reply all the same.
                return streams.event_id(self._name, await self._session.append(self._name, data, is_last=is_last))
        return None
