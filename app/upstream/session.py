"""An MCP session with one server.

The SDK's client reports its own failures as if they were the server's errors, and validates results. We need to
know whether a write left this process, and to keep what came back, so we do the JSON-RPC exchange ourselves.
"""

import asyncio
import itertools
import secrets
import time
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version

from mcp_types import (
    CLIENT_CAPABILITIES_META_KEY,
    CLIENT_INFO_META_KEY,
    PROTOCOL_VERSION_META_KEY,
)
from mcp_types.jsonrpc import INVALID_PARAMS, URL_ELICITATION_REQUIRED

from app.core.jsontext import Json
from app.upstream.jsonrpc import encode, notification
from app.upstream.messages import (
    ELICITATION_METHOD,
    HANDSHAKE_METHODS,
    TASKS_EXTENSION,
    InputRequired,
    Lost,
    Refused,
    Replied,
    RequestOutcome,
    SendAgain,
    SessionRef,
    TaskState,
    UpstreamRequest,
    UpstreamTarget,
    any_declined,
    object_at,
)
from app.upstream.transports.base import Backoff, PendingRequest, Transport, task_response

APPS_EXTENSION = "io.modelcontextprotocol/ui"
APPS_SETTINGS = {"mimeTypes": ["text/html;profile=mcp-app"]}
"""Always declared: a server offers its apps only if asked, and one listing serves all of a user's clients."""
CAPABILITIES: Json = {"elicitation": {"form": {}, "url": {}}, "extensions": {APPS_EXTENSION: APPS_SETTINGS}}
_MODERN_CAPABILITIES: Json = CAPABILITIES | {"extensions": CAPABILITIES["extensions"] | {TASKS_EXTENSION: {}}}

_LISTEN_SECONDS = 24 * 3600
_MAX_SUBSCRIPTIONS = 1000
_GRACE_SECONDS = 1


def client_info(name: str) -> Json:
    try:
        return {"name": name, "version": version("deputize")}
    except PackageNotFoundError:
        return {"name": name, "version": "0"}


class UpstreamSession:
    def __init__(self, transport: Transport, client: Json, resumes: SessionRef | None = None) -> None:
        self.transport = transport
        self.client = client
        self.uid = resumes.uid if resumes else secrets.token_hex(8)
        self.modern_version = resumes.version if resumes and resumes.is_modern else None
        self._subscriptions: Json = {}
        self._listening: asyncio.Task[None] | None = None
        # A server sends a reply to the stream of the request with its id, and others may be using this session.
        self._ids = itertools.count(2**30 + secrets.randbelow(2**29) if resumes else 1)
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
        if self.modern_version is None and request.method == "tasks/update":
            return await self._answer_task(request)
        id = next(self._ids)
        try:
            body = encode({"jsonrpc": "2.0", "id": id, "method": request.method, "params": self._params(id, request)})
        except (ValueError, RecursionError):
            return Refused(INVALID_PARAMS, "The request cannot be written as JSON. Remove any NaN or Infinity.")
        call = self.transport.dispatcher.calls[str(id)] = PendingRequest(id, target, request, body, self.modern_version)
        call.start_timer(seconds)
        delivery = self.transport.spawn(self.transport.deliver(call), call)
        try:
            outcome = await call.outcome
        finally:
            self._finish(call, delivery)
        return self._note_task(request, outcome) if request.session or isinstance(outcome, TaskState) else outcome

    def _note_task(self, request: UpstreamRequest, outcome: RequestOutcome) -> RequestOutcome:
        """Keeps track of the session's tasks, and adds the questions that came apart from the reply."""
        transport, questions = self.transport, self.transport.dispatcher.task_questions
        id = outcome.id if isinstance(outcome, TaskState) else request.params["taskId"]
        asked = {
            key: {"method": ELICITATION_METHOD, "params": params}
            for key, (task_id, params) in questions.items()
            if task_id == id
        }
        if isinstance(outcome, TaskState) and outcome.status != "cancelled":
            transport.server_tasks.add(id)
        elif isinstance(outcome, TaskState | Replied | Refused) and request.method != "tasks/update":
            transport.server_tasks.discard(id)
            for key in asked:
                del questions[key]
        if isinstance(outcome, TaskState):
            own = SessionRef(self.uid, self.modern_version or transport.handshake_version, bool(self.modern_version))
            return replace(outcome, requests=outcome.requests | asked, session=transport.describe(own))
        if request.method == "tasks/result" and isinstance(outcome, Lost) and outcome.code == "timeout":
            return InputRequired(asked)
        return outcome

    async def _answer_task(self, request: UpstreamRequest) -> RequestOutcome:
        """The older generation has no `tasks/update`. An answer is the response to the server's own request."""
        if request.session is None or request.session.uid != self.uid:
            return Replied({})  # In another session, those ids belong to other requests.
        for key, answer in request.params["inputResponses"].items():
            try:
                async with asyncio.timeout(request.timeout):
                    if failure := await self.transport.post(task_response(request.params["taskId"], key, answer)):
                        return failure
            except TimeoutError:
                return Lost("timeout", "The server did not take the answer in time.")
            self.transport.dispatcher.task_questions.pop(key, None)
        return Replied({})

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
        if request.traceparent is not None:
            meta["traceparent"] = request.traceparent
        if self.modern_version is not None:
            meta[PROTOCOL_VERSION_META_KEY] = self.modern_version
            meta[CLIENT_INFO_META_KEY] = self.client
            meta[CLIENT_CAPABILITIES_META_KEY] = _MODERN_CAPABILITIES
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
