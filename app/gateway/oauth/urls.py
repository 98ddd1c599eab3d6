"""Redirect URIs and `resource` values, in the spellings that clients give them."""

import re
from typing import Any
from urllib.parse import urlsplit

from authlib.common.security import is_secure_transport
from authlib.common.urls import is_valid_url

from app.gateway.request import LOOPBACK_HOSTS

REDIRECT_RULE = "Give `redirect_uris` that use HTTPS, HTTP on a loopback address, or an application's own scheme."

_URI = re.compile(r"([a-z][a-z0-9+.-]*):[!-\"$-\[\]-~]{1,2000}", re.IGNORECASE)
_LOOPBACK_ORIGIN = re.compile(r"^http://(?:localhost|127\.0\.0\.1|\[::1\])(:[0-9]{1,5})?(?=/|\?|$)")
_EMPTY_PATH = re.compile(r"^(https?://[^/?]+)(?=\?|$)")
_NOT_AN_APPLICATION = {"about", "blob", "data", "file", "filesystem", "ftp", "javascript", "vbscript", "ws", "wss"}
_DEFAULT_PORTS = {"http": 80, "https": 443}
_SOCKET_SCHEMES = {"ws": "http", "wss": "https"}


def usable_redirect_uris(given: Any) -> list[str]:
    """Clients list every URI that any of their editions uses, so one that we refuse does not spoil the rest."""
    return [uri for uri in (given if isinstance(given, list) else [given]) if _is_redirect_uri(uri)]


def is_same_redirect(one: str, other: str, *, any_loopback_port: bool = False) -> bool:
    """Exact, but for the name of the loopback host, and for an empty path, which URL libraries turn into `/`."""
    origin = "http://localhost" if any_loopback_port else r"http://localhost\1"
    return len({_EMPTY_PATH.sub(r"\1/", _LOOPBACK_ORIGIN.sub(origin, uri)) for uri in (one, other)}) == 1


def path_under(base: str, url: str) -> str | None:
    """The rest of the URL's path, with no trailing slash. None if the URL is not at or below `base`."""
    try:
        if _origin(url) != _origin(base):
            return None
    except ValueError:
        return None
    path, prefix = urlsplit(url).path.rstrip("/"), urlsplit(base).path
    return path.removeprefix(prefix) if f"{path}/".startswith(f"{prefix}/") else None


def _origin(url: str) -> tuple[object, ...]:
    parts = urlsplit(url)
    scheme = _SOCKET_SCHEMES.get(parts.scheme, parts.scheme)
    host = "localhost" if parts.hostname in LOOPBACK_HOSTS else parts.hostname
    return scheme, parts.username, host, _DEFAULT_PORTS.get(scheme) if parts.port is None else parts.port


def _is_redirect_uri(uri: Any) -> bool:
    if not isinstance(uri, str) or (match := _URI.fullmatch(uri)) is None:
        return False
    scheme = match[1].lower()
    try:
        # RFC 8252 lets a scheme that is a reversed domain name go without a host.
        if "@" in urlsplit(uri).netloc or not is_valid_url(uri, host_required="." not in scheme):
            return False
    except ValueError:
        return False
    return is_secure_transport(uri) if scheme in _DEFAULT_PORTS else scheme not in _NOT_AN_APPLICATION
