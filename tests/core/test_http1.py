"""The outbound client, against a server that writes its replies byte by byte."""

import asyncio
import gzip
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, asynccontextmanager, suppress

import httpx2
import pytest
import uvloop

from app.core.outbound import Outbound
from tests.support.tls import trusted_for
from tests.support.waiting import until

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"transfer-encoding: chunked\r\n\r\n"


@asynccontextmanager
async def client_with_replies(*replies, hang_up=False):
    """A client of a server that gives the replies in turn. `client.writers` has one for each connection."""
    left, writers = list(replies), []

    async def serve(reader, writer):
        writers.append(writer)
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while await reader.readuntil(b"\r\n\r\n"):
                writer.write(reply := left.pop(0))
                if hang_up or not reply:
                    break
        writer.close()

    async with (
        await asyncio.start_server(serve, "127.0.0.1") as server,
        aclosing(Outbound(["127.0.0.1"])) as outbound,
        outbound.client(base_url=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}") as client,
    ):
        client.writers = writers
        yield client
    await until(lambda: all(writer.is_closing() for writer in writers))


@pytest.mark.parametrize(
    "reply",
    [
        OK + b"content-length: 2\r\n\r\nhi",
        CHUNKED + b"1\r\nh\r\n1;note=x\r\ni\r\n0\r\nchecksum: 1\r\n\r\n",
        b"HTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n" + OK + b"content-length: 2\r\n\r\nhi",
        b"HTTP/1.1 200\ncontent-length: 2\n\nhi",
        b"HTTP/1.0 200 OK\r\n\r\nhi",
        OK + b"policy: a;\r\n\tb\r\ncontent-length: 2\r\n\r\nhi",
        OK + b"content-length: 2, 2\r\n\r\nhi",
        b"HTTP/1.1 100 Continue\r\n\r\n" + OK + b"content-length: 2\r\nContent-Length: 2\r\n\r\nhi",
        OK + b"content-length : 2\r\nbad name: 1\r\nnote: \x01\r\n\r\nhi",
        OK + b"content-length: 9\r\ntransfer-encoding: chunked\r\n\r\n2 \r\nhi\r\n0\r\n\r\n",
        OK + b"transfer-encoding: chunked\r\n" * 2 + b"\r\n2\r\nhi\r\n0\r\n\r\n",
        OK + b"a: 1\r\n 2\r\nlong: " + b"a" * 70_000 + b"\r\ncontent-length: 2\r\n\r\nhi",
    ],
    ids=lambda reply: repr(reply[-50:]),
)
async def test_each_way_to_frame_a_reply_is_read(reply):
    async with client_with_replies(reply, hang_up=True) as client:
        response = await client.get("/")
    assert (response.status_code, response.content) == (200, b"hi")
    assert not {"link", "checksum"} & set(response.headers)


@pytest.mark.parametrize(
    "reply",
    [
        b"",
        b"SSH-2.0-OpenSSH\r\n",
        OK + b"content-length: 3\r\n\r\nhi",
        OK + b"content-length: 2\r\ncontent-length: 1\r\n\r\nhi",
        OK + b"content-length: 2, 1\r\n\r\nhi",
        CHUNKED + b"2\r\nhi\r\n",
        b"HTTP/1.1 101 Switching\r\nconnection: upgrade\r\nupgrade: h2c\r\n\r\n",
        OK + b"padding: " + b"a" * 1_000_000 + b"\r\n\r\n",
    ],
    ids=lambda reply: repr(reply[-30:]),
)
async def test_a_broken_or_cut_reply_raises_a_protocol_error(reply):
    async with client_with_replies(reply, hang_up=True) as client:
        with pytest.raises(httpx2.RemoteProtocolError):
            await client.get("/")


@pytest.mark.parametrize(
    ("after", "connections"), [(b"", 1), (OK + b"content-length: 6\r\n\r\nforged", 2), (b"HTTP/1.1 2", 2)]
)
async def test_bytes_after_a_reply_never_answer_the_next_request(after, connections):
    async with client_with_replies(
        OK + b"content-length: 3\r\n\r\none" + after, OK + b"content-length: 3\r\n\r\ntwo"
    ) as client:
        assert [(await client.get("/")).text for _ in range(2)] == ["one", "two"]
        assert len(client.writers) == connections


async def test_only_a_get_is_repeated_when_an_idle_connection_closes_under_it():
    reply = OK + b"content-length: 2\r\n\r\nhi"
    async with client_with_replies(reply, b"", reply, b"", reply) as client:
        assert [(await client.get("/")).text for _ in range(2)] == ["hi", "hi"]
        with pytest.raises(httpx2.RemoteProtocolError):
            await client.post("/")
        assert len(client.writers) == 2


async def test_a_head_request_does_not_wait_for_a_body():
    async with client_with_replies(OK + b"content-length: 5\r\n\r\n") as client:
        assert (await client.head("/")).content == b""


async def test_a_slow_reader_applies_backpressure_and_loses_nothing():
    size = 30_000_000
    reply = OK + b"content-length: %d\r\n\r\n" % size + b"a" * size
    async with client_with_replies(reply) as client, client.stream("GET", "/") as response:
        for _ in range(500):
            await asyncio.sleep(0)
        assert client.writers[0].transport.get_write_buffer_size() > 0
        assert len(await response.aread()) == size


def gzip_reply(body, headers=b"content-encoding: gzip\r\n"):
    return OK + headers + b"content-length: %d\r\n\r\n" % len(body) + body


@pytest.mark.parametrize("headers", [b"content-encoding: gzip, GZIP\r\n", b"content-encoding: gzip\r\n" * 2])
async def test_a_reply_that_is_compressed_twice_is_refused(headers):
    async with client_with_replies(gzip_reply(gzip.compress(gzip.compress(b"hi")), headers)) as client:
        with pytest.raises(httpx2.RemoteProtocolError, match="more than once"):
            await client.get("/")


async def test_decompressing_a_large_reply_lets_other_work_run():
    sizes, loop = [0], asyncio.get_running_loop()
    async with (
        client_with_replies(gzip_reply(gzip.compress(b":\n" * 10_000_000))) as client,
        client.stream("GET", "/") as response,
    ):
        async for chunk in response.aiter_bytes():
            sizes[-1] += len(chunk)
            loop.call_soon(sizes.append, 0)
    assert sum(sizes) == 20_000_000
    assert max(sizes) < 1_000_000


@pytest.mark.parametrize("framed", [True, False])
def test_a_tls_reply_is_whole_when_the_server_hangs_up_before_it_is_read(tmp_path, framed):
    size = 600_000

    def serve(listener, context):
        with context.wrap_socket(listener.accept()[0], server_side=True) as connection:
            connection.recv(65536)
            connection.sendall(OK + (b"content-length: %d\r\n" % size if framed else b"") + b"\r\n" + b"a" * size)

    async def loopback(host, port):
        return ["127.0.0.1"]

    async def fetch(port, served):
        async with (
            aclosing(Outbound(["127.0.0.1"], resolver=loopback)) as outbound,
            outbound.client().stream("GET", f"https://tools.test:{port}/") as response,
        ):
            await asyncio.wrap_future(served)
            for _ in range(500):
                await asyncio.sleep(0)
            return await response.aread()

    with (
        trusted_for("tools.test", tmp_path) as context,
        socket.create_server(("127.0.0.1", 0)) as listener,
        ThreadPoolExecutor(1) as thread,
        asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner,
    ):
        listener.settimeout(30)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, size)
        assert len(runner.run(fetch(listener.getsockname()[1], thread.submit(serve, listener, context)))) == size
