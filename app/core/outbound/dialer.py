"""Resolves a name, checks every answer, and connects to a checked address."""

import asyncio
import socket
import ssl
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import zip_longest

import httpx2

from app.core.outbound.guard import AddressGuard, Destination, literal_address

Resolver = Callable[[str, int], Awaitable[Sequence[str]]]
"""Takes a host and a port, and returns IP addresses or raises `OSError`."""

# An address that drops packets, often IPv6 with no route, must not use up the whole timeout.
_SECONDS_BEFORE_NEXT_ADDRESS = 3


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


class Dialer:
    def __init__(self, guard: AddressGuard, resolver: Resolver) -> None:
        self._guard = guard
        self._resolver = resolver

    async def connect(self, destination: Destination) -> socket.socket:
        """Raises `Blocked` or `OSError`. The name is resolved once, so it cannot change after the check."""
        *earlier, last = await self._checked_addresses(destination)
        for address in earlier:
            try:
                async with asyncio.timeout(_SECONDS_BEFORE_NEXT_ADDRESS):
                    return await _connect(address, destination.port)
            except OSError:
                continue
        return await _connect(last, destination.port)

    async def _checked_addresses(self, destination: Destination) -> list[str]:
        self._guard.check_name(destination)
        if (literal := literal_address(destination.name)) is not None:
            return [str(literal)]
        resolved = await self._resolver(destination.host, destination.port)
        answers = [address for answer in resolved if (address := literal_address(answer)) is not None]
        if not answers:
            raise socket.gaierror(socket.EAI_NONAME, "the name does not resolve")
        self._guard.check_answers(destination, answers)
        return _interleave_families(list(dict.fromkeys(map(str, answers))))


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
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its TLS certificate was not accepted ({error.verify_message})"
    if isinstance(error, ssl.SSLError):
        return "the TLS handshake failed"
    if isinstance(error, socket.gaierror):
        return "the name does not resolve"
    if isinstance(error, ConnectionRefusedError):
        return "the connection was refused"
    if isinstance(error, TimeoutError):
        return "connecting timed out"
    return "the connection failed"
