import asyncio
import secrets

import pytest
from starlette.responses import Response

from app.accounts import backup, session_erasure
from app.core.ids import now
from tests.accounts.backups import output_of
from tests.accounts.helpers import tables_holding
from tests.accounts.test_purge import files_holding
from tests.accounts.test_retention import run_retention_after
from tests.providers import Call, Say
from tests.runs.features.test_sub_agents import delegate, script_runs
from tests.support.client import next_of
from tests.support.databases import POSTGRES_URL
from tests.support.http import serving
from tests.support.servers import find_program
from tests.support.stalling import Stall
from tests.support.waiting import until

ID_STAYS_IN = {"usage_records", "events", "webhook_deliveries", "idempotency_records"}
ID_STAYS_IN |= {"ledger_entries", "ledger_actors"}


@pytest.fixture
def mark():
    """FTS5 stores only the part of a word that differs from the word before it, so look for `mark[4:]` in files."""
    return f"mark{secrets.token_hex(8)}"


async def is_anywhere(deployment, text):
    """In a dump of PostgreSQL, where bytes are in hex, or in any of SQLite's files."""
    if not POSTGRES_URL:
        return bool(await files_holding(deployment, text))
    dump = await output_of(deployment, find_program("pg_dump"), deployment.environ["DEPUTIZE_DATABASE_URL"])
    return text in dump or text.encode().hex() in dump


async def test_a_deleted_session_leaves_its_text_nowhere_and_usage_and_the_ledger_stay(deployment, vendor, model, mark):
    service = await deployment.start()
    admin, user, key = service.admin, service.admin.as_user(), {"Idempotency-Key": "once"}
    await user.connect(vendor.url)
    vendor.notes["a"] = f"{mark} is at https://example.com/{mark}"
    write = Call("notes__write_note", {"key": "b", "text": mark})
    script_runs(
        model,
        kept=[Say("Stays.")],
        **{
            mark: [Call("notes__read_note", {"key": "a"}), write, delegate(f"child {mark}")],
            f"child {mark}": [Call("write_file", {"path": mark, "content": mark}), write],
        },
    )
    async with serving(Response()) as url:
        await admin.post("/v1/webhooks", {"url": url})
        kept = await user.run("kept")
        id = (await user.post("/v1/sessions", {"title": mark}, headers=key))["id"]
        request = {"input": mark, "session_id": id, "instructions": mark, "spawn_agents": True, "workspace": True}
        request |= {"reminders": [{"every": 2, "text": mark}], "host_tools": [{"name": "own", "description": mark}]}
        run = await user.settled(await user.post("/v1/runs", request, headers=key))
        await user.approve(
            run["waiting_on"][0]["approval_id"], note=mark, remember="session", arguments={"key": mark, "text": mark}
        )
        await until(lambda: user.list("/v1/runs", parent_run_id=run["id"], status="awaiting_approval"))
        [child] = await user.list("/v1/runs", parent_run_id=run["id"])
        await user.post(f"/v1/runs/{child['id']}/steer", {"input": mark}, headers=key)
        assert [each["id"] for each in await user.list("/v1/sessions", q=mark)] == [id]
        assert await tables_holding(service.services, mark) >= {
            *("sessions", "session_words", "messages", "unread_messages", "runs", "calls", "approvals"),
            *("events", "webhook_deliveries", "flow_texts", "files", "prompt_parts"),
        }
        assert await is_anywhere(deployment, mark[4:])
        spent = (await admin.get("/v1/usage"))["total"]
        await user.delete(f"/v1/sessions/{child['session_id']}", expect=409)
        await admin.as_user().delete(f"/v1/sessions/{id}", expect=404)
        async with user.stream("/v1/events", after=0) as events:
            last_step = (await next_of(events, "approval.decided"))["step"]

        await user.delete(f"/v1/sessions/{id}", expect=204)

    assert not await is_anywhere(deployment, mark[4:])
    for erased in (id, run["id"], child["id"], child["session_id"]):
        assert await tables_holding(service.services, erased) <= ID_STAYS_IN
    assert (await admin.get("/v1/usage"))["total"]["model_requests"] == spent["model_requests"] == 6
    assert (await admin.post("/v1/ledger/verify"))["intact"]
    assert len(await user.list("/v1/ledger", kind="session.erased", session_id=id)) == 1
    assert [each["id"] for each in await user.list("/v1/sessions", q="stays")] == [kept["session_id"]]
    async with user.stream("/v1/events", after=last_step) as events:
        assert (await next_of(events, "session.erased"))["session_id"] == id
    await user.post("/v1/sessions", {"title": mark}, headers=key, expect=410)
    await user.post("/v1/runs", request, headers=key, expect=410)
    await user.post(f"/v1/runs/{child['id']}/steer", {"input": mark}, headers=key, expect=410)
    await user.delete(f"/v1/sessions/{id}", expect=404)


async def test_work_in_flight_is_cancelled_and_stores_nothing_when_it_returns(service, user, vendor, model, mark):
    vendor.add_tool("slow", stall := Stall())
    await user.connect(vendor.url)
    await user.allow("notes.*")
    model.script(Call("notes__slow"), Say(mark, hold=(hold := asyncio.Event())))
    calling = await user.start(mark)
    await stall.arrived.wait()
    answering = await user.start(mark)
    await model.received(2)
    following = asyncio.create_task(user.send("GET", f"/v1/runs/{answering['id']}/events"))
    waiting = asyncio.create_task(user.send("GET", f"/v1/runs/{answering['id']}?wait=60"))

    for run in (calling, answering):
        await user.delete(f"/v1/sessions/{run['session_id']}", expect=204)

    hold.set()
    stall.release.set()
    assert {reply.status_code for reply in await asyncio.gather(following, waiting)} <= {200, 404}
    await service.services.tasks.wait_for_shielded()
    assert await tables_holding(service.services, mark) == set()
    [outcome] = await user.list("/v1/ledger", kind="call.outcome")
    assert outcome["payload"]["facts"]["status"] == "unknown"


async def test_another_process_finishes_it_and_a_backup_meanwhile_has_no_word(deployment, model, mark, monkeypatch):
    service = await deployment.start(purge_at_once_bytes=1, purge_hour=(now().hour + 12) % 24)
    user = service.admin.as_user()
    model.script(Say(mark))
    id = (await user.run(mark))["session_id"]
    assert await user.list("/v1/sessions", q=mark)
    with monkeypatch.context() as patch:
        patch.setattr(session_erasure, "_delete_batch", lambda *_: 1 / 0)
        await user.delete(f"/v1/sessions/{id}", expect=500)
    await user.get(f"/v1/sessions/{id}", expect=404)

    await session_erasure.resume(service.services)

    assert await tables_holding(service.services, mark) == set()
    if not POSTGRES_URL:
        await asyncio.to_thread(backup.write_backup, service.services.settings, copy := deployment.folder / "copy.db")
        assert mark[4:].encode() not in copy.read_bytes()


async def test_retention_erases_idle_sessions_and_the_content_of_direct_calls(
    deployment, vendor, model, mark, monkeypatch
):
    service = await deployment.start(session_retention_days=30)
    user, key = service.admin.as_user(), {"Idempotency-Key": "once"}
    await user.connect(vendor.url)
    model.script(Say(mark), Call("notes__write_note", {"key": "a", "text": "waits"}))
    async with serving(Response()) as url:
        await service.admin.post("/v1/webhooks", {"url": url})
        idle, waiting = await user.run(mark), await user.run()
        request = {"tool": "notes.write_note", "arguments": {"key": mark, "text": mark}}
        call = await user.post("/v1/calls", request, headers=key)
        await user.approve(call["approval_id"], note=mark)
        await user.finished(call)
        other = service.admin.as_user()
        await other.connect(vendor.url)
        await other.post(
            f"/v1/approvals/{(await other.post('/v1/calls', request))['approval_id']}/deny", {"note": mark}
        )

        await run_retention_after(service.services, monkeypatch, 29)
        assert await tables_holding(service.services, mark) >= {"messages", "calls", "approvals", "events"}
        await run_retention_after(service.services, monkeypatch, 31)
    await session_erasure.resume(service.services)

    assert not await is_anywhere(deployment, mark[4:])
    await user.get(f"/v1/runs/{idle['id']}", expect=404)
    assert (await user.get(f"/v1/runs/{waiting['id']}"))["status"] == "awaiting_approval"
    repeated = await user.post("/v1/calls", request, headers=key)
    assert (repeated["id"], repeated["status"], repeated["arguments"]) == (call["id"], "succeeded", {})
    assert repeated["erased_at"]
    async with other.stream("/v1/events", after=0) as events:
        assert (await next_of(events, "call.erased"))["step"] > 1
    assert (await service.admin.post("/v1/ledger/verify"))["intact"]
