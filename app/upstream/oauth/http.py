"""The HTTP that the steps share: through the guard, with small replies, and tolerant about their shape."""

import json
import re
from typing import Any
from urllib.parse import parse_qsl

import httpx2

from app.core import jsontext
from app.core.outbound import Outbound

MAX_DOCUMENT_BYTES = 256 * 1024

ERROR_CODE = re.compile(r"[A-Za-z_]{1,48}")
# Slack's names for trouble of its own, which come with a 200, and their cousins.
_PASSING = {"ratelimited", "rate_limited", "rate_limit_exceeded", "slow_down", "too_many_requests", "request_timeout"}
_PASSING |= {"internal_error", "internal_server_error", "fatal_error", "service_unavailable", "timeout"}
_VERDICTS = {"invalid_grant", "invalid_client", "unauthorized_client", "invalid_token", "access_denied"}
_CLIENT_FAULTS = {"invalid_client_id", "bad_client_secret", "incorrect_client_credentials", "invalid_client_secret"}


def json_object(body: bytes) -> dict[str, Any] | None:
    """Without the nulls and empty strings that some servers send for what they have not got."""
    try:
        value = json.loads(body.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return None
    if not isinstance(value, dict) or jsontext.depth(value) > 32:
        return None
    return {name: item for name, item in jsontext.clean(value).items() if item not in (None, "")}


def token_client(outbound: Outbound) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(transport=_TokenReplies(outbound), trust_env=False)


class _TokenReplies(httpx2.AsyncBaseTransport):
    """Rewrites a token endpoint's reply as RFC 6749 would have it, which is all that the SDK reads."""

    def __init__(self, outbound: Outbound) -> None:
        self._transport = outbound.transport

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        request.extensions["max_reply_bytes"] = MAX_DOCUMENT_BYTES
        reply = await self._transport.handle_async_request(request)
        try:
            body = await reply.aread()
        finally:
            await reply.aclose()
        status, fields = standard_reply(reply.status_code, body)
        kept = {name: reply.headers[name] for name in ("retry-after", "location") if name in reply.headers}
        return httpx2.Response(status, headers=[(k.encode(), v.encode()) for k, v in kept.items()], json=fields)


def standard_reply(status: int, body: bytes) -> tuple[int, dict[str, Any]]:
    text = body.decode(errors="replace").strip()
    is_page = text.startswith("<")
    fields = json_object(body)
    if fields is None:
        fields = {} if is_page else dict(parse_qsl(text))
    if 200 <= status < 300 and fields.get("ok") is not False and not fields.get("error"):
        return status, _tokens(fields)
    error = _error_code(fields, "" if is_page else text)
    if error in _PASSING or (error is None and is_page and status in (400, 401)):
        return 503, {}
    if error not in _VERDICTS and status not in (200, 400, 401):
        # A firewall, a redirect or a deployment gone wrong: none of them has judged the grant.
        return status if 300 <= status < 400 else 503, {}
    said = {"error": "invalid_client" if error in _CLIENT_FAULTS else error}
    said["error_description"] = fields.get("error_description") or fields.get("message")
    return 400 if status < 300 else status, {name: value for name, value in said.items() if value}


def _error_code(fields: dict[str, Any], text: str) -> str | None:
    named = fields.get("error")
    if isinstance(named, str) and ERROR_CODE.fullmatch(named):
        return named.lower()
    found = re.search("invalid_grant|invalid_client", text)
    return found[0] if found else None


def _tokens(fields: dict[str, Any]) -> dict[str, Any]:
    if not fields.get("access_token"):
        nested = (fields.get(name) for name in ("authed_user", "data"))
        fields = next((each for each in nested if isinstance(each, dict) and each.get("access_token")), fields)
    kinds = {"access_token": str, "refresh_token": str, "token_type": str, "scope": str | list}
    kept = {name: fields[name] for name, kind in kinds.items() if isinstance(fields.get(name), kind)}
    if isinstance(kept.get("scope"), list):
        kept["scope"] = " ".join(map(str, kept["scope"]))
    return kept | ({"expires_in": str(fields["expires_in"])} if "expires_in" in fields else {})
