"""Idle streams and long polls make no queries, and still notice what the bus did not tell them."""

import asyncio
import gc
import weakref
from contextlib import AsyncExitStack

import pytest

from app.core.db import scans
from app.core.db.database import Database
from app.core.errors import Unavailable
from app.core.watcher import STREAM_ROUNDS
from app.runs.streams import Follower
from tests.gateway.helpers import MODERN, OLDER, Mcp, OAuthClient
from tests.gateway.test_subscriptions import TOOLS, listening
from tests.gateway.test_websocket import open_socket
from tests.providers import Call, Say
from tests.support.client import next_of
from tests.support.waiting import until

WRITE = {"key": "a", "text": "b"}


async def run_checks(service):
    for _ in range(STREAM_ROUNDS):
        await service.services.watcher.run_round()


@pytest.fixture
async def apart(deployment):
    """Two processes that share no Redis, so that neither hears the other."""
    return [await deployment.start(worker=worker, redis_url="") for worker in (True, False)]


async def test_idle_streams_and_long_polls_share_their_queries(deployment, model, monkeypatch):
    service = await deployment.start(worker=False, gateway_keep_alive_seconds=0.05)
    readers, read = [], Database.read

    async def recording(db, query):
        readers.append(asyncio.current_task().get_coro().__qualname__)
        return await read(db, query)

    async with AsyncExitStack() as stack:
        for user in [service.admin.as_user() for _ in range(4)]:
            key, run = (await user.post("/v1/keys"))["key"], await user.start()
            stack.callback(asyncio.create_task(user.settled(run)).cancel)
            await stack.enter_async_context(user.with_key(key).stream("/v1/events"))
            await stack.enter_async_context(user.stream(f"/v1/runs/{run['id']}/events"))
            await stack.enter_async_context(open_socket(service, key))
            for version in (OLDER, MODERN):
                last = await stack.enter_async_context(listening(await Mcp(user, version).begin()))
        await last.block()
        monkeypatch.setattr(Database, "read", recording)
        await run_checks(service)
        for _ in range(70):  # Longer than any of them once went without a query.
            assert await last.block() == {"": "keep-alive"}
        monkeypatch.undo()

    assert set(readers) - {"Scheduler._repeat"} == {"Watcher._check"}


async def test_a_stream_whose_reader_has_left_is_freed_without_the_garbage_collector(deployment, monkeypatch):
    user = (await deployment.start(worker=False, gateway_keep_alive_seconds=0.5)).admin.as_user()
    followers, follow = weakref.WeakSet(), Follower.follow

    async def recording(follower):
        followers.update((follower, follower._stream, scans.requester.get()))
        await follow(follower)

    monkeypatch.setattr(Follower, "follow", recording)
    gc.disable()
    try:
        async with user.http.stream("GET", "/v1/events", headers=user.headers) as response:
            lines = response.aiter_lines()
            while "keep-alive" not in await anext(lines):
                pass
            assert len(followers) == 3
            await lines.aclose()
        await until(lambda: not followers)
    finally:
        gc.enable()


async def test_events_and_outcomes_arrive_from_a_process_that_shares_no_bus(apart, vendor, model):
    here = apart[0].admin.as_user()
    there = apart[1].admin.as_user(here.name)
    await here.connect(vendor.url)
    model.script(Call("notes__write_note", WRITE), Say("Saved.", hold=(hold := asyncio.Event())))
    run = await here.run()
    async with there.stream("/v1/events") as all_events, there.stream(f"/v1/runs/{run['id']}/events") as run_events:
        await next_of(run_events, "run.waiting")
        await here.approve(run["waiting_on"][0]["approval_id"])
        waiting = asyncio.create_task(there.settled(run))
        await next_of(all_events, "tool.result")
        hold.set()
        async with asyncio.timeout(30):
            assert (await waiting)["output"] == "Saved."
            assert [event["type"] async for event in run_events][-1] == "run.finished"


async def test_a_listening_client_hears_of_a_connection_that_another_process_made(apart, vendor):
    here = apart[0].admin.as_user()
    async with listening(Mcp(apart[1].admin.as_user(here.name))) as events:
        await here.connect(vendor.url)
        await run_checks(apart[1])
        await events.until(TOOLS)


async def test_only_the_streams_that_lost_their_rights_end(apart):
    (here, there), count = apart, lambda: apart[1].services.streams.count
    revoked, disabled, moved, demoted, promoted, granted = users = [here.admin.as_user() for _ in range(6)]
    keys = [await user.post("/v1/keys") for user in users]
    token = (await OAuthClient(here).sign_in(granted))["access_token"]
    [grant] = await granted.list("/v1/gateway/clients")
    # A token is for one public URL, so its stream is on the process that issued it.
    async with AsyncExitStack() as stack, listening(Mcp(here.admin.with_key(token))) as notifications:
        found = [await stack.enter_async_context(there.admin.with_key(k["key"]).stream("/v1/events")) for k in keys]
        await asyncio.gather(*map(run_checks, apart))
        assert (count(), here.services.streams.count) == (6, 2)

        await revoked.delete(f"/v1/keys/{keys[0]['id']}")
        await here.admin.patch(f"/v1/users/{disabled.name}", {"disabled": True})
        await here.admin.patch(f"/v1/users/{moved.name}", {"team": "elsewhere"})
        await here.admin.patch(f"/v1/users/{demoted.name}", {"role": "auditor"})
        await here.admin.patch(f"/v1/users/{promoted.name}", {"role": "approver"})
        await granted.delete(f"/v1/gateway/clients/{grant['id']}")
        await asyncio.gather(*map(run_checks, apart))

        assert [[event async for event in events] for events in found[:4]] == [[]] * 4
        assert "result" in await notifications.until(None)
        await until(lambda: count() == 2)


async def test_a_stream_ends_when_its_token_expires(user):
    token = await user.post("/v1/tokens", {"expires_in": 5})
    async with asyncio.timeout(30), user.with_key(token["token"]).stream("/v1/events") as events:
        assert [event async for event in events] == []


async def test_streams_end_when_their_credentials_cannot_be_checked(deployment, monkeypatch):
    service = await deployment.start(worker=False)
    user = service.admin.as_user()

    async def fail(db, query):
        raise Unavailable("database_unavailable", "It is down.")

    async with open_socket(service, (await user.post("/v1/keys"))["key"]) as socket:
        monkeypatch.setattr(Database, "read", fail)
        with pytest.raises(Unavailable):
            await run_checks(service)
        await socket.wait_closed()
        monkeypatch.undo()
    assert socket.close_code == 1013
