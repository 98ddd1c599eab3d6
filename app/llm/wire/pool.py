"""Connections to the model providers.

httpcore2's pool looks at every connection for every request, which blocks the loop for seconds when a thousand
streams begin together. Here each request has a pool of one to itself, and hands it on when its reply ends.
"""

import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import cast

import httpx2

IDLE = 100
KEEP_ALIVE_SECONDS = 30

_ONE = httpx2.Limits(max_connections=1, keepalive_expiry=KEEP_ALIVE_SECONDS)


class OneEach(httpx2.AsyncBaseTransport):
    def __init__(self, tls: ssl.SSLContext) -> None:
        self._tls = tls
        self._idle: dict[bytes, list[httpx2.AsyncHTTPTransport]] = {}
        self._open: set[httpx2.AsyncHTTPTransport] = set()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        idle = self._idle.setdefault(request.url.netloc, [])
        pool = idle.pop() if idle else httpx2.AsyncHTTPTransport(verify=self._tls, limits=_ONE)
        self._open.add(pool)
        try:
            response = await pool.handle_async_request(request)
        except BaseException:
            await self._close(pool)
            raise
        response.stream = _Body(cast(httpx2.AsyncByteStream, response.stream), partial(self._hand_on, pool, idle))
        return response

    async def aclose(self) -> None:
        for pool in list(self._open):
            await self._close(pool)

    async def _hand_on(self, pool: httpx2.AsyncHTTPTransport, idle: list[httpx2.AsyncHTTPTransport]) -> None:
        if len(idle) < IDLE:
            idle.append(pool)
        else:
            await self._close(pool)

    async def _close(self, pool: httpx2.AsyncHTTPTransport) -> None:
        self._open.discard(pool)
        await pool.aclose()


class _Body(httpx2.AsyncByteStream):
    def __init__(self, body: httpx2.AsyncByteStream, when_closed: Callable[[], Awaitable[None]]) -> None:
        self._body = body
        self._when_closed = [when_closed]

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self._body)

    async def aclose(self) -> None:
        try:
            await self._body.aclose()
        finally:
            if self._when_closed:
                await self._when_closed.pop()()
