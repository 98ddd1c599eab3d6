"""JSON-RPC messages: parsing, errors, the queue to a client, and routing a message to its request."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from mcp.shared.inbound import ERROR_CODE_HTTP_STATUS, InboundLadderRejection
from mcp_types.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, PARSE_ERROR

from app.core import jsontext
from app.core.errors import DeputizeError, Invalid
from app.core.ids import new_id
from app.core.jsontext import Json
from app.core.queue.bus import Bus
from app.core.requests import Share, parse_json
from app.core.settings import Settings
from app.core.streams import OpenStream
from app.upstream.jsonrpc import notification

ROUTER_TOPIC = "gateway_client_messages"

_MAX_PROGRESS_BACKLOG_BYTES = 256 * 1024
_CANCELLED = "notifications/cancelled"
_Key = tuple[str, str | int | None]


class RpcError(Exception):
    """A JSON-RPC error. `status` is the HTTP status when the error is the whole response."""

    def __init__(self, code: int, message: str, data: Any = None, *, status: int = 200) -> None:
        super().__init__(message)
        self.error: Json = {"code": code, "message": message} | ({} if data is None else {"data": data})
        self.status = status

    @classmethod
    def of(cls, error: DeputizeError) -> "RpcError":
        code = INVALID_PARAMS if error.status in (404, 422) else INTERNAL_ERROR
        return cls(code, error.detail, {"code": error.code, **error.extra})

    @classmethod
    def rejecting(cls, why: InboundLadderRejection) -> "RpcError":
        return cls(why.code, why.message, why.data, status=ERROR_CODE_HTTP_STATUS[why.code])

    def reply(self, id: object) -> Json:
        return {"jsonrpc": "2.0", "id": id, "error": self.error}


def malformed(why: str) -> RpcError:
    return RpcError(INVALID_REQUEST, why, status=400)


def bad_params(why: str) -> RpcError:
    return RpcError(INVALID_PARAMS, why)


async def parse(settings: Settings, data: bytes, share: Share | None) -> Any:
    try:
        return await parse_json(settings, data, share)
    except Invalid as error:
        raise RpcError(
            PARSE_ERROR if error.code == "invalid_json" else INVALID_REQUEST, error.detail, status=400
        ) from None


def check(message: Any) -> Json:
    """Validates a request, a notification, or a response to a request of ours."""
    if not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
        raise malformed('Send one JSON-RPC message: an object with "jsonrpc": "2.0".')
    if "method" not in message:
        if ("result" in message) == ("error" in message):
            raise malformed("A message needs a `method`, a `result` or an `error`.")
    elif not isinstance(message["method"], str):
        raise malformed("`method` must be a string.")
    elif "id" in message and id_of(message) is None:
        raise malformed("`id` must be a string or an integer.")
    elif not isinstance(message.get("params"), dict | None):
        raise malformed("`params` must be an object.")
    return message


def id_of(message: Any, key: str = "id") -> str | int | None:
    id = message.get(key) if isinstance(message, dict) else None
    return id if type(id) in (str, int) else None


def is_request(message: Json) -> bool:
    return "method" in message and "id" in message


def required_text(params: Json, key: str) -> str:
    if not isinstance(value := params.get(key), str):
        raise bad_params(f"`{key}` must be a string.")
    return value


Cursor = tuple[str, Any]
"""Where a list goes on: a connection's name, and a place in that connection's list."""


def read_cursor(params: Json) -> Cursor | None:
    if not (text := params.get("cursor")):
        return None
    try:
        return msgspec.json.decode(text, type=tuple[str, Any])
    except (TypeError, RecursionError, msgspec.DecodeError):
        raise bad_params("That is not a cursor of this list. Pass back a `nextCursor`, or none.") from None


def next_cursor(cursor: Cursor | None) -> Json:
    return {"nextCursor": jsontext.dumps(cursor)} if cursor else {}


def optional_object(params: Json, key: str) -> Json:
    if not isinstance(value := params.get(key), dict | None):
        raise bad_params(f"`{key}` must be an object.")
    return value or {}


class Outbox(asyncio.Queue[bytes | None]):
    """Encoded messages for one client. A slow reader first loses progress notifications, and then its stream."""

    def __init__(self, stream: OpenStream) -> None:
        super().__init__()
        self._stream = stream
        self.is_closed = False

    def notify(self, message: Json) -> None:
        if self.is_closed or self._stream.end_reason == "too_slow":
            return
        data, is_progress = jsontext.encode(message), message.get("method") == "notifications/progress"
        if not is_progress or self._stream.backlog + len(data) <= _MAX_PROGRESS_BACKLOG_BYTES:
            self._stream.add_backlog(len(data))
            self.put_nowait(data)

    async def next(self) -> bytes | None:
        if data := await self.get():
            self._stream.add_backlog(-len(data))
        return data

    def close(self) -> None:
        """Discards what is queued and what comes later. Call it before the stream is closed."""
        self.is_closed = True
        while not self.empty():
            self.get_nowait()


class MessageRouter:
    """Delivers a client's cancellations and answers to the request that they are for, on whichever replica it runs."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._running: dict[_Key, Callable[[], object]] = {}
        self._questions: dict[_Key, asyncio.Future[Json]] = {}

    @contextmanager
    def cancellable(self, channel_id: str, request_id: str | int, cancel: Callable[[], object]) -> Iterator[None]:
        """Calls `cancel` if the client cancels this request meanwhile."""
        key = channel_id, request_id
        self._running[key] = cancel
        try:
            yield
        finally:
            if self._running.get(key) is cancel:
                del self._running[key]

    @contextmanager
    def asking(
        self, channel_id: str, send: Callable[[Json], None], method: str, params: Json
    ) -> Iterator[asyncio.Future[Json]]:
        """Sends an older client a request. The future gets its whole response."""
        id, answer = new_id("ask"), asyncio.Future[Json]()
        self._questions[channel_id, id] = answer
        send({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        try:
            yield answer
        finally:
            del self._questions[channel_id, id]
            if not answer.done():
                send(notification(_CANCELLED, {"requestId": id}))

    def route(self, channel_id: str, message: Json) -> None:
        """Takes a client's notification or response, and publishes it if its request is not in this process."""
        signal = {"channel": channel_id, "message": message}
        if message.get("method") in (None, _CANCELLED) and not self.deliver(signal):
            self._bus.publish(ROUTER_TOPIC, signal)

    def deliver(self, signal: Json) -> bool:
        channel_id, message = signal["channel"], signal["message"]
        if "method" in message:
            if cancel := self._running.get((channel_id, id_of(message.get("params"), "requestId"))):
                cancel()
            return cancel is not None
        answer = self._questions.get((channel_id, id_of(message)))
        if answer is not None and not answer.done():
            answer.set_result(message)
        return answer is not None
