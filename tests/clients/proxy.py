"""A reverse proxy that fails as real ones do."""

import asyncio
from collections import deque
from contextlib import AsyncExitStack
from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from tests.support.client import http_client
from tests.support.http import serving

LOSE_REPLY = "lose the reply"


@dataclass
class Cut:
    """Ends a stream some bytes after `marker`. `cleanly` ends the body as a service that is stopping does."""

    marker: bytes
    further: int = 0
    cleanly: bool = False


class Proxy:
    """Each request takes the next of `faults`: a `Response`, `LOSE_REPLY`, a `Cut`, or None for no fault."""

    def __init__(self, target):
        self.target, self.faults, self.requests = target, deque(), []

    async def __aenter__(self):
        self._stack = AsyncExitStack()
        self._http = await self._stack.enter_async_context(http_client())
        self.url = await self._stack.enter_async_context(serving(self))
        return self

    async def __aexit__(self, *failure):
        await self._stack.aclose()

    async def __call__(self, scope, receive, send):
        request, fault = Request(scope, receive), self.faults.popleft() if self.faults else None
        self.requests.append(request)
        if isinstance(fault, Response):
            return await fault(scope, receive, send)

        async def hang_up():
            await asyncio.sleep(0)
            send.__self__.transport.close()
            await asyncio.sleep(0)

        async def body(reply):
            seen = b""
            async for piece in reply.aiter_raw():
                start, seen = len(seen), seen + piece
                if fault and fault.marker in seen:
                    yield seen[start : seen.index(fault.marker) + len(fault.marker) + fault.further]
                    if not fault.cleanly:
                        await hang_up()
                    return
                yield piece

        url = f"{self.target}{scope['raw_path'].decode()}?{request.url.query}"
        forwarded = {"headers": request.headers.raw, "content": await request.body()}
        async with self._http.stream(request.method, url, **forwarded) as reply:
            if fault == LOSE_REPLY:
                return await hang_up()
            kind = reply.headers.get("content-type")
            return await StreamingResponse(body(reply), reply.status_code, media_type=kind)(scope, receive, send)
