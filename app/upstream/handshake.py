"""Finds the transport and the protocol generation that a server speaks."""

import asyncio
from collections import deque
from dataclasses import dataclass

from mcp_types import SERVER_INFO_META_KEY
from mcp_types.jsonrpc import UNSUPPORTED_PROTOCOL_VERSION
from mcp_types.version import (
    HANDSHAKE_PROTOCOL_VERSIONS,
    LATEST_HANDSHAKE_VERSION,
    LATEST_MODERN_VERSION,
    MODERN_PROTOCOL_VERSIONS,
)

from app.core.outbound import Outbound
from app.upstream.exchange import (
    Challenged,
    Json,
    Lost,
    NotSent,
    Outcome,
    Process,
    Refused,
    Replied,
    Request,
    SendAgain,
    ServerInfo,
    Target,
)
from app.upstream.messages import notification, object_at, text_at
from app.upstream.session import CAPABILITIES, Session
from app.upstream.wires.base import Wire
from app.upstream.wires.old_sse import OldSseWire
from app.upstream.wires.stdio import StdioWire
from app.upstream.wires.streamable import StreamableWire
from app.upstream.wires.websocket import WebSocketWire

# Some older servers meet a method that they do not know with silence.
_PROBE_SECONDS = 5
_CHECK_URL = "Check that the URL is the server's MCP endpoint, which often ends in /mcp or /sse."


@dataclass(frozen=True)
class _Attempt:
    wire: type[Wire]
    modern: bool


class Handshake:
    """One try at opening a session. Whoever runs it closes `session` afterwards, however it ended."""

    def __init__(self, outbound: Outbound, client: Json, max_reply_bytes: int, target: Target, deadline: float) -> None:
        self.session: Session | None = None
        self._outbound = outbound
        self._client = client
        self._max_reply_bytes = max_reply_bytes
        self._target = target
        self._deadline = deadline
        self._clock: asyncio.Timeout | None = None

    async def run(self, dialect: str | None) -> ServerInfo | Challenged | NotSent:
        try:
            async with asyncio.timeout_at(self._deadline) as self._clock:
                return await self._try_each(deque(_attempts(self._target, dialect)))
        except TimeoutError:
            return self._explain(Lost("timeout", "The server did not answer in time."))
        finally:
            self._clock = None

    def abandon(self) -> None:
        if self._clock is not None and not self._clock.expired():
            self._clock.reschedule(0)

    async def _try_each(self, attempts: deque[_Attempt]) -> ServerInfo | Challenged | NotSent:
        failures: dict[_Attempt, Outcome] = {}
        probed_again = False
        while attempts:
            attempt = attempts.popleft()
            outcome = await self._try(attempt, patient=probed_again or not attempts)
            if isinstance(outcome, ServerInfo | Challenged):
                return outcome
            if _is_outage(outcome, attempt):
                return self._explain(outcome)
            if _names_a_modern_version(outcome) and not probed_again:
                probed_again = True
                attempts.appendleft(_Attempt(attempt.wire, modern=True))
            failures[attempt] = outcome
        # Nearly every server knows `initialize`, so the answer to it says the most.
        telling = min(failures, key=lambda attempt: (attempt.wire is OldSseWire, attempt.modern))
        return self._explain(failures[telling])

    async def _try(self, attempt: _Attempt, patient: bool) -> ServerInfo | Outcome:
        session = self.session
        if session is None or session.wire.ended or type(session.wire) is not attempt.wire:
            if session is not None:
                await session.aclose()
            wire = attempt.wire(self._outbound, self._target, self._max_reply_bytes)
            session = self.session = Session(wire, self._client)
            if (failure := await wire.connect()) is not None:
                return failure
        seconds = self._deadline - asyncio.get_running_loop().time()
        if attempt.modern:
            return await self._discover(session, seconds if patient else min(seconds / 2, _PROBE_SECONDS))
        return await self._initialize(session, seconds)

    async def _discover(self, session: Session, seconds: float) -> ServerInfo | Outcome:
        session.modern_version = LATEST_MODERN_VERSION
        outcome = await session.request(self._target, Request("server/discover", {}, seconds), seconds)
        if not isinstance(outcome, Replied):
            return outcome
        if (version := _shared_modern_version(outcome.result.get("supportedVersions"))) is None:
            return Lost("bad_reply", "The server offers no protocol revision that we speak.")
        session.modern_version = version
        return _server_info(session, version, outcome.result)

    async def _initialize(self, session: Session, seconds: float) -> ServerInfo | Outcome:
        session.modern_version = None
        params = {"protocolVersion": LATEST_HANDSHAKE_VERSION, "capabilities": CAPABILITIES, "clientInfo": self._client}
        outcome = await session.request(self._target, Request("initialize", params, seconds), seconds)
        if not isinstance(outcome, Replied):
            return outcome
        version = outcome.result.get("protocolVersion")
        if version not in (*HANDSHAKE_PROTOCOL_VERSIONS, "2024-10-07"):
            return Lost("bad_reply", f"The server names a protocol revision that we do not speak: {version!r:.40}.")
        session.wire.handshake_version = version
        # A server that dislikes this notification may still serve requests, and they will show if it does not.
        if isinstance(failure := await session.wire.post(notification("notifications/initialized")), Challenged):
            return failure
        return _server_info(session, version, outcome.result)

    def _explain(self, failure: Outcome) -> NotSent:
        if isinstance(failure, NotSent) and failure.code != "unreachable":
            return failure
        reason = failure.reason if isinstance(failure, Lost | NotSent | SendAgain) else "It asked for input."
        if isinstance(failure, Refused):
            reason = failure.message
        if self.session is not None and isinstance(self.session.wire, StdioWire):
            if not (isinstance(failure, Lost) and failure.code == "disconnected"):
                reason += self.session.wire.last_words()
            return NotSent("process_failed", f"The server's command did not start an MCP server. {reason}")
        if isinstance(failure, NotSent):
            return failure
        if _is_outage(failure, None) or (isinstance(failure, Lost) and failure.code == "disconnected"):
            return NotSent("unreachable", f"The server is not available. {reason} Try again later.")
        if isinstance(failure, Refused) and failure.code == 403:
            return NotSent("not_mcp", f"Access was refused. {reason} Check the URL and what the credentials allow.")
        return NotSent("not_mcp", f"The URL did not answer as an MCP server. {reason} {_CHECK_URL}")


def _attempts(target: Target, dialect: str | None) -> list[_Attempt]:
    """Every way to open the target, starting with the one that worked before."""
    if isinstance(target.address, Process):
        wires: list[type[Wire]] = [StdioWire]
    elif target.address.lower().startswith(("ws:", "wss:")):
        wires = [WebSocketWire]
    else:
        wires = [StreamableWire, OldSseWire]
    attempts = [_Attempt(wires[0], modern=True), *(_Attempt(wire, modern=False) for wire in wires)]
    name, _, version = (dialect or "").partition("/")
    return sorted(
        attempts, key=lambda each: (each.wire.name, each.modern) != (name, version in MODERN_PROTOCOL_VERSIONS)
    )


def _is_outage(outcome: Outcome, attempt: _Attempt | None) -> bool:
    """Whether trying another dialect is pointless. Older servers meet the modern probe with a 500, too."""
    if isinstance(outcome, NotSent):
        return outcome.code != "not_mcp"
    if isinstance(outcome, Lost):
        return outcome.code in ("timeout", "server_error") and not (attempt and attempt.modern)
    return isinstance(outcome, Refused) and outcome.code == 429


def _names_a_modern_version(outcome: Outcome) -> bool:
    if not (isinstance(outcome, Refused) and outcome.code == UNSUPPORTED_PROTOCOL_VERSION):
        return False
    return isinstance(outcome.data, dict) and _shared_modern_version(outcome.data.get("supported")) is not None


def _shared_modern_version(offered: object) -> str | None:
    versions = offered if isinstance(offered, list) else []
    return next((version for version in reversed(MODERN_PROTOCOL_VERSIONS) if version in versions), None)


def _server_info(session: Session, version: str, result: Json) -> ServerInfo:
    about = object_at(result.get("_meta"), SERVER_INFO_META_KEY) or object_at(result, "serverInfo")
    return ServerInfo(
        dialect=f"{session.wire.name}/{version}",
        name=text_at(about, "name"),
        version=text_at(about, "version"),
        capabilities=object_at(result, "capabilities"),
        instructions=text_at(result, "instructions"),
    )
