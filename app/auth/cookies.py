"""How our cookies are named and set, and which requests may use them."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from app.core.settings import Settings

SESSION = "deputize_session"
OPENID_FLOW = "deputize_sign_in"
SIGN_IN_STATE = "deputize_state"
SIGN_IN_TRIES = "deputize_tries"


def name(settings: Settings, cookie: str) -> str:
    """The cookie's full name. With `__Host-`, browsers refuse a cookie that a sibling subdomain sets."""
    return f"__Host-{cookie}" if _is_secure(settings) else cookie


def attributes(settings: Settings) -> dict[str, Any]:
    return {"httponly": True, "samesite": "lax", "secure": _is_secure(settings)}


def is_cross_origin(settings: Settings, headers: Mapping[str, str]) -> bool:
    """Whether a browser sent this for another origin's page. SameSite lets a sibling subdomain or port through."""
    if site := headers.get("sec-fetch-site"):
        return site != "same-origin"
    origin = headers.get("origin")
    return origin is not None and not is_same_origin(origin, settings.public_url)


def is_same_origin(url: str, other: str) -> bool:
    return _origin(url) == _origin(other)


def _is_secure(settings: Settings) -> bool:
    return settings.public_url.lower().startswith("https:")


def _origin(url: str) -> tuple[str, str] | None:
    try:
        parts = urlsplit(url.lower())
    except ValueError:
        return None
    return parts.scheme, parts.netloc.removesuffix(":443" if parts.scheme == "https" else ":80")
