"""Parses server URLs, and decides which ones mean the same server."""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import unquote, urlsplit

import httpx2

from app.connections.models import Connection
from app.core.config import Config, ListedServer
from app.core.deps import CoreServices
from app.core.errors import Invalid, Unavailable
from app.core.masking import is_masked
from app.core.outbound.guard import literal_address
from app.core.sealing import Sealer

_WEB_SCHEMES = {"https": "https", "wss": "https", "http": "http", "ws": "http"}
_DEFAULT_PORTS = {"https": 443, "http": 80}
_TRANSPORT_ENDINGS = ("mcp", "sse", "ws")
_NAME_SEGMENT = re.compile(r"(?!v\d)(?=.{1,32}$)[a-z]{1,15}([-_.][a-z]{1,15})*\d{0,2}")
_KEY_MARK = "~"
_HOST = re.compile(rb"[\w.:-]+")
_OUTER_WHITESPACE = re.compile(r"^[\s\u200b\ufeff]+|[\s\u200b\ufeff]+$")


@dataclass(frozen=True, slots=True)
class Address:
    """Identifies a connection's server. It is kept after the connection is deleted."""

    server: str
    url: str | None
    """With digests for the path's segments, so that it tells servers apart and keeps no deleted connection's key.

    `~` marks a segment that looks like a key or a version, and not like a server's name.
    """


@dataclass(frozen=True)
class _Location:
    origin: str
    path: tuple[str, ...]

    def is_beside(self, listed: "_Location") -> bool:
        is_beneath = self.path[: len(listed.path)] == listed.path
        return self.origin == listed.origin and (is_beneath or self._stem == listed._stem)

    def without_keys(self) -> "_Location":
        return _Location(self.origin, tuple(each for each in self.path if not each.startswith(_KEY_MARK)))

    @property
    def _stem(self) -> tuple[str, ...]:
        return self.path[:-1] if self.path and self.path[-1] in _TRANSPORT_ENDINGS else self.path


def read_url(text: str) -> str:
    """Validates and normalizes a pasted URL. No error quotes it, since it may hold a key."""
    try:
        url = httpx2.URL(_OUTER_WHITESPACE.sub("", text))
        usable = url.scheme in _WEB_SCHEMES and _HOST.fullmatch(url.raw_host) and "\\" not in text
    except (httpx2.InvalidURL, ValueError):
        usable = False
    if not usable:
        raise Invalid("invalid_url", "That is not a server's URL. Give one like https://example.com/mcp.")
    if url.userinfo:
        raise Invalid("invalid_url", "The URL holds a user name or password. Remove them, and give them in `auth`.")
    return str(url.copy_with(fragment=None))


def url_of(sealer: Sealer, connection: Connection) -> str | None:
    """The real URL of a stored connection. It may hold a key, so never show or store it."""
    if connection.url is None or not is_masked(connection.url):
        return connection.url
    return str(json.loads(sealer.get(connection, "access"))["url"])


def is_same_url(one: str | None, other: str | None) -> bool:
    """Exact but for a final slash, since keys that differ only in case are different keys."""
    if one is None or other is None:
        return False
    urls = (httpx2.URL(one), httpx2.URL(other))
    return len({(url.scheme, url.netloc, url.path.rstrip("/"), url.query) for url in urls}) == 1


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def web_url(url: str) -> str:
    """The URL with an HTTP scheme, which is where a WebSocket server keeps its OAuth metadata."""
    scheme, _, rest = url.partition(":")
    return f"{_WEB_SCHEMES[scheme.lower()]}:{rest}"


def origin_of(url: str) -> str:
    """The same for every spelling of one host and port. `ws` counts as `http`, and `wss` as `https`."""
    return _location(url).origin


def server_name(config: Config, url: str) -> str:
    """The name that admins' rules match. It prefers a listed name, so that no spelling avoids a rule."""
    return listed_at(config, url) or next(iter(_listed_near(config, url)), None) or origin_of(url)


def listed_at(config: Config, url: str) -> str | None:
    """The listed name of exactly this endpoint. Another query or transport gets no operator credentials."""
    return next((name for name in _listed_near(config, url) if is_endpoint_of(config.servers[name], url)), None)


def is_endpoint_of(listed: ListedServer, url: str) -> bool:
    return listed.url is not None and (listed.url == url or _endpoint(listed.url) == _endpoint(url))


def servers_matching(services: CoreServices, connection: Connection) -> set[str]:
    """Every value of a rule's `server` that matches this connection, under the current list."""
    if (url := url_of(services.sealer, connection)) is None:
        return {connection.server}
    return {connection.server, origin_of(url), *_listed_near(services.config, url)}


def servers_beside(services: CoreServices, connection: Connection) -> set[str]:
    """The listed servers that an unlisted URL may reach: it is under one's path, or is its other transport."""
    if (url := url_of(services.sealer, connection)) is None or _listed_near(services.config, url):
        return set()
    place = _location(url)
    return {
        name
        for name, listed in services.config.servers.items()
        if listed.url and place.is_beside(_location(listed.url))
    }


def address_of(sealer: Sealer, connection: Connection) -> Address:
    if connection.url is None:
        return Address(connection.server, None)
    try:
        url = url_of(sealer, connection) or connection.url
    except Unavailable as error:
        if error.code != "secret_damaged":
            raise
        # Use the whole origin, so that its restrictions hold and the user's other connections still work.
        url = origin_of(connection.url)
    place = _location(url)
    return Address(connection.server, "/".join([place.origin, *map(_digest, place.path)]))


def _digest(segment: str) -> str:
    if segment in _TRANSPORT_ENDINGS:
        return segment
    return ("" if _NAME_SEGMENT.fullmatch(segment) else _KEY_MARK) + hashlib.sha256(segment.encode()).hexdigest()[:16]


def is_same_server(
    services: CoreServices, one: Connection | Address, other: Connection | Address, *, any_key: bool = True
) -> bool:
    """Whether the two may reach the same server. An origin can hold several, so the paths count too.

    What looks like a key may be another server's id, so pass `any_key=False` where the answer grants something.
    """
    if one.server == other.server and "://" not in one.server:
        return True
    if one.url is None or other.url is None:
        return False
    listed, other_listed = (services.config.servers.get(each.server) for each in (one, other))
    if listed and listed.url and other_listed and other_listed.url:
        return _location(listed.url) == _location(other_listed.url)
    addresses = (each if isinstance(each, Address) else address_of(services.sealer, each) for each in (one, other))
    here, there = (_location(each.url or "") for each in addresses)
    if any_key:
        here, there = here.without_keys(), there.without_keys()
    return here.is_beside(there) or there.is_beside(here)


def _listed_near(config: Config, url: str) -> list[str]:
    place = _location(url)
    return [name for name, listed in config.servers.items() if listed.url and _location(listed.url) == place]


def _endpoint(url: str) -> tuple[_Location, str, bytes]:
    parsed = httpx2.URL(url)
    return _location(url), parsed.scheme, parsed.query


def _location(url: str) -> _Location:
    return _parse_location(url.strip().partition("#")[0].partition("?")[0])


@lru_cache(maxsize=4096)
def _parse_location(address: str) -> _Location:
    url = httpx2.URL(address)
    scheme, host = _WEB_SCHEMES.get(url.scheme, url.scheme), url.raw_host.decode().lower().rstrip(".")
    host = str(literal_address(host) or host)
    host = f"[{host}]" if ":" in host else host
    port = "" if url.port in (None, _DEFAULT_PORTS.get(scheme)) else f":{url.port}"
    segments: list[str] = []
    # Many servers ignore a path's case and its `;` parameters.
    for segment in (part.partition(";")[0] for part in unquote(url.raw_path.decode()).lower().split("/")):
        if segment == "..":
            segments = segments[:-1]
        elif segment not in ("", "."):
            segments.append(segment)
    return _Location(f"{scheme}://{host}{port}", tuple(segments))
