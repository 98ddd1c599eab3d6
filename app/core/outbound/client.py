"""Makes HTTP clients and sockets whose every connection is checked by the address guard."""

import socket
from collections.abc import Sequence
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx2

from app.core.outbound.dialer import Dialer, Resolver, SystemResolver
from app.core.outbound.guard import AddressGuard, Destination
from app.core.outbound.http1 import HttpConnectionPool
from app.core.outbound.proxies import NO_PROXIES, Proxies
from app.core.outbound.transport import GuardedTransport

MAX_REPLY_BYTES = 32 * 1024 * 1024

# Node and uvicorn close a connection after five idle seconds. A write sent as they close it would end as `unknown`.
_KEEP_ALIVE_SECONDS = 4
_TIMEOUT = httpx2.Timeout(30, connect=10)
_NO_COOKIES = DefaultCookiePolicy(allowed_domains=[])


class Outbound:
    """One for each process. `allow_hosts` are hosts, `host:port` pairs or CIDR ranges, which may use plain HTTP too."""

    def __init__(
        self,
        allow_hosts: Sequence[str],
        *,
        max_reply_bytes: int = MAX_REPLY_BYTES,
        resolver: Resolver | None = None,
        proxies: Proxies = NO_PROXIES,
        proxy_resolves_names: bool = False,
        setting: str = "DEPUTIZE_ALLOW_HOSTS",
        team_apis: "Outbound | None" = None,
    ) -> None:
        self._team_apis = team_apis
        self.max_reply_bytes = max_reply_bytes
        self.proxies = proxies
        self._guard = AddressGuard(allow_hosts, setting)
        self._dialer = Dialer(
            self._guard, resolver or SystemResolver(), proxies, proxy_resolves_names=proxy_resolves_names
        )
        self._connections = HttpConnectionPool(self._dialer, keep_alive_seconds=_KEEP_ALIVE_SECONDS)
        self.transport = GuardedTransport(self._connections, max_reply_bytes)

    def for_api(self, *, is_teams_own: bool) -> "Outbound":
        """A team's own document can name any path and read the reply, so it has its own allowed hosts and sockets."""
        return self._team_apis if is_teams_own and self._team_apis else self

    def client(self, **options: Any) -> httpx2.AsyncClient:
        """Cheap to make and to close. Its requests raise `Blocked`, besides httpx2's own errors."""
        if options.get("timeout") is None:
            options["timeout"] = _TIMEOUT
        options.update(trust_env=False, follow_redirects=False)
        return httpx2.AsyncClient(
            transport=self.transport, proxy=None, mounts=None, cookies=CookieJar(_NO_COOKIES), **options
        )

    def check_url(self, url: str | httpx2.URL) -> None:
        """Raises `Blocked` for what shows in the URL itself. What its name resolves to is checked on connecting."""
        self._guard.check_name(Destination.of(url))

    async def connect(self, url: str | httpx2.URL) -> socket.socket:
        """A socket or a tunnel to a checked address, for protocols other than HTTP. Raises `Blocked` or `OSError`."""
        return await self._dialer.connect(Destination.of(url))

    async def aclose(self) -> None:
        await self._connections.aclose()
        if self._team_apis:
            await self._team_apis.aclose()
