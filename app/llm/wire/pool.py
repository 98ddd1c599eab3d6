"""Connections to the model providers."""

import ssl
from functools import cache
from urllib.request import getproxies

import httpx2

from app.core.outbound.connections import Connections
from app.core.outbound.dialer import Dialer, SystemResolver
from app.core.outbound.policy import Destination, Policy
from app.core.outbound.transport import GuardedTransport

_CONNECT_SECONDS = 15
_KEEP_ALIVE_SECONDS = 30


@cache
def ssl_context() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def create_pool(stall_seconds: float) -> httpx2.AsyncClient:
    timeout = httpx2.Timeout(stall_seconds + _CONNECT_SECONDS, connect=_CONNECT_SECONDS)
    if not getproxies().keys() & {"http", "https", "all"}:
        return httpx2.AsyncClient(transport=_ToAnywhere(), timeout=timeout)
    # Only httpx2's own transport speaks to proxies. It is slower when hundreds of streams are open.
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=100, keepalive_expiry=_KEEP_ALIVE_SECONDS)
    return httpx2.AsyncClient(verify=ssl_context(), limits=limits, timeout=timeout)


class _ToAnywhere(GuardedTransport):
    """The operator chose the providers' addresses, so none is refused."""

    def __init__(self) -> None:
        dialer = Dialer(Policy(["0.0.0.0/0", "::/0"]), SystemResolver())
        super().__init__(Connections(dialer, keep_alive_seconds=_KEEP_ALIVE_SECONDS), max_reply_bytes=None)

    def destination_of(self, url: httpx2.URL) -> Destination:
        secure = url.scheme == "https"
        return Destination(url.raw_host.decode(), url.port or (443 if secure else 80), secure)

    async def aclose(self) -> None:
        await self._connections.aclose()
