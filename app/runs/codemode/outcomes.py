"""What a program is told of its calls, and what the model is told of its program."""

from collections.abc import Iterator
from typing import Any

from app.agent.results import full_text
from app.calls.built_in import Done
from app.calls.models import Call
from app.core import jsontext
from app.runs.codemode.history import History
from app.sandbox.programs import Answer, Ended, Raise, Return
from app.wrappers.decoding import decode

_LONGEST_MESSAGE = 2_000
_LONGEST_NOTE = 500
_MOST_IMAGES = 8


def answer_for(call: Call) -> Answer:
    if call.status == "succeeded":
        return Return(jsontext.clean(decode(call.result or {})))
    why = full_text(call.result) if call.result is not None else (call.error or {})["detail"]
    message = f"{call.tool}: {why[:_LONGEST_MESSAGE]}"
    if call.status == "denied":
        return Raise("PermissionError", message)
    # Not a RuntimeError, so that code which retries failures does not repeat a write that may have run.
    return Raise("TimeoutError" if call.status == "unknown" else "RuntimeError", message)


def report(ended: Ended, history: History, limit: int) -> Done:
    value, images = _without_images(ended.value)
    shown = "" if value is None else value if isinstance(value, str) else jsontext.dumps(value)
    parts = [
        _cut(ended.printed.text.removesuffix("\n"), ended.printed.left_out),
        ended.error or _cut(shown[:limit], len(shown) - limit),
    ]
    if not any(parts) and not images:
        parts = ["The program ended. It printed nothing and returned nothing."]
    text = "\n".join(filter(None, [*parts, *(f"[{note}]" for note in _notes(ended, history))]))
    content = [*([{"type": "text", "text": text}] if text else []), *images]
    return Done({"content": content} | ({"isError": True} if ended.error else {}))


def _cut(kept: str, left_out: int) -> str:
    return f"{kept}\n[{left_out:,} more characters were left out. Filter in the program.]" if left_out > 0 else kept


def _without_images(value: Any) -> tuple[Any, list[dict[str, Any]]]:
    """A tool's image that the program returns, alone or in a list, is shown to the model as an image."""
    items = value if isinstance(value, list) else [value]
    if not (images := [item for item in items if _is_image(item)]):
        return value, []
    rest = [item for item in items if not _is_image(item)]
    if len(images) > _MOST_IMAGES:
        rest.append(f"Only the first {_MOST_IMAGES} images are shown.")
    return rest or None, images[:_MOST_IMAGES]


def _is_image(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") == "image" and isinstance(value.get("data"), str)


def _notes(ended: Ended, history: History) -> Iterator[str]:
    """What the model must know even when the program keeps quiet about it."""
    yield from (_surprise(call)[:_LONGEST_NOTE] for call in history.first_surprises)
    if more := history.surprises - len(history.first_surprises):
        yield f"{more} more calls were edited, or may have run."
    if ended.error and history.writes:
        made = ", ".join(f"{tool} ({count})" for tool, count in history.writes.items())
        yield f"These calls had already succeeded, and stand. Do not repeat them: {made}."
    if ended.abandoned:
        names = ", ".join(dict.fromkeys(call.function for call in ended.abandoned))
        yield f"The program ended before {len(ended.abandoned)} of its calls were made: {names}."


def _surprise(call: Call) -> str:
    if call.status == "unknown":
        return f"A call of {call.tool} got no reply and may have run. Its arguments: {jsontext.dumps(call.arguments)}"
    return f"The person who approved {call.tool} changed its arguments to: {jsontext.dumps(call.arguments)}"
