"""Readers that do not read, and the limits on a user's streams."""

import asyncio
import socket
import tracemalloc
from contextlib import AsyncExitStack, contextmanager

import pytest

from app.runs import live_text, streams
from app.work import events
from tests.providers import Call, Say
from tests.support.client import next_of
from tests.support.waiting import until

pytestmark = pytest.mark.one_database

MB = 1_000_000


@contextmanager
def never_reading(user, path):
    headers = "".join(f"{name}: {value}\r\n" for name, value in user.headers.items())
    with socket.socket() as reader:
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        reader.connect(("127.0.0.1", user.http.base_url.port))
        reader.sendall(f"GET {path} HTTP/1.1\r\nHost: test\r\n{headers}\r\n".encode())
        yield reader


async def read_to_the_end(reader):
    reader.setblocking(False)
    tail = b""
    while not tail.endswith(b"\r\n0\r\n\r\n") and (data := await asyncio.get_running_loop().sock_recv(reader, MB)):
        tail = (tail + data)[-16:]


async def ask_approvals(user, count, size):
    return [await user.call("notes.write_note", {"key": "a", "text": "x" * size}) for _ in range(count)]


class StalledReader:
    """Stops at its first event, as a full socket would."""

    def __init__(self):
        self.items, self.resume = [], asyncio.Event()

    async def send(self, item):
        self.items.append(item)
        await self.resume.wait()

    async def caught_up(self):
        pass

    keep_alive = caught_up


async def test_a_reader_that_stalls_costs_a_bounded_inbox_and_misses_no_stored_event(service, user, notes, model):
    services, reader = service.services, StalledReader()
    reads = [Call("notes__read_note", {"key": key}) for key in "abc"]
    model.script(Call("notes__write_note", {"key": "a", "text": "b"}), *reads, Say("A long answer. " * 20))
    principal, run = await services.authenticator.authenticate((await user.post("/v1/keys"))["key"]), await user.run()
    delta = {"index": 0, "live": "{}", "type": "text.delta", "run_id": run["id"], "attempt_id": "other"}

    with services.streams.open(principal.actor.id) as stream:
        follower = streams.Follower(services, principal, stream, [streams.Position("run", run["id"], 0)], reader)
        following = asyncio.create_task(follower.follow())
        await until(lambda: reader.items)
        await user.approve(run["waiting_on"][0]["approval_id"])
        stored = await user.events(run)
        for _ in range(2_100):  # These push every announcement of a stored event out of the inbox.
            services.bus.publish(live_text.topic(run["id"]), delta, local=True)
        assert len(stream.inbox._messages) == 2_000
        for _ in range(10):
            services.bus.publish(live_text.topic(run["id"]), delta | {"size": MB}, local=True)
        assert len(stream.inbox._messages) == 2
        reader.resume.set()
        await following

    assert [item.event["id"] for item in reader.items if item.step] == [e["id"] for e in stored if e["step"]]


async def test_a_page_of_events_ends_by_bytes(service, user, notes):
    await ask_approvals(user, 2, 10)
    await ask_approvals(user, 3, MB)
    [row] = await service.admin.list("/v1/users", user=user.name)
    db, step, pages = service.services.db, 0, []
    while page := await events.next_page(db, "user", row["id"], step):
        found = await events.after(db, "user", row["id"], step, page)
        assert 0 < page.size - sum(len(envelope["data"]) for _, envelope in found) < 5000
        pages.append([number for number, _ in found])
        step = page.last_step
    assert pages == [[1, 2, 3], [4], [5]]


async def test_stalled_readers_share_one_budget_and_give_way_to_one_that_reads(deployment, vendor):
    service = await deployment.start(worker=False, max_stream_bytes=4 * MB, client_timeout_seconds=3)
    user = service.admin.as_user()
    await user.connect(vendor.url)
    calls = await ask_approvals(user, 8, MB)

    tracemalloc.start()
    try:
        async with AsyncExitStack() as stack:
            stalled = [stack.enter_context(never_reading(user, "/v1/events?after=0")) for _ in range(24)]
            async with user.stream("/v1/events", after=0) as found:
                seen = [(await next_of(found, "approval.requested"))["data"]["call_id"] for _ in calls]
            _, peak = tracemalloc.get_traced_memory()
            async with asyncio.timeout(30):  # One that was dropped finds the end of its stream.
                ends = [asyncio.create_task(read_to_the_end(reader)) for reader in stalled]
                await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            for reading in ends:
                reading.cancel()
            await asyncio.wait(ends)
    finally:
        tracemalloc.stop()

    assert seen == [call["id"] for call in calls]
    assert peak < 30 * MB  # With no budget, one page each would be 48 MB.


async def test_a_reader_that_has_caught_up_keeps_no_event(service, user, notes):
    async with AsyncExitStack() as stack:
        readers = [await stack.enter_async_context(user.stream("/v1/events")) for _ in range(10)]
        tracemalloc.start()
        try:
            await ask_approvals(user, 1, MB)
            for reader in readers:
                await next_of(reader, "approval.requested")
            held = tracemalloc.take_snapshot().filter_traces(
                [
                    tracemalloc.Filter(True, f"*/{name}/*")
                    for name in ("app/api/routes", "app/core", "sqlalchemy", "asyncpg")
                ]
            )
        finally:
            tracemalloc.stop()
    assert sum(trace.size for trace in held.traces) < 5 * MB


async def test_streams_are_limited_for_each_user_and_each_admin_key(deployment, model):
    service = await deployment.start(worker=False, max_streams=2)
    user, other = service.admin.as_user(), service.admin.as_user()
    path = f"/v1/runs/{(await user.start())['id']}/events"
    chat = {"threadId": "t", "runId": "r", "messages": [{"id": "m", "role": "user", "content": "Hi."}]}

    for caller in (user, service.admin):
        async with caller.stream(path), caller.stream(path), other.stream("/v1/events"):
            refusal = await caller.send("GET", path)
            assert (refusal.status_code, refusal.json()["code"]) == (429, "too_many_streams")
            assert "DEPUTIZE_MAX_STREAMS" in refusal.json()["detail"]
            assert refusal.headers["retry-after"]
            if caller is user:
                await user.post("/v1/agui", chat, expect=429)
        await until(lambda: service.services.streams.count == 0)

    assert len(await user.list("/v1/runs")) == 1
    for _ in range(3):  # A request that fails keeps no place.
        await user.get("/v1/runs/run_missing/events", expect=404)
