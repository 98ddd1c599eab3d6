"""Decides where a request may go: public HTTPS addresses, and whatever the operator allows. No I/O."""

import re
import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import httpx2
from msgspec import Struct

from app.core.errors import Invalid

IpAddress = IPv4Address | IPv6Address

# Spelled out because `ipaddress.is_global` gives different answers in different patch releases of Python.
_NOT_PUBLIC = tuple(
    ip_network(network)
    for network in (
        "0.0.0.0/8",
        "10.0.0.0/8",
        "100.64.0.0/10",  # Carrier-grade NAT, where one cloud keeps its metadata service.
        "127.0.0.0/8",
        "168.63.129.16/32",  # Azure's host agent, which looks public.
        "169.254.0.0/16",
        "172.16.0.0/12",
        "192.0.0.0/24",
        "192.0.2.0/24",
        "192.88.99.0/24",
        "192.168.0.0/16",
        "198.18.0.0/15",
        "198.51.100.0/24",
        "203.0.113.0/24",
        "224.0.0.0/3",
        "2001::/23",  # Teredo tunnels, among others.
        "2001:db8::/32",
        "3fff::/20",
    )
)
_PRIVATE_DOMAINS = {"arpa", "consul", "corp", "home", "internal", "intranet", "lan", "local", "localdomain"}
_PRIVATE_DOMAINS |= {"localhost", "private", "svc"}
_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
_NUMERIC = re.compile(r"(0x[0-9a-f]*|[0-9]+)(\.(0x[0-9a-f]*|[0-9]+)){0,3}", re.IGNORECASE)
_DEFAULT_PORTS = {"https": 443, "wss": 443, "http": 80, "ws": 80}
_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<host>[^:]+))(?::(?P<port>[0-9]{1,5}))?")


def is_public(address: IpAddress) -> bool:
    if isinstance(address, IPv6Address):
        if (inner := _embedded_ipv4(address)) is not None:
            return is_public(inner)
        if address not in _GLOBAL_UNICAST:
            return False
    return not any(address in network for network in _NOT_PUBLIC)


def literal_address(host: str) -> IpAddress | None:
    """The address that `host` spells, in any form that a resolver would read as one: `127.1`, `0x7f000001`."""
    try:
        address = ip_address(host)
    except ValueError:
        try:
            return IPv4Address(socket.inet_aton(host)) if _NUMERIC.fullmatch(host) else None
        except OSError:
            return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def _embedded_ipv4(address: IPv6Address) -> IPv4Address | None:
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour


class Blocked(Invalid):
    """The guard refused the address. Nothing was sent to it."""

    def __init__(self, detail: str) -> None:
        super().__init__("address_not_allowed", detail)


class Destination(Struct, frozen=True):
    host: str
    port: int
    secure: bool

    @property
    def name(self) -> str:
        return self.host.removesuffix(".")

    @classmethod
    def of(cls, url: str | httpx2.URL) -> "Destination":
        # No message quotes the URL, which may hold a key.
        try:
            parsed = url if isinstance(url, httpx2.URL) else httpx2.URL(url)
            host = parsed.raw_host.decode("ascii").lower()
        except (httpx2.InvalidURL, ValueError):
            raise _malformed("it cannot be parsed") from None
        if parsed.scheme not in _DEFAULT_PORTS:
            raise _malformed("it does not start with https://")
        if parsed.userinfo:
            raise Blocked("The URL holds a user name or password. Remove them, and give the credentials as a header.")
        port = _DEFAULT_PORTS[parsed.scheme] if parsed.port is None else parsed.port
        if not 0 < port < 65536:
            raise _malformed("its port is out of range")
        destination = cls(host, port, secure=parsed.scheme in ("https", "wss"))
        if len(host) > 254 or not (_NAME.fullmatch(destination.name) or literal_address(destination.name)):
            raise _malformed("it has no valid host")
        return destination


class AddressGuard:
    def __init__(self, allow_hosts: Sequence[str], setting: str = "DEPUTIZE_ALLOW_HOSTS") -> None:
        """`setting` is where `allow_hosts` came from, for the errors."""
        self._setting = setting
        self._names: set[tuple[str, int | None]] = set()
        self._networks: list[tuple[IPv4Network | IPv6Network, int | None]] = []
        self._has_ranges = any("/" in entry for entry in allow_hosts)
        for entry in allow_hosts:
            try:
                self._allow(entry.strip().lower())
            except ValueError:
                raise ValueError(
                    f"{entry!r} in {setting} is not a host, a host:port or a CIDR range. "
                    "Write entries like mcp.internal, 127.0.0.1:8000 or 10.0.0.0/8, with no scheme or path."
                ) from None

    def check_name(self, destination: Destination) -> None:
        """Refuses whatever can be refused before the name is looked up."""
        if (address := literal_address(destination.name)) is not None:
            self.check_answers(destination, [address])
        elif not (destination.secure or self.is_listed(destination) or self._may_resolve_to_allowed(destination)):
            raise _not_encrypted(destination, self._setting)

    def check_answers(self, destination: Destination, answers: Sequence[IpAddress]) -> None:
        """Refuses the name if any of its addresses is refused, since a retry could otherwise reach that one."""
        if self.is_listed(destination):
            return
        for address in answers:
            if any(address in network and port in (None, destination.port) for network, port in self._networks):
                continue
            if not is_public(address):
                raise Blocked(
                    f"{destination.name} is a private or reserved address, or resolves to one. Use a public "
                    f"address, or have the operator add {destination.name} to {self._setting}."
                )
            if not destination.secure:
                raise _not_encrypted(destination, self._setting)

    def check_unresolved(self, destination: Destination) -> None:
        """For a name that only a proxy can resolve. TLS then shows that the host which answers owns the name."""
        if not destination.secure:
            raise _not_encrypted(destination, self._setting)
        if "." not in destination.name or destination.name.rpartition(".")[2] in _PRIVATE_DOMAINS:
            raise Blocked(
                f"{destination.name} is not a public name. Use a public address, "
                f"or have the operator add {destination.name} to {self._setting}."
            )

    def is_listed(self, destination: Destination) -> bool:
        """Whether the operator allows this name, whatever it resolves to."""
        return (destination.name, None) in self._names or (destination.name, destination.port) in self._names

    def _may_resolve_to_allowed(self, destination: Destination) -> bool:
        return self._has_ranges or (destination.name == "localhost" and bool(self._networks))

    def _allow(self, entry: str) -> None:
        parts = _HOST_AND_PORT.fullmatch(entry)
        if "/" in entry or parts is None:
            self._networks.append((ip_network(entry, strict=False), None))
            return
        port = int(parts["port"]) if parts["port"] else None
        if port is not None and not 0 < port < 65536:
            raise ValueError(port)
        host = parts["ipv6"] or parts["host"].removesuffix(".").encode("idna").decode()
        if parts["ipv6"] or host.rpartition(".")[2].isdigit():
            self._networks.append((ip_network(ip_address(host)), port))
        elif _NAME.fullmatch(host):
            self._names.add((host, port))
        else:
            raise ValueError(host)


def _malformed(why: str) -> Blocked:
    return Blocked(
        f"The URL cannot be used: {why}. Give one like https://example.com/mcp, "
        "or an http:// one whose host is in DEPUTIZE_ALLOW_HOSTS."
    )


def _not_encrypted(destination: Destination, setting: str) -> Blocked:
    return Blocked(
        f"The URL for {destination.name} is not encrypted. Use https:// or wss://, "
        f"or have the operator add {destination.name} to {setting}."
    )
