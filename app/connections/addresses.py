"""Parses server URLs, and decides which ones mean the same server."""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import quote, unquote, urlsplit

import httpx2

from app.connections.models import Connection
from app.core.config import RemoteServer
from app.core.deps import CoreServices
from app.core.errors import Invalid, Unavailable
from app.core.masking import is_masked, mask_url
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
    """A stored server's id, since its name may mean another server later. Otherwise the connection's `server`."""
    url: str | None
    """With digests for the path's segments, so that it tells servers apart and keeps no deleted connection's key.

    `~` marks a segment that looks like a key or a version, and not like a server's name.
    """


@dataclass(frozen=True)
class Location:
    """Where a URL leads. It is the same for every spelling, and leaves out the query."""

    origin: str
    path: tuple[str, ...]

    def is_beside(self, listed: "Location") -> bool:
        is_beneath = self.path[: len(listed.path)] == listed.path
        return self.origin == listed.origin and (is_beneath or self._stem == listed._stem)

    def neighbours(self) -> list["Location"]:
        """Every location that this one `is_beside`."""
        above = [self.path[:length] for length in range(len(self.path) + 1)]
        return [Location(self.origin, path) for path in (*above, *((*self._stem, end) for end in _TRANSPORT_ENDINGS))]

    def masked(self) -> "Location":
        return location_of(self.masked_url)

    @property
    def masked_url(self) -> str:
        return mask_url("/".join([self.origin, *map(quote, self.path)]))

    def without_keys(self) -> "Location":
        return Location(self.origin, tuple(each for each in self.path if not each.startswith(_KEY_MARK)))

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
    return location_of(url).origin


def is_endpoint_of(listed: RemoteServer, url: str) -> bool:
    return listed.url is not None and (listed.url == url or _endpoint(listed.url) == _endpoint(url))


def address_of(sealer: Sealer, connection: Connection) -> Address:
    if connection.url is None:
        return Address(_server_of(connection), None)
    try:
        url = url_of(sealer, connection) or connection.url
    except Unavailable as error:
        if error.code != "secret_damaged":
            raise
        # Use the whole origin, so that its restrictions hold and the user's other connections still work.
        url = origin_of(connection.url)
    place = location_of(url)
    return Address(_server_of(connection), "/".join([place.origin, *map(_digest, place.path)]))


def _server_of(one: Connection | Address) -> str:
    return one.server if isinstance(one, Address) else one.server_id or one.server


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
    if _server_of(one) == _server_of(other) and "://" not in one.server:
        return True
    if one.url is None or other.url is None:
        return False
    listed, other_listed = (services.config.servers.get(_server_of(each)) for each in (one, other))
    if listed and listed.url and other_listed and other_listed.url:
        return location_of(listed.url) == location_of(other_listed.url)
    addresses = (each if isinstance(each, Address) else address_of(services.sealer, each) for each in (one, other))
    here, there = (location_of(each.url or "") for each in addresses)
    if any_key:
        here, there = here.without_keys(), there.without_keys()
    return here.is_beside(there) or there.is_beside(here)


def _endpoint(url: str) -> tuple[Location, str, bytes]:
    parsed = httpx2.URL(url)
    return location_of(url), parsed.scheme, parsed.query


def location_of(url: str) -> Location:
    return _parse_location(url.strip().partition("#")[0].partition("?")[0])


@lru_cache(maxsize=4096)
def _parse_location(address: str) -> Location:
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
    return Location(f"{scheme}://{host}{port}", tuple(segments))
