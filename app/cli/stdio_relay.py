"""Carries lines of JSON-RPC between stdio and the gateway's WebSocket. Stdout gets protocol and nothing else."""

import asyncio
import json
import os
import sys
import threading
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlsplit

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.typing import Subprotocol

from app.cli.api import Api
from app.core.errors import SetupError

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_CONNECTION_CLOSED = -32000
_LAST_REPLIES_SECONDS = 30
_REPLAYED = "deputize-stdio-replayed"
_LOST = "The connection to Deputize broke before the reply came. The request may have been carried out."

Json = dict[str, Any]


def run(connection: str | None, *, search: bool) -> None:
    # No Deputize-User is sent, so a service key, which could approve its own calls, is of no use here.
    api = Api.find(allow_local_key=False)
    path = "/mcp" + (f"/{quote(connection, safe='')}" if connection else "") + ("?tools=search" if search else "")
    with suppress(KeyboardInterrupt, BrokenPipeError):
        asyncio.run(Relay(api.url.replace("http", "ws", 1) + path, api.key).run())


class Relay:
    """Outlasts a restart of the service: the next request opens a new socket, and the handshake is replayed."""

    def __init__(self, url: str, key: str) -> None:
        self._url, self._key = url, key
        self._setup: list[Json] = []
        self._open: set[str] = set()
        """The ids of requests without a reply, as JSON."""
        self._listening: set[str] = set()
        """Those of them that have none until the client leaves."""
        self._settled = asyncio.Event()

    async def run(self) -> None:
        await self._connect()
        lines = _lines_of_stdin()
        while (line := await lines.get()) is not None:
            if line.strip():
                await self._forward(line)
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_REPLIES_SECONDS):
                while self._open - self._listening:
                    self._settled.clear()
                    await self._settled.wait()
        self._open -= self._listening
        await self._socket.close()
        await self._reading

    async def _connect(self) -> None:
        try:
            self._socket = await connect(
                self._url,
                additional_headers={"Authorization": f"Bearer {self._key}"},
                subprotocols=[Subprotocol("mcp")],
                max_size=None,
                proxy=None if urlsplit(self._url).hostname in _LOOPBACK else True,
            )
        except InvalidStatus as refusal:
            raise SetupError(_reason(refusal)) from None
        except (OSError, WebSocketException) as error:
            raise SetupError(f"Cannot reach {self._url}: {error}. Check DEPUTIZE_URL.") from None
        self._reading = asyncio.create_task(self._read(self._socket))
        for message in self._setup:
            await self._socket.send(json.dumps(message | {"id": _REPLAYED}))

    async def _forward(self, line: bytes) -> None:
        message = _object(line)
        is_request = "method" in message and type(message.get("id")) in (str, int)
        try:
            if self._reading.done():
                await self._connect()
            if is_request:
                self._open.add(json.dumps(message["id"]))
            self._note(message)
            await self._socket.send(line)
        except SetupError as error:
            if is_request:
                _fail(message["id"], str(error))
        except ConnectionClosed:
            await self._reading
            self._give_up_on_all()

    def _note(self, message: Json) -> None:
        match message:
            case {"method": "initialize"}:
                self._setup = [message]
            case {"method": "subscriptions/listen", "id": id}:
                self._listening.add(json.dumps(id))
            case {"method": "resources/subscribe"}:
                self._setup.append(message)
            case {"method": "resources/unsubscribe", "params": {"uri": uri}}:
                self._setup = [each for each in self._setup if each.get("params") != {"uri": uri}]
            case {"method": "notifications/cancelled", "params": {"requestId": id}}:
                self._open.discard(json.dumps(id))

    async def _read(self, socket: ClientConnection) -> None:
        with suppress(ConnectionClosed):
            while True:
                frame = await socket.recv(decode=False)
                if (message := _object(frame)).get("id") != _REPLAYED:
                    _write(frame)
                if "method" not in message:
                    self._open.discard(json.dumps(message.get("id")))
                    self._settled.set()
        self._give_up_on_all()

    def _give_up_on_all(self) -> None:
        while self._open:
            _fail(json.loads(self._open.pop()), _LOST)
        self._settled.set()


def _lines_of_stdin() -> asyncio.Queue[bytes | None]:
    """A thread reads, since stdin may be a file or a terminal. It holds no lock that would trouble the exit."""
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes | None]()

    def read() -> None:
        with suppress(RuntimeError), os.fdopen(sys.stdin.fileno(), "rb", closefd=False) as stdin:
            for line in stdin:
                loop.call_soon_threadsafe(lines.put_nowait, line)
            loop.call_soon_threadsafe(lines.put_nowait, None)

    threading.Thread(target=read, daemon=True).start()
    return lines


def _object(data: bytes) -> Json:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _reason(refusal: InvalidStatus) -> str:
    match _object(bytes(refusal.response.body)):
        case {"error": {"data": {"code": "user_required"}}}:
            return (
                "DEPUTIZE_API_KEY is a service key. Give a user's key with the `tools` scope: `deputize keys create`."
            )
        case {"error": {"message": str(message)}}:
            return message
    return f"The gateway answered {refusal.response.status_code}. Check DEPUTIZE_URL. A proxy must pass WebSockets."


def _fail(id: object, why: str) -> None:
    _write(json.dumps({"jsonrpc": "2.0", "id": id, "error": {"code": _CONNECTION_CLOSED, "message": why}}).encode())


def _write(line: bytes) -> None:
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()
