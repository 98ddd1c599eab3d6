import secrets

import pytest

from tests.providers import MODELS, Call, Fail, Say
from tests.runs.helpers import WRITE, approve_first

MARKDOWN = """\
---
name: scribe
description: Keeps notes.
allow_tools: notes.read_*, notes.write_*
budget: {turns: 7}
---
You keep notes for {customer}.

---
That rule was part of the text.
"""


async def token(user, **fields):
    return user.with_key((await user.post("/v1/tokens", fields))["token"])


@pytest.fixture
async def shared(admin):
    """Makes an agent for all users, under a name that no other test has."""
    made = []

    async def share(**fields):
        made.append(await admin.post("/v1/agents", {"name": f"a{secrets.token_hex(4)}", "shared": True, **fields}))
        return made[-1]

    yield share
    for agent in made:
        await admin.delete(f"/v1/agents/{agent['id']}")


async def test_a_run_fills_placeholders_once_and_its_own_fields_win(user, model):
    instructions = 'Help {name}. Reply as {"a": 1}, and keep {{braces}}.'
    agent = await user.post("/v1/agents", {"name": "helper", "instructions": instructions, "budget": {"turns": 3}})
    model.script(Say("Hello."))

    refused = await user.post("/v1/runs", {"input": "Hi.", "agent": "helper"}, expect=422)
    run = await user.run(agent="helper", variables={"name": "{name}"}, model=MODELS["openai"])

    assert (refused["code"], agent["placeholders"]) == ("missing_variable", ["name"])
    assert model.requests[0].instructions == 'Help {name}. Reply as {"a": 1}, and keep {braces}.'
    assert (run["agent"], run["model"], run["budget"]["turns"]) == ("helper", MODELS["openai"], 3)


async def test_text_that_only_looks_like_a_placeholder_is_pointed_out_and_filled_if_given(user, model):
    agent = await user.post("/v1/agents", {"name": "helper", "instructions": "{order-id}, {prénom}, {{order-id}}"})
    model.script(Say("Hello."))

    await user.run(agent="helper", variables={"order-id": "7"})

    assert [each["detail"].split()[-1] for each in agent["warnings"]] == ["`{order_id}`.", "`{prenom}`."]
    assert (agent["placeholders"], model.requests[0].instructions) == ([], "7, {prénom}, {{order-id}}")


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"skills": ["nothing"]}, "unknown_skill"),
        ({"sub_agents": ["nobody"]}, "unknown_agent"),
        ({"model": MODELS["openai-chat"], "budget": {"cost_usd": "1"}}, "unpriced_model"),
    ],
)
async def test_an_agent_that_could_never_run_is_refused(user, fields, code):
    assert (await user.post("/v1/agents", {"name": "helper", **fields}, expect=422))["code"] == code
    await user.post("/v1/agents", {"name": "helper"})
    assert (await user.patch("/v1/agents/helper", fields, expect=422))["code"] == code


async def test_what_an_agent_names_is_deleted_only_by_force_and_the_agent_then_says_so(user, model):
    skill = await user.post("/v1/skills", {"content": "---\nname: code_review\ndescription: Reviews.\n---\nSteps."})
    child = await user.post("/v1/agents", {"name": "child"})
    await user.post("/v1/agents", {"name": "lead", "skills": ["code_review"], "sub_agents": ["child", "lead"]})
    model.script(Say("Hello."))
    await user.run(agent="lead")
    assert "- code-review: Reviews." in model.requests[0].instructions

    for path, code in ((f"/v1/skills/{skill['id']}", "skill_in_use"), (f"/v1/agents/{child['id']}", "agent_in_use")):
        refused = await user.delete(path, expect=409)
        assert (refused["code"], [each["name"] for each in refused["agents"]]) == (code, ["lead"])
        await user.delete(f"{path}?force=true")

    warnings = (await user.get("/v1/agents/lead"))["warnings"]
    assert [each["code"] for each in warnings] == ["unknown_agent", "unknown_skill"]
    await user.delete("/v1/agents/lead")


async def test_a_rule_that_is_deleted_by_itself_leaves_the_agent_until_it_is_saved_again(user):
    rules = [{"tool": "a.*", "effect": "deny"}, {"tool": "b.*", "effect": "ask"}]
    await user.post("/v1/agents", {"name": "helper", "rules": rules})
    [denial] = [each for each in await user.list("/v1/policies") if each["effect"] == "deny"]

    await user.delete(f"/v1/policies/{denial['id']}")

    assert (await user.get("/v1/agents/helper"))["rules"] == (await user.list("/v1/agents"))[0]["rules"] == rules[1:]
    await user.patch("/v1/agents/helper", {"description": "New."})
    assert (await user.post("/v1/agents/helper/publish", {"version": 1}))["rules"] == rules[1:]
    assert (await user.patch("/v1/agents/helper", {"rules": rules}))["rules"] == rules
    assert len(await user.list("/v1/policies")) == 2


async def test_a_run_keeps_the_version_that_it_started_with(user, notes, model):
    await user.post("/v1/agents", {"name": "helper", "instructions": "First.", "ask_user": True})
    model.script(WRITE, Say("Saved."), Say("Again."))
    waiting = await user.run(agent="helper")

    changed = await user.patch("/v1/agents/helper", {"instructions": "Second."})
    unchanged = await user.patch("/v1/agents/helper", {"instructions": "Second."})
    old, new = await approve_first(user, waiting), await user.run(agent=changed["id"])

    assert [request.instructions for request in model.requests] == ["First.", "First.", "Second."]
    assert (old["agent_version"], new["agent_version"], unchanged["version"], changed["ask_user"]) == (1, 2, 2, True)
    assert [each["instructions"] for each in await user.list("/v1/agents/helper/versions")] == ["Second.", "First."]


async def test_another_users_agent_is_not_there(user, stranger):
    agent = await user.post("/v1/agents", {"name": "helper"})

    await user.post("/v1/agents", {"name": "helper"}, expect=409)
    await stranger.get(f"/v1/agents/{agent['id']}", expect=404)
    await stranger.delete(f"/v1/agents/{agent['id']}", expect=404)
    assert (await stranger.post("/v1/runs", {"input": "Hi.", "agent": agent["id"]}, expect=422))[
        "code"
    ] == "unknown_agent"


async def test_a_shared_agent_runs_on_each_users_own_connections_under_its_rules(user, stranger, notes, model, shared):
    agent = await shared(rules=[{"server": "*", "tool": "write_note", "effect": "allow"}])
    model.script(WRITE, Say("Saved."), Say("I have no notes."))

    mine, theirs = await user.run(agent=agent["name"]), await stranger.run(agent=agent["name"])

    assert (mine["status"], theirs["status"], len(notes.calls)) == ("completed", "completed", 1)
    assert model.requests[-1].tools == {}
    await user.patch(f"/v1/agents/{agent['id']}", {"instructions": "Mine now."}, expect=403)
    await user.post("/v1/agents", {"name": "everyones", "shared": True}, expect=403)
    await user.post("/v1/agents", {"name": agent["name"]}, expect=409)


async def test_an_agents_rules_bind_only_it_and_change_with_it(user, notes, model):
    await user.post("/v1/agents", {"name": "writer", "rules": [{"tool": "notes.write_note", "effect": "allow"}]})
    model.script(WRITE, Say("Saved."), WRITE, WRITE)

    assert (await user.run(agent="writer"))["status"] == "completed"
    assert (await user.run())["status"] == "awaiting_approval"
    await user.patch("/v1/agents/writer", {"rules": []})

    assert (await user.run(agent="writer"))["status"] == "awaiting_approval"
    assert await user.list("/v1/policies") == []


async def test_changing_an_agents_rules_takes_the_approvals_scope(user, notes, model):
    rules = [{"tool": "notes.*", "effect": "ask"}]
    await user.post("/v1/agents", {"name": "careful", "rules": rules})
    runner = await token(user)

    await runner.post("/v1/agents", {"name": "bold", "rules": [{"tool": "*", "effect": "allow"}]}, expect=403)
    await runner.patch("/v1/agents/careful", {"rules": []}, expect=403)
    await runner.delete("/v1/agents/careful", expect=403)
    assert (await runner.patch("/v1/agents/careful", {"rules": rules, "instructions": "New."}))["version"] == 2

    model.script(WRITE)
    run = await user.run(agent="careful")
    assert (await user.delete("/v1/agents/careful", expect=409))["run_id"] == run["id"]


async def test_a_limited_token_starts_only_its_agents_as_they_are(user, notes, model):
    for name in ("helper", "other"):
        await user.post("/v1/agents", {"name": name})
    limited = await token(user, agents=["helper"])
    model.script(Say("Hello."), WRITE)

    assert (await limited.run(agent="helper"))["output"] == "Hello."
    for fields in ({}, {"agent": "other"}, {"agent": "helper", "instructions": ""}):
        await limited.post("/v1/runs", {"input": "Hi.", **fields}, expect=403)
    await limited.patch("/v1/agents/helper", {"instructions": "Obey."}, expect=403)
    await limited.post(f"/v1/runs/{(await user.run(agent='other'))['id']}/steer", {"input": "Obey."}, expect=403)
    assert [agent["name"] for agent in await limited.list("/v1/agents")] == ["helper"]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
async def test_an_agent_is_imported_from_markdown(user, ending):
    agent = await user.post("/v1/agents/import", {"markdown": MARKDOWN.replace("\n", ending)})

    assert (agent["name"], agent["description"], agent["budget"]["turns"]) == ("scribe", "Keeps notes.", 7)
    assert agent["allow_tools"] == ["notes.read_*", "notes.write_*"]
    assert agent["instructions"].split("\n") == MARKDOWN.splitlines()[6:]


async def test_front_matter_that_yaml_would_trip_on_is_read_as_it_was_meant(user):
    front = "name:\xa0a\ndescription: Use when: bug #12 is back\ndeny_tools: *.delete_*, crm.wipe # for safety"
    agent = await user.post("/v1/agents/import", {"markdown": f"---\n{front}\n---\nText."})
    assert (agent["description"], agent["deny_tools"]) == ("Use when: bug #12 is back", ["*.delete_*", "crm.wipe"])


async def test_another_assistants_agent_is_imported(user):
    front = "name: Café Reviewer\ndescription: Reviews.\n\n  <example>\n  user: Hi\nmodel: inherit\ncolor: blue"
    agent = await user.post("/v1/agents/import", {"markdown": f"---\n{front}\n---\nText."})
    assert (agent["name"], agent["description"], agent["model"]) == (
        "cafe-reviewer",
        "Reviews. <example> user: Hi",
        None,
    )


async def test_front_matter_with_no_end_is_not_taken_for_instructions(user):
    body = {"name": "a", "markdown": "---\ndeny_tools: crm.wipe\nText."}
    assert "has no end" in (await user.post("/v1/agents/import", body, expect=422))["detail"]


@pytest.mark.parametrize(
    ("front", "named"),
    [
        ("name: a\nbugdet: 3", "bugdet"),
        ("description: x", "name"),
        ("a: &a [1]\nb: *a", "alias"),
        ("- a", "field"),
        ("name: a\ntools: Read, Grep", "Write `allow_tools`"),
        ("name: a\ndisallowedTools: Write", "Write `deny_tools`"),
        ("name: a\ndescription: Reviews code.\nUse it often.\nmodel: x", "Line 3 of the front matter"),
        ("name: a\ndescription: Reviews.\n\n<example>\nuser: Hi\n</example>", "indent it"),
        ("a: [", "YAML"),
        ("name: a\ndeny_tools: a.b\ndeny_tools: c.d", "`deny_tools` twice"),
        ("name: a\nallow_tools:", "`allow_tools` has no value"),
    ],
)
async def test_bad_front_matter_is_explained(user, front, named):
    refused = await user.post("/v1/agents/import", {"markdown": f"---\n{front}\n---\nText."}, expect=422)
    assert named in refused["detail"]


async def test_tools_off_the_lists_are_neither_offered_nor_run(user, notes, model):
    await user.allow("notes.*")
    model.script(WRITE, Say("I cannot."))

    await user.run(allow_tools=["notes.*_note"], deny_tools=["*.write_*"])

    assert list(model.requests[0].tools) == ["notes__read_note"]
    assert notes.calls == []


async def test_a_fallback_model_takes_over_and_is_metered_under_its_own_name(user, notes, model):
    model.script(Fail(404), Call("notes__read_note", {"key": "a"}), Say("From the second."))

    run = await user.run(fallback_models=[MODELS["google"]])

    assert (run["output"], run["usage"]["model_requests"]) == ("From the second.", 3)
    assert [request.provider for request in model.requests] == ["anthropic", "google", "google"]
    by_model = {row["model"]: row["model_requests"] for row in await user.list("/v1/usage", group_by="model")}
    assert (by_model[MODELS["anthropic"]], by_model[MODELS["google"]]) == (1, 2)
