"""Where a browser may be sent after consent. It carries a ticket there, so this is no open redirect."""

import re
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import SplitResult, unquote_plus, urlencode, urlsplit

from app.core.errors import Invalid
from app.core.settings import Settings

_OURS = ("connection_id", "ticket", "error", "error_description")
# Browsers and Python disagree about the host of a URL that holds a backslash, a space or a user name.
_PLAIN = re.compile(r"https?://[A-Za-z0-9._:\[\]-]+([/?#][^\s\\\x00-\x1f\x7f]*)?")


def check(settings: Settings, url: str | None) -> str | None:
    if url is None:
        return None
    url = url.strip()
    with suppress(ValueError):
        parts = urlsplit(url)
        listed = _page(parts) in (_page(urlsplit(allowed)) for allowed in settings.return_urls)
        local = is_loopback(url) and is_loopback(settings.public_url)
        if _PLAIN.fullmatch(url) and (listed or local or _is_ours(settings, url)):
            return url
    raise Invalid(
        "return_url_not_allowed",
        "A flow may not return to that URL. Use one from DEPUTIZE_RETURN_URLS, or have the operator add it there.",
    )


def with_outcome(url: str, **outcome: str) -> str:
    parts = urlsplit(url)
    kept = [pair for pair in parts.query.split("&") if pair and unquote_plus(pair.partition("=")[0]) not in _OURS]
    return parts._replace(query="&".join([*kept, urlencode(outcome)])).geturl()


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _is_ours(settings: Settings, url: str) -> bool:
    """A page of the console. The host may serve other things beside a PUBLIC_URL that has a path."""
    return url.startswith(f"{settings.public_url}/") and ".." not in unquote_plus(urlsplit(url).path)


def _page(parts: SplitResult) -> tuple[str, str | None, int | None, str]:
    return parts.scheme, parts.hostname, parts.port, parts.path or "/"
