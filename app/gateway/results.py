"""A call as an MCP result."""

from typing import Any

from mcp_types.jsonrpc import (
    HEADER_MISMATCH,
    INTERNAL_ERROR,
    MISSING_REQUIRED_CLIENT_CAPABILITY,
    UNSUPPORTED_PROTOCOL_VERSION,
)

from app.calls.models import WAITING, Call
from app.core import jsontext
from app.gateway.questions import need_of
from app.gateway.request import Request
from app.gateway.rpc import RpcError
from app.upstream.exchange import Json
from app.upstream.messages import object_at

META_KEY = "deputize/call"

_OF_ONE_HOP = ("resultType", "ttlMs", "cacheScope", "_meta")
_REPEAT = "repeat this call with the same arguments to get its outcome. That will not run it twice."
_FIRST_WITH_LINKS = "2025-06-18"


def of_tool(request: Request, call: Call) -> Json:
    """What the model should hear is a result, even when the call did not succeed."""
    if call.result is None:
        _raise_refusal(call)
        return failure(_account(request, call)) | {"_meta": {META_KEY: _facts(request, call)}}
    result = _passed_on(call.result)
    content = result.get("content")
    result["content"] = [block(request, call, each) for each in content] if isinstance(content, list) else []
    if not request.terms.is_modern and not isinstance(result.get("structuredContent", {}), dict):
        del result["structuredContent"]  # Older revisions allow only an object.
    if call.edited:
        result["content"].append(text(f"The approver changed the arguments to {jsontext.dumps(call.arguments)}."))
    return result


def of_reading(request: Request, call: Call) -> Json:
    if call.result is None:
        _raise_refusal(call)
        raise RpcError(INTERNAL_ERROR, _account(request, call), _facts(request, call))
    return _passed_on(call.result)


def block(request: Request, call: Call, content: Any) -> Any:
    """A link to a resource is given the URI under which this endpoint serves it. A web address is left as it is."""
    match content:
        case {"type": "resource_link", "uri": str(uri)}:
            if not uri.startswith(("https://", "http://")):
                uri = request.caller.endpoint.uri(call.tool.partition(".")[0], uri)
            return content | {"uri": uri} if request.terms.version >= _FIRST_WITH_LINKS else text(uri)
    return content


def text(words: str) -> Json:
    return {"type": "text", "text": words}


def failure(words: str) -> Json:
    return {"content": [text(words)], "isError": True}


def _passed_on(result: Json) -> Json:
    meta = {key: value for key, value in object_at(result, "_meta").items() if not _is_of_one_hop(key)}
    return {key: value for key, value in result.items() if key not in _OF_ONE_HOP} | ({"_meta": meta} if meta else {})


def _is_of_one_hop(meta_key: str) -> bool:
    return meta_key.startswith(("io.modelcontextprotocol/", "deputize/"))


def _raise_refusal(call: Call) -> None:
    """A server's JSON-RPC error passes through, unless it is about our own exchange with that server."""
    refusal = call.refusal
    if refusal and refusal["code"] < 0 and refusal["code"] not in (HEADER_MISMATCH, UNSUPPORTED_PROTOCOL_VERSION):
        status = 400 if refusal["code"] == MISSING_REQUIRED_CLIENT_CAPABILITY else 200
        raise RpcError(refusal["code"], refusal["message"], refusal.get("data"), status=status)


def _account(request: Request, call: Call) -> str:
    if call.error:
        return call.error["detail"]
    if call.status not in WAITING:
        return f"The call to {call.tool} is still {call.status}. In a moment, {_REPEAT}"
    need, url = need_of(request, call)
    return f"{need} Give the user this link: {url}\nOnce they are done, {_REPEAT}"


def _facts(request: Request, call: Call) -> Json:
    facts = {
        "id": call.id,
        "status": call.status,
        "code": call.error and call.error["code"],
        "approval_id": call.approval_id,
        "url": need_of(request, call)[1] if call.status in WAITING else None,
    }
    return {name: value for name, value in facts.items() if value}
