"""What version 1 stored under an agent's or a skill's name is bound to what that name meant."""

import json

import pytest

from tests.upgrade.releases import execute_sql, model_request_of

pytestmark = pytest.mark.empty_database


async def prompt(user, model, agent):
    return (await model_request_of(user, model, agent)).instructions


async def effect(user, tool, agent):
    return (await user.post("/v1/policies/explain", {"tool": tool, "agent": agent}))["effect"]


async def test_rules_stay_with_their_agents_and_an_allow_for_none_lapses(v1):
    admin, ids = (await v1.start()).admin, v1.manifest["ids"]
    ada, bob = admin.as_user("ada"), admin.as_user("bob")
    await ada.post("/v1/agents", {"name": "future"})

    assert await effect(ada, "notes.write_note", "scribe") == "allow"
    assert await effect(bob, "files.write_note", ids["shared helper"]) == "allow"
    assert await effect(bob, "files.write_note", "helper") == "ask"
    assert await effect(ada, "notes.write_note", "future") == "ask"
    assert await effect(ada, "notes.read_note", "future") == "deny"


async def test_memories_and_schedules_stay_with_their_agents(v1, model):
    admin, ids = (await v1.start()).admin, v1.manifest["ids"]
    ada, bob = admin.as_user("ada"), admin.as_user("bob")
    await ada.post("/v1/agents", {"name": "retired", "memory": True})

    assert "Ada works late." in await prompt(ada, model, "helper")
    assert "Bob likes coffee." in await prompt(bob, model, "helper")
    assert "coffee" not in await prompt(bob, model, ids["shared helper"])
    assert "1234" not in await prompt(ada, model, "retired")
    assert (await ada.post(f"/v1/schedules/{ids['schedule retired']}/run", expect=422))["code"] == "unknown_agent"
    assert (await bob.post(f"/v1/schedules/{ids['schedule helper']}/run"))["agent_id"] == ids["bob helper"]


async def test_a_shared_agent_keeps_its_skill(v1, model):
    admin = (await v1.start()).admin
    path = f"/v1/skills/{v1.manifest['ids']['shared skill']}"
    assert [each["name"] for each in (await admin.delete(path, expect=409))["agents"]] == ["reader"]
    await admin.delete(f"{path}?force=true")
    refused = await admin.as_user("bob").post("/v1/runs", {"input": "Go.", "agent": "reader"}, expect=422)
    assert "was deleted" in refused["detail"]


async def test_a_waiting_sub_agent_is_bound_by_its_agents_rules(v1):
    ada, ids = (await v1.start()).admin.as_user("ada"), v1.manifest["ids"]
    [child] = await ada.list("/v1/runs", parent_run_id=ids["waiting parent"])
    await ada.patch("/v1/agents/clerk", {"rules": [{"tool": "notes.write_note", "effect": "deny"}]})
    await ada.delete("/v1/agents/clerk", expect=409)

    await ada.approve(child["waiting_on"][0]["approval_id"])

    assert (await ada.finished(child))["agent_id"] == ids["ada clerk"]
    assert [call["status"] for call in await ada.list("/v1/calls", run_id=child["id"])] == ["denied"]


async def test_a_token_keeps_its_agent(v1):
    """The saved database has no token, since one lasts a day. Its key is limited as a token would be."""
    limit = f"UPDATE credentials SET agents = '{json.dumps(['scribe', 'retired'])}' WHERE name = 'laptop'"
    await execute_sql(v1.deployment, limit)
    admin = (await v1.start()).admin
    await admin.as_user("ada").post("/v1/agents", {"name": "retired"})

    assert [agent["name"] for agent in await admin.with_key(v1.manifest["key"]).list("/v1/agents")] == ["scribe"]


async def test_a_members_skill_can_be_shared_by_their_teams_key(v1):
    admin = (await v1.start()).admin
    key = admin.with_key((await admin.post("/v1/keys", {"team": "acme"}))["key"])
    [skill] = await key.list("/v1/skills", user="bob")
    [everyones] = [each for each in await key.list("/v1/skills") if each["source"] == "shared"]
    await admin.delete(f"/v1/skills/{everyones['id']}?force=true")

    await key.patch(f"/v1/skills/{skill['id']}", {"shared": True})

    assert (await admin.as_user("ada").get(f"/v1/skills/{skill['id']}"))["team"] == "acme"
