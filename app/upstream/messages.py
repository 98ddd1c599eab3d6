"""An MCP request, its target, and the ways that it can end. jsonrpc.py encodes and reads them.

The outcomes differ in whether the server may have acted, which decides whether a write may be sent again.
"Modern" means the revisions without `initialize`, from 2026-07-28 on. "Older" means those before it.
"""

import hashlib
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol

from msgspec import Struct

from app.core.jsontext import Json

REST_DIALECT = "rest/openapi"
HANDSHAKE_METHODS = ("initialize", "server/discover")
ELICITATION_METHOD = "elicitation/create"
STRUCTURED = "structuredContent"
TASKS_EXTENSION = "io.modelcontextprotocol/tasks"
RELATED_TASK = "io.modelcontextprotocol/related-task"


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
    """The digest of `openapi`."""
    operations: tuple[str, ...] | None
    credential_names: tuple[str, ...]
    team_id: str | None
    """The team whose own API it is, which decides its allowed hosts and whose share reading it takes."""
    openapi: str | Json | Path = field(compare=False, repr=False)
    name: str = field(compare=False)
    server_id: str | None = field(compare=False)


@dataclass(frozen=True)
class RestTarget:
    """The extra fields of a target that is a REST API. The target's `address` is the API's base URL."""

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
    """The user whose limits its large replies and its stdio process count against."""
    revision: str | None = None
    """The revision of the listed server's entry. A session that was opened under another one is not used again."""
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


class UpstreamRequest(Struct, frozen=True):
    method: str
    params: Json
    timeout: float
    tool_schema: Json | None = None
    """The tool's input schema, which says which arguments are mirrored into headers."""
    tool_annotations: Json | None = None
    """As the call was authorized. A REST API's operation is sent only if it still has these."""
    input_responses: Json | None = None
    request_state: str | None = None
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

    def __repr__(self) -> str:
        """The other fields may hold secrets."""
        return f"UpstreamRequest({self.method!r})"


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
    """The transport and the protocol revision, such as `http/2026-07-28`. Pass it back as `UpstreamTarget.dialect`."""
    name: str | None
    version: str | None
    capabilities: Json
    instructions: str | None


def object_at(parent: Any, key: str) -> Json:
    value = parent.get(key) if isinstance(parent, dict) else None
    return value if isinstance(value, dict) else {}


def text_at(parent: Json, key: str) -> str | None:
    value = parent.get(key)
    return value if isinstance(value, str) else None


def question_key(request_id: Any, params: Json) -> str:
    """Names an older server's question for a task, by what it asks and by the id to answer it under."""
    asked = json.dumps([params.get(name) for name in ("message", "requestedSchema", "url")], sort_keys=True)
    return f"{hashlib.sha256(asked.encode()).hexdigest()[:16]}:{json.dumps(request_id)}"


def request_id_of(question_key: str) -> Any:
    return json.loads(question_key.partition(":")[2])


def same_question(key: str, other: str) -> bool:
    return key.partition(":")[0] == other.partition(":")[0]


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


def any_declined(answers: Json | None) -> bool:
    return any(isinstance(answer, dict) and answer.get("action") != "accept" for answer in (answers or {}).values())
