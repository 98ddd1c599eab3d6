from asyncio import sleep
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Self

import httpx2

from deputize_client._async.transport import AsyncTransport
from deputize_client._request import Request, fill_path
from deputize_client._response import backoff, parse_event
from deputize_client.types import Event, RunPublic

_SILENCE_SECONDS = 45
"""The service sends a comment every 15 seconds, so a stream that is silent for this long is dead."""


class AsyncEventStream:
    """Events, in order. After a disconnect it resumes from the last stored event, so none is lost or repeated.

    It connects when it is entered as a context manager, or else when it is first read.
    """

    def __init__(self, transport: AsyncTransport, path: str, after: str | None, *, run_id: str | None = None) -> None:
        self.last_event_id = after
        """Opaque text. Pass it as `after` to go on from here, in any process."""
        self._transport, self._path, self._run_id = transport, path, run_id
        self._response: httpx2.Response | None = None
        self._is_closed = False

    async def __aenter__(self) -> Self:
        self._is_closed = False
        self._response = await self._connect(retry_seconds=0)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        self._is_closed = True
        await self._disconnect()

    async def __aiter__(self) -> AsyncGenerator[Event, None]:
        retry_seconds, empty_streams, has_run_ended = 0.0, 0, False
        while not self._is_closed:
            response = self._response = self._response or await self._connect(retry_seconds)
            retry_seconds, empty_streams = self._transport.reconnect_seconds, empty_streams + 1
            try:
                with suppress(httpx2.RequestError):
                    async for frame in httpx2.EventSource(response, max_event_size=None):
                        event = parse_event(frame.data) if frame.data else None
                        self.last_event_id = frame.id or self.last_event_id
                        if event is not None:
                            empty_streams = 0
                            yield event
                            if self._is_closed or (event.type == "run.finished" and event.run_id == self._run_id):
                                return
                    # A service that is stopping also ends its streams in good order.
                    if has_run_ended and empty_streams:
                        return
                    has_run_ended = await self._has_run_ended()
            finally:
                await self._disconnect()
            if empty_streams:
                await sleep(backoff(empty_streams - 1))

    async def _connect(self, retry_seconds: float) -> httpx2.Response:
        request = Request("GET", self._path, headers={"last-event-id": self.last_event_id}, accept="text/event-stream")
        return await self._transport.send(request, stream=True, retry_seconds=retry_seconds, timeout=_SILENCE_SECONDS)

    async def _disconnect(self) -> None:
        response, self._response = self._response, None
        if response is not None:
            await response.aclose()

    async def _has_run_ended(self) -> bool:
        if self._run_id is None:
            return False
        request = Request("GET", fill_path("/v1/runs/{id}", self._run_id))
        run = await self._transport.fetch(request, RunPublic, retry_seconds=self._transport.reconnect_seconds)
        return run.finished_at is not None
