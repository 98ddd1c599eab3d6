"""What a model is told about a call. Every agent framework gets the same words."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any, Literal

from deputize_client.types import CallPublic, Wait

WaitType = Literal["approval", "authorization", "input"]

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_UNKNOWN = "The outcome is unknown: the call may have run. Do not repeat it. Check its effect, or tell the user."
_HEADINGS = {
    "failed": "The call failed.",
    "denied": "The call was denied. Do not try to get round that.",
    "cancelled": "The call was cancelled.",
    "unknown": _UNKNOWN,
}


@dataclass(frozen=True)
class Image:
    media_type: str
    base64: str


@dataclass(frozen=True)
class Outcome:
    text: str
    is_error: bool = True
    images: tuple[Image, ...] = ()
    call: CallPublic | None = None
    should_pause: bool = False

    @property
    def pause(self) -> dict[str, Any]:
        """What the host is told of a pause, as plain JSON that any framework can store."""
        return self.call.model_dump(mode="json", include={"id", "tool", "status", "waiting_on"}) if self.call else {}


def reference(*parts: Any) -> str:
    """Names one tool call of a model. Its own id is not enough, since some models always send the same one."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def unknown(detail: str) -> Outcome:
    return Outcome(f"{_UNKNOWN} {detail}")


def refused(detail: str) -> Outcome:
    return Outcome(f"The call was not made. {detail}")


def waiting(call: CallPublic, *, should_pause: bool) -> Outcome:
    text = (
        f"The call has not finished. It is waiting for {_needs(call)}. "
        "It will go on by itself after that, so do not repeat it. Tell the user."
    )
    return Outcome(text, call=call, should_pause=should_pause)


def withdrawn(before: CallPublic, after: CallPublic) -> Outcome:
    text = f"The call was withdrawn, and will not run. It was waiting for {_needs(before)}."
    if before.status == "awaiting_authorization":
        text += " Tell the user, and call again once that is done."
    return Outcome(text, call=after)


def ended(call: CallPublic, arguments: dict[str, Any], max_chars: int) -> Outcome:
    lines = []
    if call.status != "succeeded":
        lines.append(_HEADINGS.get(call.status, f"The call ended with the status `{call.status}`."))
    if call.error and not (call.status == "failed" and call.result):
        lines.append(call.error.detail)
    if call.approval_id and call.arguments != arguments:
        lines.append(f"The arguments as approved: {_json(call.arguments)}")
    text, images = _content(call.result or {})
    if len(text) > max_chars:
        text = f"{text[:max_chars]}\n[{len(text) - max_chars:,} more characters are left out.]"
    text = "\n".join(filter(None, [*lines, text])) or "The call succeeded, with an empty result."
    return Outcome(text, call.status != "succeeded", images, call)


def _needs(call: CallPublic) -> str:
    return ", and for ".join(_need(wait, call.tool.partition(".")[0]) for wait in call.waiting_on)


def _need(wait: Wait, connection: str) -> str:
    where = f" at {wait.url}" if wait.url else ""
    needs = {
        "approval": "a second person's approval" if wait.approver == "team" else "the user's approval",
        "authorization": f"{'an admin of the team' if wait.needs_team_admin else 'the user'} to reconnect {connection}",
        "input": f"the user to answer a question from {connection}, {_json(wait.prompt)}",
    }
    return needs.get(wait.type, f"a person (`{wait.type}`)") + where


def _content(result: dict[str, Any]) -> tuple[str, tuple[Image, ...]]:
    """A server's result is passed on as it came, so it may have any shape."""
    blocks, texts, images, has_text = result.get("content"), [], [], False
    for block in blocks if isinstance(blocks, list) else ():
        match block:
            case {"type": "text", "text": str(text)} | {"type": "resource", "resource": {"text": str(text)}}:
                texts.append(text)
                has_text |= bool(text.strip())
            case {"type": "image", "mimeType": str(media_type), "data": str(data)} if media_type in _IMAGE_TYPES:
                texts.append(f"[An image, {media_type}]")
                images.append(Image(media_type, data))
            case {"type": "resource_link", "uri": str(uri)}:
                texts.append(f"[A link: {uri}]")
            case {"type": str(kind)}:
                texts.append(f"[Content of the type `{kind}` is left out.]")
    if not has_text and result.get("structuredContent") is not None:
        texts.append(_json(result["structuredContent"]))
    return "\n".join(texts), tuple(images)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
