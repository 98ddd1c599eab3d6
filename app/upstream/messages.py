"""An MCP request, the ways that it can end, and their JSON-RPC encoding.

The outcomes differ in whether the server may have acted, which decides whether a write may be sent again.
"Modern" means the revisions without `initialize`, from 2026-07-28 on. "Older" means those before it.
"""

import hashlib
import json
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol

from mcp_types.jsonrpc import INTERNAL_ERROR, URL_ELICITATION_REQUIRED

from app.core import jsontext
from app.core.jsontext import Json

_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False)

REST_DIALECT = "rest/openapi"
HANDSHAKE_METHODS = ("initialize", "server/discover")
ELICITATION_METHOD = "elicitation/create"
STRUCTURED = "structuredContent"
TASKS_EXTENSION = "io.modelcontextprotocol/tasks"
RELATED_TASK = "io.modelcontextprotocol/related-task"
_TASK_STATUSES = ("working", "input_required", "completed", "failed", "cancelled")
_MAX_TASK_ID = 8192
_MAX_VALUES, _MAX_DEPTH = 1_000_000, 200
_MAX_LINES = 1000
_OTHER_EVENT_FIELD = re.compile("(event|id|retry|):")


@dataclass(frozen=True)
class StdioCommand:
    """A stdio server. Only the operator's file may supply `command`."""

    command: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str | None = None
    home: Path | None = None
    """Its private home folder. None means the home of the service's own account."""


@dataclass(frozen=True)
class DocumentSource:
    """An OpenAPI document, and how it is read. Sources that are equal share one copy."""

    digest: str
    """Of `openapi`."""
    operations: tuple[str, ...] | None
    credential_names: tuple[str, ...]
    team_id: str | None
    """The team whose own API it is, which decides its allowed hosts and whose share reading it takes."""
    openapi: str | Json | Path = field(compare=False, repr=False)
    name: str = field(compare=False)
    server_id: str | None = field(compare=False)


@dataclass(frozen=True)
class RestTarget:
    """What a REST API's target has besides. Its `address` is the API's base."""

    source: DocumentSource
    query: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """Credentials that go in the query."""
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """Hidden even in a good result."""
    check_operation: str | None = None
    is_path_public: bool = False
    """Whether the document has the base's path too, so that it holds no key."""


@dataclass(frozen=True)
class UpstreamTarget:
    """The server to send to, and the credentials to send."""

    key: str
    """The connection's id. Sessions are pooled by it, never by address."""
    address: str | StdioCommand
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Credentials. They may differ from one request to the next without ending the session."""
    dialect: str | None = None
    """The transport and protocol generation that worked before, which saves probing."""
    user_id: str | None = None
    """Whose share its large replies take, and for a command, its process."""
    revision: str | None = None
    """Of the listed server's entry. A session that was opened under another one is not used again."""
    api: RestTarget | None = None

    @property
    def can_check_credentials(self) -> bool:
        """Whether a probe reaches the server."""
        return self.api is None or self.api.check_operation is not None


class Slot(Protocol):
    """See `large_replies.LargeReplySlot`."""

    async def acquire(self) -> None: ...

    def release(self) -> None: ...


@dataclass(frozen=True)
class SessionRef:
    """Identifies a session, and holds what another process needs to resume it over Streamable HTTP."""

    uid: str = ""
    """Our own name for it, whatever its transport."""
    version: str | None = None
    is_modern: bool = False
    id: str | None = field(default=None, repr=False)
    cookie: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class UpstreamRequest:
    method: str
    params: Json
    timeout: float
    tool_schema: Json | None = None
    """The tool's input schema, which says which arguments are mirrored into headers."""
    tool_annotations: Json | None = None
    """As the call was authorized. A REST API's operation is sent only if it still has these."""
    input_responses: Json | None = None
    request_state: str | None = field(default=None, repr=False)
    on_progress: Callable[[Json], None] | None = None
    on_input: Callable[[Json], Awaitable[Json]] | None = None
    """Answers an older server's `elicitation/create` while its request stays open. The deadline pauses meanwhile."""
    traceparent: str | None = None
    slot: Slot | None = None
    """Acquired if the reply is large. A caller gives one to keep it until the reply has been stored."""
    session: SessionRef | None = None
    """For a request about a task: the session that the task began in, which is used if it can be."""
    answer_for: Callable[[str], Json | None] | None = None
    """For an older server's `tasks/result`: the answer that is ready for a question, by the question's key."""


@dataclass(frozen=True)
class Replied:
    result: Json
    """Unvalidated, exactly as the server sent it. A large `structuredContent` is a `LargeJson`."""


@dataclass(frozen=True)
class Refused:
    """The server answered with a JSON-RPC error, or an HTTP status that says it did not act."""

    code: int
    message: str
    data: Any = None


@dataclass(frozen=True)
class OutOfDate(Refused):
    """The tool did not run, and our copy of its definition may be out of date."""


@dataclass(frozen=True)
class HeaderMismatch(OutOfDate):
    """A modern server rejected the headers that mirror the arguments."""


@dataclass(frozen=True)
class TaskFailed(Refused):
    """The error that a task ended with, as opposed to an error in asking about it."""


@dataclass(frozen=True)
class TaskState:
    """The server runs the call as a task, whose result has yet to be fetched."""

    id: str
    status: str
    message: str | None
    poll_seconds: float | None
    created_at: str | None
    requests: Json
    """Its open questions, as in `InputRequired`."""
    session: SessionRef = SessionRef()


@dataclass(frozen=True)
class InputRequired:
    """The server did not act, and wants the request again with answers."""

    requests: Json
    """`{key: {method, params}}`, as in an `input_required` result."""
    state: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Challenged:
    """The server rejected the credentials: a 401, or a 403 that asks for more scope."""

    status: int
    www_authenticate: str | None


@dataclass(frozen=True)
class SendAgain:
    """The server did not act, and the cause is fixed: an expired session was dropped, or a token refreshed."""

    reason: str
    refreshed: bool = False
    """The cause was a 401, and the token has been refreshed since."""


@dataclass(frozen=True)
class NotSent:
    """The request certainly did not reach the server's handler."""

    code: Literal[
        "blocked",
        "unreachable",
        "not_mcp",
        "no_document",
        "access_refused",
        "handshake_refused",
        "redirected",
        "process_failed",
        "breaker_open",
    ]
    reason: str


@dataclass(frozen=True)
class Lost:
    """The request was sent and no usable reply came. The server may have acted."""

    code: Literal[
        "timeout", "disconnected", "server_error", "bad_reply", "reply_too_large", "task_lost", "task_cancelled"
    ]
    reason: str
    status: int | None = None

    def without_quote(self) -> "Lost":
        """Leaves out the server's own words, which may hold what an `after_tool` hook is there to remove."""
        return replace(self, reason=_REASONS_WITHOUT_QUOTE.get(self.code, self.reason))


_REASONS_WITHOUT_QUOTE = {
    "bad_reply": "The server's reply could not be used.",
    "disconnected": "The connection to the server broke before it replied.",
    "server_error": "The server answered with an HTTP error.",
    "task_cancelled": "The server cancelled the task.",
    "task_lost": "The server no longer knows the task.",
}


RequestOutcome = Replied | Refused | InputRequired | TaskState | Challenged | SendAgain | NotSent | Lost


@dataclass(frozen=True)
class ServerInfo:
    """The server's identity and capabilities, from the handshake."""

    dialect: str
    """The transport and the protocol revision, such as `http/2026-07-28`. Pass it back as `Target.dialect`."""
    name: str | None
    version: str | None
    capabilities: Json
    instructions: str | None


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


def object_at(parent: Any, key: str) -> Json:
    value = parent.get(key) if isinstance(parent, dict) else None
    return value if isinstance(value, dict) else {}


def text_at(parent: Json, key: str) -> str | None:
    value = parent.get(key)
    return value if isinstance(value, str) else None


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


def question_key(request_id: Any, params: Json) -> str:
    """Names an older server's question for a task, by what it asks and by the id to answer it under."""
    asked = json.dumps([params.get(name) for name in ("message", "requestedSchema", "url")], sort_keys=True)
    return f"{hashlib.sha256(asked.encode()).hexdigest()[:16]}:{json.dumps(request_id)}"


def request_id_of(question_key: str) -> Any:
    return json.loads(question_key.partition(":")[2])


def same_question(key: str, other: str) -> bool:
    return key.partition(":")[0] == other.partition(":")[0]


def _repair_tool_result(result: Json) -> Json:
    """A failure must not pass for a success because of how it is spelt, and every reader expects a list of blocks."""
    if result.get("isError", result.get("is_error")) in (True, "true", "True"):
        result["isError"] = True
    if isinstance(content := result.get("content"), str):
        result["content"] = [{"type": "text", "text": content}]
    elif isinstance(content, dict) and "type" in content:
        result["content"] = [content]
    return result


def too_large(limit: int) -> Lost:
    return Lost("reply_too_large", f"The server's reply is over the limit of {limit:,} bytes. Ask it for less at once.")


def with_form_defaults(params: Json, answer: Json) -> Json:
    """Fills the fields that an accepted form left out with the defaults that the request's schema gives."""
    schema = params.get("requestedSchema")
    fields = schema.get("properties") if isinstance(schema, dict) else None
    if answer.get("action") != "accept" or not isinstance(fields, dict):
        return answer
    defaults = {name: each["default"] for name, each in fields.items() if isinstance(each, dict) and "default" in each}
    return answer | {"content": defaults | (answer.get("content") or {})}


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


def any_declined(answers: Json | None) -> bool:
    return any(isinstance(answer, dict) and answer.get("action") != "accept" for answer in (answers or {}).values())
