"""Egress proxies on loopback: Debian's tinyproxy and microsocks, and an imitation that can refuse."""

import asyncio
import shutil
import subprocess
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import pytest

from tests.support.http import free_port

PASSWORD = "pr0xy-s3cret"
LOOPBACK_TOO = {"NO_PROXY": "<-loopback>"}


async def _copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.close()


async def _relay(reader, writer, port, first=b""):
    theirs, ours = await asyncio.open_connection("127.0.0.1", port)
    ours.write(first)
    await asyncio.gather(_copy(reader, ours), _copy(theirs, writer))


@asynccontextmanager
async def _listening(serve, ssl):
    tasks = set()

    async def tracked(reader, writer):
        tasks.add(asyncio.current_task())
        try:
            with suppress(asyncio.IncompleteReadError, asyncio.CancelledError, OSError):
                await serve(reader, writer)
        finally:
            writer.close()

    async with await asyncio.start_server(tracked, "127.0.0.1", 0, ssl=ssl) as server:
        yield server.sockets[0].getsockname()[1]
        if tasks:
            await asyncio.wait(tasks, timeout=0.2)
        for task in tasks:
            task.cancel()


def tls_front(port, context):
    """Yields a port that serves `port` over TLS."""
    return _listening(lambda reader, writer: _relay(reader, writer, port), context)


class ImitatedProxy:
    """Takes every name to mean 127.0.0.1. `heads` logs its requests, and `answer` replaces its service."""

    def __init__(self):
        self.heads, self.answer = [], None

    @property
    def lines(self):
        return [head.partition(" HTTP/")[0] for head in self.heads]

    @asynccontextmanager
    async def running(self, ssl=None):
        async with _listening(self._serve, ssl) as self.port:
            self.url = f"http://ada:{PASSWORD}@127.0.0.1:{self.port}"
            yield self

    async def _serve(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        self.heads.append(head.decode())
        method, target, rest = head.split(b" ", 2)
        if self.answer is not None:
            writer.write(self.answer)
        elif method == b"CONNECT":
            writer.write(b"HTTP/1.0 200 Connection established\r\n\r\n")
            await _relay(reader, writer, int(target.rpartition(b":")[2]))
        else:
            url = urlsplit(target)
            path = url._replace(scheme=b"", netloc=b"").geturl()
            await _relay(reader, writer, url.port, b" ".join([method, path, rest]))


@asynccontextmanager
async def real_proxy(program, folder):
    """Yields its URL, with credentials, and its log."""
    if shutil.which(program) is None:
        pytest.skip(f"{program} is not installed")
    port, log = free_port(), folder / f"{program}.log"
    if program == "tinyproxy":
        config = folder / "tinyproxy.conf"
        config.write_text(f"Listen 127.0.0.1\nPort {port}\nBasicAuth ada {PASSWORD}\nLogLevel Connect\n")
        scheme, arguments = "http", ["-d", "-c", str(config)]
    else:
        scheme, arguments = "socks5", ["-i", "127.0.0.1", "-p", str(port), "-u", "ada", "-P", PASSWORD]
    with log.open("wb") as output:
        process = await asyncio.create_subprocess_exec(program, *arguments, stdout=output, stderr=subprocess.STDOUT)
    try:
        async with asyncio.timeout(30):
            while True:
                with suppress(ConnectionRefusedError):
                    (await asyncio.open_connection("127.0.0.1", port))[1].close()
                    break
                await asyncio.sleep(0.01)
        yield f"{scheme}://ada:{PASSWORD}@127.0.0.1:{port}", log
    finally:
        process.kill()
        await process.wait()
