"""Keeps a connection's credentials out of whatever a server says back about a failure."""

import json
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl

from app.upstream.exchange import Lost, NotSent, Outcome, Process, Refused, Target

# Anything shorter is a flag or a count, and hiding it would garble the text.
_SHORTEST_SECRET = 5


def redact(text: str, target: Target) -> str:
    return _hide(text, _secrets(target))


def without_secrets(outcome: Outcome, target: Target) -> Outcome:
    if isinstance(outcome, NotSent | Lost):
        return replace(outcome, reason=redact(outcome.reason, target))
    if isinstance(outcome, Refused):
        secrets = _secrets(target)
        return Refused(outcome.code, _hide(outcome.message, secrets), _hide_within(outcome.data, secrets))
    return outcome


def _secrets(target: Target) -> list[str]:
    values = list(target.headers.values())
    if isinstance(target.address, Process):
        values += target.address.env.values()
    else:
        values += [value for _, value in parse_qsl(target.address.partition("?")[2])]
    forms = set()
    for value in values:
        # The token of "Bearer token", each line of a key file, and the value as JSON would print it.
        forms |= {value, value.partition(" ")[2], *value.splitlines(), json.dumps(value)[1:-1]}
    return sorted((form for form in forms if len(form) >= _SHORTEST_SECRET), key=len, reverse=True)


def _hide(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "[redacted]")
    return text


def _hide_within(value: Any, secrets: list[str], depth: int = 32) -> Any:
    if depth == 0:
        return None
    if isinstance(value, dict):
        return {_hide(key, secrets): _hide_within(item, secrets, depth - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_hide_within(item, secrets, depth - 1) for item in value]
    return _hide(value, secrets) if isinstance(value, str) else value
