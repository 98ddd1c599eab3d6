"""The HTTP+SSE transport of revision 2024-11-05: one stream down, and a POST for each message up."""

import asyncio
from contextlib import aclosing

import httpx2

from app.core.jsontext import Json
from app.core.outbound import RawResponse
from app.upstream.jsonrpc import decode, encode
from app.upstream.messages import Lost, NotSent, RequestOutcome, object_at, too_large
from app.upstream.transports import http, http_status
from app.upstream.transports.base import PendingRequest

_ENDPOINT_SECONDS = 10
_RESULT_FIELDS = {"protocolVersion", "tools", "content", "resources", "resourceTemplates", "contents", "prompts"}
_NO_ENDPOINT = Lost("bad_reply", "The server's stream names no endpoint for messages.")


class SseTransport(http.HttpTransport):
    name = "sse"
    _endpoint: httpx2.URL

    async def connect(self) -> RequestOutcome | None:
        if (failure := await super().connect()) is not None:
            return failure
        named: asyncio.Future[RequestOutcome | None] = asyncio.get_running_loop().create_future()
        self.spawn(self._read(named))
        await asyncio.wait([named], timeout=_ENDPOINT_SECONDS)
        return named.result() if named.done() else _NO_ENDPOINT

    async def deliver(self, call: PendingRequest) -> None:
        if (failure := await self._post(call.body, call)) is not None:
            call.settle(failure)

    async def post(self, message: Json) -> RequestOutcome | None:
        return await self._post(encode(message), None)

    async def disconnect(self) -> None:
        """Closing the stream ends the session."""

    async def _post(self, body: bytes, call: PendingRequest | None) -> RequestOutcome | None:
        headers = {"content-type": "application/json"}
        response = await self.fetch("POST", self._endpoint, headers, body, call=call, in_session=True)
        if not isinstance(response, RawResponse):
            return response
        # Some servers reply here, and not on the stream. Others put an acknowledgement here, and the reply there.
        for message in decode(await http.read_short_body(response)):
            if call and message.get("id") == call.id and _is_real_reply(message):
                self.dispatcher.receive(message, call)
        return None

    async def _read(self, named: asyncio.Future[RequestOutcome | None]) -> None:
        response = await self.fetch("GET", self.url, {"accept": http.EVENT_STREAM})
        if not isinstance(response, RawResponse):
            named.set_result(response)
            return
        if http_status.media_type(response) != http.EVENT_STREAM:
            await response.aclose()
            named.set_result(_NO_ENDPOINT)
            return
        ending = http.DISCONNECTED
        try:
            async with aclosing(response), self.events(response) as events:
                async for event in events:
                    if event.event == "endpoint" and not named.done():
                        named.set_result(self._accept_endpoint(event.data))
                    await self.receive(event.data)
        except httpx2.RequestError as error:
            if isinstance(error, httpx2.SSEError):
                ending = too_large(self.max_reply_bytes)
        self.end(ending)
        if not named.done():
            named.set_result(_NO_ENDPOINT)

    def _accept_endpoint(self, reference: str) -> NotSent | None:
        endpoint = http_status.join_url(self.url, reference.strip().strip('"'))
        if endpoint is None or not http_status.same_origin(self.url, endpoint):
            reason = "The server wants messages sent to another origin, where its credentials may not go."
            return NotSent("redirected", f"{reason} Connect to the server at its own address.")
        self._endpoint = endpoint
        return None


def _is_real_reply(message: Json) -> bool:
    return bool(object_at(message, "error") or _RESULT_FIELDS & object_at(message, "result").keys())
