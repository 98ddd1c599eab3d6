"""Names of actors, the filter on them, what an edit changed, and a call's trail."""

from sqlalchemy import update

from app.ledger.models import EntryActor
from tests.calls.test_team_approvals import NOTE, team_with_approver
from tests.ledger.helpers import change, fault_online
from tests.providers import Say
from tests.runs.helpers import WRITE
from tests.runs.test_team_agents import new_team


async def auditor_of(admin, team):
    auditor = admin.as_user(team=team.name)
    await admin.post("/v1/users", {"user": auditor.name, "team": team.name, "role": "auditor"})
    return auditor


async def approved_call(team):
    call = await team.ada.call("notes.write_note", NOTE)
    await team.bob.approve(call["approval_id"])
    return await team.ada.settled(call)


async def test_an_approver_is_named_and_found_until_they_are_erased(admin, vendor):
    acme = await team_with_approver(admin, vendor)
    auditor = await auditor_of(admin, acme)
    await approved_call(acme)
    await acme.bob.post("/v1/keys", {"name": "Laptop"})

    for reader in (admin, auditor):
        own, decided = await reader.list("/v1/ledger", actor=acme.bob.name)
        assert (own["kind"], decided["kind"]) == ("key.created", "approval.decided")
        assert (decided["user"], decided["actor_name"]) == (acme.ada.name, acme.bob.name)
    first = await auditor.get("/v1/ledger", actor=acme.bob.name, limit=1)
    second = await auditor.get("/v1/ledger", actor=acme.bob.name, limit=1, cursor=first["next_cursor"])
    assert (first["data"], second["data"], second["next_cursor"]) == ([own], [decided], None)
    assert await acme.ada.list("/v1/ledger", actor=acme.bob.name, tool="notes.write_note") == [decided]
    assert await auditor.list("/v1/ledger", actor=acme.ada.name, kind="approval.decided") == []

    await admin.delete(f"/v1/users/{acme.bob.name}")
    assert await admin.list("/v1/ledger", actor=acme.bob.name) == []
    [nameless] = await admin.list("/v1/ledger", actor=decided["actor"], kind="approval.decided")
    assert nameless == decided | {"actor_name": None}
    assert await fault_online(auditor) is None


async def test_a_team_is_not_told_the_names_of_the_operators_people_or_keys(admin):
    acme, globex = await new_team(admin), await new_team(admin)
    operators = admin.with_key((await admin.post("/v1/keys", {"name": "Operations"}))["key"])
    await operators.patch(f"/v1/users/{acme.ada.name}", {"role": "approver", "display_name": "Ada"})
    await acme.boss.patch(f"/v1/users/{acme.ada.name}", {"role": "member"})
    await admin.patch(f"/v1/users/{acme.boss.name}", {"team": globex.name})

    async def changes(reader, **filters):
        entries = await reader.list("/v1/ledger", kind="user.changed", **filters)
        return [(each["actor_name"], *map(each["payload"]["facts"].get, ("changed", "previous"))) for each in entries]

    by_boss = (acme.boss.name, ["role"], {"role": "approver"})
    assert await changes(acme.key) == [by_boss, (None, ["display_name", "role"], {"role": "member"})]
    assert [name for name, *_ in await changes(admin, team=acme.name)] == [acme.boss.name, "Operations"]
    assert await changes(globex.key) == [(None, ["role", "team"], {})]
    assert await changes(globex.key, actor=acme.boss.name) == []


async def test_a_scan_finds_a_changed_index_of_actors(deployment):
    service = await deployment.start()
    acme = await new_team(service.admin)
    await change(service.services, update(EntryActor).values(actor="deputize"))
    assert (await fault_online(acme.key))[0] == "wrong_index"


async def test_a_calls_trail_outlives_its_rule_and_its_session(admin, vendor, model):
    acme, globex = await team_with_approver(admin, vendor), await new_team(admin)
    auditor = await auditor_of(admin, acme)
    model.script(WRITE, Say("Saved."))
    run = await acme.ada.run()
    [wait] = run["waiting_on"]
    await approved_call(acme)
    await acme.bob.approve(wait["approval_id"])
    await acme.ada.finished(run)
    path = f"/v1/ledger/calls/{wait['call_id']}"

    trail = await auditor.get(path)
    steps = [(each["kind"], each["actor_name"]) for each in trail["entries"]]
    assert steps[:2] == [("approval.requested", None), ("approval.decided", acme.bob.name)]
    assert steps[2:] == [("call.intent", None), ("call.outcome", None)]
    [rule] = trail["rules"]
    assert (rule["level"], rule["effect"], rule["created"]["tool"]) == ("team", "ask", "write_note")
    assert (await acme.ada.get(path))["rules"] == [rule | {"created": None}]

    await admin.delete(f"/v1/policies/{rule['id']}")
    await acme.ada.delete(f"/v1/sessions/{run['session_id']}")
    assert await auditor.get(path) == trail
    for reader, asked in ((globex.key, path), (acme.bob, path), (admin, "/v1/ledger/calls/call_%25")):
        await reader.get(asked, expect=404)
