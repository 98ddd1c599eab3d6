"""Resolves a name, checks every answer, and connects to a checked address or through the egress proxy."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import cache
from itertools import zip_longest

import httpx2
from cachetools import TTLCache

from app.core.outbound import tunnels
from app.core.outbound.guard import AddressGuard, Destination, IpAddress, literal_address
from app.core.outbound.proxies import NO_PROXIES, Proxies, Proxy
from app.core.outbound.tunnels import ProxyFailure

Resolver = Callable[[str, int], Awaitable[Sequence[str]]]
"""Takes a host and a port, and returns IP addresses or raises `OSError`."""

# An address that drops packets, often IPv6 with no route, must not use up the whole timeout.
_SECONDS_BEFORE_NEXT_ADDRESS = 3
# Where only the proxy resolves names, our own queries may get no answer at all.
_LOOKUP_SECONDS = 2
# Less than the callers' limits on connecting, so that the error can name the proxy.
_PROXY_SECONDS = 7
_UNKNOWN_AUTHORITY = (2, 18, 19, 20, 21)  # OpenSSL's X509_V_ERR codes.


@cache
def tls_context() -> ssl.SSLContext:
    """Shared, since reading the CA bundle takes 30 ms. Honours SSL_CERT_FILE and SSL_CERT_DIR."""
    context = httpx2.create_ssl_context()
    context.set_alpn_protocols(["http/1.1"])
    return context


class SystemResolver:
    """Resolves each name in a thread of its own pool, so that a stalled name server blocks nothing else."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(64, thread_name_prefix="resolver")
        self._lookups: dict[str, asyncio.Future[list[str]]] = {}

    async def __call__(self, host: str, port: int) -> Sequence[str]:
        if (lookup := self._lookups.get(host)) is None:
            lookup = self._lookups[host] = asyncio.get_running_loop().run_in_executor(self._threads, _look_up, host)
            lookup.add_done_callback(lambda _: self._lookups.pop(host))
        return await asyncio.shield(lookup)


def _look_up(host: str) -> list[str]:
    try:
        return [str(answer[4][0]) for answer in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
    except OSError:
        return []


class UncheckedName(socket.gaierror):
    """A name that does not resolve here, and so is not passed to the proxy."""


class Dialer:
    """With no `guard`, every address is allowed."""

    def __init__(
        self,
        guard: AddressGuard | None,
        resolver: Resolver,
        proxies: Proxies = NO_PROXIES,
        *,
        proxy_resolves_names: bool = False,
    ) -> None:
        self._guard = guard
        self._resolver = resolver
        self._proxies = proxies
        self._proxy_resolves_names = proxy_resolves_names
        self._slow_names: TTLCache[str, bool] = TTLCache(1000, 60)

    async def connect(self, destination: Destination) -> socket.socket:
        """A connection or a tunnel to the destination. Raises `Blocked` or `OSError`."""
        if self._guard:
            self._guard.check_name(destination)
        if (proxy := self._proxies.choose(destination)) is None:
            # The name is resolved once, so it cannot change after the check.
            return await _connect_to_any(await self._checked_addresses(destination), destination.port)
        host = await self._host_for_proxy(destination)
        async with _waiting_for(proxy):
            if proxy.scheme == "socks5":
                return await tunnels.socks_connect(proxy, host, destination.port)
            connection = await self._connect_to_proxy(proxy)
            try:
                await tunnels.http_connect(proxy, connection, host, destination.port)
            except BaseException:
                connection.close()
                raise
            return connection

    def forwarding_proxy(self, destination: Destination) -> Proxy | None:
        """The proxy that is given this destination's plain HTTP requests whole, since most tunnel only to port 443.

        Such a proxy resolves the name itself, so a name that is allowed only for its address gets a tunnel instead.
        """
        if destination.secure or (proxy := self._proxies.choose(destination)) is None or proxy.scheme == "socks5":
            return None
        if self._guard is None:
            return proxy
        self._guard.check_name(destination)
        return proxy if self._guard.is_listed(destination) or literal_address(destination.name) else None

    async def connect_to_proxy(self, proxy: Proxy) -> socket.socket:
        """The operator chose its address, so the guard does not apply. Raises `ProxyFailure`."""
        async with _waiting_for(proxy):
            return await self._connect_to_proxy(proxy)

    async def _connect_to_proxy(self, proxy: Proxy) -> socket.socket:
        try:
            connection = await _connect_to_any(await self._resolve(proxy.host, proxy.port), proxy.port)
            if proxy.scheme == "https":
                return await tunnels.behind_tls(connection, tls_context(), proxy.host)
        except OSError as error:
            raise ProxyFailure(proxy, f"could not be reached ({describe_connect_error(error)})") from None
        return connection

    async def _host_for_proxy(self, destination: Destination) -> str:
        """Proxies' rules go by name, so the name is sent where that is safe.

        The proxy may resolve it to another address than we checked. Over TLS, that host would lack the certificate.
        """
        if (literal := literal_address(destination.name)) is not None:
            return str(literal)
        if self._guard is None or self._guard.is_listed(destination):
            return destination.name
        if destination.name not in self._slow_names:
            try:
                async with asyncio.timeout(_LOOKUP_SECONDS if self._proxy_resolves_names else None):
                    addresses = await self._checked_addresses(destination)
                return destination.name if destination.secure else str(addresses[0])
            except TimeoutError:
                self._slow_names[destination.name] = True
            except OSError:
                pass
        self._guard.check_unresolved(destination)
        if not self._proxy_resolves_names:
            raise UncheckedName
        return destination.name

    async def _checked_addresses(self, destination: Destination) -> list[IpAddress]:
        addresses = await self._resolve(destination.host, destination.port)
        if self._guard:
            self._guard.check_answers(destination, addresses)
        return addresses

    async def _resolve(self, host: str, port: int) -> list[IpAddress]:
        if (literal := literal_address(host.removesuffix("."))) is not None:
            return [literal]
        answers = [address for each in await self._resolver(host, port) if (address := literal_address(each))]
        if not answers:
            raise socket.gaierror(socket.EAI_NONAME, "the name does not resolve")
        return answers


@asynccontextmanager
async def _waiting_for(proxy: Proxy) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_PROXY_SECONDS):
            yield
    except TimeoutError:
        raise ProxyFailure(proxy, f"made no connection within {_PROXY_SECONDS} seconds") from None


async def _connect_to_any(addresses: Sequence[IpAddress], port: int) -> socket.socket:
    *earlier, last = _interleave_families(list(dict.fromkeys(map(str, addresses))))
    for address in earlier:
        try:
            async with asyncio.timeout(_SECONDS_BEFORE_NEXT_ADDRESS):
                return await _connect(address, port)
        except OSError:
            continue
    return await _connect(last, port)


def _interleave_families(addresses: list[str]) -> list[str]:
    """RFC 8305: when one family has no route, the other is tried second and not last."""
    families: dict[bool, list[str]] = {}
    for address in addresses:
        families.setdefault(":" in address, []).append(address)
    return [address for pair in zip_longest(*families.values()) for address in pair if address]


async def _connect(address: str, port: int) -> socket.socket:
    connection = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, proto=socket.IPPROTO_TCP)
    try:
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        await asyncio.get_running_loop().sock_connect(connection, (address, port))
    except BaseException:
        connection.close()
        raise
    return connection


def describe_connect_error(error: BaseException) -> str:
    """Describes a failure to connect, without revealing the resolved address."""
    if isinstance(error, ProxyFailure):
        return str(error)
    if isinstance(error, UncheckedName):
        return (
            "the name does not resolve here, so its address cannot be checked (if only the egress proxy can resolve "
            "names, the operator can set DEPUTIZE_PROXY_RESOLVES_NAMES=true)"
        )
    if isinstance(error, ssl.SSLCertVerificationError):
        fix = "; a company's own authority goes in SSL_CERT_FILE" if error.verify_code in _UNKNOWN_AUTHORITY else ""
        return f"its TLS certificate was not accepted ({error.verify_message}{fix})"
    if isinstance(error, ssl.SSLError):
        return "the TLS handshake failed"
    if isinstance(error, socket.gaierror):
        return "the name does not resolve"
    if isinstance(error, ConnectionRefusedError):
        return "the connection was refused"
    if isinstance(error, TimeoutError):
        return "connecting timed out"
    return "the connection failed"
