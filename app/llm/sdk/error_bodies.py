"""Finds the reason and the status in the body of an error. Each provider and gateway has its own shape."""

import html
import json
import re
from collections.abc import Iterator
from contextlib import suppress

_MAX_CHARS = 10_000
_MAX_DEPTH = 8
_MAX_ITEMS = 5
# OpenRouter's own message is "Provider returned error", and the provider's is in `metadata.raw`.
_MESSAGE_FIELDS = (
    *("error", "Error", "errors", "message", "Message", "msg", "errorMessage", "error_msg", "error_description"),
    *("detail", "details", "reason", "reasons", "metadata", "raw", "base_resp", "status_msg"),
)
_STATUS_FIELDS = ("code", "status", "status_code", "statusCode", "http_status_code")
_STATUS_WORDS = {
    429: re.compile(r"rate.?limit|too many requests|resource_exhausted", re.I),
    503: re.compile(r"overloaded|unavailable|try again later", re.I),
    500: re.compile(r"server.?error|api_error", re.I),
    401: re.compile(r"authentication|unauthorized|invalid.api.key", re.I),
}
_MARKUP = re.compile(r"<(style|script)\b.*?(</\1>|$)|<[^<>]*>", re.I | re.S)


def is_error(body: object) -> bool:
    """For a body that came with status 200."""
    if isinstance(body, list):
        return any(isinstance(each, dict) and is_error(each) for each in body)
    if not isinstance(body, dict):
        return False
    inner = body.get("base_resp")
    return bool(
        body.get("error")
        or body.get("errors")
        or "error" in (body.get("object"), body.get("type"))
        or body.get("success") is False
        or (isinstance(inner, dict) and inner.get("status_code"))
        or _stated_status(body)
    )


def message_in(body: object) -> str:
    """Every distinct message, from the outermost in. Without any, the body itself."""
    texts = dict.fromkeys(filter(None, (" ".join(text.split()) for text in _texts(body, 0))))
    return (": ".join(texts) or " ".join(str(body or "")[:_MAX_CHARS].split()))[:_MAX_CHARS]


def status_in(body: object) -> int | None:
    """The status that the body states, or else the one that its words mean."""
    text = str(body)[:_MAX_CHARS]
    return _stated_status(body) or next((status for status, words in _STATUS_WORDS.items() if words.search(text)), None)


def _stated_status(body: object) -> int | None:
    body = body[0] if isinstance(body, list) and body else body
    places = [each for each in (body.get("error"), body) if isinstance(each, dict)] if isinstance(body, dict) else []
    stated = (str(place.get(name)) for place in places for name in _STATUS_FIELDS)
    return next((int(text) for text in stated if re.fullmatch("[45][0-9][0-9]", text)), None)


def _texts(node: object, depth: int) -> Iterator[str]:
    if depth > _MAX_DEPTH:
        return
    if isinstance(node, str):
        text = node[:_MAX_CHARS].strip()
        with suppress(ValueError, RecursionError):
            if text.startswith(("{", "[")) and (inner := list(_texts(json.loads(text), depth + 1))):
                yield from inner
                return
        yield html.unescape(_MARKUP.sub(" ", text)) if text.startswith("<") else text
    elif isinstance(node, list):
        for item in node[:_MAX_ITEMS]:
            yield from _texts(item, depth + 1)
    elif isinstance(node, dict):
        if isinstance(place := node.get("loc"), list):  # FastAPI's validation error.
            yield ".".join(map(str, place))
        for name in _MESSAGE_FIELDS:
            yield from _texts(node.get(name), depth + 1)
