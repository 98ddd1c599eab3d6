"""Opens an MCP session: finds the server's transport and protocol revision, or says why there is none."""

import asyncio
import re
from collections import deque
from dataclasses import dataclass
from typing import TypeGuard

from mcp_types import (
    SERVER_INFO_META_KEY,
)
from mcp_types.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, UNSUPPORTED_PROTOCOL_VERSION
from mcp_types.version import (
    HANDSHAKE_PROTOCOL_VERSIONS,
    LATEST_HANDSHAKE_VERSION,
    LATEST_MODERN_VERSION,
    MODERN_PROTOCOL_VERSIONS,
)

from app.core.jsontext import Json
from app.core.outbound import Outbound
from app.upstream.jsonrpc import notification
from app.upstream.large_replies import LargeReplies
from app.upstream.messages import (
    Challenged,
    Lost,
    NotSent,
    Refused,
    Replied,
    RequestOutcome,
    SendAgain,
    ServerInfo,
    StdioCommand,
    UpstreamRequest,
    UpstreamTarget,
    object_at,
    text_at,
)
from app.upstream.rest.documents import ApiDocuments
from app.upstream.rest.transport import RestTransport
from app.upstream.session import CAPABILITIES, UpstreamSession
from app.upstream.transports.base import Transport
from app.upstream.transports.http import StreamableHttpTransport
from app.upstream.transports.sse import SseTransport
from app.upstream.transports.stdio import StdioTransport
from app.upstream.transports.websocket import WebSocketTransport

# Some older servers never answer a method that they do not know.
_PROBE_SECONDS = 5
_CHECK_URL = "Check that the URL is the server's MCP endpoint, which often ends in /mcp or /sse."

_PLAIN_OFFER: tuple[str, Json] = ("2025-03-26", {})
# A server should answer `initialize` with a revision that it speaks, and ignore capabilities that it does not know.
# Many refuse instead, so each refusal gets the next of these.
_OFFERS: tuple[tuple[str, Json], ...] = (
    (LATEST_HANDSHAKE_VERSION, CAPABILITIES),
    ("2025-06-18", {"elicitation": {}}),
    ("2025-06-18", {}),
    _PLAIN_OFFER,
    ("2024-11-05", {}),
    (LATEST_HANDSHAKE_VERSION, {}),
)


@dataclass(frozen=True)
class _TransportChoice:
    transport: type[Transport]
    modern: bool


class Handshake:
    """Opens a session, trying each dialect in turn. The caller must close `session`, even on failure."""

    def __init__(
        self, outbound: Outbound, client: Json, replies: LargeReplies, target: UpstreamTarget, deadline: float
    ) -> None:
        self.session: UpstreamSession | None = None
        self._outbound = outbound
        self._client = client
        self._replies = replies
        self._target = target
        self._deadline = deadline
        self._timeout: asyncio.Timeout | None = None

    async def run(self, dialect: str | None, documents: ApiDocuments | None) -> ServerInfo | Challenged | NotSent:
        try:
            async with asyncio.timeout_at(self._deadline) as self._timeout:
                if self._target.api and documents:
                    transport = RestTransport(self._outbound, self._target, self._replies, documents)
                    self.session = UpstreamSession(transport, self._client)
                    return await transport.open()
                return await self._try_each(deque(_attempts(self._target, dialect)), dialect)
        except TimeoutError:
            if self._target.api:
                return NotSent("no_document", "The API's OpenAPI document is still being read. Try again shortly.")
            return self._to_not_sent(Lost("timeout", "The server did not answer in time."))
        finally:
            self._timeout = None

    def abort(self) -> None:
        if self._timeout is not None and not self._timeout.expired():
            self._timeout.reschedule(0)

    async def _try_each(
        self, attempts: deque[_TransportChoice], dialect: str | None
    ) -> ServerInfo | Challenged | NotSent:
        failures: dict[_TransportChoice, RequestOutcome] = {}
        probed_again = False
        challenge: Challenged | None = None
        while attempts:
            attempt = attempts.popleft()
            if attempt.modern:
                outcome = await self._discover(attempt, full_timeout=probed_again or not attempts)
            else:
                outcome = await self._negotiate(attempt)
            if challenge and not isinstance(outcome, ServerInfo | Challenged):
                return challenge
            # Some gateways answer 401 to a method that they do not know, even with good credentials.
            may_be_for_method = attempt.modern and attempts and self._target.headers and not dialect
            if isinstance(outcome, Challenged) and outcome.status == 401 and may_be_for_method:
                challenge = outcome
                continue
            if isinstance(outcome, ServerInfo | Challenged):
                return outcome
            if _is_outage(outcome, attempt):
                return self._to_not_sent(outcome)
            if _names_a_modern_version(outcome) and not probed_again:
                probed_again = True
                attempts.appendleft(_TransportChoice(attempt.transport, modern=True))
            failures[attempt] = outcome
        # Nearly every server knows `initialize`, so its error is the most useful one, and more so in JSON-RPC.
        most_informative = min(
            failures, key=lambda each: (each.modern, not _is_rpc_error(failures[each]), each.transport is SseTransport)
        )
        return self._to_not_sent(failures[most_informative])

    async def _connect(self, attempt: _TransportChoice) -> UpstreamSession | RequestOutcome:
        session = self.session
        if session is None or session.transport.ended or type(session.transport) is not attempt.transport:
            if session is not None:
                await session.aclose()
            transport = attempt.transport(self._outbound, self._target, self._replies)
            session = self.session = UpstreamSession(transport, self._client)
            if (failure := await transport.connect()) is not None:
                return failure
        return session

    def _seconds_left(self) -> float:
        return self._deadline - asyncio.get_running_loop().time()

    async def _discover(self, attempt: _TransportChoice, *, full_timeout: bool) -> ServerInfo | RequestOutcome:
        if not isinstance(session := await self._connect(attempt), UpstreamSession):
            return session
        seconds = self._seconds_left() if full_timeout else min(self._seconds_left() / 2, _PROBE_SECONDS)
        session.modern_version = LATEST_MODERN_VERSION
        outcome = await session.request(self._target, UpstreamRequest("server/discover", {}, seconds), seconds)
        if not isinstance(outcome, Replied):
            return outcome
        if (version := _shared_modern_version(outcome.result.get("supportedVersions"))) is None:
            return Lost("bad_reply", "The server offers no protocol revision that we speak.")
        session.modern_version = version
        return _server_info(session, version, outcome.result)

    async def _negotiate(self, attempt: _TransportChoice) -> ServerInfo | RequestOutcome:
        """Makes each offer in turn. If all are refused, the first refusal is returned."""
        offers, first = list(_OFFERS), None
        while True:
            if not isinstance(session := await self._connect(attempt), UpstreamSession):
                return first or session
            version, capabilities = offers.pop(0)
            outcome = await self._initialize(session, version, capabilities)
            if _refuses_offer(outcome) and not _names_a_modern_version(outcome):
                named = set(re.findall(r"20\d\d-\d\d-\d\d", f"{outcome.message} {outcome.data}")) - {version}
                offers = [offer for offer in offers if offer[0] in named] or offers
                if "extensions" in capabilities and "extensions" in outcome.message:  # The Java SDK has no such field.
                    offers.insert(
                        0, (version, {key: each for key, each in capabilities.items() if key != "extensions"})
                    )
            elif isinstance(outcome, Lost) and (outcome.code == "disconnected" or outcome.status == 500):
                offers = [] if first else [_PLAIN_OFFER]  # Some servers crash on what they do not know.
            else:
                return outcome
            first = first or outcome
            if not offers:
                return first

    async def _initialize(
        self, session: UpstreamSession, offered: str, capabilities: Json
    ) -> ServerInfo | RequestOutcome:
        session.modern_version, seconds = None, self._seconds_left()
        params = {"protocolVersion": offered, "capabilities": capabilities, "clientInfo": self._client}
        outcome = await session.request(self._target, UpstreamRequest("initialize", params, seconds), seconds)
        if not isinstance(outcome, Replied):
            return outcome
        if not {"protocolVersion", "capabilities", "serverInfo"} & outcome.result.keys():
            return Lost("bad_reply", "Its answer to `initialize` names no protocol revision.")
        version = outcome.result.get("protocolVersion") or offered
        if version in MODERN_PROTOCOL_VERSIONS:
            version = offered  # It named its newest revision, and yet took the handshake of ours.
        if version not in (*HANDSHAKE_PROTOCOL_VERSIONS, "2024-10-07"):
            return Refused(INVALID_PARAMS, f"It names a protocol revision that we do not speak: {version!r:.40}.")
        session.transport.handshake_version = version
        # A server that rejects this notification may still serve requests, so only an auth failure counts.
        if isinstance(failure := await session.transport.post(notification("notifications/initialized")), Challenged):
            return failure
        return _server_info(session, version, outcome.result)

    def _to_not_sent(self, failure: RequestOutcome) -> NotSent:
        if isinstance(failure, NotSent) and failure.code != "unreachable":
            return failure
        reason = failure.reason if isinstance(failure, Lost | NotSent | SendAgain) else "It asked for input."
        if isinstance(failure, Refused):
            reason = failure.message[:500].rstrip(".") + "."
        if self.session is not None and isinstance(self.session.transport, StdioTransport):
            if not (isinstance(failure, Lost) and failure.code == "disconnected"):
                reason += self.session.transport.stderr_tail()
            return NotSent("process_failed", f"The server's command did not start an MCP server. {reason}")
        if isinstance(failure, NotSent):
            return failure
        if _is_outage(failure, None) or (isinstance(failure, Lost) and failure.code == "disconnected"):
            return NotSent("unreachable", f"The server is not available. {reason} Try again later.")
        if isinstance(failure, Refused) and failure.code == 403:
            return NotSent("access_refused", f"Access was refused. {reason} Check what the credentials allow.")
        if _refuses_offer(failure):
            return NotSent("handshake_refused", f"The server refused the MCP handshake. {reason}")
        return NotSent("not_mcp", f"The URL did not answer as an MCP server. {reason} {_CHECK_URL}")


def _attempts(target: UpstreamTarget, dialect: str | None) -> list[_TransportChoice]:
    """Every way to open the target, starting with the one that worked before."""
    if isinstance(target.address, StdioCommand):
        transports: list[type[Transport]] = [StdioTransport]
    elif target.address.lower().startswith(("ws:", "wss:")):
        transports = [WebSocketTransport]
    else:
        transports = [StreamableHttpTransport, SseTransport]
    attempts = [
        _TransportChoice(transports[0], modern=True),
        *(_TransportChoice(transport, modern=False) for transport in transports),
    ]
    name, _, version = (dialect or "").partition("/")
    return sorted(
        attempts, key=lambda each: (each.transport.name, each.modern) != (name, version in MODERN_PROTOCOL_VERSIONS)
    )


def _is_outage(outcome: RequestOutcome, attempt: _TransportChoice | None) -> bool:
    """Whether trying another dialect is pointless. Older servers may answer what they do not know with a 500."""
    if isinstance(outcome, NotSent):
        return outcome.code != "not_mcp"
    if isinstance(outcome, Lost):
        if attempt and outcome.status in (500, 501):
            return False
        return outcome.code in ("timeout", "server_error") and not (attempt and attempt.modern)
    return isinstance(outcome, Refused) and outcome.code == 429


def _is_rpc_error(outcome: object) -> bool:
    """Whether it has a code that is no HTTP status, and says more than that the method is unknown."""
    return isinstance(outcome, Refused) and not 300 <= outcome.code < 600 and outcome.code != METHOD_NOT_FOUND


def _refuses_offer(outcome: object) -> TypeGuard[Refused]:
    return isinstance(outcome, Refused) and (outcome.code in (400, 412, 422) or _is_rpc_error(outcome))


def _names_a_modern_version(outcome: object) -> bool:
    if not (isinstance(outcome, Refused) and outcome.code == UNSUPPORTED_PROTOCOL_VERSION):
        return False
    return isinstance(outcome.data, dict) and _shared_modern_version(outcome.data.get("supported")) is not None


def _shared_modern_version(offered: object) -> str | None:
    versions = offered if isinstance(offered, list) else []
    return next((version for version in reversed(MODERN_PROTOCOL_VERSIONS) if version in versions), None)


def _server_info(session: UpstreamSession, version: str, result: Json) -> ServerInfo:
    about = object_at(result.get("_meta"), SERVER_INFO_META_KEY) or object_at(result, "serverInfo")
    return ServerInfo(
        dialect=f"{session.transport.name}/{version}",
        name=text_at(about, "name"),
        version=text_at(about, "version"),
        capabilities=object_at(result, "capabilities"),
        instructions=text_at(result, "instructions"),
    )
