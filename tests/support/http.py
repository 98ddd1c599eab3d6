"""Serves an ASGI application on a loopback port."""

import asyncio
import socket
from contextlib import ExitStack, asynccontextmanager, nullcontext

import uvicorn

_used_ports = set()


def bind_loopback(port=0):
    """With no `port`, one that is new to this process. A shared service remembers its OAuth clients by address."""
    with ExitStack() as passed_over:
        while True:
            listener = socket.socket()
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            listener.bind(("127.0.0.1", port))
            if port or listener.getsockname()[1] not in _used_ports:
                _used_ports.add(listener.getsockname()[1])
                return listener
            passed_over.enter_context(listener)


def url_of(listener):
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def free_port():
    with bind_loopback() as listener:
        return listener.getsockname()[1]


class _Server(uvicorn.Server):
    """Starts and stops on events, where uvicorn's own polls."""

    def __init__(self, config):
        super().__init__(config)
        self.listening = asyncio.Event()
        self.leave = asyncio.Event()

    def capture_signals(self):
        return nullcontext()

    async def main_loop(self):
        self.listening.set()
        await self.leave.wait()

    async def shutdown(self, sockets=None):
        state = self.server_state
        for server in self.servers:
            server.close()
        for connection in tuple(state.connections):
            connection.shutdown()
        await asyncio.sleep(0)
        if state.tasks:
            await asyncio.wait(state.tasks, timeout=self.config.timeout_graceful_shutdown)
        for task in state.tasks:
            task.cancel()
        await self.lifespan.shutdown()


@asynccontextmanager
async def serving(app, listener=None, lifespan="off"):
    """Yields the base URL. Pass a `listener` when the application must know its URL beforehand."""
    listener = listener or bind_loopback()
    server = _Server(
        uvicorn.Config(
            app,
            lifespan=lifespan,
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=0.2,
            timeout_keep_alive=75,
        )
    )
    url = url_of(listener)
    task = asyncio.create_task(server.serve([listener]))
    listening = asyncio.create_task(server.listening.wait())
    await asyncio.wait([task, listening], return_when=asyncio.FIRST_COMPLETED)
    listening.cancel()
    if task.done():
        task.result()
        raise RuntimeError("The server did not start.")
    try:
        yield url
    finally:
        # A socket accepted in the loop's last turn before the server closes would never get a protocol to close it.
        asyncio.get_running_loop().remove_reader(listener.fileno())
        for _ in range(3):
            await asyncio.sleep(0)
        server.leave.set()
        await task
        listener.close()
        # uvicorn leaves open a connection that was accepted while it stopped, or that outlasted its shutdown timeout.
        for connection in tuple(server.server_state.connections):
            connection.transport.abort()
        await asyncio.sleep(0)
