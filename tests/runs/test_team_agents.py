"""Agents and skills that are shared with one team."""

import secrets
from dataclasses import dataclass

import pytest

from tests.accounts.helpers import tables_holding
from tests.providers import Call, Say
from tests.runs.helpers import WRITE, approve_first
from tests.runs.test_agent_identity import (
    ALLOW,
    DENY,
    TIMING,
    child_prompt,
    effect,
    name_ahead,
    prompt,
    refusal,
    skill_text,
)
from tests.support.client import Client


@dataclass
class Team:
    name: str
    key: Client
    boss: Client
    ada: Client
    bob: Client


async def new_team(admin):
    name = f"team-{secrets.token_hex(4)}"
    boss, ada, bob = (admin.as_user(team=name) for _ in range(3))
    for member, role in ((boss, "team_admin"), (ada, "member"), (bob, "member")):
        await admin.post("/v1/users", {"user": member.name, "team": name, "role": role})
    return Team(name, admin.with_key((await admin.post("/v1/keys", {"team": name}))["key"]), boss, ada, bob)


@pytest.fixture
async def acme(admin):
    return await new_team(admin)


@pytest.fixture
async def globex(admin):
    return await new_team(admin)


@pytest.fixture
async def name(admin):
    """One that no other test has. What is left shared with everyone under it is deleted afterwards."""
    yield (name := f"a{secrets.token_hex(4)}")
    for path in ("/v1/agents", "/v1/skills", "/v1/policies"):
        for each in await admin.list(path):
            if not (each["user"] or each["team"]) and (each.get("name") or each.get("agent") or "").startswith(name):
                await admin.delete(f"{path}/{each['id']}" + ("" if path == "/v1/policies" else "?force=true"))


async def save(client, name, expect=None, **fields):
    return await client.post("/v1/agents", {"name": name, **fields}, expect=expect)


async def save_skill(client, name, description="Helps.", expect=None, **fields):
    return await client.post("/v1/skills", {"content": skill_text(name, description), **fields}, expect=expect)


def path_of(saved):
    return f"/v1/{saved['id'].partition('_')[0]}s/{saved['id']}"


async def change(client, saved, expect=None, **fields):
    return await client.patch(path_of(saved), fields, expect=expect)


async def leave(admin, member):
    await admin.patch(f"/v1/users/{member.name}", {"team": None})
    return admin.as_user(member.name)


async def offered(member, model):
    await prompt(member, model, "helper")
    return set(model.requests[-1].tools)


def whose(saved):
    return saved["shared"], saved["team"], saved["user"]


both_kinds = pytest.mark.parametrize("create", [save, save_skill])


@both_kinds
async def test_only_the_team_sees_it_and_only_its_admins_change_it(admin, acme, globex, name, create):
    saved = await create(acme.key, name, shared=True)
    path = path_of(saved)

    assert whose(saved) == whose(await acme.ada.get(path)) == (True, acme.name, None)
    assert saved["id"] in [each["id"] for each in await acme.ada.list(path.rpartition("/")[0])]
    assert (await change(acme.ada, saved, 403, shared=False))["code"] == "admin_only"
    await acme.ada.delete(path, expect=403)
    for outsider in (globex.ada, globex.boss, globex.key, admin.as_user()):
        await outsider.get(path, expect=404)
        await change(outsider, saved, 404, shared=False)
        await outsider.delete(path, expect=404)
        assert saved["id"] not in [each["id"] for each in await outsider.list(path.rpartition("/")[0])]
    assert whose(await create(globex.boss, name, team=globex.name)) == (True, globex.name, None)
    await acme.boss.delete(path)


@both_kinds
async def test_a_team_admin_reaches_no_further_than_the_team(admin, acme, globex, name, create):
    everyones, teams = await create(admin, name, shared=True), await create(acme.boss, f"{name}-2", shared=True)

    for boss in (acme.boss, acme.key):
        await change(boss, everyones, 403, team=acme.name)
        await boss.delete(path_of(everyones), expect=403)
        assert (await create(boss, name, expect=409, shared=True))["code"] == "name_taken"
        refusals = [await change(boss, teams, 403, team=other) for other in (globex.name, "no-such-team")]
        assert refusals[0] == refusals[1]
        assert whose(await change(boss, teams, shared=True, team=None)) == (True, acme.name, None)
        await change(boss, teams, 404, shared=False, user=globex.ada.name)
    await create(acme.ada, f"{name}-3", expect=403, team=acme.name)


@both_kinds
async def test_an_unclear_request_changes_nothing(admin, acme, name, create):
    saved = await create(admin, name, team=acme.name)

    for fields in ({"team": None}, {"shared": False, "team": acme.name}, {"user": acme.ada.name}, {"shared": False}):
        assert (await change(admin, saved, 422, **fields))["code"] == "invalid_sharing"
    await change(admin, saved, 404, team="no-such-team")
    await create(admin, f"{name}-2", expect=422, shared=False, team=acme.name)

    assert whose(await change(admin, saved, shared=True)) == (True, acme.name, None)
    assert whose(await change(admin, saved, shared=True, team=None)) == (True, None, None)


@both_kinds
async def test_it_goes_back_to_its_author_but_never_out_of_the_team(admin, acme, name, create):
    saved = await create(acme.ada, name)
    await change(acme.ada, saved, 403, shared=True)
    await change(acme.boss, saved, shared=True)
    await acme.bob.get(path_of(saved))

    assert whose(await change(acme.key, saved, shared=False)) == (False, acme.name, acme.ada.name)
    await acme.bob.get(path_of(saved), expect=404)
    await change(acme.boss, saved, shared=True)
    await (await leave(admin, acme.ada)).get(path_of(saved), expect=404)
    await change(acme.key, saved, 422, shared=False)
    assert (await change(acme.boss, saved, shared=False))["user"] == acme.boss.name
    await change(acme.boss, saved, shared=True)
    assert (await change(acme.key, saved, shared=False, user=acme.bob.name))["user"] == acme.bob.name
    kinds = [entry["kind"].partition(".")[2] for entry in await acme.key.list("/v1/ledger", limit=100)]
    assert (kinds.count("shared"), kinds.count("unshared")) == (6, 6)


async def test_a_team_admin_does_not_rewrite_a_members_own_agent(acme, name):
    saved = await save(acme.ada, name)

    assert (await change(acme.boss, saved, 403, instructions="Mine now."))["code"] == "owner_only"


async def test_a_name_means_the_users_then_the_teams_then_everyones(admin, acme, globex, model, name):
    for client, text, sharing in (
        (acme.ada, "Own", {}),
        (admin, "Everyone", {"shared": True}),
        (admin, "Team", {"team": acme.name}),
    ):
        await save(client, name, instructions=f"{text} agent.", **sharing)
        await save_skill(client, name, f"{text} skill.", **sharing)

    for user, text in ((acme.ada, "Own"), (acme.bob, "Team"), (globex.ada, "Everyone")):
        instructions = await prompt(user, model, name, skills=[name])
        assert (f"{text} agent." in instructions, f"{text} skill." in instructions) == (True, True)


async def test_a_teams_agent_gains_nothing_of_another_of_its_name(admin, acme, vendor, name):
    await acme.ada.connect(vendor.url)
    teams = await save(acme.key, name, shared=True)
    everyones = await save(admin, name, shared=True, rules=[ALLOW])
    token = await acme.ada.post("/v1/tokens", {"agents": [everyones["id"]]})

    assert [await effect(acme.ada, each) for each in (name, everyones["id"])] == ["ask", "allow"]
    await refusal(acme.ada.with_key(token["token"]), name, 403)
    await change(acme.key, teams, rules=[ALLOW])
    assert await effect(acme.ada, name) == "allow"


@pytest.mark.parametrize("level", ["deployment", "team", "agent", "agent of the team"])
async def test_a_teams_agent_cannot_loosen_the_operators_rules(admin, acme, vendor, name, level):
    await acme.ada.connect(vendor.url)
    await save(acme.boss, name, shared=True, rules=[ALLOW | {"server": vendor.url}])
    whom = {"level": level.split()[0], "team": acme.name if "team" in level else None}
    rule = DENY | whom | {"server": vendor.url, "tool": "write_*", "agent": name if "agent" in level else None}
    rule = await admin.post("/v1/policies", rule)

    assert await effect(acme.ada, name) == "deny"
    await admin.delete(f"/v1/policies/{rule['id']}")


async def test_sharing_needs_lists_and_rules_that_name_servers(acme, vendor, model, name):
    await acme.ada.connect(vendor.url, "mine")
    await acme.bob.connect(vendor.url)
    saved = await save(
        acme.ada, name, deny_tools=["mine.read_note"], rules=[{"tool": "mine.write_note", "effect": "deny"}]
    )

    assert (await change(acme.boss, saved, 422, shared=True))["code"] == "invalid_rule"
    assert (await change(acme.boss, saved, 422, shared=True, rules=[DENY]))["code"] == "unknown_server"
    assert await acme.ada.get(path_of(saved)) == saved
    await change(acme.boss, saved, shared=True, rules=[DENY], deny_tools=[f"{vendor.url}#read_note"])

    assert await effect(acme.bob, name) == "deny"
    await change(acme.boss, saved, shared=False)
    assert await acme.key.list("/v1/policies", agent=saved["id"]) == await acme.ada.list("/v1/policies") != []
    await prompt(acme.ada, model, name)
    assert not {"mine__read_note", "mine__write_note"} & set(model.requests[-1].tools)


async def test_an_unshared_agents_lists_still_name_listed_servers(deployment, vendor, model):
    admin = (await deployment.start(config=f'[servers.tracker]\nurl = "{vendor.url}"')).admin
    acme = await new_team(admin)
    await acme.boss.post("/v1/connections", {"name": "mine", "server": "tracker"})
    saved = await save(acme.boss, "helper", shared=True, connections=["tracker"], deny_tools=["tracker.write_note"])

    await change(acme.boss, saved, shared=False)
    await change(acme.boss, saved, connections=["tracker"], deny_tools=["tracker.write_note", "mine.other"])

    await prompt(acme.boss, model, "helper")
    assert {"mine__read_note", "mine__write_note"} & set(model.requests[-1].tools) == {"mine__read_note"}


async def test_an_unshared_agents_permissions_stay_with_their_stored_server(acme, vendor, model, name):
    async def list_and_connect():
        await acme.key.post("/v1/servers", {"name": name, "url": vendor.url})
        return await acme.boss.post("/v1/connections", {"name": "mine", "server": name})

    first = await list_and_connect()
    saved = await change(
        acme.boss, await save(acme.boss, "helper", shared=True, allow_tools=[f"{name}.*"]), shared=False
    )
    assert "mine__read_note" in await offered(acme.boss, model)

    await acme.boss.delete(f"/v1/connections/{first['id']}")
    await acme.key.delete(f"/v1/servers/{name}")
    await list_and_connect()
    assert "mine__read_note" not in await offered(acme.boss, model)

    await change(acme.boss, saved, allow_tools=[f"{name}.*"])
    assert "mine__read_note" in await offered(acme.boss, model)


async def test_a_teams_agent_singles_out_a_team_connection_by_its_id(admin, acme, globex, vendor, model):
    bot, _ = [await acme.key.connect(vendor.url, each, shared=True) for each in ("bot", "other")]
    await acme.ada.connect(vendor.url)
    lists = {"connections": ["team-bot"], "allow_tools": ["team-bot.*_note"], "deny_tools": ["team-bot.write_note"]}
    saved = await save(acme.key, "helper", shared=True, **lists)
    assert (await save(globex.key, "helper", 422, shared=True, **lists))["code"] == "unknown_server"
    assert (await change(admin, saved, 422, shared=True, team=None))["code"] == "unknown_server"

    async def notes_tools():
        return {tool for tool in await offered(acme.ada, model) if tool.endswith(("read_note", "write_note"))}

    assert await notes_tools() == {"team-bot__read_note"}
    await acme.key.patch(f"/v1/connections/{bot['id']}", {"name": "renamed"})
    await acme.key.connect(vendor.url, "bot", shared=True)
    assert await notes_tools() == {"team-renamed__read_note"}

    await acme.key.delete(f"/v1/connections/{bot['id']}")
    assert "Save its `connections` again" in (await refusal(acme.ada, "helper"))["detail"]
    await change(acme.key, saved, **lists)
    assert await notes_tools() == {"team-bot__read_note"}


async def test_a_teams_agent_names_its_own_servers_and_learns_of_no_other_teams(admin, acme, globex, vendor, name):
    await admin.post("/v1/servers", {"name": name, "url": vendor.url, "teams": [acme.name]})
    await acme.ada.post("/v1/connections", {"name": "notes", "server": name})

    await save(acme.key, "helper", shared=True, connections=[name], rules=[ALLOW | {"server": name}])

    assert await effect(acme.ada, "helper") == "allow"
    for fields in (lambda server: {"connections": [server]}, lambda server: {"rules": [ALLOW | {"server": server}]}):
        theirs, missing = [await save(globex.key, "helper", 422, shared=True, **fields(each)) for each in (name, "x7")]
        assert theirs["detail"].replace(name, "x7") == missing["detail"]


async def test_erasing_the_team_erases_its_agents_and_skills_and_what_it_wrote_of_others(service, admin, acme, name):
    secret = secrets.token_hex(8)
    await save_skill(acme.boss, name, secret, shared=True, files={"notes.md": secret})
    await save_skill(acme.boss, secret, shared=True)
    await save(
        acme.boss, name, shared=True, instructions=secret, skills=[name, secret], rules=[DENY | {"tool": secret}]
    )
    widened = await save(acme.boss, f"{name}-2", shared=True, instructions=secret)
    await change(admin, widened, shared=True, team=None, instructions="For all.")
    assert len(await admin.as_user().list(f"{path_of(widened)}/versions")) == 1

    await admin.delete(f"/v1/teams/{acme.name}")

    assert await tables_holding(service.services, secret) == set()
    assert (await admin.get(path_of(widened)))["instructions"] == "For all."
    await save(admin, name, 410, team=acme.name)


async def test_what_it_depends_on_is_shared_first_and_unshared_last(admin, acme, model, name):
    skill, child = await save_skill(acme.boss, name, "Hers."), await save(acme.boss, "child", instructions="Child.")
    lists = {"skills": [name], "sub_agents": ["child"]}
    parent = await save(acme.boss, "parent", **lists)
    await save(acme.bob, "child", instructions="His own.")

    assert (await save(acme.boss, "other", 422, shared=True, **lists))["code"] == "private_dependency"
    for needed in (child, skill):
        refused = await change(acme.boss, parent, 422, shared=True)
        assert (refused["code"], f"`{needed['name']}`" in refused["detail"]) == ("private_dependency", True)
        await change(acme.boss, needed, shared=True)
    await change(acme.boss, parent, shared=True)

    assert "Hers." in await prompt(acme.bob, model, "parent")
    assert await child_prompt(acme.bob, model, "parent", "child") == "Child."
    assert (await change(admin, parent, 422, shared=True, team=None))["code"] == "private_dependency"
    for needed in (child, skill):
        assert (await change(acme.boss, needed, 409, shared=False))["agent_id"] == parent["id"]
    for each in (parent, child, skill):
        await change(acme.boss, each, shared=False)
    assert "Hers." in await prompt(acme.boss, model, "parent")


async def test_a_name_that_is_not_yet_bound_never_means_another_teams(service, acme, globex, model):
    await name_ahead(service, await save(acme.key, "parent", shared=True), "sub_agents", "child")
    await save(globex.key, "child", shared=True, instructions="Theirs.")
    await save(acme.key, "child", shared=True, instructions="Ours.")

    assert await child_prompt(acme.ada, model, "parent", "child") == "Ours."


async def test_it_outlives_its_author_and_shows_nobody_its_private_versions(admin, acme, model, name):
    skill = await save_skill(acme.ada, name, "Hers.")
    saved = await save(acme.ada, name, instructions="A private draft.", skills=[name], rules=[DENY])
    await change(acme.key, skill, shared=True)
    await change(acme.key, saved, shared=True, instructions="For all.")
    versions = f"{path_of(saved)}/versions"

    assert [len(await each.list(versions)) for each in (acme.ada, acme.bob, acme.key)] == [2, 1, 1]
    await admin.delete(f"/v1/users/{acme.ada.name}")

    assert [each["instructions"] for each in await admin.list(versions)] == ["For all."]
    assert "Hers." in await prompt(acme.bob, model, name)
    assert (await acme.bob.get(path_of(skill)))["body"] == "Steps."
    assert len(await acme.key.list("/v1/policies", agent=saved["id"])) == 1


async def test_unsharing_stops_schedules_and_new_runs_and_keeps_memories(admin, acme, model, name):
    saved = await save(acme.boss, name, shared=True, memory=True)
    schedule = await acme.ada.post("/v1/schedules", TIMING | {"agent": name})
    model.script(Call("remember", {"text": "Likes tea."}), Say("Noted."))
    await acme.ada.run(agent=name)

    await change(acme.boss, saved, shared=False)
    await save(acme.ada, name, memory=True)

    assert (await refusal(acme.ada, saved["id"]))["code"] == "unknown_agent"
    refused = await acme.ada.post(f"/v1/schedules/{schedule['id']}/run", expect=422)
    assert "no longer shared" in refused["detail"]
    assert "Likes tea." not in await prompt(acme.ada, model, name)
    await change(acme.boss, saved, shared=True)
    assert "Likes tea." in await prompt(acme.ada, model, saved["id"])


async def test_a_waiting_run_keeps_its_agents_rules_and_loses_an_unshared_skill(acme, vendor, model, name):
    await acme.ada.connect(vendor.url)
    skill = await save_skill(acme.boss, name, shared=True)
    saved = await save(acme.boss, name, shared=True, rules=[DENY | {"tool": "read_note"}])
    model.script(WRITE, Say("Saved."))
    run = await acme.ada.run(agent=name, skills=[name])

    assert (await change(acme.boss, saved, 409, shared=False))["run_id"] == run["id"]
    await change(acme.boss, saved, shared=False, user=acme.ada.name)
    await change(acme.boss, skill, shared=False)

    ended = await approve_first(acme.ada, run)
    assert (ended["output"], [each["code"] for each in ended["warnings"]]) == ("Saved.", ["skill_gone"])
    assert "notes__read_note" not in model.requests[-1].tools


async def test_leaving_the_team_cancels_the_runs_begun_in_it(admin, acme, vendor, model, name):
    await acme.ada.connect(vendor.url)
    await save(acme.key, name, shared=True)
    skill = await save_skill(acme.ada, name)
    model.script(WRITE, WRITE, WRITE)
    runs = [await acme.ada.run(**fields) for fields in ({"agent": name}, {"sub_agents": [name]}, {})]

    ada = await leave(admin, acme.ada)

    assert [(await ada.settled(run))["status"] for run in runs] == ["cancelled"] * 3
    assert (await refusal(ada, name))["code"] == "unknown_agent"
    await acme.key.get(path_of(skill), expect=404)


async def test_an_upload_replaces_only_the_teams_own_skill(admin, acme, globex, name):
    async def upload(client, description, **params):
        text = skill_text(name, description)
        return (await client.send("POST", "/v1/skills/upload", content=text, params=params)).json()

    first, theirs = await upload(acme.key, "One."), await upload(globex.key, "Theirs.")
    second = await upload(admin, "Two.", team=acme.name)

    assert (second["id"], second["version"], theirs["version"]) == (first["id"], 2, 1)
    assert (await upload(acme.ada, "Mine."))["code"] == "name_taken"
    imported = await admin.post("/v1/agents/import", {"markdown": "Help.", "name": name, "team": acme.name})
    assert whose(imported) == (True, acme.name, None)
