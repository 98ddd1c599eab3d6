"""The HTTP+SSE transport of revision 2024-11-05: one stream down, and a POST for each message up."""

import asyncio
from contextlib import aclosing

import httpx2

from app.upstream.call import Call
from app.upstream.exchange import Json, Lost, NotSent, Outcome
from app.upstream.messages import decode, encode, too_large
from app.upstream.wires.http import DISCONNECTED, EVENT_STREAM, HttpWire, media_type, short_body
from app.upstream.wires.statuses import joined, same_origin

_ENDPOINT_SECONDS = 10
_NO_ENDPOINT = Lost("bad_reply", "The server's stream names no endpoint for messages.")


class OldSseWire(HttpWire):
    name = "sse"
    _endpoint: httpx2.URL

    async def connect(self) -> Outcome | None:
        if (failure := await super().connect()) is not None:
            return failure
        named: asyncio.Future[Outcome | None] = asyncio.get_running_loop().create_future()
        self.spawn(self._read(named))
        await asyncio.wait([named], timeout=_ENDPOINT_SECONDS)
        return named.result() if named.done() else _NO_ENDPOINT

    async def deliver(self, call: Call) -> None:
        if (failure := await self._post(call.body, call)) is not None:
            call.settle(failure)

    async def post(self, message: Json) -> Outcome | None:
        return await self._post(encode(message), None)

    async def release(self) -> None:
        """Closing the stream ends the session."""

    async def _post(self, body: bytes, call: Call | None) -> Outcome | None:
        headers = {"content-type": "application/json"}
        response = await self.fetch("POST", self._endpoint, headers, body, call=call, in_session=True)
        if not isinstance(response, httpx2.Response):
            return response
        await short_body(response)
        return None

    async def _read(self, named: asyncio.Future[Outcome | None]) -> None:
        response = await self.fetch("GET", self.url, {"accept": EVENT_STREAM})
        if not isinstance(response, httpx2.Response):
            named.set_result(response)
            return
        ending = DISCONNECTED
        try:
            async with aclosing(response), self.events(response) as events:
                async for event in events:
                    if event.event == "endpoint" and not named.done():
                        named.set_result(self._accept_endpoint(event.data))
                    for message in decode(event.data):
                        self.inbox.receive(message)
        except httpx2.RequestError as error:
            if isinstance(error, httpx2.SSEError) and media_type(response) == EVENT_STREAM:
                ending = too_large(self.max_reply_bytes)
        self.end(ending)
        if not named.done():
            named.set_result(_NO_ENDPOINT)

    def _accept_endpoint(self, reference: str) -> NotSent | None:
        endpoint = joined(self.url, reference.strip())
        if endpoint is None or not same_origin(self.url, endpoint):
            reason = "The server wants messages sent to another origin, where its credentials may not go."
            return NotSent("redirected", f"{reason} Connect to the server at its own address.")
        self._endpoint = endpoint
        return None
