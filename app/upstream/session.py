"""An MCP session with one server, and the handshake that finds its transport and protocol revision.

The SDK's client reports its own failures as if they were the server's errors, and validates results. We need to
know whether a write left this process, and to keep what came back, so we do the JSON-RPC exchange ourselves.
"""

import asyncio
import itertools
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version

from mcp_types import (
    CLIENT_CAPABILITIES_META_KEY,
    CLIENT_INFO_META_KEY,
    PROTOCOL_VERSION_META_KEY,
    SERVER_INFO_META_KEY,
)
from mcp_types.jsonrpc import INVALID_PARAMS, UNSUPPORTED_PROTOCOL_VERSION, URL_ELICITATION_REQUIRED
from mcp_types.version import (
    HANDSHAKE_PROTOCOL_VERSIONS,
    LATEST_HANDSHAKE_VERSION,
    LATEST_MODERN_VERSION,
    MODERN_PROTOCOL_VERSIONS,
)

from app.core.jsontext import Json
from app.core.outbound import Outbound
from app.upstream.large_replies import LargeReplies
from app.upstream.messages import (
    HANDSHAKE_METHODS,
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
    any_declined,
    encode,
    notification,
    object_at,
    text_at,
)
from app.upstream.transports.base import Backoff, PendingRequest, Transport
from app.upstream.transports.http import StreamableHttpTransport
from app.upstream.transports.sse import SseTransport
from app.upstream.transports.stdio import StdioTransport
from app.upstream.transports.websocket import WebSocketTransport

_CAPABILITIES: Json = {"elicitation": {"form": {}, "url": {}}}

_LISTEN_SECONDS = 24 * 3600
_MAX_SUBSCRIPTIONS = 1000
_GRACE_SECONDS = 1
# Some older servers never answer a method that they do not know.
_PROBE_SECONDS = 5
_CHECK_URL = "Check that the URL is the server's MCP endpoint, which often ends in /mcp or /sse."


def client_info(name: str) -> Json:
    try:
        return {"name": name, "version": version("deputize")}
    except PackageNotFoundError:
        return {"name": name, "version": "0"}


class UpstreamSession:
    def __init__(self, transport: Transport, client: Json) -> None:
        self.transport = transport
        self.client = client
        self.modern_version: str | None = None
        self._subscriptions: Json = {}
        self._listening: asyncio.Task[None] | None = None
        self._ids = itertools.count(1)
        self._cancellations: set[asyncio.Task[None]] = set()

    @property
    def mirrors_headers(self) -> bool:
        return self.modern_version is not None and self.transport.name == "http"

    async def request(self, target: UpstreamTarget, request: UpstreamRequest, seconds: float) -> RequestOutcome:
        """Sends the request at most once."""
        if self.transport.ended:
            return SendAgain("The connection to the server had closed.")
        if self.modern_version is None and any_declined(request.input_responses):
            # An older server cannot be sent the answer, and would only ask again.
            return Refused(URL_ELICITATION_REQUIRED, "The server needs a visit to its page, which was declined.")
        if self.modern_version is not None and request.method == "resources/subscribe":
            return await self._subscribe_to_resource(request.params["uri"])
        id = next(self._ids)
        try:
            body = encode({"jsonrpc": "2.0", "id": id, "method": request.method, "params": self._params(id, request)})
        except (ValueError, RecursionError):
            return Refused(INVALID_PARAMS, "The request cannot be written as JSON. Remove any NaN or Infinity.")
        call = self.transport.dispatcher.calls[str(id)] = PendingRequest(id, target, request, body, self.modern_version)
        call.start_timer(seconds)
        delivery = self.transport.spawn(self.transport.deliver(call), call)
        try:
            return await call.outcome
        finally:
            self._finish(call, delivery)

    def subscribe(self, wanted: Json) -> None:
        """Opens a modern server's `subscriptions/listen` stream, for these notifications and the earlier ones."""
        self._subscriptions |= wanted
        self._listening = self.transport.spawn(self._listen())

    async def _subscribe_to_resource(self, uri: str) -> RequestOutcome:
        """The modern generation has no `resources/subscribe`. A resource is named when the stream is opened."""
        watched = self._subscriptions.get("resourceSubscriptions", [])
        if uri not in watched:
            earlier, acknowledged = self._listening, self.transport.dispatcher.acknowledged
            acknowledged.clear()
            self.subscribe({"resourceSubscriptions": [*watched, uri][-_MAX_SUBSCRIPTIONS:]})
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_GRACE_SECONDS):
                        await acknowledged.wait()
            finally:
                if earlier is not None:
                    earlier.cancel()
        return Replied({})

    async def _listen(self) -> None:
        """Reopens the stream whenever it ends, until the server refuses it."""
        backoff, listen = (
            Backoff(),
            UpstreamRequest("subscriptions/listen", {"notifications": self._subscriptions}, _LISTEN_SECONDS),
        )
        while not self.transport.ended:
            began = time.monotonic()
            outcome = await self.request(self.transport.target, listen, listen.timeout)
            if isinstance(outcome, Refused) and outcome.code != 429:
                return
            await backoff.wait(lasted=time.monotonic() - began)

    async def aclose(self) -> None:
        if self._cancellations:
            await asyncio.wait(self._cancellations, timeout=_GRACE_SECONDS)
        await self.transport.aclose()

    def _params(self, id: int, request: UpstreamRequest) -> Json:
        params, meta = dict(request.params), dict(object_at(request.params, "_meta"))
        meta.pop("progressToken", None)  # A caller's own token could be mistaken for another call's.
        if request.on_progress is not None:
            meta["progressToken"] = id
        if self.modern_version is not None:
            meta[PROTOCOL_VERSION_META_KEY] = self.modern_version
            meta[CLIENT_INFO_META_KEY] = self.client
            meta[CLIENT_CAPABILITIES_META_KEY] = _CAPABILITIES
            if request.input_responses:
                params["inputResponses"] = request.input_responses
            if request.request_state is not None:
                params["requestState"] = request.request_state
        params.pop("_meta", None)
        return params | {"_meta": meta} if meta else params

    def _finish(self, call: PendingRequest, delivery: asyncio.Task[None]) -> None:
        del self.transport.dispatcher.calls[str(call.id)]
        call.outcome.cancel()
        call.stop_timer()
        for question in call.questions.values():
            question.cancel()
        outcome = None if call.outcome.cancelled() else call.outcome.result()
        if outcome is None or (isinstance(outcome, Lost) and outcome.code == "timeout"):
            delivery.cancel()
            self._send_cancellation(call)
        elif not delivery.done():
            # Reading a stream to its end lets the connection be used again.
            timer = asyncio.get_running_loop().call_later(_GRACE_SECONDS, delivery.cancel)
            delivery.add_done_callback(lambda _: timer.cancel())

    def _send_cancellation(self, call: PendingRequest) -> None:
        cancelled_by_closing = call.version is not None and self.transport.name == "http"
        if call.sent and not (cancelled_by_closing or self.transport.ended or call.request.method in HANDSHAKE_METHODS):
            task = self.transport.spawn(
                self.transport.post_with_timeout(notification("notifications/cancelled", {"requestId": call.id}))
            )
            self._cancellations.add(task)
            task.add_done_callback(self._cancellations.discard)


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

    async def run(self, dialect: str | None) -> ServerInfo | Challenged | NotSent:
        try:
            async with asyncio.timeout_at(self._deadline) as self._timeout:
                return await self._try_each(deque(_attempts(self._target, dialect)))
        except TimeoutError:
            return self._to_not_sent(Lost("timeout", "The server did not answer in time."))
        finally:
            self._timeout = None

    def abort(self) -> None:
        if self._timeout is not None and not self._timeout.expired():
            self._timeout.reschedule(0)

    async def _try_each(self, attempts: deque[_TransportChoice]) -> ServerInfo | Challenged | NotSent:
        failures: dict[_TransportChoice, RequestOutcome] = {}
        probed_again = False
        while attempts:
            attempt = attempts.popleft()
            outcome = await self._try(attempt, full_timeout=probed_again or not attempts)
            if isinstance(outcome, ServerInfo | Challenged):
                return outcome
            if _is_outage(outcome, attempt):
                return self._to_not_sent(outcome)
            if _names_a_modern_version(outcome) and not probed_again:
                probed_again = True
                attempts.appendleft(_TransportChoice(attempt.transport, modern=True))
            failures[attempt] = outcome
        # Nearly every server knows `initialize`, so its error is the most useful one.
        most_informative = min(failures, key=lambda attempt: (attempt.transport is SseTransport, attempt.modern))
        return self._to_not_sent(failures[most_informative])

    async def _try(self, attempt: _TransportChoice, full_timeout: bool) -> ServerInfo | RequestOutcome:
        session = self.session
        if session is None or session.transport.ended or type(session.transport) is not attempt.transport:
            if session is not None:
                await session.aclose()
            transport = attempt.transport(self._outbound, self._target, self._replies)
            session = self.session = UpstreamSession(transport, self._client)
            if (failure := await transport.connect()) is not None:
                return failure
        seconds = self._deadline - asyncio.get_running_loop().time()
        if attempt.modern:
            return await self._discover(session, seconds if full_timeout else min(seconds / 2, _PROBE_SECONDS))
        return await self._initialize(session, seconds)

    async def _discover(self, session: UpstreamSession, seconds: float) -> ServerInfo | RequestOutcome:
        session.modern_version = LATEST_MODERN_VERSION
        outcome = await session.request(self._target, UpstreamRequest("server/discover", {}, seconds), seconds)
        if not isinstance(outcome, Replied):
            return outcome
        if (version := _shared_modern_version(outcome.result.get("supportedVersions"))) is None:
            return Lost("bad_reply", "The server offers no protocol revision that we speak.")
        session.modern_version = version
        return _server_info(session, version, outcome.result)

    async def _initialize(self, session: UpstreamSession, seconds: float) -> ServerInfo | RequestOutcome:
        session.modern_version = None
        params = {
            "protocolVersion": LATEST_HANDSHAKE_VERSION,
            "capabilities": _CAPABILITIES,
            "clientInfo": self._client,
        }
        outcome = await session.request(self._target, UpstreamRequest("initialize", params, seconds), seconds)
        if not isinstance(outcome, Replied):
            return outcome
        version = outcome.result.get("protocolVersion")
        if version not in (*HANDSHAKE_PROTOCOL_VERSIONS, "2024-10-07"):
            return Lost("bad_reply", f"The server names a protocol revision that we do not speak: {version!r:.40}.")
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
            reason = failure.message
        if self.session is not None and isinstance(self.session.transport, StdioTransport):
            if not (isinstance(failure, Lost) and failure.code == "disconnected"):
                reason += self.session.transport.stderr_tail()
            return NotSent("process_failed", f"The server's command did not start an MCP server. {reason}")
        if isinstance(failure, NotSent):
            return failure
        if _is_outage(failure, None) or (isinstance(failure, Lost) and failure.code == "disconnected"):
            return NotSent("unreachable", f"The server is not available. {reason} Try again later.")
        if isinstance(failure, Refused) and failure.code == 403:
            return NotSent("not_mcp", f"Access was refused. {reason} Check the URL and what the credentials allow.")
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
    """Whether trying another dialect is pointless. Older servers may answer `server/discover` with a 500."""
    if isinstance(outcome, NotSent):
        return outcome.code != "not_mcp"
    if isinstance(outcome, Lost):
        return outcome.code in ("timeout", "server_error") and not (attempt and attempt.modern)
    return isinstance(outcome, Refused) and outcome.code == 429


def _names_a_modern_version(outcome: RequestOutcome) -> bool:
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
