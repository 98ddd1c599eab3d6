"""The limits on sockets, and stopping, against the server that `deputize serve` runs."""

import asyncio
import json
import logging
import re
import resource
import signal
import sys
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
from websockets.asyncio.client import connect

from app.api.server import serving
from app.core.settings import Settings
from app.main import open_api_process
from tests.gateway.helpers import Mcp
from tests.support.client import ADMIN_KEY, Client, http_client
from tests.support.deployment import COMMAND, Running
from tests.support.http import bind_loopback, url_of
from tests.support.raw_http import head, raw_connection
from tests.support.waiting import until

pytestmark = pytest.mark.one_database

MIB = 1024 * 1024
LARGE_FILES = "[workspace]\nmax_file_bytes = 10_000_000"  # More than the system's socket buffers take.


@asynccontextmanager
async def running(deployment, **settings):
    with bind_loopback() as listener:
        listener.listen()
        loaded, url = Settings.load(deployment.variables(**settings)), url_of(listener)
        async with (
            open_api_process(loaded, worker=False) as process,
            serving(process.api, listener, loaded),
            http_client(base_url=url) as http,
        ):
            yield Running(url, Client(http, {"Authorization": f"Bearer {ADMIN_KEY}"}), services=process.services)
            process.services.begin_stopping()


async def large_file(user):
    path = f"/v1/sessions/{(await user.post('/v1/sessions'))['id']}/files/large.bin"
    assert (await user.send("PUT", path, content=bytes(8 * MIB))).status_code == 200
    return path


async def test_a_client_that_keeps_us_waiting_is_timed_out_and_one_that_waits_for_us_is_not(deployment):
    async with running(deployment, client_timeout_seconds=1, config=LARGE_FILES) as service, AsyncExitStack() as stack:
        user = service.admin.as_user()

        def begin(data=b""):
            return stack.enter_async_context(raw_connection(service.url, data))

        async def dribble(connection):
            while True:
                await connection.send(b"x")
                await asyncio.sleep(0.05)

        unread = await begin(head("GET", await large_file(user), user.headers))
        await unread.read_head()
        idle, blank = [await begin(head("GET", "/healthz")) for _ in range(2)]
        stream = await begin(head("GET", "/v1/events", user.headers))
        refused = await begin(head("POST", "/v1/runs", length=1000))
        assert [(await each.reply()).status for each in (idle, blank, stream, refused)] == [200, 200, 200, 401]
        await blank.send(b"\r\n")
        slow = [await begin(b"GET / HTTP/1.1\r\nx: "), await begin(head("POST", "/v1/runs", user.headers, 1000))]
        dribbling = asyncio.gather(*map(dribble, [*slow, refused]), return_exceptions=True)

        for connection in [await begin(), await begin(b"GET /hea"), blank, *slow]:
            reply = await connection.reply()
            assert (reply.status, reply.code) == (408, "request_timeout")
        assert await refused.read_to_end() == b""
        await dribbling
        await until(lambda: service.services.open_requests.total.sockets == 1)
        assert len(await unread.read_to_end()) < 8 * MIB

        assert service.services.open_requests.total.sockets == 1  # The stream.
        await idle.send(head("GET", "/healthz"))
        assert (await idle.reply()).status == 200


async def test_requests_that_are_too_large_or_not_http_are_refused_in_words(deployment):
    async with running(deployment, max_header_bytes=2000) as service:
        user = service.admin.as_user()
        chunked = head("POST", "/v1/sessions", user.headers | {"transfer-encoding": "chunked"})
        for request, status in [
            (head("GET", "/healthz?" + "a" * 2000), 431),
            (head("GET", "/healthz", {"cookie": "a" * 2000}), 431),
            (b"GET /healthz HTTP/1.1\r\nendless: " + b"a" * 2000, 431),
            (head("GET", "/healthz", dict.fromkeys(range(200), "")), 431),
            (chunked + b"0\r\n" + b"trailer: a\r\n" * 200, 431),
            (b"\x16\x03\x01 TLS", 400),
            (head("POST", "/v1/sessions", user.headers, 5002) + b"{" + b" " * 5000 + b"}", 201),
        ]:
            async with raw_connection(service.url, request) as connection:
                reply = await connection.reply()
            assert reply.status == status, request[:50]
            assert (b"DEPUTIZE_MAX_HEADER_BYTES" in reply.body) == (status == 431)


async def test_only_a_few_pipelined_requests_are_queued(deployment):
    async with running(deployment) as service, raw_connection(service.url, head("GET", "/healthz") * 100) as connection:
        assert (await connection.read_to_end()).count(b"200 OK") == 17


async def test_unfinished_websocket_messages_take_only_a_share_of_memory(deployment):
    async with running(deployment, max_bytes_in_flight=MIB) as service:
        user, url = service.admin.as_user(), service.url.replace("http", "ws") + "/mcp"
        requests, mcp = service.services.open_requests, Mcp(user)
        async with (
            connect(url, additional_headers=user.headers, proxy=None) as first,
            connect(url, additional_headers=user.headers, proxy=None) as second,
        ):
            for _ in range(3):
                await first.send(json.dumps(mcp.message("tools/list", {"padding": "x" * (2 * MIB)})))
                assert "result" in json.loads(await first.recv())
                await until(lambda: not requests.total.bytes)

            for socket in (first, second):
                socket.protocol.send_text(b"x" * 600_000, fin=False)
                socket.send_data()
                await until(lambda: requests.total.bytes >= 600_000)
            await second.wait_closed()
            assert second.close_code == 1013
            first.transport.abort()
        await until(lambda: not requests.by_caller)
        assert requests.total.bytes == 0


@pytest.mark.skipif(sys.platform != "linux", reason="It reads another process's limits.")
async def test_near_the_file_limit_users_are_refused_clearly_and_silent_sockets_make_room(deployment, vendor):
    limited = deployment.folder / "limited"
    limited.write_text(f'#!/bin/sh\nulimit -Sn 100; ulimit -Hn 256; exec {COMMAND} "$@"\n')
    limited.chmod(0o700)
    service = await deployment.spawn(command=limited)
    greedy, other, third = (service.admin.as_user() for _ in range(3))
    assert resource.prlimit(service.process.pid, resource.RLIMIT_NOFILE) == (256, 256)

    async with AsyncExitStack() as stack:

        def begin(data=b""):
            return stack.enter_async_context(raw_connection(service.url, data))

        async def hold_requests(user, count):
            request = head("POST", "/v1/runs", user.headers | {"expect": "100-continue"}, 2)
            return [await (await begin(request)).reply() for _ in range(count)]

        kept = await begin(head("GET", "/v1/me", other.headers))
        await kept.reply()
        silent = [await begin() for _ in range(300)]
        assert (await silent[0].reply()).code == "too_many_connections"

        replies = await hold_requests(greedy, 100)
        assert [reply.status for reply in replies] == [100] * 96 + [503] * 4
        await kept.send(head("GET", "/v1/me", other.headers))
        assert (await kept.reply()).status == 200
        await other.connect(vendor.url)
        assert (await other.call("notes.read_note", {"key": "a"}))["status"] in ("succeeded", "failed")
        assert vendor.calls

        *admitted, refusal = await hold_requests(third, 33)
        assert {reply.status for reply in admitted} == {100}
        assert (refusal.status, refusal.headers["retry-after"]) == (503, "1")
        assert b"ulimit -Hn" in refusal.body
        assert (await (await begin(head("GET", "/healthz"))).reply()).status == 200


async def test_a_request_that_outlasts_the_grace_period_gets_no_reply_and_no_traceback(caplog):
    arrived = asyncio.Event()

    async def never_answer(scope, receive, send):
        arrived.set()
        await asyncio.Future()

    with bind_loopback() as listener:
        listener.listen()
        async with raw_connection(url_of(listener), head("GET", "/")) as connection:
            async with serving(never_answer, listener, Settings.load({}), grace_seconds=0):
                await arrived.wait()
            assert await connection.read_to_end() == b""

    assert [record for record in caplog.records if record.levelno >= logging.WARNING] == []


async def test_stopping_with_stalled_clients_is_quiet(deployment, vendor):
    service = await deployment.spawn(config=LARGE_FILES)
    user = service.admin.as_user()
    path = await large_file(user)
    await user.connect(vendor.url)
    for key in "abc":
        assert (await user.call("notes.write_note", {"key": key, "text": "x" * (3 * MIB)}))["waiting_on"]

    async with AsyncExitStack() as stack:
        for request in [
            b"",
            b"GET /hea",
            *[head("GET", path, user.headers)] * 3,
            head("GET", "/v1/events", user.headers),
            *[head("GET", "/v1/events?after=0", user.headers)] * 3,
            head("POST", "/v1/runs", user.headers | {"expect": "100-continue"}, 1000),
            head("POST", "/mcp", user.headers | {"expect": "100-continue"}, 1000),
            head("POST", "/oauth/token", {"expect": "100-continue"}, 1000),
        ]:
            connection = await stack.enter_async_context(raw_connection(service.url, request))
            if request.endswith(b"\r\n\r\n"):
                await connection.read_head()

        assert await service.kill(signal.SIGTERM) == 0

    # Requests that were still open at the end of the grace period would be logged too.
    assert [line for line in service.log.read_text().splitlines() if re.search("warning|error|Traceback", line)] == []
