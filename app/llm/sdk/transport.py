"""The HTTP client of one endpoint, which decides what headers leave for it."""

import asyncio
from collections.abc import AsyncIterator
from itertools import islice

import httpx2

from app.llm.providers import Endpoint
from app.llm.sdk.credentials import authorizer

# The SDKs add headers from the process's environment, such as OPENAI_ORG_ID and ANTHROPIC_CUSTOM_HEADERS.
_SENT_HEADERS = frozenset(
    {"host", "accept", "accept-encoding", "content-type", "content-length", "anthropic-version", "anthropic-beta"}
)
_LINES_AT_ONCE = 32


class Redirected(Exception):
    """The endpoint answered with a redirect. Following it would take the credentials elsewhere."""


def endpoint_client(endpoint: Endpoint, shared: httpx2.AsyncClient) -> httpx2.AsyncClient:
    """Sends through `shared`, and needs no closing. An SDK that is given this client needs no real key."""
    return httpx2.AsyncClient(transport=_EndpointTransport(endpoint, shared), timeout=shared.timeout, trust_env=False)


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
        if self._endpoint.is_teams and isinstance(response.stream, httpx2.AsyncByteStream):
            response.stream = _YieldingStream(response.stream)
        return response


class _YieldingStream(httpx2.AsyncByteStream):
    """Lets other tasks run between events. One read from a fast server can hold thousands of them."""

    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            lines = iter(chunk.splitlines(keepends=True))
            while some := b"".join(islice(lines, _LINES_AT_ONCE)):
                yield some
                await asyncio.sleep(0)

    async def aclose(self) -> None:
        await self._stream.aclose()
