"""Brings a client's cancellations and answers to the request that they are for, on whichever replica it runs."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from app.core.ids import new_id
from app.core.runtime import Runtime
from app.gateway import rpc
from app.gateway.request import Request
from app.upstream.exchange import Json
from app.upstream.messages import notification

_TOPIC = "gateway_switchboard"
_CANCELLED = "notifications/cancelled"

_Key = tuple[str, str | int | None]


class Switchboard:
    def __init__(self, rt: Runtime) -> None:
        self._rt = rt
        self._running: dict[_Key, Request] = {}
        self._questions: dict[_Key, asyncio.Future[Json]] = {}
        rt.spawn(self._listen())

    @contextmanager
    def serving(self, request: Request) -> Iterator[None]:
        if request.conversation is None:
            yield
            return
        key = request.conversation.id, request.id
        self._running[key] = request
        try:
            yield
        finally:
            if self._running.get(key) is request:
                del self._running[key]

    @contextmanager
    def asking(self, request: Request, method: str, params: Json) -> Iterator[asyncio.Future[Json]]:
        """Sends an older client a request. The future gets its whole response."""
        assert request.conversation is not None
        assert request.tell is not None
        id, answer = new_id("ask"), asyncio.Future[Json]()
        self._questions[request.conversation.id, id] = answer
        request.tell({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        try:
            yield answer
        finally:
            del self._questions[request.conversation.id, id]
            if not answer.done():
                request.tell(notification(_CANCELLED, {"requestId": id}))

    def take(self, conversation_id: str, message: Json) -> None:
        """For any message of a client that is not a request."""
        signal = {"conversation": conversation_id, "message": message}
        if message.get("method") in (None, _CANCELLED) and not self._deliver(signal):
            self._rt.bus.publish(_TOPIC, signal)

    def _deliver(self, signal: Json) -> bool:
        conversation_id, message = signal["conversation"], signal["message"]
        if "method" in message:
            if request := self._running.get((conversation_id, rpc.id_of(message.get("params"), "requestId"))):
                request.leave(cancelled=True)
            return request is not None
        answer = self._questions.get((conversation_id, rpc.id_of(message)))
        if answer is not None and not answer.done():
            answer.set_result(message)
        return answer is not None

    async def _listen(self) -> None:
        async with self._rt.bus.listening(_TOPIC, self._deliver):
            await self._rt.stopping.wait()
