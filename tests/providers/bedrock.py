"""Amazon Bedrock's ConverseStream."""

import base64
import hashlib
import hmac
import json
import re
import struct
import zlib
from dataclasses import dataclass
from urllib.parse import quote

from tests.providers.events import Event, halves, sign
from tests.providers.requests import Message, SeenCall, require

_STOPS = {"end": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "refusal": "guardrail_intervened"}
ERRORS = {
    400: "ValidationException",
    401: "UnrecognizedClientException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}
_AUTHORIZATION = re.compile(r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)")


@dataclass
class Frame(Event):
    """A message of Amazon's binary event stream."""

    kind: str = "event"

    def encode(self):
        fields = {":message-type": self.kind, f":{self.kind}-type": self.name, ":content-type": "application/json"}
        headers = b"".join(
            bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
            for name, value in fields.items()
        )
        payload = json.dumps(self.data).encode()
        prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
        message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
        return message + struct.pack(">I", zlib.crc32(message))


def signer_of(raw_path, headers, body, secrets):
    """The access key that signed the request, by Signature Version 4, or None."""
    found = _AUTHORIZATION.fullmatch(headers.get("authorization", ""))
    if not found or found[1] not in secrets or not found[2].endswith("/bedrock/aws4_request"):
        return None
    access_key, scope, names, signature = found.groups()
    lines = "".join(f"{name}:{headers[name]}\n" for name in names.split(";"))
    canonical = "\n".join(("POST", quote(raw_path), "", lines, names, hashlib.sha256(body).hexdigest()))
    text = "\n".join(("AWS4-HMAC-SHA256", headers["x-amz-date"], scope, hashlib.sha256(canonical.encode()).hexdigest()))
    key = f"AWS4{secrets[access_key]}".encode()
    for part in (*scope.split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    return access_key if key.hex() == signature else None


def read(request):
    body = request.body
    require(json.dumps(body).count('"cachePoint"') <= 4, "At most 4 cache points are allowed.")
    request.instructions = "\n".join(_of(body.get("system", []), "text"))
    for spec in _of(body.get("toolConfig", {}).get("tools", []), "toolSpec"):
        require(spec.get("description") != "", "toolSpec.description must not be empty.")
        request.add_tool(spec["name"], spec.get("description"), spec["inputSchema"]["json"])
    for message in body["messages"]:
        blocks = message["content"]
        require(request.tools or not _of(blocks, "toolUse"), "The toolConfig field must be defined with toolUse.")
        for result in _of(blocks, "toolResult"):
            text, images = "\n".join(_of(result["content"], "text")), _images(result["content"])
            request.messages.append(Message.result(result["toolUseId"], text, result.get("status") == "error", images))
        thoughts = [each["reasoningText"] for each in _of(blocks, "reasoningContent")]
        require(all(each["signature"] == sign("bedrock", each["text"]) for each in thoughts), "Invalid signature.")
        calls = [SeenCall(call["toolUseId"], call["name"], call["input"]) for call in _of(blocks, "toolUse")]
        text, images = "\n".join(_of(blocks, "text")), _images(blocks)
        if text or calls or images:
            signatures = [each["signature"] for each in thoughts]
            request.messages.append(Message(message["role"], text, calls, [], images, signatures))


def _of(blocks, key):
    return [block[key] for block in blocks if key in block]


def _images(blocks):
    images = _of(blocks, "image")
    require(all(base64.b64decode(image["source"]["bytes"]) for image in images), "An image is empty.")
    return [(f"image/{image['format']}", image["source"]["bytes"]) for image in images]


def error(status, message):
    return {"__type": ERRORS.get(status, "InternalServerException"), "message": message}


def overloaded():
    return Frame(
        {"message": "Bedrock is unable to process your request."}, "serviceUnavailableException", kind="exception"
    )


def stream(request, turn):
    yield Frame({"role": "assistant"}, "messageStart")
    for index, (start, deltas) in enumerate(_content(turn)):
        if start:
            yield Frame({"contentBlockIndex": index, "start": start}, "contentBlockStart")
        for delta in deltas:
            yield Frame({"contentBlockIndex": index, "delta": delta}, "contentBlockDelta", True)
        if not turn.cut:
            yield Frame({"contentBlockIndex": index}, "contentBlockStop")
    if turn.cut:
        return
    yield Frame({"stopReason": _STOPS.get(turn.stop, turn.stop)}, "messageStop")
    if turn.usage:
        usage = {
            "inputTokens": turn.usage.input,
            "outputTokens": turn.usage.output,
            "totalTokens": turn.usage.total,
            "cacheReadInputTokens": turn.usage.cache_read,
            "cacheWriteInputTokens": turn.usage.cache_write,
        }
        yield Frame({"usage": usage, "metrics": {"latencyMs": 1}}, "metadata")


def _content(turn):
    if turn.thinking:
        pieces = [*({"text": piece} for piece in halves(turn.thinking)), {"signature": sign("bedrock", turn.thinking)}]
        yield None, [{"reasoningContent": piece} for piece in pieces]
    if turn.text:
        yield None, [{"text": piece} for piece in halves(turn.text)]
    for call in turn.calls:
        deltas = [{"toolUse": {"input": piece}} for piece in halves(call.arguments)]
        yield {"toolUse": {"toolUseId": call.id, "name": call.name}}, deltas
