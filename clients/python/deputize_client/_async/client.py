import copy
import math
from asyncio import sleep
from dataclasses import replace
from time import monotonic
from typing import Literal, Self, TypeVar

import httpx2

from deputize_client._async import resources
from deputize_client._async.streams import AsyncEventStream
from deputize_client._async.transport import AsyncResource, AsyncTransport
from deputize_client._request import Request, base_url, fill_path, header_value
from deputize_client.errors import WaitTimeout
from deputize_client.types import CallPublic, RunPublic

Work = TypeVar("Work", CallPublic, RunPublic)
Until = Literal["finished", "stopped"]

_LONGEST_POLL_SECONDS = 60


async def _wait(transport: AsyncTransport, path: str, shape: type[Work], until: Until, timeout: float | None) -> Work:
    deadline = monotonic() + (math.inf if timeout is None else timeout)
    while True:
        began = monotonic()
        left = max(0, deadline - began)
        request = Request("GET", path, query={"wait": round(min(left, _LONGEST_POLL_SECONDS), 3), "until": until})
        work = await transport.fetch(request, shape, retry_seconds=min(left, transport.reconnect_seconds))
        if work.finished_at is not None or (until == "stopped" and work.waiting_on):
            return work
        if monotonic() >= deadline:
            raise WaitTimeout("wait_timeout", f"{work.id} is still {work.status} after {timeout} s. It goes on.")
        # A service that is stopping answers long polls at once.
        await sleep(max(0, min(began + 0.5, deadline) - monotonic()))


class AsyncCalls(resources.AsyncCalls):
    async def wait(self, id: str, /, *, until: Until = "finished", timeout: float | None = None) -> CallPublic:
        """Returns the call when it has ended, in any way. With `until="stopped"`, also when it waits for a person."""
        return await _wait(self._transport, fill_path("/v1/calls/{id}", id), CallPublic, until, timeout)


class AsyncRuns(resources.AsyncRuns):
    async def wait(self, id: str, /, *, until: Until = "finished", timeout: float | None = None) -> RunPublic:
        """Returns the run when it has ended, in any way. With `until="stopped"`, also when it waits for a person."""
        return await _wait(self._transport, fill_path("/v1/runs/{id}", id), RunPublic, until, timeout)

    def stream(self, id: str, /, *, after: str | None = None) -> AsyncEventStream:
        """The run's events, from its start to its end."""
        return AsyncEventStream(self._transport, fill_path("/v1/runs/{id}/events", id), after, run_id=id)


class AsyncEvents(AsyncResource):
    def stream(self, *, after: str | None = None) -> AsyncEventStream:
        """All of the user's events, from when it connects. It has no end."""
        return AsyncEventStream(self._transport, "/v1/events", after)


class AsyncDeputize(resources.AsyncApi):
    """A client of one service. Make one for your application, and call `user` for each request that it serves.

    `timeout` is how long a reply may take, besides any `wait`. The default outlasts the service's own for a call.
    `max_retries` is for each request. Streams and waits go on trying for `reconnect_seconds`.
    An `http_client` of your own, as for a proxy or a private certificate authority, stays yours to close.
    """

    def __init__(
        self,
        url: str,
        api_key: str,
        *,
        timeout: float = 150,
        max_retries: int = 3,
        reconnect_seconds: float = 300,
        http_client: httpx2.AsyncClient | None = None,
    ) -> None:
        url, headers = (
            base_url(url),
            {"authorization": b"Bearer " + header_value("api_key", api_key and api_key.strip())},
        )
        self._owns_http = http_client is None
        # Each stream and long poll holds a connection, so a limit would let them starve other requests.
        http = http_client or httpx2.AsyncClient(
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20)
        )
        super().__init__(AsyncTransport(http, url, headers, timeout, max_retries, reconnect_seconds))

    def user(self, user: str, /, *, team: str | None = None) -> Self:
        """A client that acts for this user, by your own id for them. It shares this one's connections."""
        headers = {
            "authorization": self._transport.headers["authorization"],
            "deputize-user": header_value("user", user),
        }
        if team is not None:
            headers["deputize-team"] = header_value("team", team)
        client = copy.copy(self)
        client._transport, client._owns_http = replace(self._transport, headers=headers), False
        return client

    @property
    def calls(self) -> AsyncCalls:
        return AsyncCalls(self._transport)

    @property
    def runs(self) -> AsyncRuns:
        return AsyncRuns(self._transport)

    @property
    def events(self) -> AsyncEvents:
        return AsyncEvents(self._transport)

    async def aclose(self) -> None:
        """Closes the connections, which the clients from `user` share. On one of those it does nothing."""
        if self._owns_http:
            await self._transport.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()
