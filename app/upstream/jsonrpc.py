"""Encodes JSON-RPC messages, and reads a server's reply as an outcome. It accepts the mistakes that servers make."""

import json
import re
from collections.abc import Iterable
from typing import Any

from mcp_types.jsonrpc import INTERNAL_ERROR, URL_ELICITATION_REQUIRED

from app.core import jsontext
from app.core.jsontext import Json
from app.upstream.messages import (
    ELICITATION_METHOD,
    RELATED_TASK,
    STRUCTURED,
    InputRequired,
    Lost,
    Refused,
    Replied,
    RequestOutcome,
    TaskFailed,
    TaskState,
    object_at,
    text_at,
)

_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False)
_TASK_STATUSES = ("working", "input_required", "completed", "failed", "cancelled")
_MAX_TASK_ID = 8192
_MAX_VALUES, _MAX_DEPTH = 1_000_000, 200
_MAX_LINES = 1000
_OTHER_EVENT_FIELD = re.compile("(event|id|retry|):")


def encode(message: Json) -> bytes:
    """In ASCII, which a server reads rightly whatever encoding it assumes. Raises ValueError for NaN or infinity."""
    quick = jsontext.encode(message)
    return quick if quick.isascii() and b"null" not in quick else _ENCODER.encode(message).encode()


def decode(data: bytes | str) -> list[Json]:
    """The messages in `data`: one, a batch, or none if it is anything else."""
    try:
        value = _read_leniently(data)
    except (ValueError, RecursionError):
        value = _read_lines(data if isinstance(data, str) else data.decode("utf-8-sig", "replace"))
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def _read_lines(text: str) -> list[Any]:
    """One message on each line, as in an event stream that is labelled as JSON, or events with no line between."""
    lines = [line.strip() for line in text.split("\n", _MAX_LINES)]
    payloads = [line.removeprefix("data:") for line in lines if line and not _OTHER_EVENT_FIELD.match(line)]
    try:
        return [_read_leniently(payload) for payload in payloads if payload]
    except (ValueError, RecursionError):
        return []


class TooManyValues(Exception):
    pass


def decode_large(data: bytes | str) -> list[Json]:
    """As `decode`, in a child process. What it returns is quick to pass back."""
    messages = decode(data)
    results = [object_at(message, "result") for message in messages]
    for result in results + [object_at(task, "result") for task in results if "taskId" in task]:
        if isinstance(result.get(STRUCTURED), dict | list):
            text = jsontext.encode(result[STRUCTURED])
            result[STRUCTURED] = jsontext.LargeJson(text) if len(text) > jsontext.LARGE_BYTES else result[STRUCTURED]
    values, layer = 0, list[Any](messages)
    for _ in range(_MAX_DEPTH):
        layer = [child for item in layer if isinstance(item, dict | list) for child in _children(item)]
        if (values := values + len(layer)) > _MAX_VALUES:
            raise TooManyValues(f"holds over {_MAX_VALUES:,} values outside its `{STRUCTURED}`")
    if layer:
        raise TooManyValues(f"is large, and nests over {_MAX_DEPTH} deep")
    return messages


def _children(container: Json | list[Any]) -> Iterable[Any]:
    return container.values() if isinstance(container, dict) else container


def _read_leniently(data: bytes | str) -> Any:
    """Servers also send NaN, raw control characters, and text that is cut inside a character."""
    try:
        return jsontext.loads(data)
    except ValueError:
        text = data if isinstance(data, str) else data.decode("utf-8-sig", "replace")
        return jsontext.clean(json.loads(text, strict=False))


def notification(method: str, params: Json | None = None) -> Json:
    return {"jsonrpc": "2.0", "method": method} | ({"params": params} if params else {})


def error_of(reply: Json) -> Refused | InputRequired | None:
    said = text_at(reply, "error")
    error = {"message": said} if said else object_at(reply, "error")
    if not error:
        return None
    code, data = error.get("code"), error.get("data")
    if isinstance(code, str) and re.fullmatch(r"-[0-9]{5}", code):
        code = int(code)
    if code == URL_ELICITATION_REQUIRED and (requests := _url_elicitations(data)):
        return InputRequired(requests)
    message = (
        text_at(error, "message") or text_at(error, "data") or text_at(error, "code") or "The server gave no reason."
    )
    return Refused(code if isinstance(code, int) else INTERNAL_ERROR, message, data)


def outcome_of(reply: Json, method: str, *, is_modern: bool) -> RequestOutcome:
    result, error = reply.get("result"), error_of(reply)
    # Some servers write both fields, and leave one empty. An empty error may be `{"code": 0, "message": ""}`.
    if error and not result:
        return error
    if not isinstance(result, dict):
        return Lost("bad_reply", "The server's reply holds neither a result nor an error.")
    if isinstance(error, Refused) and error.code:
        return Lost("bad_reply", f"The server's reply holds both a result and an error: {error.message[:200]}")
    if method == "tasks/get":
        return _task_outcome(result, is_modern=is_modern)
    if method == "tasks/result":
        object_at(result, "_meta").pop(RELATED_TASK, None)
        return Replied(_repair_tool_result({key: each for key, each in result.items() if (key, each) != ("_meta", {})}))
    kind = result.get("resultType")
    if method == "tools/call":
        if is_modern and kind == "task":
            return _task_state(result)
        if not is_modern and "taskId" in object_at(result, "task") and not result.get("content"):
            return _task_state(result["task"])
    if kind != "input_required":
        if is_modern and kind not in (None, "complete"):
            return Lost("bad_reply", f"The server's result is of a type that we did not ask for: {kind!r:.40}.")
        return Replied(_repair_tool_result(result) if method == "tools/call" else result)
    requests = object_at(result, "inputRequests")
    state = text_at(result, "requestState")
    if (not requests and state is None) or not all(isinstance(request, dict) for request in requests.values()):
        return Lost("bad_reply", "The server asked for input without saying which.")
    return InputRequired(requests, state)


def _task_outcome(task: Json, *, is_modern: bool) -> RequestOutcome:
    """A modern server's task holds its result or its error."""
    if not (is_modern and task.get("status") in ("completed", "failed")):
        return _task_state(task)
    if isinstance(result := task.get("result"), dict):
        return Replied(_repair_tool_result(result | ({"isError": True} if task["status"] == "failed" else {})))
    if task["status"] == "completed":
        return Lost("task_lost", "The server says that the task is complete, and gives no result.")
    if isinstance(error := error_of(task), Refused):
        return TaskFailed(error.code, error.message, error.data)
    return TaskFailed(INTERNAL_ERROR, text_at(task, "statusMessage") or "The task failed, and no reason was given.")


def _task_state(task: Json) -> TaskState | Lost:
    if not (id := text_at(task, "taskId")) or len(id) > _MAX_TASK_ID:
        return Lost("bad_reply", "The server's task has no id that we can use.")
    interval = task.get("pollIntervalMs", task.get("pollInterval"))
    return TaskState(
        id,
        task["status"] if task.get("status") in _TASK_STATUSES else "working",
        text_at(task, "statusMessage") or None,
        min(interval, 10**9) / 1000 if isinstance(interval, int | float) and interval > 0 else None,
        (text_at(task, "createdAt") or "")[:100] or None,
        object_at(task, "inputRequests"),
    )


def _repair_tool_result(result: Json) -> Json:
    """A failure must not pass for a success because of how it is spelt, and every reader expects a list of blocks."""
    if result.get("isError", result.get("is_error")) in (True, "true", "True"):
        result["isError"] = True
    if isinstance(content := result.get("content"), str):
        result["content"] = [{"type": "text", "text": content}]
    elif isinstance(content, dict) and "type" in content:
        result["content"] = [content]
    return result


def _url_elicitations(data: Any) -> Json:
    """The data of an older server's URL-elicitation error, as the requests of an `input_required` result."""
    listed = data.get("elicitations") if isinstance(data, dict) else None
    return {
        str(params.get("elicitationId") or f"url-{index}"): {
            "method": ELICITATION_METHOD,
            "params": params | {"mode": "url"},
        }
        for index, params in enumerate(listed if isinstance(listed, list) else ())
        if isinstance(params, dict) and isinstance(params.get("url"), str)
    }
