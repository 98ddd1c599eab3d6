"""Shows a URL without the keys that its path and query may hold.

A key can look like anything, even a word. So a path segment is shown only if it is made of known words.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote, unquote, unquote_plus

from app.core.errors import DeputizeError

HIDDEN = "***"

_WORD = (
    r"(mcp|sse|ws|wss|http|stream|streamable|rpc|jsonrpc|api|rest|messages?|servers?|services?|tools?|gateway|public"
    r"|docs|readonly|latest|beta|(web)?hooks?|events?|callbacks?|deputize|openai|anthropic|well-known|jwks|json"
    r"|v\d{1,2}((alpha|beta)\d?)?|[a-z])"
)
_PLAIN_SEGMENT = re.compile(rf"(\.?{_WORD}([-_.]{_WORD}){{0,2}})?", re.IGNORECASE)
_PLAIN_PARAMETER = re.compile(r"[A-Za-z_][A-Za-z_.-]{0,30}\d?")
_PARTS = re.compile(r"([^/?]*//[^/?]*|)([^?]*)\??(.*)", re.DOTALL)
# Short keys also occur in ordinary text. Below the first length, a key is hidden only where it is part of a path.
_MIN_LENGTH_AS_WORD = 5
_MIN_LENGTH_ANYWHERE = 8


def mask_url(url: str) -> str:
    origin, path, query = _split(url)
    segments = (segment if _PLAIN_SEGMENT.fullmatch(segment) else HIDDEN for segment in path.split("/"))
    pairs = (pair.partition("=") for pair in query.split("&") if pair)
    masked = "&".join(f"{name}={HIDDEN}" if _is_parameter(name, value) else HIDDEN for name, _, value in pairs)
    return re.sub("//.*@", f"//{HIDDEN}@", origin) + "/".join(segments) + (f"?{masked}" if masked else "")


def is_masked(url: str) -> bool:
    _, path, query = _split(url)
    return HIDDEN in path.split("/") or HIDDEN in re.split("[&=]", query)


def hide_url_keys(text: str, url: str) -> str:
    """Hides whatever `mask_url` hides of `url`, wherever `text` quotes it, plain or encoded."""
    _, path, query = _split(url)
    segments = _encoded_forms([segment for segment in path.split("/") if not _PLAIN_SEGMENT.fullmatch(segment)])
    pairs = ((pair, *pair.partition("=")) for pair in query.split("&"))
    values = _encoded_forms([value if _is_parameter(name, value) else pair for pair, name, _, value in pairs])
    for key in sorted((key for key in segments | values if key in text), key=len, reverse=True):
        literal = re.escape(key)
        if len(key) >= _MIN_LENGTH_ANYWHERE:
            text = text.replace(key, HIDDEN)
            continue
        if len(key) >= _MIN_LENGTH_AS_WORD:
            text = re.sub(rf"{literal}(?<![A-Za-z0-9]{literal})(?![A-Za-z0-9])", HIDDEN, text)
        if key in segments:
            text = re.sub(rf"{literal}((?<=[^/]/{literal})|(?<=^/{literal})|(?<=%2[Ff]{literal}))(?!\w)", HIDDEN, text)
    return text


@contextmanager
def hiding_url_keys(url: str | None) -> Iterator[None]:
    """Applies `hide_url_keys` to an error that is raised inside."""
    try:
        yield
    except DeputizeError as error:
        error.detail = hide_url_keys(error.detail, url or "")
        error.args = (error.detail,)
        raise


def _split(url: str) -> tuple[str, str, str]:
    """The origin, the path and the query, exactly as written."""
    parts = _PARTS.fullmatch(url.partition("#")[0])
    assert parts is not None
    return parts[1], parts[2], parts[3]


def _is_parameter(name: str, value: str) -> bool:
    """Whether this is a parameter with a value, and not a bare key that holds or ends in `=`."""
    return bool(value.strip("=") and _PLAIN_PARAMETER.fullmatch(name))


def _encoded_forms(keys: list[str]) -> set[str]:
    decoded = {form for key in keys for form in (key, key.lower(), unquote(key), unquote_plus(key))}
    return {form for key in decoded for form in (key, quote(key, safe=""), json.dumps(key)[1:-1]) if form}
