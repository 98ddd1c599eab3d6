"""JSON-RPC in and out, tolerant about shape."""

import json
import math
from typing import Any

from mcp_types.jsonrpc import INTERNAL_ERROR, URL_ELICITATION_REQUIRED

from app.upstream.elicitation import url_requests
from app.upstream.exchange import InputRequired, Json, Lost, Outcome, Refused, Replied

_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False)
# NaN and Infinity are not JSON, and no database would store them.
_DECODER = json.JSONDecoder(
    parse_constant=lambda _: None,
    parse_float=lambda text: number if math.isfinite(number := float(text)) else None,
    strict=False,
)


def encode(message: Json) -> bytes:
    return _ENCODER.encode(message).encode()


def decode(data: bytes | str) -> list[Json]:
    """The messages in `data`: one, a batch, or none if it is anything else."""
    text = data if isinstance(data, str) else data.decode("utf-8-sig", "replace")
    try:
        value = _DECODER.decode(text)
    except (ValueError, RecursionError):
        return []
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def notification(method: str, params: Json | None = None) -> Json:
    return {"jsonrpc": "2.0", "method": method} | ({"params": params} if params else {})


def object_at(parent: Any, key: str) -> Json:
    value = parent.get(key) if isinstance(parent, dict) else None
    return value if isinstance(value, dict) else {}


def text_at(parent: Json, key: str) -> str | None:
    value = parent.get(key)
    return value if isinstance(value, str) else None


def error_of(reply: Json) -> Refused | InputRequired | None:
    error = object_at(reply, "error")
    if not error:
        return None
    code, data = error.get("code"), error.get("data")
    if code == URL_ELICITATION_REQUIRED and (requests := url_requests(data)):
        return InputRequired(requests)
    message = text_at(error, "message") or "The server gave no reason."
    return Refused(code if isinstance(code, int) else INTERNAL_ERROR, message, data)


def outcome_of(reply: Json) -> Outcome:
    result = reply.get("result")
    if not isinstance(result, dict):
        return error_of(reply) or Lost("bad_reply", "The server's reply holds neither a result nor an error.")
    if result.get("resultType") != "input_required":
        return Replied(result)
    requests = object_at(result, "inputRequests")
    state = text_at(result, "requestState")
    if (not requests and state is None) or not all(isinstance(request, dict) for request in requests.values()):
        return Lost("bad_reply", "The server asked for input without saying which.")
    return InputRequired(requests, state)


def too_large(limit: int) -> Lost:
    return Lost("reply_too_large", f"The server's reply is over the limit of {limit:,} bytes. Ask it for less at once.")
