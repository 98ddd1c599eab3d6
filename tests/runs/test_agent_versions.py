"""Drafts, publishing, rolling back, pinning a version, and taking an agent elsewhere."""

from decimal import Decimal

from tests.providers import Fail, Say
from tests.runs.helpers import WRITE
from tests.runs.test_agent_identity import ALLOW, DENY, TIMING, effect, prompt
from tests.runs.test_team_agents import new_team, save, save_skill

PATH = "/v1/agents/helper"
GO = {"input": "Go.", "agent": "helper"}


async def publish(client, version, **options):
    return await client.post(f"{PATH}/publish", {"version": version}, **options)


async def test_a_draft_is_tried_published_and_rolled_back_and_each_version_counts_its_runs(user, model):
    await save(user, "helper", instructions="First.")
    await user.patch(PATH, {"instructions": "Second.", "draft": True})
    draft = await user.patch(PATH, {"description": "Better.", "draft": True, "expected": {"instructions": "Second."}})

    live = await user.get(PATH)
    assert (draft["version"], draft["draft"], draft["instructions"]) == (3, True, "Second.")
    assert (live["version"], live["draft_version"], live["description"]) == (1, 3, "")
    assert [await prompt(user, model, "helper", agent_version=each) for each in (None, 3)] == ["First.", "Second."]

    published = await publish(user, 3)
    assert (published["draft"], published["draft_version"], await publish(user, 3)) == (False, None, published)
    model.script(Fail(400))
    assert (await user.run(agent="helper"))["agent_version"] == 3
    await publish(user, 1)
    assert await prompt(user, model, "helper") == "First."
    assert (await user.patch(PATH, {"memory": True}))["version"] == 4

    versions = await user.list(f"{PATH}/versions")
    shown = [(each["version"], each["draft"], each["runs"], each["failures"]) for each in versions]
    assert shown == [(4, False, 0, 0), (3, False, 2, 1), (2, True, 0, 0), (1, False, 2, 0)]
    costs = [Decimal(run["usage"]["cost_usd"]) for run in await user.list("/v1/runs", agent="helper", agent_version=1)]
    assert Decimal(versions[-1]["usage"]["cost_usd"]) == sum(costs) > 0
    assert (await publish(user, 5, expect=422))["code"] == "unknown_version"


async def test_a_live_change_takes_nothing_from_the_draft_which_says_that_it_is_behind(user):
    await save(user, "helper", instructions="First.")
    await user.patch(PATH, {"instructions": "Unready.", "draft": True})

    assert (await user.patch(PATH, {"description": "A fix."}))["instructions"] == "First."
    assert [each["code"] for each in (await user.get(PATH, version=2))["warnings"]] == ["draft_outdated"]
    stale = await user.post(f"{PATH}/publish", {"version": 2, "expected": {"live_version": 1}}, expect=409)
    assert stale["current"] == {"live_version": 3}

    await user.delete(f"{PATH}/draft")
    again = await user.patch(PATH, {"memory": True, "draft": True})
    assert (again["instructions"], again["description"], again["warnings"]) == ("First.", "A fix.", [])


async def test_only_its_editors_see_or_run_a_draft(admin, model):
    acme = await new_team(admin)
    await save(acme.boss, "helper", shared=True, instructions="Live.")
    await acme.boss.patch(PATH, {"instructions": "Unready.", "draft": True})
    limited = acme.ada.with_key((await acme.ada.post("/v1/tokens", {"agents": ["helper"]}))["token"])

    assert await prompt(acme.boss, model, "helper", agent_version=2) == "Unready."
    [seen] = await acme.ada.list(f"{PATH}/versions")
    assert (seen["version"], seen["draft_version"]) == (1, None)
    for path in (PATH, f"{PATH}/markdown"):
        await acme.ada.get(path, version=2, expect=404)
    await publish(acme.ada, 2, expect=403)
    await acme.ada.post("/v1/runs", GO | {"agent_version": 2}, expect=422)
    await acme.ada.post("/v1/schedules", GO | TIMING | {"agent_version": 2}, expect=422)
    hers = await acme.ada.post("/v1/schedules", GO | TIMING)
    await admin.patch(f"/v1/schedules/{hers['id']}", {"agent_version": 2}, expect=422)
    assert (await acme.boss.patch(PATH, {"shared": False}, expect=409))["code"] == "draft_pending"

    schedule = await acme.boss.post("/v1/schedules", GO | TIMING | {"agent_version": 2})
    await admin.patch(f"/v1/users/{acme.boss.name}", {"role": "member"})
    await admin.post(f"/v1/schedules/{schedule['id']}/run", expect=422)

    await publish(acme.key, 2)
    assert await prompt(acme.ada, model, "helper", agent_version=1) == "Live."
    await limited.post("/v1/runs", GO | {"agent_version": 1}, expect=403)
    assert [each["runs"] for each in await acme.ada.list(f"{PATH}/versions")] == [0, 1]

    own = await save(acme.bob, "own")
    await acme.bob.patch("/v1/agents/own", {"memory": True, "draft": True})
    await acme.key.get(f"/v1/agents/{own['id']}", version=2, expect=404)
    await acme.key.post(f"/v1/agents/{own['id']}/publish", {"version": 2}, expect=403)
    usable = [each["name"] for each in await admin.list("/v1/agents", usable_by=acme.bob.name) if each["team"]]
    assert usable == ["own", "helper"]


async def test_rules_change_when_a_version_is_published_and_only_with_the_right_to_approve(user, notes, model):
    await save(user, "helper", rules=[DENY])
    token = user.with_key((await user.post("/v1/tokens"))["token"])
    await token.patch(PATH, {"rules": [ALLOW], "draft": True}, expect=403)
    await user.patch(PATH, {"instructions": "Write.", "rules": [ALLOW], "draft": True})
    model.script(WRITE, Say("Refused."))

    tried = await user.run(agent="helper", agent_version=2)

    assert (notes.calls, [each["code"] for each in tried["warnings"]]) == ([], ["live_rules"])
    await publish(token, 2, expect=403)
    await publish(user, 2)
    assert await effect(user, "helper") == "allow"
    await user.patch(PATH, {"instructions": "Write well."})
    # The `allow` was given for versions 2 and 3, and never for the instructions of version 1.
    await token.post("/v1/runs", GO | {"agent_version": 1}, expect=403)
    assert await prompt(token, model, "helper", agent_version=2) == "Write."
    await publish(user, 1)
    assert await effect(user, "helper") == "deny"


async def test_an_earlier_version_keeps_what_its_names_meant(admin, model):
    acme = await new_team(admin)
    first = await save_skill(acme.boss, "tone", "First.")
    await save(acme.boss, "helper", skills=["tone"])
    await acme.boss.patch(PATH, {"skills": []})
    assert "First." in await prompt(acme.boss, model, "helper", agent_version=1)

    await acme.boss.delete(f"/v1/skills/{first['id']}")
    await save_skill(acme.boss, "tone", "Second.")

    assert (await acme.boss.post("/v1/runs", GO | {"agent_version": 1}, expect=422))["code"] == "unknown_skill"
    assert (await publish(acme.boss, 1, expect=422))["code"] == "unknown_skill"
    await acme.boss.patch(PATH, {"shared": True})
    assert (await publish(acme.boss, 2, expect=409))["code"] == "version_outdated"


async def test_a_reply_and_the_markdown_each_make_the_same_agent_for_someone_else(admin):
    ada, bob, cy = (admin.as_user(team=f"team-of-{name}") for name in ("ada", "bob", "cy"))
    fields = {
        "description": "Use when: bug #12\u00a0is  back.\n---\nÉté",
        "instructions": "Help {name}.\n\n---\nname: other",
        "connections": [],
        "deny_tools": ["*.delete_*", "no"],
        "budget": {"cost_usd": "0.5", "seconds": 1e-07},
        "output_schema": {"type": "object", "properties": {"on": {"const": None}, "2026-01-01": {"enum": ["1.0"]}}},
        "rules": [ALLOW | {"arguments": {"schema": {"type": "object"}}}],
    }
    await save(ada, "helper", **fields)
    agent, markdown = await ada.get(PATH), await ada.send("GET", f"{PATH}/markdown")

    copies = [await bob.post("/v1/agents", agent), await cy.post("/v1/agents/import", {"markdown": markdown.text})]

    for copy in copies:
        assert {name for name in agent if copy[name] != agent[name]} == {
            "id",
            "user",
            "team",
            "created_at",
            "updated_at",
        }
    assert "helper.md" in markdown.headers["content-disposition"]
    assert (await bob.patch(PATH, agent | {"memory": True}))["version"] == 2
    await bob.post("/v1/agents", {"name": "other", "user": ada.name}, expect=422)


async def test_what_only_a_draft_or_a_pinned_version_names_is_deleted_only_by_force(user):
    skill, child = await save_skill(user, "review"), await save(user, "child")
    paths = {f"/v1/skills/{skill['id']}": "skill_in_use", f"/v1/agents/{child['id']}": "agent_in_use"}
    await save(user, "helper")

    async def assert_refused():
        for path, code in paths.items():
            refused = await user.delete(path, expect=409)
            assert (refused["code"], [each["name"] for each in refused["agents"]]) == (code, ["helper"])

    await user.patch(PATH, {"skills": ["review"], "sub_agents": ["child"], "draft": True})
    await assert_refused()
    await publish(user, 2)
    pinned = "/v1/schedules/" + (await user.post("/v1/schedules", GO | TIMING | {"agent_version": 2}))["id"]
    await publish(user, 1)
    assert (await user.get(pinned))["problem"] is None
    await assert_refused()

    await user.delete(f"/v1/skills/{skill['id']}?force=true")
    assert (await user.get(pinned))["problem"]["code"] == "unknown_skill"
    await user.delete(pinned)
    await user.delete(f"/v1/agents/{child['id']}", expect=204)


async def test_a_skill_that_a_shared_agents_draft_names_stays_shared(admin):
    acme = await new_team(admin)
    skill = await save_skill(acme.boss, "review", shared=True)
    await save(acme.boss, "helper", shared=True)
    await acme.boss.patch(PATH, {"skills": ["review"], "draft": True})

    unshare = f"/v1/skills/{skill['id']}", {"shared": False}
    assert (await acme.boss.patch(*unshare, expect=409))["code"] == "shared_dependency"
    await acme.boss.delete(f"{PATH}/draft")
    assert not (await acme.boss.patch(*unshare))["shared"]
