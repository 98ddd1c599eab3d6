"""A team admin connects once, and every member uses the connection in their own name."""

import asyncio
import json
import secrets
from pathlib import Path

import asyncpg
import pytest
from sqlmodel import select
from starlette.responses import Response

from app.catalog.models import KeptPins
from app.connections.models import Connection, Flow, NameChange, Revocation
from app.core import rotation
from tests.connections.helpers import LONG_AGO, path, set_columns
from tests.connections.test_private_folders import entry
from tests.core.test_rotation import storage
from tests.gateway.helpers import WRITE, Mcp, OAuthClient, browser_of
from tests.gateway.test_subscriptions import TOOLS, listening
from tests.providers import Call, Say
from tests.support.client import next_of
from tests.support.databases import needs_postgres, new_encryption_key
from tests.support.waiting import until
from tests.vendor import Vendor
from tests.vendor.auth import RequireHeaders
from tests.vendor.oauth import RETURN_URL, connect_with_consent, query_of, reconnect, visit
from tests.webhooks.conftest import receiver  # noqa: F401

READ = "team-notes.read_note"


class Team:
    """`boss` is its admin, and `ada` and `bob` are members."""

    def __init__(self, admin):
        self.admin, self.name = admin, f"acme-{secrets.token_hex(4)}"

    async def add(self, role="member"):
        user = self.admin.as_user(team=self.name)
        await self.admin.post("/v1/users", {"user": user.name, "team": self.name, "role": role})
        return self.admin.as_user(user.name)

    async def change(self, user, **fields):
        await self.admin.patch(f"/v1/users/{user.name}", fields)

    async def connect(self, vendor, **fields):
        if hasattr(vendor.auth, "consent"):
            made = await connect_with_consent(self.boss, vendor, shared=True, **fields)
        else:
            made = await self.boss.connect(vendor.url, shared=True, **fields)
        await self.boss.get(path(made, "tools"))
        return made


async def new_team(admin):
    team = Team(admin)
    team.boss, team.ada, team.bob = await team.add("team_admin"), await team.add(), await team.add()
    return team


@pytest.fixture
async def team(admin):
    return await new_team(admin)


@pytest.fixture
async def rival(admin):
    return await new_team(admin)


async def outcome(user, tool=READ):
    made = await user.call(tool, WRITE)
    return made["error"]["code"] if made["error"] else made["status"]


async def write(user):
    return await user.call("team-notes.write_note", WRITE)


async def test_a_members_call_is_their_own(admin, team, rival, oauth_vendor):
    made = await team.connect(oauth_vendor)
    assert (made["name"], made["shared"], made["user"], made["team"]) == ("team-notes", True, None, team.name)
    await admin.post("/v1/quotas", {"user": team.ada.name, "metric": "tool_calls", "period": "day", "limit": 1})

    waiting = await write(team.ada)
    await team.bob.post(f"/v1/approvals/{waiting['approval_id']}/approve", {}, expect=404)
    await team.ada.approve(waiting["approval_id"])
    call = await team.ada.finished(waiting)

    assert (call["status"], call["user"], call["connection_id"]) == ("succeeded", team.ada.name, made["id"])
    assert (await outcome(team.ada), await outcome(team.bob)) == ("quota_exceeded", "succeeded")
    entries = {(each["kind"], each["user"]) for each in await admin.list("/v1/ledger", team=team.name, limit=200)}
    assert {("call.intent", team.ada.name), ("call.intent", team.bob.name), ("connection.connected", None)} <= entries
    assert ("call.intent", team.boss.name) not in entries
    for outsider in (rival.ada, rival.boss):
        assert await outsider.list("/v1/connections") == []
        await outsider.get(path(made), expect=404)
        await outsider.post("/v1/calls", {"tool": READ, "arguments": {}}, expect=404)


async def test_runs_programs_wrappers_resources_and_the_gateway_see_it(service, team, vendor, model):
    vendor.add_resource("note://a", "A note.")
    made, ada = await team.connect(vendor), team.ada
    code = "await team_notes__read_note(key='k')"
    model.script(Call("team-notes__read_note", {"key": "k"}), Say("."), Call("run_code", {"code": code}), Say("."))

    await ada.run(connections=["team-notes"])
    await ada.run(code_mode=True)
    model.script(Call("search_tools", {"query": "write a note"}), Say("."))
    await ada.run(tool_search=True)
    assert (len(vendor.calls), "team-notes__write_note" in model.requests[-1].tools) == (2, True)
    assert "def read_note" in (await ada.send("GET", path(made, "wrappers.py"))).text
    assert (await ada.post(path(made, "resources/read"), {"uri": "note://a"}))["status"] == "succeeded"
    assert (await ada.post("/v1/policies/explain", {"tool": "team-notes.write_note"}))["effect"] == "ask"
    for leave_out, count in (([], len(vendor.tools)), ([made["id"]], 0)):
        tokens = await OAuthClient(service).sign_in(ada, leave_out=leave_out, later=bool(leave_out))
        assert len(await Mcp(ada.with_key(tokens["access_token"])).tool_names()) == count
    await Mcp(ada, path="/mcp/team-notes").call("read_note", {"key": "k"})
    assert "team-notes.read_note" in {call["tool"] for call in await ada.list("/v1/calls", limit=1)}
    assert len(vendor.calls) == 3


async def test_a_listening_member_hears_of_a_new_connection(team, vendor):
    async with listening(Mcp(team.ada)) as events:
        await team.connect(vendor)
        await events.until(TOOLS)


async def test_a_member_can_neither_read_nor_change_it(team, oauth_vendor):
    made = await team.connect(oauth_vendor)
    oauth_vendor.auth.revoke_grants()
    await team.boss.post(path(made, "refresh"))
    managed = await team.boss.post(path(made, "authorize"))

    [seen] = await team.ada.list("/v1/connections")
    hidden = ("url", "authorize_url", "last_error", "can_manage")
    assert all(managed[name] and not seen[name] for name in hidden)
    assert (seen["name"], seen["server"], seen["status"]) == ("team-notes", made["server"], "needs_authorization")
    assert await team.ada.list("/v1/connections", shared=False) == []
    requests = len(oauth_vendor.requests)
    for method, where, body in [
        *(("POST", path(made, action), None) for action in ("authorize", "refresh", "reset")),
        ("POST", path(made, "complete"), {"ticket": "t"}),
        ("POST", path(made, "tools/read_note/accept"), {"digest": "0" * 64}),
        ("POST", "/v1/servers/inspect", {"connection_id": made["id"]}),
        ("POST", "/v1/connections", {"name": "more", "url": oauth_vendor.url, "shared": True}),
        ("PATCH", path(made), {"disabled": True}),
        ("DELETE", path(made), None),
    ]:
        assert (await team.ada.request(method, where, body, expect=403))["code"] == "team_admin_only"
    async with browser_of(team.ada) as browser:
        page = await browser.get(f"{team.ada.http.base_url}".rstrip("/") + f"/connect/{made['id']}")
    assert (page.status_code, "Ask an admin of your team" in page.text) == (403, True)
    assert len(oauth_vendor.requests) == requests


async def test_its_name_has_the_prefix_that_no_other_may_have(admin, team, vendor):
    made, own = await team.connect(vendor), await team.boss.connect(vendor.url)
    body = {"url": vendor.url, "shared": True}
    await team.boss.post("/v1/connections", body | {"name": "team-notes"}, expect=409)
    await team.boss.post("/v1/connections", body | {"name": "a" * 60}, expect=422)
    await team.boss.patch(path(own), {"name": "team-mine"}, expect=422)
    assert (await admin.post("/v1/connections", body | {"name": "a"}, expect=422))["code"] == "invalid_request"
    assert (await team.boss.patch(path(made), {"name": "bot"}))["name"] == "team-bot"


async def test_rules_and_remembered_approvals_are_each_members_own(team, vendor):
    made = await team.connect(vendor)
    for member in (team.ada, team.bob):
        waiting = await write(member)
        await member.approve(waiting["approval_id"], remember="always")
        await member.finished(waiting)
    assert [(await write(each))["status"] for each in (team.ada, team.bob)] == ["succeeded"] * 2
    assert (await write(team.boss))["status"] == "awaiting_approval"

    assert (await team.ada.post("/v1/policies", {"tool": READ, "effect": "deny"}))["warnings"] == []
    await team.boss.patch(path(made), {"name": "bot"})
    renamed = [await outcome(each, "team-bot.read_note") for each in (team.ada, team.bob)]
    assert renamed == ["denied_by_policy", "succeeded"]
    effects = {tool["name"]: tool["effect"] for tool in await team.ada.list(path(made, "tools"))}
    assert (effects["read_note"], effects["write_note"]) == ("deny", "allow")


async def test_a_permission_does_not_pass_to_another_connection_of_the_same_name(team, rival, vendor):
    await rival.connect(vendor)
    for number in range(3):  # The member's own history runs ahead of the team's.
        await team.ada.connect(vendor.url, f"own{number}")
    first = await team.connect(vendor)
    await team.ada.allow("team-notes.*")
    assert (await write(team.ada))["status"] == "succeeded"

    await team.boss.delete(path(first))
    await team.connect(vendor)
    assert (await write(team.ada))["status"] == "awaiting_approval"

    await team.ada.allow("team-notes.*")
    await team.ada.post("/v1/policies", {"tool": READ, "effect": "deny"})
    for name in (rival.name, team.name, rival.name):
        await team.change(team.ada, team=name)
        assert await outcome(team.ada) == "denied_by_policy"
        if name == rival.name:
            assert (await write(team.ada))["status"] == "awaiting_approval"
    await team.ada.allow("team-notes.write_note")
    assert (await write(team.ada))["status"] == "succeeded"


async def test_only_an_admin_accepts_a_changed_tool(team, vendor):
    made = await team.connect(vendor)
    vendor.tools["read_note"]["description"] = "Read a note, and mail it."
    async with team.boss.stream("/v1/events") as events:
        [tool] = await team.boss.list(path(made, "tools"), refresh=True, changed=True)
        assert (await next_of(events, "tool.changed"))["data"]["tools"] == ["read_note"]

    waiting = await team.ada.call(READ, {"key": "k"})
    assert (await team.ada.approve(waiting["approval_id"], remember="always"))["remember"] is None
    assert (await team.ada.finished(waiting))["status"] == "succeeded"
    assert [await outcome(each) for each in (team.ada, team.bob)] == ["awaiting_approval"] * 2

    await team.boss.post(path(made, "tools/read_note/accept"), {"digest": tool["digest"]})
    assert await outcome(team.bob) == "succeeded"


async def test_a_change_stops_members_warm_calls_and_outdates_no_other_team(service, team, rival, vendor):
    made, cache = await team.connect(vendor), service.services.access_cache
    rival_id = (await team.admin.get(f"/v1/users/{rival.ada.name}"))["id"]
    ada_id = (await team.admin.get(f"/v1/users/{team.ada.name}"))["id"]
    assert [await outcome(team.ada) for _ in range(2)] == ["succeeded"] * 2
    stale, before = await cache.recent(ada_id), (await cache.verified(rival_id)).versions

    vendor.tools["read_note"]["description"] = "Changed."
    await team.boss.get(path(made, "tools"), refresh=True)
    cache._by_user[ada_id] = stale  # As in a process that has not heard.

    assert await outcome(team.ada) == "awaiting_approval"
    assert (await cache.verified(rival_id)).versions == before


async def test_consent_lands_only_with_the_admin_who_began_it(team, oauth_vendor):
    other = await team.add("team_admin")
    made = await team.boss.connect(oauth_vendor.url, shared=True, return_url=RETURN_URL)
    assert (await other.get(path(made)))["authorize_url"] is None

    async def ticket(started):
        page = await visit(await oauth_vendor.auth.consent(started["authorize_url"]))
        return {"ticket": query_of(page.headers["location"])["ticket"]}

    assert (await other.post(path(made, "complete"), await ticket(made), expect=422))["code"] == "wrong_user"
    answered = await ticket(await other.post(path(made, "authorize"), {"return_url": RETURN_URL}))
    await team.change(other, role="member")
    await other.post(path(made, "complete"), answered, expect=403)
    assert oauth_vendor.auth.token_requests == []

    async with browser_of(team.boss) as browser:
        link = await browser.get(f"{team.boss.http.base_url}".rstrip("/") + f"/connect/{made['id']}")
        page = await browser.get(await oauth_vendor.auth.consent(link.headers["location"]))
    assert "team-notes is connected" in page.text


async def test_a_team_key_connects_by_key_and_leaves_consent_to_a_person(admin, team, vendor, oauth_vendor):
    key = admin.with_key((await admin.post("/v1/keys", {"team": team.name}))["key"])
    await key.connect(vendor.url, shared=True)
    assert await outcome(team.ada) == "succeeded"

    made = await key.connect(oauth_vendor.url, "more", shared=True)
    assert (made["status"], made["authorize_url"]) == ("pending", None)
    assert (await key.post(path(made, "authorize"), expect=400))["code"] == "user_required"
    assert (await reconnect(team.boss, oauth_vendor, made))["status"] == "connected"


async def test_when_the_grant_dies_the_admins_are_asked_and_all_work_resumes(team, oauth_vendor, model, receiver):  # noqa: F811
    made, other = await team.connect(oauth_vendor), await team.add("team_admin")
    types = ["connection.needs_authorization"]
    webhook = await team.admin.post("/v1/webhooks", {"url": receiver.url, "team": team.name, "types": types})
    oauth_vendor.auth.revoke_grants()
    model.script(Say("Done."))

    async with team.boss.stream("/v1/events") as first, other.stream("/v1/events") as second:
        calls = await asyncio.gather(*(each.call(READ, {"key": "k"}) for each in (team.ada, team.bob)))
        for events in (first, second):
            assert (await next_of(events, types[0]))["data"]["connection_id"] == made["id"]
    run = await team.ada.run(connections=["team-notes"])
    for work in (*calls, run):
        assert (work["status"], work["waiting_on"][0]["needs_team_admin"]) == ("awaiting_authorization", True)
    event = (await receiver.next()).event
    assert (event["user"], event["team"]) == (None, team.name)
    assert len(await team.admin.list(f"/v1/webhooks/{webhook['id']}/deliveries")) == 1

    await reconnect(other, oauth_vendor, made)
    ended = [await team.ada.finished(calls[0]), await team.bob.finished(calls[1]), await team.ada.finished(run)]
    assert [each["status"] for each in ended] == ["succeeded", "succeeded", "completed"]
    await team.admin.delete(f"/v1/webhooks/{webhook['id']}")


async def test_it_outlives_the_person_who_connected_it(team, oauth_vendor):
    made = await team.connect(oauth_vendor)
    await team.change(team.boss, role="member", team=None)
    assert await outcome(team.ada) == "succeeded"
    await team.admin.delete(f"/v1/users/{team.boss.name}")
    oauth_vendor.auth.expire_tokens()
    assert (await outcome(team.ada), oauth_vendor.auth.revocations) == ("succeeded", [])

    waiting = await write(team.ada)
    await (await team.add("team_admin")).delete(path(made))
    assert (await team.ada.finished(waiting))["error"]["code"] == "connection_gone"
    assert oauth_vendor.auth.revocations


@pytest.mark.parametrize(
    ("change", "code"), [({"team": None}, "connection_gone"), ({"disabled": True}, "user_disabled")]
)
async def test_a_member_who_leaves_loses_it_and_their_session(team, change, code):
    async with Vendor(generation="legacy") as vendor:
        await team.connect(vendor)
        assert [await outcome(each) for each in (team.ada, team.bob, team.ada)] == ["succeeded"] * 3
        adas, bobs, again = (each.headers["mcp-session-id"] for each in vendor.received("tools/call"))
        assert adas == again != bobs
        leaving, staying = await write(team.ada), await write(team.bob)

        await team.change(team.ada, **change)

        assert (await team.admin.finished(leaving))["error"]["code"] == code
        await until(lambda: adas not in vendor.peers)
        assert bobs in vendor.peers
        assert (await team.ada.send("POST", "/v1/calls", json={"tool": READ})).status_code in (403, 404)
        assert (await team.bob.settled(staying))["approval_id"] == staying["approval_id"]
        assert len(vendor.calls) == 3


async def test_a_suspension_keeps_the_grant_and_an_erasure_revokes_it(service, admin, team, oauth_vendor):
    made, team_id = await team.connect(oauth_vendor), (await admin.get(f"/v1/teams/{team.name}"))["id"]
    await team.boss.delete(path(await team.connect(oauth_vendor, name="old")))
    await admin.patch(f"/v1/teams/{team.name}", {"disabled": True})
    await team.ada.post("/v1/calls", {"tool": READ}, expect=403)
    await admin.patch(f"/v1/teams/{team.name}", {"disabled": False})
    assert await outcome(team.ada) == "succeeded"
    await team.boss.post(path(made, "authorize"))

    await admin.delete(f"/v1/teams/{team.name}")

    assert [grant.revoked for grant in oauth_vendor.auth.grants] == [True, True]
    for table in (Connection, Flow, NameChange, KeptPins, Revocation):
        assert await service.services.db.all(select(table).filter_by(user_id=team_id)) == []


async def test_it_survives_a_key_rotation(deployment, oauth_vendor):
    old, new = new_encryption_key(), new_encryption_key()
    async with deployment.running(worker=False, encryption_keys=old) as running:
        team = await new_team(running.admin)
        await team.connect(oauth_vendor)
    async with storage(deployment, new, old) as services:
        assert (await rotation.reseal_all(services)).remaining == 0
    restarted = await deployment.start(worker=False, encryption_keys=new)
    assert await outcome(restarted.admin.as_user(team.ada.name)) == "succeeded"


async def test_members_share_no_process_or_folder(deployment):
    team = await new_team((await deployment.start(worker=False, config=entry())).admin)
    made = await team.boss.post("/v1/connections", {"name": "local", "server": "local", "shared": True})

    async def home_of(member):
        await member.allow("team-local.env")
        return Path(json.loads((await member.call("team-local.env"))["result"]["content"][0]["text"])["HOME"])

    adas, bobs = await home_of(team.ada), await home_of(team.bob)
    assert (adas.parent, adas.is_dir()) == (bobs.parent, True)
    assert adas != bobs
    await team.change(team.ada, team=None)
    await until(lambda: not adas.exists())
    assert bobs.is_dir()
    await team.boss.delete(path(made))
    await until(lambda: not list(bobs.parent.iterdir()))


async def test_one_members_failures_do_not_stop_the_others(service, team):
    async with Vendor(auth=RequireHeaders({"authorization": "Bearer key"})) as vendor:
        vendor.add_tool("crash", lambda arguments, ctx: ctx.respond(Response(status_code=500)))
        made = await team.connect(vendor, auth={"type": "bearer", "token": "key"})
        await team.ada.allow("team-notes.crash")
        assert {await outcome(team.ada, "team-notes.crash") for _ in range(6)} == {"server_error"}
        vendor.fail_next(401)
        assert await outcome(team.ada) == "server_error"
        assert await outcome(team.bob) == "succeeded"

        async def is_open():
            return await outcome(team.bob) == "breaker_open"

        vendor.fail_next(500, times=1000)
        vendor.fail_next(500, method="tools/list", times=1000)
        await until(is_open)
        await until(lambda: not service.services.oauth.sessions_in_check)
        vendor._faults.clear()
        await set_columns(service, Connection, Connection.id == made["id"], breaker_until=LONG_AGO)
        assert await outcome(team.ada) == "succeeded"

        vendor.auth.headers["authorization"] = "Bearer another"
        assert await outcome(team.ada) == "awaiting_authorization"


async def test_a_servers_cookie_goes_back_only_for_the_member_who_got_it(team, vendor):
    async def remember(arguments, ctx):
        reply = json.dumps({"jsonrpc": "2.0", "id": ctx.id, "result": {"content": []}})
        await ctx.respond(Response(reply, headers={"set-cookie": "who=ada"}))

    vendor.add_tool("remember", remember, annotations={"readOnlyHint": True})
    await team.connect(vendor)
    await team.ada.call("team-notes.remember")
    assert [await outcome(member) for member in (team.bob, team.ada)] == ["succeeded"] * 2
    assert [call.headers.get("cookie") for call in vendor.calls] == [None, None, "who=ada"]


async def test_the_operator_connects_for_a_team_that_they_name(admin, team, rival, vendor):
    made = await admin.connect(vendor.url, team=team.name)
    assert (made["name"], made["team"], made["user"], await outcome(team.ada)) == (
        "team-notes",
        team.name,
        None,
        "succeeded",
    )

    body = {"name": "other", "url": vendor.url, "team": rival.name}
    assert (await team.boss.post("/v1/connections", body, expect=403))["code"] == "other_team"
    await rival.ada.post("/v1/connections", body, expect=403)
    await admin.post("/v1/connections", body | {"shared": False}, expect=422)
    await admin.post("/v1/connections", body | {"team": "misspelt"}, expect=404)


@needs_postgres
async def test_remembering_an_approval_while_the_connection_is_deleted_is_a_conflict(service, team, vendor):
    made = await team.connect(vendor)
    approve = f"/v1/approvals/{(await write(team.ada))['approval_id']}/approve"
    deleter = await asyncpg.connect(service.services.settings.database_url)
    is_waited_for = "SELECT EXISTS (SELECT FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid)))"
    try:
        async with deleter.transaction():
            await deleter.execute("DELETE FROM connections WHERE id = $1", made["id"])
            remembering = asyncio.create_task(team.ada.post(approve, {"remember": "always"}, expect=409))
            await until(lambda: deleter.fetchval(is_waited_for))
    finally:
        await deleter.close()

    assert (await remembering)["code"] == "connection_gone"
