"""Reads HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY, and chooses the egress proxy for a destination. No I/O."""

import base64
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_network
from typing import Self
from urllib.parse import quote, unquote, urlsplit

from app.core.errors import SetupError
from app.core.outbound.guard import Destination, literal_address

_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080}
_ALIASES = {"socks5h": "socks5", "socks": "socks5"}
_INCLUDE_LOOPBACK = "<-loopback>"
"""Chromium's entry for sending loopback addresses through the proxy too."""


@dataclass(frozen=True)
class Proxy:
    variable: str
    """The variable that names it. Errors quote this, since users may not learn the proxy's address."""
    scheme: str
    host: str
    port: int
    username: str = field(default="", repr=False)
    password: str = field(default="", repr=False)

    @classmethod
    def parse(cls, variable: str, url: str) -> Self:
        """Raises a SetupError that does not quote the URL. A password may hold an unescaped `@`, `/` or `#`."""
        scheme, rest = url.split("://", 1) if re.match(r"\w+://", url) else ("http", url)
        scheme = _ALIASES.get(scheme.lower(), scheme.lower())
        credentials, _, address = rest.rpartition("@")
        username, _, password = credentials.partition(":")
        with suppress(ValueError):
            parts = urlsplit(f"//{address}")
            if scheme in _DEFAULT_PORTS and re.fullmatch(r"[a-z0-9_.:-]+", host := parts.hostname or ""):
                port = parts.port or _DEFAULT_PORTS[scheme]
                return cls(variable, scheme, host, port, unquote(username), unquote(password))
        raise SetupError(
            f"{variable} must be like http://proxy.example.com:3128, with the scheme http, https or socks5, "
            "and any user:password@ before the host."
        )

    @property
    def address(self) -> str:
        """Its URL without the credentials."""
        return f"{self.scheme}://{authority(self.host, self.port)}"

    @property
    def url(self) -> str:
        """With the credentials, for another library's client."""
        credentials = f"{quote(self.username, safe='')}:{quote(self.password, safe='')}@" if self.username else ""
        return f"{self.scheme.replace('socks5', 'socks5h')}://{credentials}{authority(self.host, self.port)}"

    @property
    def authorization(self) -> bytes:
        """The header line for an HTTP proxy, or nothing."""
        token = base64.b64encode(f"{self.username}:{self.password}".encode(errors="surrogateescape"))
        return b"Proxy-Authorization: Basic %b\r\n" % token if self.username else b""


@dataclass(frozen=True)
class Proxies:
    https: Proxy | None = None
    http: Proxy | None = None
    exceptions: tuple[str, ...] = ()

    @classmethod
    def read(cls, environ: Mapping[str, str]) -> Self:
        """As in curl, a name in lower case comes first. Raises SetupError."""

        def first(*names: str) -> tuple[str, str] | None:
            values = ((each, environ.get(each, "").strip()) for name in names for each in (name, name.upper()))
            return next(((name, value) for name, value in values if value), None)

        https, http, exceptions = first("https_proxy", "all_proxy"), first("http_proxy", "all_proxy"), first("no_proxy")
        return cls(
            Proxy.parse(*https) if https else None,
            Proxy.parse(*http) if http else None,
            tuple(exceptions[1].lower().replace(",", " ").split()) if exceptions else (),
        )

    def choose(self, destination: Destination) -> Proxy | None:
        proxy = self.https if destination.secure else self.http
        if proxy is None or any(_matches(entry, destination) for entry in self.exceptions):
            return None
        # To a proxy, a loopback address means its own machine.
        address = literal_address(destination.name)
        is_loopback = address.is_loopback if address else f".{destination.name}".endswith(".localhost")
        return None if is_loopback and _INCLUDE_LOOPBACK not in self.exceptions else proxy


NO_PROXIES = Proxies()


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _matches(entry: str, destination: Destination) -> bool:
    """An entry is `*`, a range, or an address or a domain with an optional port. A domain covers its subdomains."""
    address = literal_address(destination.name)
    with suppress(ValueError):
        network = ip_network(entry, strict=False)
        return address is not None and address in network
    try:
        parts = urlsplit(entry if "://" in entry else f"//{entry}")
        host, port = (parts.hostname or "").lstrip("*").strip("."), parts.port
    except ValueError:
        return False
    is_same = address == literal_address(host) if address else f".{destination.name}".endswith(f".{host}")
    return entry == "*" or (is_same and port in (None, destination.port))
