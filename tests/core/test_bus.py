"""The bus between two processes, over a Redis of the test's own."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from app.core.queue.bus import RECONNECTED, Bus, RemoteListeners
from app.core.queue.redis import open_redis
from app.core.queue.wake_ups import for_one_listener
from app.core.settings import Settings
from tests.support.http import free_port
from tests.support.redis_server import needs_redis, redis_server
from tests.support.waiting import until

pytestmark = needs_redis


@pytest.fixture
async def server():
    async with redis_server() as server:
        yield server


@pytest.fixture
async def buses(server):
    async def stop(task):
        while task.cancel():
            await asyncio.wait([task], timeout=0.1)

    async with AsyncExitStack() as stack:
        settings = Settings(redis_url=server.url)
        buses = [Bus(await stack.enter_async_context(open_redis(settings)), "test") for _ in range(2)]
        for bus in buses:
            stack.push_async_callback(stop, asyncio.create_task(bus.run()))
        await until_heard(*buses)
        yield buses


async def until_heard(sender, receiver, topic="ping"):
    async with receiver.inbox(topic) as inbox:
        await until(lambda: sender.publish(topic, {"n": 1}) or inbox.next(0.02))


async def channels(server):
    return set(await server.tell("PUBSUB CHANNELS test:?*"))


async def test_redis_is_told_only_of_topics_that_have_listeners(server, buses):
    sender, receiver = buses
    for _ in range(2):
        async with receiver.inbox("a") as first:
            async with receiver.inbox("a") as second:
                await until(lambda: sender.publish("a", {"n": 1}) or second.next(0.02))
            assert await first.next(0) == {"n": 1}
            assert b"test:a" in await channels(server)

    async def has_none():
        return not await channels(server)

    await until(has_none)


@pytest.mark.parametrize("listens_itself", [False, True])
async def test_a_publisher_learns_whether_another_process_listens(buses, listens_itself):
    sender, receiver = buses
    heard, unheard = RemoteListeners(), RemoteListeners()
    async with AsyncExitStack() as stack:
        remote_inbox = await stack.enter_async_context(receiver.inbox("heard"))
        for topic in ("heard", "unheard") if listens_itself else ():
            await stack.enter_async_context(sender.inbox(topic))
        sender.publish("heard", {"n": 1}, remote=heard)
        sender.publish("unheard", remote=unheard)
        await until(lambda: not unheard.may_exist)

        assert heard.may_exist
        assert sender.may_be_heard("unheard", unheard) == listens_itself
        sender.publish("heard", {"n": 2}, remote=unheard)
        sender.publish("heard", {"n": 3}, remote=heard)
        assert [await remote_inbox.next(5), await remote_inbox.next(5)] == [{"n": 1}, {"n": 3}]


@pytest.mark.parametrize("fault", ["frozen", "restarted", "demoted"])
async def test_listeners_do_not_wait_for_a_failed_redis_and_hear_again_after_it(server, buses, fault):
    sender, receiver = buses
    async with receiver.inbox(RECONNECTED) as reconnected, AsyncExitStack() as stack:
        if fault == "frozen":
            server.freeze()
        elif fault == "restarted":
            await server.stop()
        else:
            await server.tell(f"REPLICAOF 127.0.0.1 {free_port()}")

        async with asyncio.timeout(30):  # Far less than a wait for each.
            inboxes = [await stack.enter_async_context(receiver.inbox(f"topic-{n}")) for n in range(500)]
        await until(lambda: not receiver._requested)
        for _ in range(40):
            sender.publish("large", {"text": "x" * 1_000_000})
        assert sum(len(data) for _, data, _ in sender._outbox) < 17_000_000

        if fault == "frozen":
            server.thaw()
        elif fault == "restarted":
            await server.start()
        else:
            await server.tell("REPLICAOF NO ONE")
        assert await reconnected.next(30) == {}
        await until(lambda: sender.publish("topic-499", {"n": 1}) or inboxes[-1].next(0.02))


async def test_a_wake_up_reaches_one_process_and_stays_local_without_redis(server, buses):
    topic, woken = for_one_listener("jobs"), []
    await until_heard(*reversed(buses))
    for bus in buses:
        bus.subscribe(topic, lambda _, bus=bus: woken.append(bus))

    for count in range(1, 11):
        buses[0].publish(topic)
        await until(lambda count=count: len(woken) >= count)

    await until_heard(*buses)
    assert (len(woken), set(woken)) == (10, set(buses))
    await server.stop()
    await until(lambda: buses[0].publish(topic) or woken[10:])
