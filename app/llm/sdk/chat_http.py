"""Sends Chat Completions requests and reads their server-sent events, in place of OpenAI's SDK.

The SDK and httpx2's client take more CPU than all the rest of a request. The SDK's stream also hides whether
`[DONE]` came, and fails on a keep-alive that is not JSON.
"""

import asyncio
from base64 import b64encode
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Mapping
from contextlib import aclosing, suppress
from typing import Any, Self, cast

import httpx2
from openai import APIStatusError, NotGiven, Omit
from openai.types.chat import ChatCompletionChunk

from app.core import jsontext
from app.core.outbound import RawResponse
from app.llm.sdk.batching import in_batches
from app.llm.sdk.chat_chunks import to_chunk
from app.llm.sdk.transport import LINES_AT_ONCE, Redirected, Route, check_is_stream

_SDK_OPTIONS = ("timeout", "extra_headers", "extra_body")
_EMPTY_CHUNK = to_chunk({})
_DRAIN_SECONDS = 0.1


class ChatCompletions:
    """Has the `create` of the SDK's `chat.completions`, for streams only, and raises the SDK's status error."""

    def __init__(self, base_url: str, headers: Mapping[str, str], route: Route) -> None:
        url, self._route = httpx2.URL(base_url), route
        path, mark, query = url.raw_path.partition(b"?")
        self._url = url.copy_with(raw_path=path.rstrip(b"/") + b"/chat/completions" + mark + query)
        self._headers = {"accept": "application/json", "content-type": "application/json", **headers}
        if url.username or url.password:
            self._headers["authorization"] = f"Basic {b64encode(f'{url.username}:{url.password}'.encode()).decode()}"

    async def create(self, **request: Any) -> "ChatEvents":
        fields = request | (request.get("extra_body") or {})
        body = {name: value for name, value in fields.items() if type(value) not in (Omit, NotGiven)}
        for name in _SDK_OPTIONS:
            body.pop(name, None)
        route, timeout = self._route, self._route.timeout
        raw = await route.transport.send(
            "POST",
            self._url,
            self._headers,
            jsontext.encode(body),
            connect_timeout=cast(float, timeout.connect),
            read_timeout=timeout.read,
        )
        is_stream = raw.status_code == 200 and "stream" in raw.headers.get("content-type", "")
        if is_stream and "content-encoding" not in raw.headers:
            return ChatEvents(raw, in_batches(raw, route.max_reply_bytes))
        try:
            return ChatEvents(raw, await self._checked_body(raw))
        except BaseException:
            await raw.aclose()
            raise

    async def _checked_body(self, raw: RawResponse) -> AsyncIterable[bytes]:
        response = raw.capped(self._route.max_reply_bytes)
        if response.is_redirect:
            raise Redirected("redirects are not followed")
        await check_is_stream(response)
        if response.is_success:
            return response.aiter_bytes()
        await response.aread()
        body: Any = response.text.strip()
        with suppress(ValueError, RecursionError):
            body = response.json()
        message = f"Error code: {response.status_code} - {body}"
        raise APIStatusError(message, response=response, body=body.get("error", body) if type(body) is dict else body)


class ChatEvents:
    """A reply that streams. pydantic-ai opens and closes it as it would the SDK's stream."""

    def __init__(self, raw: RawResponse, body: AsyncIterable[bytes]) -> None:
        self._raw, self._body = raw, body
        self.is_done = False
        """Whether `[DONE]` came."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._raw.aclose()

    def __aiter__(self) -> AsyncIterator[ChatCompletionChunk]:
        return self

    async def __anext__(self) -> ChatCompletionChunk:
        """pydantic-ai looks at one chunk before it makes a `ChatStream`, which then reads `events`."""
        return _EMPTY_CHUNK

    async def events(self) -> AsyncGenerator[tuple[str, str | None]]:
        """The data and the name of each event."""
        unfinished, has_split_line_end = bytearray(), False
        data: list[bytes] = []
        name: str | None = None
        async with aclosing(cast(AsyncGenerator[bytes], aiter(self._body))) as pieces:
            async for piece in pieces:
                lines = (piece.removeprefix(b"\n") if has_split_line_end else piece).splitlines()
                has_split_line_end = piece.endswith(b"\r")
                rest = lines.pop() if lines and not piece.endswith((b"\n", b"\r")) else b""
                if unfinished and lines:
                    lines[0], unfinished = bytes(unfinished) + lines[0], bytearray()
                unfinished += rest
                for number, line in enumerate(lines, 1):
                    if line.startswith(b"data:"):
                        data.append(line[5:].removeprefix(b" "))
                    elif line.startswith(b"event:"):
                        name = line[6:].strip().decode()
                    elif not line and (data or name):
                        if (text := b"\n".join(data).decode()).startswith("[DONE]"):
                            self.is_done = True
                            await _drain(pieces)
                            return
                        yield text, name
                        data, name = [], None
                    if number % LINES_AT_ONCE == 0:
                        await asyncio.sleep(0)  # One read from a fast server can hold thousands of events.


async def _drain(pieces: AsyncIterator[bytes]) -> None:
    """A connection can be used again only if its reply was read to the end."""
    with suppress(TimeoutError, httpx2.RequestError):
        async with asyncio.timeout(_DRAIN_SECONDS):
            async for _ in pieces:
                await asyncio.sleep(0)
