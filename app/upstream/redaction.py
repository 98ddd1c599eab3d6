"""Removes a connection's credentials from a server's error messages, and the keys in its URL from results."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeGuard
from urllib.parse import parse_qsl

from app.core import jsontext
from app.core.jsontext import Json
from app.core.masking import hide_url_keys, mask_url
from app.upstream.messages import (
    STRUCTURED,
    Lost,
    NotSent,
    Refused,
    Replied,
    RequestOutcome,
    StdioCommand,
    TaskState,
    UpstreamTarget,
)

# Anything shorter is a flag or a count, and hiding it would garble the text.
_MIN_SECRET_LENGTH = 5
# Far more is searched than kept, so that a secret that is cut in two never shows.
_MAX_STATUS, _MAX_REDACTED_STATUS = 1000, 64 * 1024
_BLOCK_TYPES = ("text", "image", "audio", "resource", "resource_link")


def redact(text: str, target: UpstreamTarget) -> str:
    return _redactor(target)(text)


def has_url_keys(target: UpstreamTarget) -> bool:
    if target.api and target.api.is_path_public:
        return False  # The transport hides its query.
    return isinstance(target.address, str) and mask_url(target.address) != target.address


def without_url(text: str, target: UpstreamTarget) -> str:
    return _url_masker(target.address)(text) if isinstance(target.address, str) else text


def without_secrets(outcome: RequestOutcome, target: UpstreamTarget, *, url_has_keys: bool) -> RequestOutcome:
    if isinstance(outcome, NotSent | Lost):
        return replace(outcome, reason=redact(outcome.reason, target))
    if isinstance(outcome, Refused):
        hide = _redactor(target)
        return replace(outcome, message=hide(outcome.message), data=_hide_within(outcome.data, hide))
    if isinstance(outcome, TaskState) and outcome.message:
        return replace(outcome, message=redact(outcome.message[:_MAX_REDACTED_STATUS], target)[:_MAX_STATUS])
    if isinstance(outcome, Replied):
        if outcome.result.get("isError") is True:
            _replace_values(outcome.result, _redactor(target))
        elif url_has_keys:
            _replace_values(outcome.result, _url_masker(str(target.address)))
    return outcome


def takes_long_to_redact(outcome: RequestOutcome, *, url_has_keys: bool) -> TypeGuard[Replied]:
    needs_it = isinstance(outcome, Replied) and (url_has_keys or outcome.result.get("isError") is True)
    return needs_it and len(jsontext.encode(outcome)) > jsontext.LARGE_BYTES


def redact_large(result: bytes, target: UpstreamTarget, url_has_keys: bool) -> Replied:
    """As `without_secrets`, in a child process."""
    without_secrets(parsed := Replied(jsontext.loads(result)), target, url_has_keys=url_has_keys)
    return Replied(jsontext.loads_object(jsontext.encode(parsed.result), large_member=STRUCTURED))


def _redactor(target: UpstreamTarget) -> Callable[[str], str]:
    secrets = _secrets(target)
    url = target.address if isinstance(target.address, str) else ""
    if target.api and target.api.is_path_public:
        url = "?" + url.partition("?")[2]

    def hide(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, "[redacted]")
        return hide_url_keys(text, url) if url else text

    return hide


def _url_masker(url: str) -> Callable[[str], str]:
    """Masks only the whole URL. In a good result, a part of it may be data, such as a project's id."""
    whole, masked = (each.partition("://")[2] for each in (url, mask_url(url)))
    address, masked_address = (each.partition("?")[0].rstrip("/") for each in (whole, masked))
    return lambda text: text.replace(whole, masked).replace(address, masked_address)


def _replace_values(result: Json, change: Callable[[str], str]) -> None:
    """In place, at any depth. It leaves what the protocol gives a meaning: a block's type, and its base64 data."""
    pending: list[Any] = [result]
    while pending:
        container = pending.pop()
        is_block = isinstance(container, dict) and container.get("type") in _BLOCK_TYPES
        for key, value in container.items() if isinstance(container, dict) else enumerate(container):
            if isinstance(value, dict | list):
                pending.append(value)
            elif isinstance(value, str) and not (is_block and key in ("type", "data", "mimeType")):
                container[key] = change(value)


def _secrets(target: UpstreamTarget) -> list[str]:
    values = [*target.headers.values(), *(target.api.secrets if target.api else ())]
    if isinstance(target.address, StdioCommand):
        values += target.address.env.values()
    else:
        values += [value for _, value in parse_qsl(target.address.partition("?")[2])]
    forms = set()
    for value in values:
        # The token of "Bearer token", each line of a key file, and the value as JSON would print it.
        forms |= {value, value.partition(" ")[2], *value.splitlines(), json.dumps(value)[1:-1]}
    return sorted((form for form in forms if len(form) >= _MIN_SECRET_LENGTH), key=len, reverse=True)


def _hide_within(value: Any, hide: Callable[[str], str], depth: int = 32) -> Any:
    if depth == 0:
        return None
    if isinstance(value, dict):
        return {hide(key): _hide_within(item, hide, depth - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_hide_within(item, hide, depth - 1) for item in value]
    return hide(value) if isinstance(value, str) else value
