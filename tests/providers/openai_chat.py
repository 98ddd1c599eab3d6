"""OpenAI's Chat Completions API, as compatible servers speak it."""

import json

from tests.providers.events import Event, halves
from tests.providers.requests import InvalidRequest, Message, SeenCall
from tests.providers.steps import new_id

_STOPS = {"end": "stop", "tool_calls": "tool_calls", "length": "length", "refusal": "content_filter"}
_CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}


def read(request):
    body = request.body
    request.output_schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
    for tool in body.get("tools", []):
        function = tool["function"]
        request.add_tool(function["name"], function.get("description"), function["parameters"])
    for message in body["messages"]:
        text, images = read_content(message.get("content"))
        if message["role"] in ("system", "developer"):
            request.instructions += text
        elif message["role"] == "tool":
            request.messages.append(read_result(message["tool_call_id"], text, images))
        else:
            calls = [read_call(call["id"], call["function"]) for call in message.get("tool_calls", [])]
            request.messages.append(Message(message["role"], text, calls, images=images))


def read_content(content):
    if not isinstance(content, list):
        return content or "", []
    urls = [part["image_url"] for part in content if "image_url" in part]
    urls = [url if isinstance(url, str) else url["url"] for url in urls]
    images = [tuple(url.removeprefix("data:").split(";base64,")) for url in urls]
    return "\n".join(part["text"] for part in content if "text" in part), images


def read_call(call_id, function):
    try:
        return SeenCall(call_id, function["name"], json.loads(function["arguments"]))
    except ValueError:
        raise InvalidRequest("A tool call's arguments are not JSON.") from None


def read_result(call_id, text, images):
    """This format has no error flag, so clients wrap a failure in an object."""
    if text.startswith('{"error":'):
        try:
            wrapped = json.loads(text)
        except ValueError:
            wrapped = {}
        if len(wrapped) == 1 and isinstance(wrapped["error"], str):
            return Message.result(call_id, wrapped["error"], True, images)
    return Message.result(call_id, text, False, images)


def error(status, message):
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": _CODES.get(status)}}


def overloaded():
    return Event(error(503, "The server is overloaded."))


def stream(request, turn):
    head = {"id": new_id("chatcmpl"), "object": "chat.completion.chunk", "created": 1, "model": request.model}

    def chunk(delta, finish=None, is_content=True):
        return Event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}, None, is_content)

    yield chunk({"role": "assistant", "content": ""}, is_content=False)
    for piece in halves(turn.thinking or ""):
        yield chunk({"reasoning_content": piece})
    for piece in halves(turn.text):
        yield chunk({"content": piece})
    for index, call in enumerate(turn.calls):
        start = {"index": index, "id": call.id, "type": "function", "function": {"name": call.name, "arguments": ""}}
        yield chunk({"tool_calls": [start]})
        for piece in halves(call.arguments):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    if turn.cut:
        return
    for stop in turn.stop.split():  # Some servers and proxies send more than one.
        yield chunk({}, _STOPS.get(stop, stop), is_content=False)
    if turn.usage and request.body.get("stream_options", {}).get("include_usage"):
        usage = {
            "prompt_tokens": turn.usage.prompt,
            "completion_tokens": turn.usage.output,
            "total_tokens": turn.usage.total + turn.only_in_total,
            "prompt_tokens_details": {
                "cached_tokens": turn.usage.cache_read,
                "cache_write_tokens": turn.usage.cache_write,
            },
        }
        # Twice, as servers do that repeat their totals.
        yield from [Event(head | {"choices": [], "usage": usage})] * 2
    yield Event("[DONE]")
