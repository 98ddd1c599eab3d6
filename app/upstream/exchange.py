"""One MCP request, and every way that it can end.

The outcomes differ in what matters most to a write: whether the server may have acted.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Json = dict[str, Any]


@dataclass(frozen=True)
class Process:
    """A stdio server. Only the operator's file may supply `command`."""

    command: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str | None = None


@dataclass(frozen=True)
class Target:
    key: str
    """The connection's id. Clients and sessions are pooled by it, never by address."""
    address: str | Process
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Credentials. They may differ from one request to the next without ending the session."""
    dialect: str | None = None
    """The transport and protocol generation that worked before, which saves probing."""


@dataclass(frozen=True)
class Request:
    method: str
    params: Json
    timeout: float
    tool_schema: Json | None = None
    """The tool's input schema, which says which arguments are mirrored into headers."""
    input_responses: Json | None = None
    request_state: str | None = field(default=None, repr=False)
    on_progress: Callable[[Json], None] | None = None
    on_input: Callable[[Json], Awaitable[Json]] | None = None
    """Answers an older server's `elicitation/create` while its request stays open. The deadline pauses meanwhile."""


@dataclass(frozen=True)
class Replied:
    result: Json
    """As the server sent it."""


@dataclass(frozen=True)
class Refused:
    """The server answered with a JSON-RPC error, or an HTTP status that says it did not act."""

    code: int
    message: str
    data: Any = None


@dataclass(frozen=True)
class InputRequired:
    """The server did not act, and wants the request again with answers."""

    requests: Json
    """`{key: {method, params}}`, as in an `input_required` result."""
    state: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Challenged:
    """The server turned the credentials away: a 401, or a 403 that asks for more scope."""

    status: int
    www_authenticate: str | None


@dataclass(frozen=True)
class SendAgain:
    """The server did not act, and the cause is mended: a forgotten session, a token since refreshed."""

    reason: str
    refreshed: bool = False
    """The cause was a 401, and the token has been refreshed since."""


@dataclass(frozen=True)
class NotSent:
    """The request certainly did not reach the server's handler."""

    code: Literal["blocked", "unreachable", "not_mcp", "redirected", "process_failed", "breaker_open"]
    reason: str


@dataclass(frozen=True)
class Lost:
    """The request was sent and no usable reply came. The server may have acted."""

    code: Literal["timeout", "disconnected", "server_error", "bad_reply", "reply_too_large"]
    reason: str


Outcome = Replied | Refused | InputRequired | Challenged | SendAgain | NotSent | Lost


@dataclass(frozen=True)
class ServerInfo:
    """What a server said of itself in the handshake."""

    dialect: str
    """The transport and the protocol revision, such as `http/2026-07-28`. Pass it back as `Target.dialect`."""
    name: str | None
    version: str | None
    capabilities: Json
    instructions: str | None
