"""One user's large replies take only a share of the process's memory."""

import asyncio
import socket
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import pytest

from app.core.errors import RateLimited
from app.core.reply_memory import ReplyMemory, Reservation
from app.core.settings import Settings
from tests.support.large import MB, store_calls

# More than the system's socket buffers take.
LARGE = {"text": "x" * 12 * MB}


@asynccontextmanager
async def stalled_reader(service, user, path):
    """Asks for `path`, and reads no further than the status line."""
    loop, url = asyncio.get_running_loop(), urlsplit(service.url)
    with socket.socket() as link:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        link.setblocking(False)
        await loop.sock_connect(link, (url.hostname, url.port))
        headers = "".join(f"{name}: {value}\r\n" for name, value in user.headers.items())
        await loop.sock_sendall(link, f"GET {path} HTTP/1.1\r\nHost: {url.netloc}\r\n{headers}\r\n".encode())
        assert await loop.sock_recv(link, 12) == b"HTTP/1.1 200"
        yield


async def test_a_reader_that_stalls_holds_up_only_its_own_users_large_replies(deployment):
    service = await deployment.start(max_reply_memory_bytes=48 * MB, client_timeout_seconds=600)
    user, other = service.admin.as_user(), service.admin.as_user()
    [small] = await store_calls(service, user, 1)
    for each in (user, other):
        await store_calls(service, each, 1, result=LARGE)
    await user.post("/v1/agents", {"name": "wordy", "instructions": "x" * MB})
    async with stalled_reader(service, user, "/v1/calls"):
        second = asyncio.create_task(user.list("/v1/calls"))
        assert (await other.list("/v1/calls"))[0]["result"] == LARGE
        assert (await user.get(f"/v1/calls/{small}"))["id"] == small
        refusal = await user.get("/v1/agents/wordy", expect=429)
        assert refusal["code"] == "too_many_large_replies"
        assert "DEPUTIZE_MAX_REPLY_MEMORY_BYTES" in refusal["detail"]
        assert (await user.patch("/v1/agents/wordy", {"description": "New."}))["version"] == 2
        assert not second.done()
    assert (await second)[0]["result"] == LARGE


async def test_a_reader_that_stalls_loses_its_share_after_a_time(deployment):
    service = await deployment.start(max_reply_memory_bytes=48 * MB, client_timeout_seconds=2)
    user = service.admin.as_user()
    await store_calls(service, user, 1, result=LARGE)
    async with stalled_reader(service, user, "/v1/calls"):
        assert (await user.list("/v1/calls"))[0]["result"] == LARGE


async def test_memory_is_granted_in_order_and_a_wait_that_ends_keeps_nothing():
    memory = ReplyMemory(Settings(max_reply_memory_bytes=40 * MB, client_timeout_seconds=600))
    held = [Reservation(memory, user) for user in "abcde"]
    assert all(each.try_reserve(7 * MB) for each in held)
    assert not Reservation(memory, "a").try_reserve(4 * MB)

    waiting = asyncio.create_task((large := Reservation(memory, "f")).reserve(500 * MB))
    await asyncio.sleep(0)
    assert not Reservation(memory, "g").try_reserve(MB)  # There is room, but the larger one would wait for ever.
    held.pop().release()
    await waiting

    memory.timeout = 0
    with pytest.raises(RateLimited):
        await Reservation(memory, "g").reserve(10 * MB)
    for each in (*held, large):
        each.release()
    assert [Reservation(memory, user).try_reserve(10 * MB) for user in "afghi"] == [True] * 4 + [False]
