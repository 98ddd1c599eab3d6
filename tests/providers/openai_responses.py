"""OpenAI's Responses API."""

from tests.providers.events import halves, named, sign
from tests.providers.openai_chat import error, read_call, read_content, read_result
from tests.providers.requests import Message, require
from tests.providers.steps import new_id

__all__ = ["error", "overloaded", "read", "stream"]

_INCOMPLETE = {"end": None, "tool_calls": None, "length": "max_output_tokens", "refusal": "content_filter"}


def read(request):
    body = request.body
    request.instructions = body.get("instructions") or ""
    request.output_schema = body.get("text", {}).get("format", {}).get("schema")
    for tool in body.get("tools", []):
        request.add_tool(tool["name"], tool.get("description"), tool["parameters"])
    for item, following in zip(body["input"], [*body["input"][1:], {"role": "user"}], strict=False):
        kind = item.get("type", "message")
        text, images = read_content(item.get("output") or item.get("content"))
        if kind == "function_call_output":
            request.messages.append(read_result(item["call_id"], text, images))
        elif item.get("role") in ("system", "developer"):
            request.instructions += text
        elif item.get("role") == "user":
            request.messages.append(Message("user", text, images=images))
        else:
            if not request.messages or request.messages[-1].role != "assistant":
                request.messages.append(Message("assistant"))
            message = request.messages[-1]
            if kind == "function_call":
                message.tool_calls.append(read_call(item["call_id"], item))
            elif kind == "reasoning":
                require(item.get("encrypted_content") == sign("openai", item["id"]), "Bad encrypted content.")
                require(following.get("role") != "user", "A reasoning item lacks its required following item.")
                message.signatures.append(item["encrypted_content"])
            else:
                message.text += text


def overloaded():
    return named("error", code="server_is_overloaded", message="The server is overloaded.", sequence_number=999)


def stream(request, turn):
    for number, event in enumerate(_events(request, turn)):
        event.data["sequence_number"] = number
        yield event


def _events(request, turn):
    response = {"id": new_id("resp"), "object": "response", "created_at": 1, "model": request.model, "output": []}
    response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    yield named("response.created", response=response | {"status": "in_progress"})
    output = []
    for index, (empty, deltas, whole) in enumerate(_items(turn)):
        yield named("response.output_item.added", output_index=index, item=empty)
        for name, fields in deltas:
            yield named(name, is_content=True, output_index=index, item_id=empty["id"], **fields)
        if not turn.cut:
            output.append(empty | whole)
            yield named("response.output_item.done", output_index=index, item=output[-1])
    if turn.cut:
        return
    usage = turn.usage and {
        "input_tokens": turn.usage.prompt,
        "input_tokens_details": {"cached_tokens": turn.usage.cache_read, "cache_write_tokens": turn.usage.cache_write},
        "output_tokens": turn.usage.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": turn.usage.total + turn.only_in_total,
    }
    reason = _INCOMPLETE.get(turn.stop, turn.stop)
    status = "incomplete" if reason else "completed"
    ending = {"status": status, "output": output, "usage": usage, "incomplete_details": reason and {"reason": reason}}
    yield named(f"response.{status}", response=response | ending)


def _items(turn):
    if turn.thinking:
        item = {"id": new_id("rs"), "type": "reasoning", "summary": []}
        name = "response.reasoning_summary_text.delta"
        deltas = [(name, {"summary_index": 0, "delta": piece}) for piece in halves(turn.thinking)]
        summary = [{"type": "summary_text", "text": turn.thinking}]
        yield item, deltas, {"summary": summary, "encrypted_content": sign("openai", item["id"])}
    if turn.text:
        item = {"id": new_id("msg"), "type": "message", "role": "assistant", "status": "in_progress", "content": []}
        fields = {"content_index": 0, "logprobs": []}
        deltas = [("response.output_text.delta", fields | {"delta": piece}) for piece in halves(turn.text)]
        content = [{"type": "output_text", "text": turn.text, "annotations": []}]
        yield item, deltas, {"status": "completed", "content": content}
    for call in turn.calls:
        item = {"id": new_id("fc"), "type": "function_call", "call_id": call.id, "name": call.name, "arguments": ""}
        deltas = [("response.function_call_arguments.delta", {"delta": piece}) for piece in halves(call.arguments)]
        yield item, deltas, {"status": "completed", "arguments": call.arguments}
