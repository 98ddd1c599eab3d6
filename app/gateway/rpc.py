"""JSON-RPC in and out. The one error family is translated for MCP here."""

import json
from typing import Any, NoReturn

from mcp.shared.inbound import ERROR_CODE_HTTP_STATUS, InboundLadderRejection
from mcp_types.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, PARSE_ERROR

from app.core import jsontext
from app.core.errors import DeputizeError
from app.upstream.exchange import Json


class RpcError(Exception):
    """`status` is for HTTP, where the error is the whole answer."""

    def __init__(self, code: int, message: str, data: Any = None, *, status: int = 200) -> None:
        super().__init__(message)
        self.error: Json = {"code": code, "message": message} | ({} if data is None else {"data": data})
        self.status = status

    @classmethod
    def of(cls, error: DeputizeError) -> "RpcError":
        code = INVALID_PARAMS if error.status in (404, 422) else INTERNAL_ERROR
        return cls(code, error.detail, {"code": error.code, **error.extra})

    @classmethod
    def rejecting(cls, why: InboundLadderRejection) -> "RpcError":
        return cls(why.code, why.message, why.data, status=ERROR_CODE_HTTP_STATUS[why.code])

    def reply(self, id: object) -> Json:
        return {"jsonrpc": "2.0", "id": id, "error": self.error}


def malformed(why: str) -> RpcError:
    return RpcError(INVALID_REQUEST, why, status=400)


def bad_params(why: str) -> RpcError:
    return RpcError(INVALID_PARAMS, why)


def parse(data: bytes | str, max_depth: int) -> Any:
    too_deep = f"The JSON nests over {max_depth} deep (DEPUTIZE_MAX_JSON_DEPTH). Flatten it."
    try:
        value = json.loads(data, parse_constant=_refuse)
        encode(value)  # Refuses half of a surrogate pair, and a number too large for a float.
    except RecursionError:
        raise malformed(too_deep) from None
    except ValueError as error:
        raise RpcError(PARSE_ERROR, f"Send valid JSON in UTF-8: {str(error)!a}.", status=400) from None
    if jsontext.depth(value) > max_depth:
        raise malformed(too_deep)
    return value


def check(message: Any) -> Json:
    """A request, a notification, or the answer to a request of ours."""
    if not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
        raise malformed('Send one JSON-RPC message: an object with "jsonrpc": "2.0".')
    if "method" not in message:
        if ("result" in message) == ("error" in message):
            raise malformed("A message needs a `method`, a `result` or an `error`.")
    elif not isinstance(message["method"], str):
        raise malformed("`method` must be a string.")
    elif "id" in message and id_of(message) is None:
        raise malformed("`id` must be a string or an integer.")
    elif not isinstance(message.get("params"), dict | None):
        raise malformed("`params` must be an object.")
    return message


def id_of(message: Any, key: str = "id") -> str | int | None:
    id = message.get(key) if isinstance(message, dict) else None
    return id if type(id) in (str, int) else None


def is_request(message: Json) -> bool:
    return "method" in message and "id" in message


def required_text(params: Json, key: str) -> str:
    if not isinstance(value := params.get(key), str):
        raise bad_params(f"`{key}` must be a string.")
    return value


def optional_object(params: Json, key: str) -> Json:
    if not isinstance(value := params.get(key), dict | None):
        raise bad_params(f"`{key}` must be an object.")
    return value or {}


def encode(message: Any) -> bytes:
    return jsontext.dumps(message).encode()


def _refuse(number: str) -> NoReturn:
    raise ValueError(f"{number} is not a number that JSON can carry")
