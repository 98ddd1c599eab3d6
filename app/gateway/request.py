"""One MCP request from a client, and the way back to that client, whatever the transport."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from mcp.shared.inbound import InboundLadderRejection, classify_inbound_request
from mcp_types import PROTOCOL_VERSION_META_KEY
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, LATEST_HANDSHAKE_VERSION

from app.gateway import rpc
from app.gateway.callers import Caller
from app.upstream.exchange import Json
from app.upstream.messages import notification, object_at


@dataclass(frozen=True)
class Terms:
    """What a client speaks. An older one says so once, and a modern one with each request."""

    version: str
    elicitation: tuple[str, ...] = ()
    """The modes that it can show: `form`, `url`."""

    @classmethod
    def of_handshake(cls, message: Json) -> "Terms":
        params = object_at(message, "params")
        asked = rpc.required_text(params, "protocolVersion")
        version = asked if asked in HANDSHAKE_PROTOCOL_VERSIONS else LATEST_HANDSHAKE_VERSION
        return cls(version, _modes(params.get("capabilities")))

    @classmethod
    def of_modern(cls, message: Json, headers: Mapping[str, str] | None = None) -> "Terms":
        route = classify_inbound_request(message, headers=headers)
        if isinstance(route, InboundLadderRejection):
            raise rpc.RpcError.rejecting(route)
        return cls(route.protocol_version, _modes(route.client_capabilities))

    @property
    def is_modern(self) -> bool:
        return self.version not in HANDSHAKE_PROTOCOL_VERSIONS


def is_modern(message: Any) -> bool:
    return PROTOCOL_VERSION_META_KEY in object_at(object_at(message, "params"), "_meta")


def _modes(capabilities: Any) -> tuple[str, ...]:
    declared = capabilities.get("elicitation") if isinstance(capabilities, dict) else None
    if not isinstance(declared, dict):
        return ()
    return tuple(mode for mode in ("form", "url") if mode in declared) or ("form",)


class Conversation:
    """What lasts between requests: a session, or a socket."""

    id: str

    async def watch(self, uri: str, *, wanted: bool) -> None:
        raise NotImplementedError


@dataclass(eq=False)
class Request:
    caller: Caller
    message: Json
    terms: Terms
    conversation: Conversation | None = None
    tell: Callable[[Json], None] | None = None
    """Sends the client a message ahead of the reply. None when it takes only JSON."""
    mirrored_headers: Mapping[str, str] | None = None
    """On modern HTTP, where they must agree with the body."""
    is_cancelled: bool = False
    is_abandoned: bool = False
    """Whether the client has stopped listening, so that the reply may never reach it."""
    owed: tuple[str, str] | None = None
    """The fingerprint and id of a call whose outcome the client left without, and may come back for."""
    on_leaving: list[Callable[[], object]] = field(default_factory=list)
    _progress: float = -1

    def __post_init__(self) -> None:
        self.rt = self.caller.rt
        self.id: str | int = self.message["id"]
        self.method: str = self.message["method"]
        self.params = object_at(self.message, "params")
        self.progress_token = rpc.id_of(self.params.get("_meta"), "progressToken") if self.tell else None

    def can_show(self, mode: str) -> bool:
        return mode in self.terms.elicitation and (self.terms.is_modern or self.tell is not None)

    def report(self, progress: Json) -> None:
        """The protocol wants each report higher than the last, and ours may follow a server's."""
        value = progress.get("progress")
        if self.tell and self.progress_token is not None and isinstance(value, int | float) and value > self._progress:
            self._progress = value
            self.tell(notification("notifications/progress", progress | {"progressToken": self.progress_token}))

    def report_waiting(self, message: str) -> None:
        self.report({"progress": self._progress + 1, "message": message})

    def leave(self, *, cancelled: bool) -> None:
        self.is_abandoned = True
        self.is_cancelled |= cancelled
        for listener in self.on_leaving:
            listener()
