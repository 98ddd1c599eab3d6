"""Collecting the outcome of a call that waited: by long poll, by event, or by repeating the request."""

import asyncio
from datetime import timedelta

import pytest
from sqlalchemy import update
from sqlmodel import select

from app.auth import idempotency
from app.auth.models import IdempotencyRecord
from app.calls.models import Call
from app.core.ids import now
from tests.providers import Call as ToolCall
from tests.providers import Say
from tests.support.client import next_of
from tests.support.stalling import Stall
from tests.support.waiting import until

NOTE = {"key": "a", "text": "hello"}
WRITE = {"tool": "notes__write_note", "arguments": NOTE}
KEY = {"Idempotency-Key": "thread-1/call-1"}


@pytest.mark.parametrize("kind", ["call", "run"])
async def test_until_finished_waits_through_an_approval(service, user, notes, model, kind):
    model.respond = lambda request: Say("Done.") if request.tool_results else ToolCall("notes__write_note", NOTE)
    work = await (user.run() if kind == "run" else user.post("/v1/calls", WRITE))
    path, watched = f"/v1/{kind}s/{work['id']}", service.services.watcher._listeners
    assert (await user.get(path, wait=0.01, until="finished"))["status"] == "awaiting_approval"

    poll = asyncio.create_task(user.get(path, wait=60, until="finished"))

    async def is_waiting():
        return any(work["id"] in each.by_key or work["id"] in dict(each.joining) for each in watched.values())

    await until(is_waiting)
    await user.approve(work["waiting_on"][0]["approval_id"])

    assert (await poll)["status"] == {"call": "succeeded", "run": "completed"}[kind]


@pytest.mark.parametrize(("verb", "status"), [("approve", "succeeded"), ("deny", "denied")])
async def test_only_a_call_that_waited_has_an_event(user, notes, verb, status):
    async with user.stream("/v1/events") as events:
        await user.call("notes.read_note", {"key": "a"})
        call = await user.call("notes.write_note", NOTE, metadata={"thread": "7"})
        await user.post(f"/v1/approvals/{call['approval_id']}/{verb}", {})

        event = await next_of(events, "call.finished")

    assert (event["data"]["call_id"], event["data"]["status"]) == (call["id"], status)
    assert event["metadata"] == {"thread": "7"}


async def test_an_unknown_write_has_an_event_and_another_for_its_late_reply(user, vendor):
    vendor.add_tool("slow", stall := Stall())
    await user.connect(vendor.url)
    await user.allow("notes.slow")
    async with user.stream("/v1/events") as events:
        sending = asyncio.create_task(user.call("notes.slow"))
        await stall.arrived.wait()
        [call] = await user.list("/v1/calls")
        await user.post(f"/v1/calls/{call['id']}/cancel")
        stall.release.set()

        assert [(await next_of(events, "call.finished"))["data"]["status"] for _ in range(2)] == [
            "unknown",
            "succeeded",
        ]
    await sending


async def test_a_key_gives_the_same_call_in_another_process_until_a_month_after_its_end(deployment, vendor):
    first, second = await deployment.start(worker=False), await deployment.start()
    user, resumed, db = first.admin.as_user("ada"), second.admin.as_user("ada"), first.services.db
    await user.connect(vendor.url)
    call = await user.post("/v1/calls", WRITE, headers=KEY)
    await user.post("/v1/sessions", {}, headers=KEY)

    async def repeat_when(days, table, column):
        await db.write(lambda tx: tx.exec(update(table).values({column: now() - timedelta(days=days)})), lock="test")
        await idempotency.clear_expired(db)
        return await resumed.post("/v1/calls", WRITE, headers=KEY)

    assert await repeat_when(200, IdempotencyRecord, "created_at") == call
    assert [record.object_id for record in await db.all(select(IdempotencyRecord))] == [call["id"]]
    await user.approve(call["approval_id"])
    ended = await resumed.post("/v1/calls?wait=60&until=finished", WRITE, headers=KEY)
    assert (ended["id"], ended["status"]) == (call["id"], "succeeded")
    assert (await repeat_when(29, Call, "finished_at"))["id"] == call["id"]
    assert len(vendor.calls) == 1
    assert (await repeat_when(31, Call, "finished_at"))["id"] != call["id"]
