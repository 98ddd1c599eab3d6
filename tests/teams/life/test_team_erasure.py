import asyncio
import hashlib
import hmac
import itertools
import secrets

import pytest
from sqlmodel import select
from starlette.responses import Response

from app.accounts import erasure, team_erasure
from app.auth.models import ErasedName
from app.connections.models import NameChange
from app.core import rotation
from tests.accounts.helpers import accept, tables_holding
from tests.accounts.test_erasure import write_mark_everywhere
from tests.accounts.test_purge import files_holding
from tests.accounts.test_session_erasure import is_anywhere
from tests.core.test_rotation import storage
from tests.providers import Say
from tests.runs.helpers import WRITE
from tests.support.client import next_of
from tests.support.databases import POSTGRES_URL, new_encryption_key
from tests.support.http import serving
from tests.support.stalling import Stall
from tests.teams.life.test_suspension import OPERATOR
from tests.vendor.oauth import connect_with_consent

ID_STAYS_IN = {"teams", "erased_names", "erasures", "usage_records", "usage_rollups"}
ID_STAYS_IN |= {"ledger_chains", "ledger_entries", "ledger_names"}


@pytest.fixture(autouse=True)
def no_other_replica(monkeypatch):
    """An erasure waits for other replicas' caches, and these tests have none."""
    monkeypatch.setattr(team_erasure, "CACHE_SECONDS", 0)


async def fill_team(admin, team, vendor, model, mark):
    """Gives the team one of everything. Returns its member and its key."""
    member = admin.as_user(f"user-{mark}", team)
    async with serving(Response()) as url:
        hooks = [await admin.post("/v1/webhooks", {"url": url, **fields}) for fields in ({"team": team}, {})]
        await write_mark_everywhere(admin, member, vendor, model, mark)
        await admin.post(f"/v1/webhooks/{hooks[0]['id']}/test")
        for hook in hooks:
            await admin.patch(f"/v1/webhooks/{hook['id']}", {"disabled": True})
    await admin.post("/v1/policies", {"team": team, "server": "*", "tool": mark, "effect": "deny"})
    await admin.post("/v1/quotas", {"level": "team", "team": team, "metric": "tool_calls", "period": "day", "limit": 1})
    await admin.post("/v1/invitations", {"email": f"{mark}@example.com", "team": team})
    await admin.post("/v1/users", {"user": f"boss-{mark}", "team": team, "role": "team_admin"})
    boss = admin.as_user(f"boss-{mark}")
    await boss.get(f"/v1/connections/{(await connect_with_consent(boss, vendor, mark, shared=True))['id']}/tools")
    await boss.post("/v1/skills", {"content": f"---\nname: {mark}\ndescription: {mark}\n---\n{mark}", "team": team})
    await boss.post("/v1/agents", {"name": mark, "instructions": mark, "skills": [mark], "team": team})
    await boss.request("PUT", f"/v1/teams/{team}/model-keys/openai", {"api_key": f"sk-{mark}"})
    await boss.post("/v1/servers", {"name": mark, "url": f"{vendor.url}/{mark}"})
    return member, admin.with_key((await admin.post("/v1/keys", {"team": team, "name": mark}))["key"])


async def test_only_amounts_and_a_ledger_that_verifies_are_left(deployment, oauth_vendor, model, mark, new_browser):
    service, team = await deployment.start(), f"team-{mark}"
    admin, browser = service.admin, await new_browser(service)
    member, key = await fill_team(admin, team, oauth_vendor, model, mark)
    await accept(browser, await admin.post("/v1/invitations", {"email": f"boss.{mark}@example.com", "team": team}))
    outsider = admin.as_user(team="other")
    kept = await connect_with_consent(outsider, oauth_vendor)
    outsider_id = (await outsider.get("/v1/me"))["id"]
    versions = (await service.services.access_cache.verified(outsider_id)).versions
    id, spent = (await admin.get(f"/v1/teams/{team}"))["id"], await admin.get("/v1/usage", team=team, group_by="model")
    records = [record["id"] for record in await admin.list("/v1/usage/records", team=team)]

    await admin.delete(f"/v1/teams/{team}", expect=204)

    assert await tables_holding(service.services, mark) == set()
    assert await tables_holding(service.services, id) <= ID_STAYS_IN
    assert POSTGRES_URL or await files_holding(deployment, mark) == []
    assert [grant.revoked for grant in oauth_vendor.auth.grants] == [True, True, False]
    assert (await outsider.get(f"/v1/connections/{kept['id']}"))["status"] == "connected"
    assert (await service.services.access_cache.verified(outsider_id)).versions.deployment == versions.deployment
    assert (spent["total"]["tool_calls"], len(records)) == (1, 2)
    for name in (team, id):
        assert await admin.get("/v1/usage", team=name, group_by="model") == spent
        assert [record["id"] for record in await admin.list("/v1/usage/records", team=name)] == records
    assert [group["team"] for group in await admin.list("/v1/usage", group_by="team")] == [id]
    assert (await admin.post("/v1/ledger/verify"))["intact"]
    assert [entry["team"] for entry in await admin.list("/v1/ledger", team=id, kind="team.erased")] == [id]
    assert [each["team"] for each in await admin.list("/v1/teams")] == ["other"]
    assert [each["team"] for each in await admin.list("/v1/webhooks")] == [None]
    for caller in (key, browser):
        await caller.get("/v1/me", expect=401)
    assert (await member.get("/v1/me", expect=410))["team_id"] == id


async def test_the_search_index_keeps_no_word_of_a_member_or_a_former_one(deployment, model):
    admin, word = (await deployment.start()).admin, f"word{secrets.token_hex(8)}"
    member, mover = admin.as_user(team="acme"), admin.as_user(team="acme")
    model.respond = lambda request: Say("Noted.")
    for each in (member, mover):
        await each.run(word)
    await admin.patch(f"/v1/users/{mover.name}", {"team": "elsewhere"})
    await admin.as_user(mover.name).run("Stays.")
    assert len(await admin.list("/v1/sessions", q=word)) == 2
    assert await is_anywhere(deployment, word[4:])  # FTS5 leaves out a start that the word before it has too.

    await admin.delete("/v1/teams/acme", expect=204)

    assert not await is_anywhere(deployment, word[4:])
    assert [len(await admin.list("/v1/sessions", q=query)) for query in (word, "stays")] == [0, 1]


async def test_the_name_is_refused_until_it_is_made_again_and_then_inherits_nothing(admin, team, member, user, vendor):
    await member.connect(vendor.url)
    await member.call("notes.read_note", {"key": "a"})
    await admin.post("/v1/policies", rule := {"team": team, "server": "*", "tool": "*", "effect": "deny"})
    await user.get("/v1/me")
    old = await admin.get(f"/v1/teams/{team}")

    await admin.delete(f"/v1/teams/{team}", expect=204)

    quota = {"metric": "tool_calls", "period": "day", "limit": 1}
    for caller, method, path, body in (
        (member, "GET", "/v1/me", None),
        (admin.as_user(member.name), "GET", "/v1/me", None),
        (admin.as_user(team=team), "GET", "/v1/me", None),
        (admin.as_user(user.name, team), "GET", "/v1/me", None),
        (admin, "GET", f"/v1/teams/{team}", None),
        (admin, "PATCH", f"/v1/teams/{team}", {"disabled": False}),
        (admin, "DELETE", f"/v1/teams/{old['id']}", None),
        (admin, "POST", "/v1/users", {"user": f"new-{team}", "team": team}),
        (admin, "PATCH", f"/v1/users/{user.name}", {"team": team}),
        (admin, "POST", "/v1/keys", {"team": team}),
        (admin, "POST", "/v1/policies", rule),
        (admin, "POST", "/v1/quotas", {"level": "team", "team": team, **quota}),
        (admin, "POST", "/v1/quotas", {"user": member.name, **quota}),
        (admin, "POST", "/v1/invitations", {"email": f"{team}@example.com", "team": team}),
        (admin, "POST", "/v1/webhooks", {"url": vendor.url, "team": team}),
    ):
        assert (await caller.request(method, path, body, expect=410))["code"] == "team_erased"
    assert await admin.list("/v1/users", user=member.name) == []

    assert (await admin.post("/v1/teams", {"team": team}))["id"] != old["id"]

    await admin.as_user(member.name).get("/v1/me", expect=410)
    assert await member.list("/v1/connections") == await admin.list("/v1/policies", team=team) == []
    assert (await admin.as_user(member.name).get("/v1/me"))["team"] == team
    assert [(await admin.get("/v1/usage", team=name))["total"]["tool_calls"] for name in (team, old["id"])] == [0, 1]
    assert {entry["kind"] for entry in await admin.list("/v1/ledger", team=team)} == {"team.created", "user.created"}
    await admin.delete(f"/v1/teams/{team}", expect=204)


async def test_a_former_member_loses_what_they_made_there_and_nothing_else(service, admin, vendor, model, mark):
    team, mover = f"team-{mark}", admin.as_user()
    await mover.connect(vendor.url)
    model.script(Say("Before."), Say(mark), Say(mark), WRITE, Say(mark), Say("After."))
    before, mixed = await mover.run(), await mover.run("Begun before joining.")
    await admin.patch(f"/v1/users/{mover.name}", {"team": team})
    await mover.run(mark, session_id=mixed["session_id"])
    waiting = await mover.run(mark, metadata={"about": mark})
    await mover.send("PUT", f"/v1/sessions/{waiting['session_id']}/files/{mark}", content=mark)
    await mover.post(
        "/v1/calls", {"tool": "notes.read_note", "arguments": {"key": mark}}, headers={"Idempotency-Key": "a"}
    )
    await mover.post("/v1/skills", {"content": "---\nname: mine\ndescription: Mine.\n---\nMine."})
    await admin.patch(f"/v1/users/{mover.name}", {"team": "elsewhere"})
    await mover.run("Go on.", session_id=mixed["session_id"])
    after, spent = await mover.run(), (await admin.get("/v1/usage", user=mover.name))["total"]
    async with mover.stream("/v1/events", after=0) as events:
        while (last := await next_of(events, "run.finished"))["run_id"] != after["id"]:
            pass

    await admin.delete(f"/v1/teams/{team}", expect=204)

    assert await tables_holding(service.services, mark) == set()
    assert {run["id"] for run in await mover.list("/v1/runs")} == {before["id"], after["id"]}
    assert [len(await mover.list(f"/v1/{each}")) for each in ("sessions", "connections", "skills")] == [2, 1, 1]
    assert (await admin.get("/v1/usage", user=mover.name))["total"] == spent
    assert (await mover.post("/v1/ledger/verify"))["intact"]
    async with mover.stream("/v1/events", after=last["step"]) as events:
        assert (await anext(events))["type"] == "history.erased"


async def test_a_former_member_keeps_no_name_or_address_of_its_connections(service, admin, vendor, model, mark):
    team, mover, elsewhere = f"team-{mark}", admin.as_user(), f"other-{secrets.token_hex(4)}"
    await admin.post("/v1/users", {"user": mover.name, "team": team})
    await admin.post("/v1/servers", {"name": mark, "url": vendor.url, "team": team})
    for name in (mark, "bot"):
        await admin.post("/v1/connections", {"name": name, "server": mark, "team": team})
    await mover.post("/v1/agents", {"name": "mine", "allow_tools": ["team-bot.*"]})
    await admin.patch(f"/v1/users/{mover.name}", {"team": elsewhere})
    await admin.connect(vendor.url, "bot", team=elsewhere)

    await admin.delete(f"/v1/teams/{team}", expect=204)

    assert await tables_holding(service.services, mark) == set()
    assert (
        await service.services.db.all(select(NameChange.url).filter_by(user_id=(await mover.get("/v1/me"))["id"]))
        == [None] * 4
    )
    model.script(Say("Done."), Say("Done."))
    await mover.run(agent="mine")
    await mover.run()
    assert ["team-bot__read_note" in request.tools for request in model.requests] == [False, True]


async def test_erased_names_are_kept_under_a_key_that_outlives_a_rotation(deployment):
    old, new = new_encryption_key(), new_encryption_key()
    async with deployment.running(worker=False, encryption_keys=old) as service:
        await service.admin.as_user("ada", "acme").get("/v1/me")
        await service.admin.delete("/v1/teams/acme", expect=204)
        stored = set(await service.services.db.all(select(ErasedName.id)))
    for key in (b"", b"deployment"):
        assert hmac.new(key, b"team\0acme", "sha256").hexdigest() not in stored
    assert hashlib.sha256(b"team\0acme").hexdigest() not in stored

    async with storage(deployment, new, old) as services:
        assert (await rotation.reseal_all(services)).remaining == 0

    admin = (await deployment.start(worker=False, encryption_keys=new)).admin
    for late in (admin.as_user("ada"), admin.as_user("bob", "acme")):
        await late.get("/v1/me", expect=410)


async def test_users_who_arrive_during_the_erasure_are_refused_or_erased(service, admin, mark):
    team = (await admin.post("/v1/teams", {"team": f"team-{mark}"}))["team"]
    arrivals = [admin.as_user(f"{mark}-{number}", team).send("GET", "/v1/me") for number in range(20)]

    replies = await asyncio.gather(*arrivals[:10], admin.send("DELETE", f"/v1/teams/{team}"), *arrivals[10:])

    assert replies.pop(10).status_code == 204
    assert {reply.status_code for reply in replies} <= {200, 410}
    assert await tables_holding(service.services, mark) == set()


async def test_another_process_finishes_an_erasure_that_was_cut_short(
    deployment, oauth_vendor, model, mark, monkeypatch
):
    team = f"team-{mark}"
    async with deployment.running() as working:
        await fill_team(working.admin, team, oauth_vendor, model, mark)
    for module, step, survives in ((erasure, "_delete_rows", 5), (team_erasure, "_delete_own", 2)):
        async with deployment.running(worker=False) as dying:
            with monkeypatch.context() as patch:
                real, count = getattr(module, step), itertools.count()
                patch.setattr(module, step, lambda *given: real(*given) if next(count) < survives else 1 / 0)  # noqa: B023
                await dying.admin.delete(f"/v1/teams/{team}", expect=500)
            assert (await dying.admin.get(f"/v1/teams/{team}"))["erasing"]
            await dying.admin.as_user(f"user-{mark}").get("/v1/me", expect=410)
            assert (await dying.admin.post("/v1/teams", {"team": team}, expect=409))["code"] == "team_erasing"
    second = await deployment.start(worker=False)

    await team_erasure.resume(second.services)

    assert await tables_holding(second.services, mark) == set()
    assert (await second.admin.post("/v1/ledger/verify"))["intact"]


async def test_a_request_that_was_let_in_before_is_swept_up_after(service, admin, oauth_vendor, mark):
    member, stall = admin.as_user(f"user-{mark}", f"team-{mark}"), Stall()

    async def before_token(form):
        await stall(None, None)

    oauth_vendor.auth.before_token = before_token
    oauth_vendor.auth.clients["machine"] = {"secret": "a-secret"}
    auth = {"type": "client_credentials", "client_id": "machine", "client_secret": "a-secret"}
    late = asyncio.create_task(member.connect(oauth_vendor.url, mark, auth=auth))
    await stall.arrived.wait()
    await admin.delete(f"/v1/teams/team-{mark}", expect=204)
    stall.release.set()
    await late

    await team_erasure.resume(service.services)

    assert await tables_holding(service.services, mark) == set()


async def test_a_slow_second_sweeper_leaves_a_new_team_of_the_same_name_alone(service, admin, team, monkeypatch):
    await admin.post("/v1/teams", {"team": team})
    begun = await team_erasure.begin(service.services.db, OPERATOR, team)
    sweep_user, stall = erasure.sweep_user, Stall()

    async def stall_the_first(*given):
        if not stall.arrived.is_set():
            await stall(None, None)
        return await sweep_user(*given)

    monkeypatch.setattr(erasure, "sweep_user", stall_the_first)
    slow = asyncio.create_task(team_erasure._execute(service.services, begun))
    await stall.arrived.wait()
    await admin.delete(f"/v1/teams/{team}", expect=204)
    await admin.post("/v1/teams", {"team": team})
    invitation = await admin.post("/v1/invitations", {"email": f"{team}@example.com", "team": team})

    stall.release.set()
    await slow

    assert [each["id"] for each in await admin.list("/v1/invitations", team=team)] == [invitation["id"]]
