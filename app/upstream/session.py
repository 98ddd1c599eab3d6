"""Requests to one server over one wire, in whichever protocol generation it speaks.

The SDK's client reports its own failures as if they were the server's errors, and validates results. We need to
know whether a write left this process, and to keep what came back, so the JSON-RPC exchange is ours.
"""

import asyncio
import itertools
import time
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

from mcp_types import CLIENT_CAPABILITIES_META_KEY, CLIENT_INFO_META_KEY, PROTOCOL_VERSION_META_KEY
from mcp_types.jsonrpc import INVALID_PARAMS, URL_ELICITATION_REQUIRED

from app.upstream import elicitation
from app.upstream.call import Call
from app.upstream.exchange import Json, Lost, Outcome, Refused, Replied, Request, SendAgain, Target
from app.upstream.messages import encode, notification, object_at
from app.upstream.wires.base import Backoff, Wire

CAPABILITIES: Json = {"elicitation": {"form": {}, "url": {}}}

_NEVER_CANCELLED = ("initialize", "server/discover")
_LISTEN_SECONDS = 24 * 3600
_MOST_WATCHED = 1000
_GRACE_SECONDS = 1


def client_info(name: str) -> Json:
    try:
        return {"name": name, "version": version("deputize")}
    except PackageNotFoundError:
        return {"name": name, "version": "0"}


class Session:
    def __init__(self, wire: Wire, client: Json) -> None:
        self.wire = wire
        self.client = client
        self.modern_version: str | None = None
        self._wanted: Json = {}
        self._listening: asyncio.Task[None] | None = None
        self._ids = itertools.count(1)
        self._cancellations: set[asyncio.Task[None]] = set()

    @property
    def mirrors_headers(self) -> bool:
        return self.modern_version is not None and self.wire.name == "http"

    async def request(self, target: Target, request: Request, seconds: float) -> Outcome:
        """Sends the request once, and never again."""
        if self.wire.ended:
            return SendAgain("The connection to the server had closed.")
        if self.modern_version is None and elicitation.any_declined(request.input_responses):
            # An older server has no way to hear the answer, and would only ask again.
            return Refused(URL_ELICITATION_REQUIRED, "The server needs a visit to its page, which was declined.")
        if self.modern_version is not None and request.method == "resources/subscribe":
            return await self._watch(request.params["uri"])
        id = next(self._ids)
        try:
            body = encode({"jsonrpc": "2.0", "id": id, "method": request.method, "params": self._params(id, request)})
        except (ValueError, RecursionError):
            return Refused(INVALID_PARAMS, "The request cannot be written as JSON. Remove any NaN or Infinity.")
        call = self.wire.inbox.calls[str(id)] = Call(id, target, request, body, self.modern_version)
        call.start_clock(seconds)
        delivery = self.wire.start_delivery(call)
        try:
            return await call.outcome
        finally:
            self._finish(call, delivery)

    def subscribe(self, wanted: Json) -> None:
        """Adds to what a modern server's stream of changes carries."""
        self._wanted |= wanted
        self._listening = self.wire.spawn(self._listen())

    async def _watch(self, uri: str) -> Outcome:
        """The modern generation has no `resources/subscribe`. A resource is named when the stream is opened."""
        watched = self._wanted.get("resourceSubscriptions", [])
        if uri not in watched:
            earlier, acknowledged = self._listening, self.wire.inbox.acknowledged
            acknowledged.clear()
            self.subscribe({"resourceSubscriptions": [*watched, uri][-_MOST_WATCHED:]})
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_GRACE_SECONDS):
                        await acknowledged.wait()
            finally:
                if earlier is not None:
                    earlier.cancel()
        return Replied({})

    async def _listen(self) -> None:
        """Holds the stream open for as long as the server will have it."""
        backoff, listen = Backoff(), Request("subscriptions/listen", {"notifications": self._wanted}, _LISTEN_SECONDS)
        while not self.wire.ended:
            began = time.monotonic()
            outcome = await self.request(self.wire.target, listen, listen.timeout)
            if isinstance(outcome, Refused) and outcome.code != 429:
                return
            await backoff.wait(lasted=time.monotonic() - began)

    async def aclose(self) -> None:
        if self._cancellations:
            await asyncio.wait(self._cancellations, timeout=_GRACE_SECONDS)
        await self.wire.aclose()

    def _params(self, id: int, request: Request) -> Json:
        params, meta = dict(request.params), dict(object_at(request.params, "_meta"))
        meta.pop("progressToken", None)  # A caller's own token could be mistaken for another call's.
        if request.on_progress is not None:
            meta["progressToken"] = id
        if self.modern_version is not None:
            meta[PROTOCOL_VERSION_META_KEY] = self.modern_version
            meta[CLIENT_INFO_META_KEY] = self.client
            meta[CLIENT_CAPABILITIES_META_KEY] = CAPABILITIES
            if request.input_responses:
                params["inputResponses"] = request.input_responses
            if request.request_state is not None:
                params["requestState"] = request.request_state
        params.pop("_meta", None)
        return params | {"_meta": meta} if meta else params

    def _finish(self, call: Call, delivery: asyncio.Task[None]) -> None:
        del self.wire.inbox.calls[str(call.id)]
        call.outcome.cancel()
        call.stop_clock()
        for question in call.questions.values():
            question.cancel()
        outcome = None if call.outcome.cancelled() else call.outcome.result()
        if outcome is None or (isinstance(outcome, Lost) and outcome.code == "timeout"):
            delivery.cancel()
            self._tell_cancelled(call)
        elif not delivery.done():
            # Reading a stream to its end lets the connection be used again.
            timer = asyncio.get_running_loop().call_later(_GRACE_SECONDS, delivery.cancel)
            delivery.add_done_callback(lambda _: timer.cancel())

    def _tell_cancelled(self, call: Call) -> None:
        hanging_up_says_it = call.version is not None and self.wire.name == "http"
        if call.sent and not (hanging_up_says_it or self.wire.ended or call.request.method in _NEVER_CANCELLED):
            task = self.wire.spawn(self.wire.tell(notification("notifications/cancelled", {"requestId": call.id})))
            self._cancellations.add(task)
            task.add_done_callback(self._cancellations.discard)
