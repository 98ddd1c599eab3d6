"""Revoking a key or a gateway client withdraws the work that it left unfinished."""

import asyncio
from datetime import timedelta

import pytest
from sqlalchemy import update

from app.auth import credentials, keys
from app.auth.models import Credential
from app.core.ids import now
from tests.gateway.helpers import WRITE, Mcp, OAuthClient, browser_of, decide, pending_approval
from tests.providers import Call, Say
from tests.runs import helpers as runs
from tests.support.client import ADMIN_KEY
from tests.support.stalling import Stall
from tests.support.waiting import until
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth, connect_with_consent

TOOL = "notes.write_note"


@pytest.fixture
async def key(user):
    return await user.post("/v1/keys", {"name": "script"})


@pytest.fixture
async def backend(admin):
    return await admin.post("/v1/keys", {"name": "backend", "act_as_only": True})


async def status_of(user, work):
    return (await user.get(f"/v1/{work['id'].partition('_')[0]}s/{work['id']}"))["status"]


async def test_a_keys_waiting_calls_are_withdrawn_and_no_others(user, notes, key):
    its, other = await user.with_key(key["key"]).call(TOOL, WRITE), await user.call(TOOL, WRITE)

    await user.delete(f"/v1/keys/{key['id']}")

    assert (await status_of(user, its), await status_of(user, other)) == ("cancelled", "awaiting_approval")
    assert "revoked" in (await user.get(f"/v1/calls/{its['id']}"))["error"]["detail"]
    await user.post(f"/v1/approvals/{its['approval_id']}/approve", {}, expect=409)
    assert notes.calls == []


@pytest.mark.parametrize("how", ["by_user", "by_client", "code_reused"])
async def test_a_gateway_clients_waiting_calls_end_with_its_grant(service, user, notes, how):
    client = OAuthClient(service)
    await client.register()
    code = (await decide(user, client.authorize_url()))["code"]
    tokens = await client.exchange(code)
    await Mcp(user.with_key(tokens["access_token"]), elicitation={"url": {}}).call("notes__write_note", WRITE)
    approval, [grant] = await pending_approval(user), await user.list("/v1/gateway/clients")

    if how == "by_user":
        await user.delete(f"/v1/gateway/clients/{grant['id']}")
    elif how == "by_client":
        await client.http.post("/oauth/revoke", data={"client_id": client.id, "token": tokens["access_token"]})
    else:
        await client.exchange(code)

    assert (await user.get(f"/v1/approvals/{approval['id']}"))["status"] == "cancelled"


@pytest.mark.parametrize(("generation", "status"), [("modern", "cancelled"), ("legacy", "unknown")])
async def test_a_call_that_waits_for_input_is_withdrawn(user, key, generation, status):
    may_reply = asyncio.Event()

    async def book(arguments, ctx):
        answer = await ctx.elicit("Which seat?")
        await may_reply.wait()  # A late reply would replace `unknown`.
        return str(answer)

    async with Vendor(generation=generation) as vendor:
        vendor.add_tool("book", book)
        await user.connect(vendor.url)
        await user.allow("notes.book")
        call = await user.with_key(key["key"]).call("notes.book")
        assert call["status"] == "awaiting_input"
        await user.delete(f"/v1/keys/{key['id']}")
        assert await status_of(user, call) == status
        may_reply.set()


async def test_a_call_that_waits_for_authorization_is_withdrawn(user, key):
    async with Vendor(auth=OAuth()) as vendor:
        await connect_with_consent(user, vendor)
        await user.allow("notes.*")
        await user.call(TOOL, WRITE)
        vendor.auth.revoke_grants()
        call = await user.with_key(key["key"]).call(TOOL, WRITE)
        assert call["status"] == "awaiting_authorization"
        await user.delete(f"/v1/keys/{key['id']}")
        assert await status_of(user, call) == "cancelled"


async def test_an_approved_call_that_no_worker_has_taken_is_withdrawn(deployment, vendor):
    user = (await deployment.start(worker=False)).admin.as_user()
    await user.connect(vendor.url)
    key = await user.post("/v1/keys", {})
    call = await user.with_key(key["key"]).call(TOOL, WRITE)
    await user.approve(call["approval_id"])

    await user.delete(f"/v1/keys/{key['id']}")

    approval = await user.get(f"/v1/approvals/{call['approval_id']}")
    assert (await status_of(user, call), approval["outcome"]) == ("cancelled", "cancelled")


async def test_a_call_is_not_sent_even_if_the_service_stopped_just_after_the_revocation(service, user, notes, key):
    call = await user.with_key(key["key"]).call(TOOL, WRITE)
    await keys.revoke_key(service.services.db, await service.services.authenticator.authenticate(ADMIN_KEY), key["id"])

    await user.send("POST", f"/v1/approvals/{call['approval_id']}/approve", json={})

    assert ((await user.settled(call))["status"], notes.calls) == ("cancelled", [])


async def test_a_write_that_was_sent_keeps_its_outcome(user, vendor, key):
    vendor.add_tool("write", stall := Stall())
    await user.connect(vendor.url)
    call = await user.with_key(key["key"]).call("notes.write")
    await user.approve(call["approval_id"])
    await stall.arrived.wait()

    await user.delete(f"/v1/keys/{key['id']}")

    assert await status_of(user, call) == "running"
    stall.release.set()
    assert (await user.settled(call))["status"] == "succeeded"


async def test_a_wait_and_a_hold_end_when_their_token_expires(user, notes):
    holder = user.with_key((await user.post("/v1/tokens", {"expires_in": 3}))["token"])
    body = {"tool": TOOL, "arguments": WRITE}

    async with asyncio.timeout(40):
        call, held = await asyncio.gather(
            holder.post("/v1/calls?wait=60&until=finished", body),
            Mcp(holder, path="/mcp?hold=60").call("notes__write_note", WRITE),
        )

    assert call["status"] == held["_meta"]["deputize/call"]["status"] == "awaiting_approval"


async def test_a_wait_and_a_hold_give_no_result_to_a_key_that_was_revoked_meanwhile(user, vendor, key):
    vendor.add_tool("write", stall := Stall())
    await user.connect(vendor.url)
    holder = user.with_key(key["key"])
    waiting = [
        asyncio.create_task(holder.post("/v1/calls?wait=60&until=finished", {"tool": "notes.write"}, expect=401)),
        asyncio.create_task(Mcp(holder, path="/mcp?hold=60").error("tools/call", name="notes__write")),
    ]

    async def both_pending():
        return len(found := await user.list("/v1/approvals", status="pending")) == 2 and found

    for approval in await until(both_pending):
        await user.approve(approval["id"])
    await until(lambda: len(vendor.calls) == 2)

    await user.delete(f"/v1/keys/{key['id']}")
    stall.release.set()

    problem, error = await asyncio.gather(*waiting)
    assert problem["code"] == error["data"]["code"] == "invalid_credential"


async def test_a_tokens_expiry_withdraws_nothing_but_revoking_its_key_still_does(service, admin, user, notes, backend):
    token = await admin.with_key(backend["key"]).as_user(user.name).post("/v1/tokens", {})
    approved, left = [await user.with_key(token["token"]).call(TOOL, WRITE) for _ in range(2)]
    expire = update(Credential).where(Credential.maker_id == backend["id"]).values(expires_at=now() - timedelta(1))
    await service.services.db.write(lambda tx: tx.exec(expire), lock="test")
    await credentials.clear_expired(service.services.db)

    await user.approve(approved["approval_id"])
    assert (await user.settled(approved))["status"] == "succeeded"
    await admin.delete(f"/v1/keys/{backend['id']}")
    assert await status_of(user, left) == "cancelled"


async def test_signing_out_withdraws_the_calls_of_the_sessions_tokens_and_not_its_own(service, user, notes):
    async with browser_of(user) as browser:
        browser.headers["origin"] = service.url
        own = (await browser.post(f"{service.url}/v1/calls", json={"tool": TOOL, "arguments": WRITE})).json()
        token = (await browser.post(f"{service.url}/v1/tokens", json={})).json()["token"]
        tokens = await user.with_key(token).call(TOOL, WRITE)
        assert (await browser.post(f"{service.url}/v1/logout")).status_code == 204

    assert (await status_of(user, own), await status_of(user, tokens)) == ("awaiting_approval", "cancelled")


async def test_a_service_keys_runs_are_cancelled_for_all_its_users(admin, user, stranger, notes, model, backend):
    await stranger.connect(notes.url)
    model.script(runs.WRITE, Call("delegate", {"task": "Write."}), runs.WRITE)
    host = admin.with_key(backend["key"])
    first = await host.as_user(user.name).run()
    second = await host.as_user(stranger.name).run(spawn_agents=True)
    assert (await pending_approval(stranger))["client"]["id"] == backend["id"]

    await admin.delete(f"/v1/keys/{backend['id']}")

    assert (await status_of(user, first), await status_of(stranger, second)) == ("cancelled", "cancelled")
    assert [await each.list("/v1/approvals", status="pending") for each in (user, stranger)] == [[], []]


async def test_a_key_that_is_only_replaced_can_leave_its_work(user, notes, model, key):
    model.script(runs.WRITE, Say("Saved."))
    run = await user.with_key(key["key"]).run()

    await user.delete(f"/v1/keys/{key['id']}?keep_work=true")

    await user.with_key(key["key"]).get("/v1/runs", expect=401)
    assert (await runs.approve_first(user, run))["output"] == "Saved."


async def test_changing_the_admin_key_setting_keeps_its_work_until_the_old_key_is_deleted(deployment, vendor):
    async with deployment.running() as before:
        user = before.admin.as_user("ada")
        await user.connect(vendor.url)
        approved, left = [await user.call(TOOL, WRITE) for _ in range(2)]
        [old] = await before.admin.list("/v1/keys")

    after = await deployment.start(admin_key=(new := "another-admin-key-for-the-test-suite"))

    admin = after.admin.with_key(new)
    user = admin.as_user("ada")
    await after.admin.get("/v1/calls", expect=401)
    await user.approve(approved["approval_id"])
    assert (await user.settled(approved))["status"] == "succeeded"
    await admin.delete(f"/v1/keys/{old['id']}")
    assert await status_of(user, left) == "cancelled"
