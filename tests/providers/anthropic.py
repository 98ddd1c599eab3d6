"""Anthropic's Messages API."""

import json

from tests.providers.events import halves, named, sign
from tests.providers.requests import Message, SeenCall, require
from tests.providers.steps import new_id

_STOPS = {"end": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "refusal": "refusal"}
_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def read(request):
    body = request.body
    require(json.dumps(body).count('"cache_control": {') <= 4, "At most 4 blocks may have cache_control.")
    require(body.get("temperature", 0) <= 1, "temperature: range is 0 to 1.")
    request.instructions = _text(_blocks(body.get("system", [])))
    request.output_schema = body.get("output_config", {}).get("format", {}).get("schema")
    for tool in body.get("tools", []):
        request.add_tool(tool["name"], tool.get("description"), tool["input_schema"])
    for message in body["messages"]:
        blocks = _blocks(message["content"])
        require(blocks, "Messages must have non-empty content.")
        while blocks and blocks[0]["type"] == "tool_result":
            result = blocks.pop(0)
            inner = _blocks(result.get("content", []))
            request.messages.append(
                Message.result(result["tool_use_id"], _text(inner), result.get("is_error", False), _images(inner))
            )
        require(not _of(blocks, "tool_result"), "tool_result blocks must come first.")
        for block in _of(blocks, "thinking"):
            require(block["signature"] == sign("anthropic", block["thinking"]), "Invalid signature in thinking block.")
        if blocks:
            calls = [SeenCall(block["id"], block["name"], block["input"]) for block in _of(blocks, "tool_use")]
            require(all(isinstance(call.arguments, dict) for call in calls), "tool_use.input must be an object.")
            signatures = [block["signature"] for block in _of(blocks, "thinking")]
            request.messages.append(Message(message["role"], _text(blocks), calls, [], _images(blocks), signatures))


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _of(blocks, kind):
    return [block for block in blocks if block["type"] == kind]


def _text(blocks):
    texts = [block["text"] for block in _of(blocks, "text")]
    require(all(text.strip() for text in texts), "Text content blocks must contain non-whitespace text.")
    return "\n".join(texts)


def _images(blocks):
    return [(block["source"]["media_type"], block["source"]["data"]) for block in _of(blocks, "image")]


def error(status, message):
    return {"type": "error", "error": {"type": _ERRORS.get(status, "api_error"), "message": message}}


def overloaded():
    return named("error", error=error(529, "Overloaded")["error"])


def stream(request, turn):
    def usage(output):
        if turn.usage is None:
            return {"input_tokens": 0, "output_tokens": 0}
        return {
            "input_tokens": turn.usage.input,
            "cache_read_input_tokens": turn.usage.cache_read,
            "cache_creation_input_tokens": turn.usage.cache_write,
            "output_tokens": min(output, turn.usage.output),
        }

    message = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": request.model, "content": []}
    yield named("message_start", message=message | {"usage": usage(1)})
    yield named("ping")
    for index, (block, deltas) in enumerate(_content(turn)):
        yield named("content_block_start", index=index, content_block=block)
        for delta in deltas:
            yield named("content_block_delta", is_content=True, index=index, delta=delta)
        if not turn.cut:
            yield named("content_block_stop", index=index)
    if turn.cut:
        return
    # Usage is cumulative, and repeats the input counts.
    yield named("message_delta", delta={"stop_reason": None}, usage=usage(2))
    yield named("message_delta", delta={"stop_reason": _STOPS.get(turn.stop, turn.stop)}, usage=usage(float("inf")))
    yield named("message_stop")


def _content(turn):
    if turn.thinking:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in halves(turn.thinking)]
        deltas.append({"type": "signature_delta", "signature": sign("anthropic", turn.thinking)})
        yield {"type": "thinking", "thinking": "", "signature": ""}, deltas
    if turn.text:
        yield {"type": "text", "text": ""}, [{"type": "text_delta", "text": piece} for piece in halves(turn.text)]
    for call in turn.calls:
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in halves(call.arguments)]
        yield {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}, deltas
