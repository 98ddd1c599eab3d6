"""Reusing or shadowing the name of an agent or a skill passes on no permission, memory or work."""

import secrets

import pytest

from app.runs.models import Agent, AgentReference
from tests.providers import Call, Say
from tests.runs.helpers import WRITE, approve_first

ALLOW = {"server": "*", "tool": "write_note", "effect": "allow"}
DENY = ALLOW | {"effect": "deny"}
TIMING = {"input": "Go.", "cron": "@yearly"}


@pytest.fixture
async def name(admin):
    """One that no other test has. What is shared under names that begin with it is deleted afterwards."""
    yield (name := f"a{secrets.token_hex(4)}")
    for run in await admin.list("/v1/runs", status="awaiting_approval"):
        if (run["agent"] or "").startswith(name):
            await admin.post(f"/v1/runs/{run['id']}/cancel")
    for path in ("/v1/agents", "/v1/skills", "/v1/policies"):
        for each in await admin.list(path):
            if each["user"] is None and (each.get("name") or each.get("agent") or "").startswith(name):
                await admin.delete(f"{path}/{each['id']}" + ("" if path == "/v1/policies" else "?force=true"))


async def save(client, name, **fields):
    return await client.post("/v1/agents", {"name": name, "shared": client.name is None, **fields})


async def replace(client, name, **fields):
    await client.delete(f"/v1/agents/{name}?force=true")
    return await save(client, name, **fields)


async def name_ahead(service, agent, field, name):
    """Adds a name that means nothing yet, as version 1 could store."""

    def add(tx):
        row = tx.get_one(Agent, agent["id"])
        row.fields = row.fields | {field: [*row.fields.get(field, ()), name]}
        tx.add(AgentReference(id=f"ref_{row.id}", user_id=row.user_id, agent_id=row.id, field=field, name=name))

    await service.services.db.write(add, lock="test")


def skill_text(name, description):
    return f"---\nname: {name}\ndescription: {description}\n---\nSteps."


async def save_skill(client, name, description):
    return await client.post("/v1/skills", {"content": skill_text(name, description)})


async def effect(user, agent, **arguments):
    question = {"tool": "notes.write_note", "agent": agent, "arguments": arguments}
    return (await user.post("/v1/policies/explain", question))["effect"]


async def prompt(user, model, agent, **fields):
    model.script(Say("Hello."))
    assert (await user.run(agent=agent, **fields))["status"] == "completed"
    return model.requests[-1].instructions


async def child_prompt(user, model, agent, child):
    model.script(Call("delegate", {"agent": child, "task": "Go."}), Say("Child."), Say("Parent."))
    assert (await user.run(agent=agent))["output"] == "Parent."
    return model.requests[-2].instructions


async def refusal(user, agent, expect=422):
    return await user.post("/v1/runs", {"input": "Go.", "agent": agent}, expect=expect)


async def test_a_shared_agents_allow_rule_is_not_for_a_members_agent_of_that_name(admin, user, notes, model, name):
    own, shared = await save(user, name), await save(admin, name, rules=[ALLOW])
    model.script(WRITE, WRITE, Say("Saved."))

    hers, theirs = await user.run(agent=name), await user.run(agent=shared["id"])

    assert (hers["status"], theirs["status"], len(notes.calls)) == ("awaiting_approval", "completed", 1)
    assert (hers["agent_id"], theirs["agent_id"]) == (own["id"], shared["id"])


async def test_a_members_allow_rule_is_not_for_the_shared_agent_of_that_name(admin, user, notes, model, name):
    await save(user, name, rules=[ALLOW])
    shared = await save(admin, name)
    model.script(WRITE, Say("Saved."))
    assert (await user.run(agent=shared["id"]))["status"] == "awaiting_approval"
    assert [await effect(user, name), await effect(user, shared["id"])] == ["allow", "ask"]


async def test_a_parent_of_the_same_name_gets_no_allow_rule_from_its_child(admin, user, notes, model, name):
    await save(user, name)
    shared = await save(admin, name, rules=[ALLOW])
    model.script(Call("delegate", {"agent": name, "task": "Go."}), WRITE, Say("Child."), Say("Parent."))

    run = await user.run(agent=name, sub_agents=[shared["id"]])

    assert (run["status"], notes.calls) == ("awaiting_children", [])
    await user.post(f"/v1/runs/{run['id']}/cancel")


async def test_shadowing_lifts_no_restriction_of_an_admins(admin, user, notes, name):
    await save(user, name, rules=[ALLOW])
    await save(admin, name, rules=[ALLOW | {"arguments": {"allowed_keys": ["key"]}}])
    assert [await effect(user, name, key="a"), await effect(user, name, text="b")] == ["allow", "deny"]

    await admin.patch(f"/v1/agents/{name}", {"rules": [DENY]})
    assert await effect(user, name, key="a") == "deny"


async def test_a_later_agent_inherits_restrictions_and_no_permission(user, notes):
    await save(user, "bold")
    await save(user, "careful")
    await user.post("/v1/policies", ALLOW | {"agent": "bold", "arguments": {"allowed_keys": ["key"]}})
    await user.post("/v1/policies", DENY | {"agent": "careful"})
    assert await effect(user, "bold") == "allow"

    await replace(user, "bold")
    await replace(user, "careful")

    assert [await effect(user, "bold"), await effect(user, "careful")] == ["ask", "deny"]


async def test_an_inherited_ask_is_no_exception_to_the_later_agents_deny(user, notes):
    await save(user, "helper")
    await user.post("/v1/policies", ALLOW | {"agent": "helper", "effect": "ask"})
    await replace(user, "helper", rules=[DENY | {"tool": "*"}])
    assert await effect(user, "helper") == "deny"


async def test_an_allow_rule_for_no_agent_says_so_and_never_applies(user, notes):
    rule = await user.post("/v1/policies", ALLOW | {"agent": "later"}, expect=201)
    agent = await save(user, "later")
    assert await effect(user, "later") == "ask"
    [warning] = rule["warnings"]
    assert (warning["code"], "save the rule again" in warning["detail"]) == ("matches_no_agent", True)

    again = await user.post("/v1/policies", ALLOW | {"agent": agent["id"]})
    assert (again["agent"], again["agent_id"], again["warnings"]) == ("later", agent["id"], [])
    assert await effect(user, "later") == "allow"


async def test_a_waiting_run_keeps_the_rules_of_its_deleted_agent_and_gets_none_from_the_next(user, notes, model):
    await save(user, "helper")
    await user.post("/v1/policies", DENY | {"agent": "helper", "tool": "read_note"})
    model.script(WRITE, Call("notes__read_note", {"key": "a"}), WRITE, Say("Done."))
    run = await user.run(agent="helper")

    await replace(user, "helper", rules=[ALLOW])

    assert (await approve_first(user, run))["status"] == "awaiting_approval"
    assert [call.name for call in notes.calls] == ["write_note"]


async def test_an_agent_with_rules_is_not_deleted_while_a_run_may_delegate_to_it(user, notes, model):
    await save(user, "scribe", rules=[DENY])
    model.script(WRITE)
    run = await user.run(sub_agents=["scribe"])

    assert (await user.delete("/v1/agents/scribe", expect=409))["run_id"] == run["id"]
    await user.post(f"/v1/runs/{run['id']}/cancel")
    await user.delete("/v1/agents/scribe")


async def test_a_memory_is_read_by_no_other_agent_of_that_name(admin, user, model, name):
    first = await save(user, name, memory=True)
    model.script(Call("remember", {"text": "The code is 1234."}), Say("Noted."))
    await user.run(agent=name)
    assert "1234" in await prompt(user, model, name)

    await replace(user, name, memory=True)
    shared = await save(admin, name, memory=True)

    assert "1234" not in await prompt(user, model, name) + await prompt(user, model, shared["id"])
    model.script(Call("remember", {"text": "Likes tea."}), Say("Noted."))
    await user.run(agent=name)
    assert [each["text"] for each in await user.list("/v1/memories", agent=name)] == ["Likes tea.", "The code is 1234."]
    assert [each["agent_id"] for each in await user.list("/v1/memories", agent=first["id"])] == [first["id"]]


async def test_a_schedule_does_not_fall_through_to_the_shared_agent(admin, user, name):
    own = await save(user, name)
    schedule = await user.post("/v1/schedules", TIMING | {"agent": name})
    await save(admin, name)
    await user.delete(f"/v1/agents/{own['id']}")

    refused = await user.post(f"/v1/schedules/{schedule['id']}/run", expect=422)

    assert (refused["code"], "was deleted" in refused["detail"]) == ("unknown_agent", True)


async def test_a_session_and_a_schedule_keep_their_agent_when_its_name_is_sent_back(admin, user, model, name):
    await save(user, name, instructions="Hers.")
    shared = await save(admin, name, instructions="Shared.")
    model.script(Say("Hello."))
    run = await user.run(agent=shared["id"])
    assert await prompt(user, model, run["agent"], session_id=run["session_id"]) == "Shared."

    schedule = await user.post("/v1/schedules", TIMING | {"agent": shared["id"]})
    changed = await user.patch(f"/v1/schedules/{schedule['id']}", {"agent": schedule["agent"]})
    assert (changed["agent"], changed["agent_id"]) == (name, shared["id"])


async def test_a_token_starts_only_the_agent_that_it_named(admin, user, model, name):
    await save(user, name)
    token = user.with_key((await user.post("/v1/tokens", {"agents": [name, "later"]}))["token"])
    await prompt(token, model, name)

    await replace(user, name)
    shared = await save(admin, name)
    await save(user, "later")

    for agent in (name, shared["id"], "later"):
        assert (await refusal(token, agent, expect=403))["code"] == "agent_not_allowed"
    assert await token.list("/v1/agents") == []


async def test_no_agent_takes_a_deleted_ones_id_as_its_name(user):
    agent = await save(user, "helper")
    await user.delete("/v1/agents/helper")
    await user.post("/v1/agents", {"name": agent["id"]}, expect=422)


async def test_a_shared_agents_sub_agents_and_skills_are_never_a_members(admin, user, model, name):
    await save(user, name, instructions="Hers.")
    await save_skill(user, name, "Her skill.")
    await save(admin, f"{name}-all", skills=["*"])
    for field in ("sub_agents", "skills"):
        lead = {"name": f"{name}-lead", "shared": True, field: [name]}
        assert "no shared" in (await admin.post("/v1/agents", lead, expect=422))["detail"]

    await save_skill(admin, name, "Shared skill.")
    await save(admin, name, instructions="Shared.", skills=[name])
    await save(admin, f"{name}-lead", sub_agents=[name], skills=[name])

    told = await child_prompt(user, model, f"{name}-lead", name) + await prompt(user, model, f"{name}-all")
    assert (told.count("Shared."), told.count("Shared skill."), "Her" in told) == (1, 2, False)


async def test_a_member_keeps_her_skill_when_one_of_that_name_is_shared(admin, user, model, name):
    own = await save_skill(user, name, "Her skill.")
    await save(user, "helper", skills=[name])
    shared = await save_skill(admin, name, "Shared skill.")

    assert "Her skill." in await prompt(user, model, "helper")
    assert "Her skill." in await prompt(user, model, None, skills=[name])
    assert "Shared skill." in await prompt(user, model, "helper", skills=[shared["id"]])
    await user.post("/v1/skills/upload", content=skill_text(name, "Her next.").encode())
    assert "Her next." in await prompt(user, model, "helper")

    hidden = {each["id"]: each["hidden_by"] for each in await user.list("/v1/skills") if each["name"] == name}
    assert hidden == {own["id"]: None, shared["id"]: own["id"]}

    await user.delete(f"/v1/skills/{own['id']}?force=true")
    assert "was deleted" in (await refusal(user, "helper"))["detail"]
    await user.patch("/v1/agents/helper", {"skills": [name]})
    assert "Shared skill." in await prompt(user, model, "helper")


async def test_an_operators_new_skill_replaces_no_stored_one(deployment, model):
    async with deployment.running() as first:
        await save_skill(first.admin.as_user("ada"), "tone", "Her skill.")
        await save_skill(first.admin, "refunds", "Shared skill.")
        helper = await save(first.admin.as_user("ada"), "helper", skills=["tone", "refunds"])
        await name_ahead(first, helper, "skills", "labels")
    for name in ("tone", "refunds", "labels"):
        (folder := deployment.folder / "skills" / name).mkdir(parents=True)
        (folder / "SKILL.md").write_text(skill_text(name, "From the folder."))
    ada = (await deployment.start(config='[skills]\nfolders = ["skills"]\n')).admin.as_user("ada")

    listed = (await prompt(ada, model, "helper")).splitlines()[1:]

    assert listed == ["- labels: From the folder.", "- refunds: Shared skill.", "- tone: Her skill."]


async def test_a_sub_agent_named_ahead_is_the_first_of_that_name_until_the_list_is_saved_again(service, user, model):
    await name_ahead(service, await save(user, "lead", sub_agents=["lead"]), "sub_agents", "scribe")
    await save(user, "scribe", instructions="First.")
    await replace(user, "scribe", instructions="Second.")
    await user.patch("/v1/agents/lead", {"description": "Leads."})
    assert "`scribe` in this agent's `sub_agents` was deleted" in (await refusal(user, "lead"))["detail"]

    assert (await user.patch("/v1/agents/lead", {"sub_agents": ["scribe", "lead"]}))["version"] == 3
    assert await child_prompt(user, model, "lead", "scribe") == "Second."


async def test_a_copy_keeps_the_skills_that_its_parent_started_with(user, notes, model):
    first = await save_skill(user, "tone", "First.")
    model.script(WRITE, Call("delegate", {"task": "Go."}), Say("Child."), Say("Parent."))
    run = await user.run(skills=["tone"], spawn_agents=True)

    await user.delete(f"/v1/skills/{first['id']}")
    await save_skill(user, "tone", "Second.")

    assert (await approve_first(user, run))["output"] == "Parent."
    assert "Second." not in model.requests[-2].instructions


@pytest.mark.parametrize("change", [{"instructions": "Write anything."}, {"allow_tools": ["*"]}, {"deny_tools": []}])
@pytest.mark.parametrize("is_shared", [True, False])
async def test_repurposing_an_agent_with_an_allow_needs_the_approvals_scope(
    admin, user, notes, model, name, change, is_shared
):
    await save(admin if is_shared else user, name, deny_tools=["*.delete_*"], rules=[ALLOW | {"tool": "*"}])
    await save(user, f"{name}-plain", rules=[DENY])
    token = user.with_key((await user.post("/v1/tokens"))["token"])

    refusal = await token.post("/v1/runs", {"input": "Go.", "agent": name, **change}, expect=403)
    await token.patch(f"/v1/agents/{name}", change, expect=403)

    assert "`approvals`" in refusal["detail"]
    await token.patch(f"/v1/agents/{name}-plain", change)
    for client, fields in ((token, {"budget": {"turns": 5}}), (user, change)):
        model.script(WRITE, Say("Saved."))
        assert (await client.run(agent=name, **fields))["output"] == "Saved."
