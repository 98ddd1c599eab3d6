"""Relays lines of JSON-RPC between stdio and the gateway's WebSocket. Nothing else is written to stdout."""

import asyncio
import json
import os
import sys
import threading
from contextlib import suppress
from urllib.parse import quote

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.typing import Subprotocol

from app.cli.api import Api, proxy_for
from app.core.errors import SetupError
from app.core.jsontext import Json

_CONNECTION_CLOSED = -32000
_DRAIN_TIMEOUT_SECONDS = 30
_REPLAY_ID = "deputize-stdio-replayed"
_CONNECTION_LOST = "The connection to Deputize broke before the reply came. The request may have been carried out."


def run(connection: str | None, *, search: bool) -> None:
    # No Deputize-User is sent, so a service key, which could approve its own calls, is refused.
    api = Api.find(allow_local_key=False)
    path = "/mcp" + (f"/{quote(connection, safe='')}" if connection else "") + ("?tools=search" if search else "")
    with suppress(KeyboardInterrupt, BrokenPipeError):
        asyncio.run(Relay(api.url.replace("http", "ws", 1) + path, api.key).run())


class Relay:
    """Survives a restart of the service: the next request opens a new socket, and the handshake is replayed."""

    def __init__(self, url: str, key: str) -> None:
        self._url, self._key = url, key
        self._setup: list[Json] = []
        """The requests to replay after reconnecting."""
        self._pending: set[str] = set()
        """The ids of requests without a reply, as JSON."""
        self._subscriptions: set[str] = set()
        """The ids of subscriptions, which get no reply until the client leaves."""
        self._reply_received = asyncio.Event()

    async def run(self) -> None:
        await self._connect()
        lines = _lines_of_stdin()
        while (line := await lines.get()) is not None:
            if line.strip():
                await self._forward(line)
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_TIMEOUT_SECONDS):
                while self._pending - self._subscriptions:
                    self._reply_received.clear()
                    await self._reply_received.wait()
        self._pending -= self._subscriptions
        await self._socket.close()
        await self._reader

    async def _connect(self) -> None:
        try:
            self._socket = await connect(
                self._url,
                additional_headers={"Authorization": f"Bearer {self._key}"},
                subprotocols=[Subprotocol("mcp")],
                max_size=None,
                proxy=proxy_for(self._url),
            )
        except InvalidStatus as refusal:
            raise SetupError(_refusal_message(refusal)) from None
        except (OSError, WebSocketException) as error:
            raise SetupError(f"Cannot reach {self._url}: {error}. Check DEPUTIZE_URL.") from None
        self._reader = asyncio.create_task(self._read(self._socket))
        for message in self._setup:
            await self._socket.send(json.dumps(message | {"id": _REPLAY_ID}))

    async def _forward(self, line: bytes) -> None:
        message = _parse_object(line)
        is_request = "method" in message and type(message.get("id")) in (str, int)
        try:
            if self._reader.done():
                await self._connect()
            if is_request:
                self._pending.add(json.dumps(message["id"]))
            self._track(message)
            await self._socket.send(line)
        except SetupError as error:
            if is_request:
                _write_error(message["id"], str(error))
        except ConnectionClosed:
            await self._reader
            self._fail_pending()

    def _track(self, message: Json) -> None:
        match message:
            case {"method": "initialize"}:
                self._setup = [message]
            case {"method": "subscriptions/listen", "id": id}:
                self._subscriptions.add(json.dumps(id))
            case {"method": "resources/subscribe"}:
                self._setup.append(message)
            case {"method": "resources/unsubscribe", "params": {"uri": uri}}:
                self._setup = [each for each in self._setup if each.get("params") != {"uri": uri}]
            case {"method": "notifications/cancelled", "params": {"requestId": id}}:
                self._pending.discard(json.dumps(id))

    async def _read(self, socket: ClientConnection) -> None:
        with suppress(ConnectionClosed):
            while True:
                frame = await socket.recv(decode=False)
                if (message := _parse_object(frame)).get("id") != _REPLAY_ID:
                    _write(frame)
                if "method" not in message:
                    self._pending.discard(json.dumps(message.get("id")))
                    self._reply_received.set()
        self._fail_pending()

    def _fail_pending(self) -> None:
        while self._pending:
            _write_error(json.loads(self._pending.pop()), _CONNECTION_LOST)
        self._reply_received.set()


def _lines_of_stdin() -> asyncio.Queue[bytes | None]:
    """Reads in a thread, since stdin may be a file or a terminal. Locking `sys.stdin` there would block the exit."""
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes | None]()

    def read() -> None:
        with suppress(RuntimeError), os.fdopen(sys.stdin.fileno(), "rb", closefd=False) as stdin:
            for line in stdin:
                loop.call_soon_threadsafe(lines.put_nowait, line)
            loop.call_soon_threadsafe(lines.put_nowait, None)

    threading.Thread(target=read, daemon=True).start()
    return lines


def _parse_object(data: bytes) -> Json:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _refusal_message(refusal: InvalidStatus) -> str:
    match _parse_object(bytes(refusal.response.body)):
        case {"error": {"data": {"code": "user_required"}}}:
            return (
                "DEPUTIZE_API_KEY is a service key. Give a user's key with the `tools` scope: `deputize keys create`."
            )
        case {"error": {"message": str(message)}}:
            return message
    return f"The gateway answered {refusal.response.status_code}. Check DEPUTIZE_URL. A proxy must pass WebSockets."


def _write_error(id: object, why: str) -> None:
    _write(json.dumps({"jsonrpc": "2.0", "id": id, "error": {"code": _CONNECTION_CLOSED, "message": why}}).encode())


def _write(line: bytes) -> None:
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()
