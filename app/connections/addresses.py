"""A server's URL: read as people paste it, shown without secrets, and named the same however it is spelt."""

import re
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote

import httpx2

from app.connections.models import Connection
from app.core.config.servers import ListedServer
from app.core.errors import Invalid
from app.core.outbound.addresses import literal_address
from app.core.runtime import Runtime

_WEB_SCHEMES = {"https": "https", "wss": "https", "http": "http", "ws": "http"}
_DEFAULT_PORTS = {"https": 443, "http": 80}
_TRANSPORT_ENDINGS = ("mcp", "sse", "ws")
_HOST = re.compile(rb"[\w.:-]+")
_AROUND = re.compile(r"^[\s\u200b\ufeff]+|[\s\u200b\ufeff]+$")


@dataclass(frozen=True)
class _Place:
    origin: str
    path: tuple[str, ...]

    def is_beside(self, listed: "_Place") -> bool:
        is_beneath = self.path[: len(listed.path)] == listed.path
        return self.origin == listed.origin and (is_beneath or self._stem == listed._stem)

    @property
    def _stem(self) -> tuple[str, ...]:
        return self.path[:-1] if self.path and self.path[-1] in _TRANSPORT_ENDINGS else self.path


def read_url(text: str) -> str:
    """No message quotes the URL, which may hold a key."""
    try:
        url = httpx2.URL(_AROUND.sub("", text))
        usable = url.scheme in _WEB_SCHEMES and _HOST.fullmatch(url.raw_host) and "\\" not in text
    except (httpx2.InvalidURL, ValueError):
        usable = False
    if not usable:
        raise Invalid("invalid_url", "That is not a server's URL. Give one like https://example.com/mcp.")
    if url.userinfo:
        raise Invalid("invalid_url", "The URL holds a user name or password. Remove them, and give them in `auth`.")
    return str(url.copy_with(fragment=None))


def shown(url: str) -> str:
    """Some servers take their key in the query, and nothing says which parameter it is."""
    address, _, query = url.partition("?")
    pairs = (pair.partition("=") for pair in query.split("&") if pair)
    hidden = "&".join(f"{name}=***" if value.strip("=") else "***" for name, _, value in pairs)
    return f"{address}?{hidden}" if hidden else address


def web_url(url: str) -> str:
    """Where a WebSocket server keeps its OAuth metadata."""
    scheme, _, rest = url.partition(":")
    return f"{_WEB_SCHEMES[scheme.lower()]}:{rest}"


def origin_of(url: str) -> str:
    """The same for every spelling of one host and port. A WebSocket URL has the origin of its HTTP twin."""
    return _place(url).origin


def server_name(rt: Runtime, url: str) -> str:
    """What admins' rules call the server. It errs towards a listed name, so that no spelling dodges a rule."""
    return listed_at(rt, url) or next(iter(_listed_near(rt, url)), None) or origin_of(url)


def listed_at(rt: Runtime, url: str) -> str | None:
    """The entry for this very endpoint. Another query or transport gets none of the operator's credentials."""
    return next((name for name in _listed_near(rt, url) if is_endpoint_of(rt.config.servers[name], url)), None)


def is_endpoint_of(listed: ListedServer, url: str) -> bool:
    return listed.url is not None and (listed.url == url or _endpoint(listed.url) == _endpoint(url))


def servers_matching(rt: Runtime, connection: Connection) -> set[str]:
    """Every `server` that a rule could mean this connection by, under today's list."""
    if connection.url is None:
        return {connection.server}
    return {connection.server, origin_of(connection.url), *_listed_near(rt, connection.url)}


def servers_beside(rt: Runtime, connection: Connection) -> set[str]:
    """The listed servers that an unlisted address may well reach: it is beneath one, or its other transport."""
    if connection.url is None or _listed_near(rt, connection.url):
        return set()
    place = _place(connection.url)
    return {name for name, listed in rt.config.servers.items() if listed.url and place.is_beside(_place(listed.url))}


def _listed_near(rt: Runtime, url: str) -> list[str]:
    place = _place(url)
    return [name for name, listed in rt.config.servers.items() if listed.url and _place(listed.url) == place]


def _endpoint(url: str) -> tuple[_Place, str, bytes]:
    parsed = httpx2.URL(url)
    return _place(url), parsed.scheme, parsed.query


def _place(url: str) -> _Place:
    return _place_of_address(url.strip().partition("#")[0].partition("?")[0])


@lru_cache(maxsize=4096)
def _place_of_address(address: str) -> _Place:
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
    return _Place(f"{scheme}://{host}{port}", tuple(segments))
