import asyncio
import itertools
import secrets
from datetime import timedelta

import pytest
from starlette.responses import Response

from app.accounts import erasure
from tests.accounts.helpers import accept, tables_holding
from tests.providers import Call, Say
from tests.support.http import serving
from tests.support.stalling import Stall
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth, connect_with_consent

OPAQUE_ID_STAYS_IN = {"ledger_chains", "ledger_entries", "ledger_names", "usage_records", "usage_rollups", "erasures"}


@pytest.fixture
def mark():
    return f"mark{secrets.token_hex(6)}"


@pytest.fixture
async def oauth_vendor():
    async with Vendor(auth=OAuth()) as vendor:
        yield vendor


async def write_mark_everywhere(admin, user, vendor, model, mark):
    """Puts the mark wherever a user can put text."""
    await connect_with_consent(user, vendor, mark)
    await user.post("/v1/keys", {"name": mark}, headers={"Idempotency-Key": mark})
    await user.post("/v1/agents", {"name": mark, "instructions": mark})
    await user.post("/v1/schedules", {"agent": mark, "input": mark, "cron": "0 0 1 1 *"})
    await user.post("/v1/skills", {"content": f"---\nname: {mark}\ndescription: {mark}\n---\n{mark}"})
    await user.allow(f"{mark}.read_note")
    await user.call(f"{mark}.read_note", {"key": mark}, metadata={"about": mark})
    await admin.post("/v1/quotas", {"user": user.name, "metric": "tool_calls", "period": "day", "limit": 100})
    model.script(Call(f"{mark}__write_note", {"key": mark, "text": mark}))
    waiting = await user.run(mark, agent=mark, metadata={"about": mark})
    assert waiting["status"] == "awaiting_approval"
    await user.post(f"/v1/runs/{waiting['id']}/steer", {"input": mark})
    assert (await user.send("PUT", f"/v1/sessions/{waiting['session_id']}/files/{mark}", content=mark)).is_success


async def test_erasure_leaves_amounts_and_a_ledger_that_verifies_and_nothing_else(
    service, admin, stranger, oauth_vendor, model, mark, new_browser
):
    team = f"team-{secrets.token_hex(4)}"
    user, browser = admin.as_user(f"user-{mark}", team), await new_browser()
    async with serving(Response()) as url:
        hook = await admin.post("/v1/webhooks", {"url": url, "team": team})
        await write_mark_everywhere(admin, user, oauth_vendor, model, mark)
        await admin.patch(f"/v1/webhooks/{hook['id']}", {"disabled": True})
    invite = {"email": f"{mark}@example.com", "user": user.name}
    await accept(browser, await admin.post("/v1/invitations", invite))
    await admin.post("/v1/invitations", invite)
    kept = await connect_with_consent(stranger, oauth_vendor)
    id, spent = (await user.get("/v1/me"))["id"], (await admin.get("/v1/usage", team=team))["total"]
    assert len(await tables_holding(service.services, mark)) >= 20

    await admin.delete(f"/v1/users/{user.name}", expect=204)

    assert await tables_holding(service.services, mark) == set()
    assert await tables_holding(service.services, id) <= OPAQUE_ID_STAYS_IN
    assert [grant.revoked for grant in oauth_vendor.auth.grants] == [True, False]
    assert (await stranger.get(f"/v1/connections/{kept['id']}"))["status"] == "connected"
    assert (await admin.get("/v1/usage", team=team))["total"] == spent
    assert (spent["tool_calls"], spent["model_requests"]) == (1, 1)
    assert (await admin.post("/v1/ledger/verify", {"team": team}))["intact"]
    await browser.get("/v1/me", expect=401)
    await admin.delete(f"/v1/users/{id}", expect=404)
    assert (await user.get("/v1/me"))["id"] != id
    await admin.delete(f"/v1/webhooks/{hook['id']}")


async def test_work_in_flight_is_ended_and_leaves_nothing_when_it_returns(service, admin, vendor, model, mark):
    user = admin.as_user(f"user-{mark}")
    stalls = [Stall(), Stall()]
    for number, stall in enumerate(stalls):
        vendor.add_tool(f"slow{number}", stall)
    await user.connect(vendor.url, mark)
    await user.allow(f"{mark}.*")
    model.script(Call(f"{mark}__slow0"), Say(mark, hold=(hold := asyncio.Event())))
    await user.start(mark)
    await stalls[0].arrived.wait()
    await user.start(mark)
    direct = asyncio.create_task(user.send("POST", "/v1/calls", json={"tool": f"{mark}.slow1"}))
    await asyncio.gather(model.received(2), stalls[1].arrived.wait())

    await admin.delete(f"/v1/users/{user.name}", expect=204)

    for event in (hold, *(stall.release for stall in stalls)):
        event.set()
    assert (await direct).status_code == 404
    await service.services.tasks.wait_for_shielded()
    assert await tables_holding(service.services, mark) == set()


async def test_a_request_that_was_let_in_before_the_erasure_is_swept_up_after(
    deployment, oauth_vendor, mark, monkeypatch
):
    service = await deployment.start(worker=False)
    admin = service.admin
    user, stall = admin.as_user(f"user-{mark}"), Stall()
    id = (await user.get("/v1/me"))["id"]
    oauth_vendor.auth.before_token = lambda form: _then_nothing(stall)
    oauth_vendor.auth.clients["machine"] = {"secret": "a-secret"}
    auth = {"type": "client_credentials", "client_id": "machine", "client_secret": "a-secret"}
    late = asyncio.create_task(user.connect(oauth_vendor.url, mark, auth=auth))
    await stall.arrived.wait()
    await admin.delete(f"/v1/users/{user.name}", expect=204)
    stall.release.set()
    await late
    assert "connections" in await tables_holding(service.services, mark)

    later = erasure.now() + erasure.RESWEEP_PERIOD + timedelta(seconds=1)
    monkeypatch.setattr(erasure, "now", lambda: later)
    await erasure.resume(service.services)

    assert await tables_holding(service.services, mark) == set()
    assert "erasures" not in await tables_holding(service.services, id)


async def _then_nothing(stall):
    await stall(None, None)


async def test_another_process_finishes_an_erasure_that_was_cut_short(
    deployment, oauth_vendor, model, mark, monkeypatch
):
    name = f"user-{mark}"
    async with deployment.running() as working:
        await write_mark_everywhere(working.admin, working.admin.as_user(name), oauth_vendor, model, mark)
    async with deployment.running(worker=False) as first:
        delete, batches = erasure._delete_rows, itertools.count()
        with monkeypatch.context() as patch:
            patch.setattr(erasure, "_delete_rows", lambda *given: delete(*given) if next(batches) < 5 else 1 / 0)
            await first.admin.delete(f"/v1/users/{name}", expect=500)
        await first.admin.as_user(name).get("/v1/me", expect=403)
        await first.admin.patch(f"/v1/users/{name}", {"disabled": False}, expect=409)
    second = await deployment.start(worker=False)
    assert len(await tables_holding(second.services, mark)) > 5

    await erasure.resume(second.services)

    assert await tables_holding(second.services, mark) == set()
    assert (await second.admin.post("/v1/ledger/verify"))["intact"]


async def test_an_erased_approvers_name_leaves_other_peoples_approvals(service, admin, vendor, mark):
    team = f"team-{secrets.token_hex(4)}"
    owner, approver = admin.as_user(team=team), admin.as_user(f'Zoë "{mark}"', team)
    await admin.post("/v1/users", {"user": approver.name, "team": team, "role": "approver"})
    approver.headers["Deputize-User"] = approver.name.encode()
    rule = {"level": "team", "team": team, "server": "*", "tool": "*", "effect": "ask", "approver": "team"}
    await admin.post("/v1/policies", rule)
    await owner.connect(vendor.url)
    async with serving(Response()) as url:
        hook = await admin.post("/v1/webhooks", {"url": url, "team": team})
        approval_id = (await owner.call("notes.read_note", {"key": "a"}))["approval_id"]
        await approver.post(f"/v1/approvals/{approval_id}/deny")
        await admin.patch(f"/v1/webhooks/{hook['id']}", {"disabled": True})
    id = (await approver.get("/v1/me"))["id"]
    assert {"approvals", "events", "webhook_deliveries"} <= await tables_holding(service.services, mark)

    await admin.delete(f"/v1/users/{id}", expect=204)

    assert await tables_holding(service.services, mark) == set()
    assert (await owner.get(f"/v1/approvals/{approval_id}"))["decided_by"] == id
    await admin.delete(f"/v1/webhooks/{hook['id']}")
