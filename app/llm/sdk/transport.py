"""The HTTP clients that the SDKs are given. They decide what headers leave, and check that a reply is a stream."""

import asyncio
import json
from collections.abc import AsyncIterator
from itertools import islice
from typing import Any, NamedTuple, cast

import httpx2

from app.core.outbound.transport import GuardedTransport
from app.llm.providers import Endpoint
from app.llm.sdk.batching import in_batches
from app.llm.sdk.credentials import authorizer
from app.llm.sdk.error_bodies import is_error, message_in, status_in

# The SDKs add headers from the process's environment, such as OPENAI_ORG_ID and ANTHROPIC_CUSTOM_HEADERS.
_SENT_HEADERS = frozenset(
    {"host", "accept", "accept-encoding", "content-type", "content-length", "anthropic-version", "anthropic-beta"}
)
LINES_AT_ONCE = 32

STATUS_WAS_200 = "deputize-status-was-200"
"""A header that marks a response whose status we took from its body."""


class Redirected(Exception):
    """The endpoint answered with a redirect. Following it would take the credentials elsewhere."""


class NotAStream(Exception):
    """The endpoint answered 200 with something that is neither a model's reply nor an error."""


class Route(NamedTuple):
    """How requests reach an endpoint, with no httpx2 client."""

    transport: GuardedTransport
    timeout: httpx2.Timeout
    max_reply_bytes: int | None


def endpoint_client(endpoint: Endpoint, shared: httpx2.AsyncClient) -> httpx2.AsyncClient:
    """Sends through `shared`, and needs no closing. An SDK that is given this client needs no real key."""
    return sdk_client(_EndpointTransport(endpoint, shared), shared.timeout, is_teams=endpoint.is_teams)


def sdk_client(
    transport: httpx2.AsyncBaseTransport, timeout: httpx2.Timeout, *, is_teams: bool = False
) -> httpx2.AsyncClient:
    async def set_options(request: httpx2.Request) -> None:
        request.extensions["timeout"] = timeout.as_dict()  # Google's SDK asks for none.
        request.headers["accept-encoding"] = "identity"  # A compressed stream cannot be batched.

    async def wrap_stream(response: httpx2.Response) -> None:
        if response.is_success and "content-encoding" not in response.headers:
            response.stream = _BatchedStream(cast(httpx2.AsyncByteStream, response.stream))
        if is_teams:
            response.stream = _YieldingStream(cast(httpx2.AsyncByteStream, response.stream))

    hooks: dict[str, list[Any]] = {"request": [set_options], "response": [wrap_stream, check_is_stream]}
    return httpx2.AsyncClient(transport=transport, timeout=timeout, trust_env=False, event_hooks=hooks)


async def check_is_stream(response: httpx2.Response) -> None:
    """Some servers answer 200 with an error, a whole reply or a web page, which an SDK takes for an empty stream."""
    if not response.is_success or "stream" in response.headers.get("content-type", ""):
        return
    response.stream = peeked = _PeekedStream(cast(httpx2.AsyncByteStream, response.stream))
    if "content-encoding" not in response.headers and await peeked.first_byte() not in (b"{", b"[", b"<"):
        return
    content = await httpx2.Response(200, headers=response.headers, stream=peeked, request=response.request).aread()
    response.headers.pop("content-encoding", None)
    response.stream = httpx2.ByteStream(content)
    try:
        body = json.loads(content)
    except (ValueError, RecursionError):
        if content.lstrip().startswith(b"<"):
            raise NotAStream("it is a web page") from None
        return
    if isinstance(body, dict) and body.get("choices") and not body.get("error"):
        response.stream = httpx2.ByteStream(b"data: %b\n\ndata: [DONE]\n\n" % json.dumps(body).encode())
    elif is_error(body):
        response.status_code, response.headers[STATUS_WAS_200] = status_in(body) or 400, "true"
    else:
        raise NotAStream(message_in(body))


class _PeekedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream, self._rest, self._first = stream, aiter(stream), b""

    async def first_byte(self) -> bytes:
        """After any white space, which is dropped."""
        async for chunk in self._rest:
            if chunk.strip():
                self._first = chunk.lstrip()
                break
        return self._first[:1]

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self._first
        async for chunk in self._rest:
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


class _EndpointTransport(httpx2.AsyncBaseTransport):
    def __init__(self, endpoint: Endpoint, shared: httpx2.AsyncClient) -> None:
        self._endpoint, self._shared = endpoint, shared
        self._authorize = authorizer(endpoint, shared)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers = {name: value for name, value in request.headers.items() if name in _SENT_HEADERS}
        sent = httpx2.Request(
            request.method,
            request.url,
            headers=headers,
            content=await request.aread(),
            extensions={"timeout": self._shared.timeout.as_dict()},
        )
        sent.headers.update(dict(self._endpoint.headers))
        await self._authorize(sent)
        response = await self._shared.send(sent, stream=True, follow_redirects=False)
        if response.is_redirect:
            await response.aclose()
            raise Redirected("redirects are not followed")
        response.headers.pop("set-cookie", None)  # None is sent back, and the SDK's client would keep any number.
        return response


class _BatchedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    def __aiter__(self) -> AsyncIterator[bytes]:
        return in_batches(self._stream)

    async def aclose(self) -> None:
        await self._stream.aclose()


class _YieldingStream(httpx2.AsyncByteStream):
    """Lets other tasks run between events. One read from a fast server can hold thousands of them."""

    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            lines = iter(chunk.splitlines(keepends=True))
            while some := b"".join(islice(lines, LINES_AT_ONCE)):
                yield some
                await asyncio.sleep(0)

    async def aclose(self) -> None:
        await self._stream.aclose()
