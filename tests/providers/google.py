"""Gemini's streamGenerateContent."""

import base64
import json

from tests.providers.events import Event, halves, sign
from tests.providers.requests import Message, SeenCall, require

_STOPS = {"end": "STOP", "tool_calls": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}
_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}
_SIGNATURE = sign("google", "thought")
# What Google documents for calls that another model made.
_PLACEHOLDERS = (b"skip_thought_signature_validator", b"context_engineering_is_the_way_to_go")


def read(request):
    body = request.body
    request.instructions = _text(body.get("systemInstruction", {}).get("parts", []))
    request.output_schema = body.get("generationConfig", {}).get("responseJsonSchema")
    for tool in body.get("tools", []):
        for function in tool["functionDeclarations"]:
            schema = function.get("parametersJsonSchema") or function["parameters_json_schema"]
            request.add_tool(function["name"], function.get("description"), schema)
    for content in body["contents"]:
        parts = content["parts"]
        require(parts, "contents.parts must not be empty.")
        for result in _of(parts, "functionResponse"):
            response = result["response"]
            value = next(iter(response.values())) if len(response) == 1 else response
            text = value if isinstance(value, str) else json.dumps(value)
            images = _images(result.get("parts", []))
            request.messages.append(Message.result(result["id"], text, "error" in response, images))
        if rest := [part for part in parts if "functionResponse" not in part]:
            calls = [SeenCall(call["id"], call["name"], call.get("args", {})) for call in _of(rest, "functionCall")]
            role = "assistant" if content["role"] == "model" else "user"
            request.messages.append(Message(role, _text(rest), calls, [], _images(rest), _signatures(rest)))


def _of(parts, key):
    return [part[key] for part in parts if key in part]


def _text(parts):
    require(all(part.get("text") != "" or "thoughtSignature" in part for part in parts), "A text part is empty.")
    return "\n".join(_of([part for part in parts if not part.get("thought")], "text"))


def _images(parts):
    blobs = _of(parts, "inlineData") + _of(parts, "inline_data")
    images = [(blob.get("mimeType") or blob["mime_type"], blob["data"]) for blob in blobs]
    require(all(media_type != "image/gif" for media_type, _ in images), "Unsupported MIME type: image/gif")
    return [(media_type, data.replace("-", "+").replace("_", "/")) for media_type, data in images]


def _signatures(parts):
    first_call = next((part for part in parts if "functionCall" in part), None)
    require(first_call is None or "thoughtSignature" in first_call, "Function call is missing a thought_signature.")
    decoded = [base64.urlsafe_b64decode(signature) for signature in _of(parts, "thoughtSignature")]
    signatures = [base64.b64encode(raw).decode() for raw in decoded if raw not in _PLACEHOLDERS]
    require(all(signature == _SIGNATURE for signature in signatures), "Corrupted thought signature.")
    return signatures


def error(status, message):
    return {"error": {"code": status, "message": message, "status": _STATUSES.get(status, "INTERNAL")}}


def overloaded():
    return Event(error(503, "The model is overloaded."))


def stream(request, turn):
    def chunk(parts, output, **ending):
        data = {"candidates": [{"content": {"role": "model", "parts": parts}, **ending}], "modelVersion": request.model}
        if turn.usage:  # Cumulative, on every chunk. Thinking is counted apart from the answer.
            output = min(output, turn.usage.output)
            thoughts = output // 2 if turn.thinking else 0
            data["usageMetadata"] = {
                "promptTokenCount": turn.usage.prompt,
                "cachedContentTokenCount": turn.usage.cache_read,
                "candidatesTokenCount": output - thoughts,
                "thoughtsTokenCount": thoughts,
                "totalTokenCount": turn.usage.prompt + output + (turn.only_in_total if ending else 0),
            }
        return Event(data, is_content=not ending)

    parts = [{"text": piece, "thought": True} for piece in halves(turn.thinking or "")]
    parts += [{"text": piece} for piece in halves(turn.text)]
    stop, signature = _STOPS.get(turn.stop, turn.stop), {"thoughtSignature": _SIGNATURE}
    for index, call in enumerate(turn.calls):
        try:
            function = {"id": call.id, "name": call.name, "args": dict(json.loads(call.arguments))}
        except (TypeError, ValueError):
            stop = "MALFORMED_FUNCTION_CALL"  # Gemini parses arguments itself.
            break
        parts.append({"functionCall": function} | ({} if index else signature))
    for count, part in enumerate(parts, 1):
        yield chunk([part], count)
    if not turn.cut:
        last = {"text": ""} | (signature if turn.thinking and not turn.calls else {})
        yield chunk([last], float("inf"), finishReason=stop)
