import pytest

from app.policy.lint import BUILT_IN_TOOLS
from tests.providers import Call, Say
from tests.runs.features.skills.helpers import SKILL

LARGE = {"properties": {"amount": {"exclusiveMinimum": 100}}}


@pytest.fixture(autouse=True)
def _refund(vendor):
    schema = {"type": "object", "properties": {"amount": {}, "order": {}}}
    vendor.add_tool("refund", lambda arguments, ctx: "Refunded.", input_schema=schema)


def codes(rule):
    return [warning["code"] for warning in rule["warnings"]]


async def test_with_no_rule_a_read_runs_and_a_write_asks(notes):
    assert (await notes.read())["status"] == "succeeded"
    assert (await notes.write())["status"] == "awaiting_approval"
    assert [call.name for call in notes.vendor.calls] == ["read_note"]


async def test_a_rule_holds_from_when_it_is_saved_until_it_is_deleted(notes):
    rule = await notes.rule("notes.read_*", "deny")
    denied = await notes.read()
    assert (denied["status"], notes.vendor.calls) == ("denied", [])
    assert "notes.read_*" in denied["error"]["detail"]
    assert await notes.user.list("/v1/policies") == [await notes.user.get(f"/v1/policies/{rule['id']}")]

    await notes.user.delete(f"/v1/policies/{rule['id']}")
    assert (await notes.read())["status"] == "succeeded"


async def test_a_rule_added_after_an_approval_still_stops_the_call(deployment, connect):
    async with deployment.running(worker=False) as api:
        notes = await connect(api.admin.as_user("ada"))
        call = await notes.write()
        await notes.user.approve(call["approval_id"])
        await notes.rule("notes.write_note", "deny")

    call = await (await deployment.start()).admin.as_user("ada").settled(call)

    assert (call["status"], call["error"]["code"], notes.vendor.calls) == ("denied", "denied_by_policy", [])


async def test_one_replica_obeys_a_rule_that_another_just_saved(deployment, connect):
    here, there = await deployment.start(), await deployment.start()
    notes = await connect(here.admin.as_user())
    await there.admin.post("/v1/policies", {"level": "deployment", "server": "*", "tool": "*", "effect": "allow"})
    assert (await notes.write())["status"] == "succeeded"

    await there.admin.post("/v1/policies", {"level": "deployment", "server": "*", "tool": "write*", "effect": "deny"})
    assert (await notes.write())["status"] == "denied"


async def test_an_admins_rule_follows_the_server_under_any_name(notes, admin, team_rule, connect, vendor):
    rule = await team_rule("write_note", "deny", server=f" {vendor.url.replace('http', 'HTTP')}/?x=1 ")
    again = await connect(notes.user, "other", f"{vendor.url}/?tenant=2")
    await notes.rule("other.write_note", "allow")

    assert (rule["server"], rule["warnings"]) == (vendor.origin, [])
    assert (await again.write())["status"] == "denied"
    explained = await again.explain()
    assert (explained["rule_id"], explained["level"]) == (rule["id"], "team")
    assert {each["effect"] for each in explained["matched"]} == {"allow", "deny"}
    assert await (await connect(admin.as_user())).effect() == "ask"


async def test_a_user_who_moves_comes_under_the_new_teams_rules(admin, user, team, team_rule, connect):
    notes = await connect(user)
    await notes.rule("*", "allow")
    await team_rule("*", "deny")
    await admin.patch(f"/v1/users/{user.name}", {"team": team})

    assert (await notes.write())["status"] == "denied"
    assert [rule["team"] for rule in await user.list("/v1/policies")] == [team]


async def test_an_agent_rule_binds_only_that_agent(notes, admin, team):
    await notes.rule("*", "allow")
    await notes.rule("notes.write_note", "deny", level="agent", agent="triage")
    await notes.rule("notes.refund", "allow", level="agent", agent="triage")
    await admin.post("/v1/policies", {"agent": "triage", "team": team, "server": "*", "tool": "*", "effect": "ask"})

    assert [await notes.effect(), await notes.effect(agent="other")] == ["allow", "allow"]
    assert [await notes.effect(agent="triage"), await notes.effect("refund", agent="triage")] == ["deny", "ask"]


async def test_a_large_refund_asks_and_a_small_one_runs(notes):
    await notes.rule("notes.refund", "allow")
    assert (await notes.tool("refund"))["effect"] == "allow"
    await notes.rule("notes.refund", "ask", when=LARGE)

    assert (await notes.user.call("notes.refund", {"amount": 100}))["status"] == "succeeded"
    assert (await notes.user.call("notes.refund", {"amount": 100.5}))["status"] == "awaiting_approval"
    assert await notes.effect("refund", {"amount": "5000"}) == "ask"
    assert (await notes.tool("refund"))["effect"] == "ask"


async def test_breaking_a_limit_is_denied_and_the_keys_are_named(notes):
    limits = {"allowed_keys": ["amount", "order"], "required_keys": ["order"], "schema": LARGE}
    rule = await notes.rule("notes.refund", "allow", arguments=limits)

    call = await notes.user.call("notes.refund", {"amount": 5, "to": "me"})

    assert rule["arguments"] == limits
    assert call["status"] == "denied"
    assert all(key in call["error"]["detail"] for key in ("`amount`", "`order`", "`to`"))
    assert (await notes.user.call("notes.refund", {"amount": 500, "order": 1}))["status"] == "succeeded"


async def test_a_rule_that_cannot_be_evaluated_denies(notes):
    await notes.rule("*", "allow")
    await notes.rule("notes.write_note", "ask", when={"properties": {"text": {"pattern": "^(a|aa)+$"}}})
    assert (await notes.write(text="a" * 80 + "!"))["status"] == "succeeded"
    assert (await notes.write(text="a" * 80))["status"] == "awaiting_approval"
    await notes.rule("notes.write_note", "ask", when={"properties": {"text": {"pattern": r"^(a|aa)+\1$"}}})

    call = await notes.write(text="a" * 80 + "!")

    assert call["status"] == "denied"
    assert "takes too long" in call["error"]["detail"]


async def test_rules_name_resources_and_prompts_too(notes):
    assert await notes.effect("resources/read") == "allow"
    assert codes(await notes.rule("notes.resources/*", "deny")) == []
    assert [await notes.effect("resources/read"), await notes.effect("prompts/get")] == ["deny", "allow"]


async def test_a_rule_that_may_be_mistaken_gets_a_warning(notes, team_rule):
    misspelt = await notes.rule("notes.write_nots", "deny")
    assert codes(misspelt) == ["matches_no_tool"]
    assert "`notes.write_note`" in misspelt["warnings"][0]["detail"]
    assert codes(await notes.rule("write_note", "deny")) == ["matches_no_tool"]
    assert codes(await team_rule("notes.write_note", "deny")) == ["matches_no_tool"]
    assert codes(await team_rule("*", "deny", server="https://elsewhere.example")) == ["matches_no_tool"]
    assert codes(await team_rule("write_*", "deny")) == []

    assert codes(await notes.rule("notes.refund", "deny", when={"required": ["amuont"]})) == ["unknown_argument"]
    assert codes(await notes.rule("notes.refund", "allow", when=LARGE)) == ["loose_condition"]
    assert codes(await notes.rule("notes.refund", "deny", arguments={"schema": LARGE})) == ["always_denies"]
    assert codes(await notes.rule("notes.*", "ask", when=LARGE)) == ["overridden"]


async def test_a_rule_saved_right_after_connecting_knows_the_tools(user, vendor):
    await user.connect(vendor.url)
    assert codes(await user.allow("notes.write_note")) == []


async def test_warnings_tell_nothing_of_another_users_tools(notes, stranger):
    [warning] = (await stranger.allow("notes.write_nots"))["warnings"]
    assert "write_note" not in warning["detail"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"level": "deployment"}, "`server`"),
        ({"level": "team", "server": "*"}, "`team`"),
        ({"level": "agent", "server": "*"}, "`agent`"),
        ({"level": "deployment", "server": "githbu"}, "githbu"),
        ({"level": "deployment", "server": "https://*.example.com"}, "`*` alone"),
        ({"level": "deployment", "server": "https://"}, "URL"),
        ({"level": "deployment", "server": "*", "approver": "team"}, "effect: ask"),
        ({"level": "deployment", "server": "*", "when": {"amount": {"minimum": 1}}}, "`when`"),
        ({"level": "deployment", "server": "*", "arguments": {"schema": {"type": "objct"}}}, "`arguments.schema`"),
        ({"level": "deployment", "server": "*", "arguments": {"allowed": []}}, "arguments.allowed"),
        ({"level": "deployment", "server": "*", "arguments": {"allowed_keys": [], "required_keys": ["a"]}}, "No call"),
    ],
)
async def test_a_rule_that_makes_no_sense_is_refused(admin, fields, named):
    problem = await admin.post("/v1/policies", {"tool": "never_stored", "effect": "deny"} | fields, expect=422)
    assert named in problem["detail"]
    assert "never_stored" not in [rule["tool"] for rule in await admin.list("/v1/policies")]


@pytest.mark.parametrize(
    "server",
    [
        "mcp.example.com/s3cr3t-key/mcp",
        "mcp.example.com/mcp?key=s3cr3t-key",
        "ada:s3cr3t-key@mcp.example.com/mcp",
        "https://*.example.com/s3cr3t-key/mcp",
    ],
)
async def test_an_unknown_server_is_named_without_the_key_in_its_url(user, server):
    problem = await user.post("/v1/policies", {"tool": "*", "effect": "deny", "server": server}, expect=422)
    assert problem["code"] == "unknown_server"
    assert "***" in problem["detail"]
    assert "s3cr3t" not in str(problem)


async def test_who_may_write_and_see_rules(notes, admin, stranger, team, team_rule):
    user, mine, theirs = notes.user, await notes.rule("*", "ask"), await team_rule("*", "deny")
    agent = user.with_key((await user.post("/v1/tokens"))["token"])
    rule = {"tool": "*", "effect": "allow", "server": "*"}

    assert (await agent.post("/v1/policies", rule, expect=403))["code"] == "missing_scope"
    await agent.post("/v1/policies", rule | {"agent": "a"}, expect=403)
    await agent.delete(f"/v1/policies/{mine['id']}", expect=403)
    for wider in ({"level": "deployment"}, {"team": team}, {"agent": "a", "team": team}):
        assert (await user.post("/v1/policies", rule | wider, expect=403))["code"] == "admin_only"
    await user.delete(f"/v1/policies/{theirs['id']}", expect=404)
    await stranger.delete(f"/v1/policies/{mine['id']}", expect=404)
    await admin.post("/v1/policies", rule, expect=400)

    assert await stranger.list("/v1/policies") == []
    assert [each["id"] for each in await agent.list("/v1/policies")] == [mine["id"]]
    assert [each["id"] for each in await admin.list("/v1/policies", team=team)] == [theirs["id"], mine["id"]]


async def test_a_repeated_request_saves_one_rule(user):
    rule, headers = {"tool": "*", "effect": "ask", "arguments": {"schema": LARGE}}, {"Idempotency-Key": "once"}
    first, second = [await user.post("/v1/policies", rule, headers=headers) for _ in range(2)]
    assert first == second
    assert len(await user.list("/v1/policies")) == 1


async def test_changes_to_rules_are_in_the_ledger(notes):
    rule = await notes.rule("*", "deny")
    await notes.user.delete(f"/v1/policies/{rule['id']}")
    entries = [str(entry) for entry in await notes.user.list("/v1/ledger") if rule["id"] in str(entry)]
    assert len(entries) == 2
    assert "rule.deleted" in entries[0]
    assert "rule.created" in entries[1]


async def test_a_rule_for_a_built_in_tool_is_checked_by_name(notes):
    assert (await notes.rule("deputize.run_code", "deny"))["warnings"] == []
    assert (await notes.rule("*_file", "ask", server="deputize"))["warnings"] == []
    [warning] = (await notes.rule("deputize.run_cod", "deny"))["warnings"]
    assert warning["detail"].endswith("only to a host tool of that name. Did you mean `run_code`?")


async def test_the_names_that_rules_are_checked_against_are_those_that_runs_offer(notes, model):
    await notes.user.post("/v1/skills", {"content": SKILL})
    notes.vendor.notes["long"] = "x" * 60_000
    model.script(Call("notes__read_note", {"key": "long"}), Say("Done."))
    switches = dict.fromkeys(("ask_user", "spawn_agents", "workspace", "memory", "tool_search", "code_mode"), True)
    await notes.user.run(skills=["*"], **switches)
    assert {name for name in model.requests[-1].tools if "__" not in name} == set(BUILT_IN_TOOLS)


async def test_a_built_in_tool_is_explained(notes):
    async def explain(tool):
        explained = await notes.user.post("/v1/policies/explain", {"tool": f"deputize.{tool}"})
        return explained["effect"], explained["rule_id"], explained["can_remember"]

    rule = await notes.rule("deputize.delete_*", "ask")
    assert await explain("delete_file") == ("ask", rule["id"], False)
    assert await explain("write_file") == await explain("a_host_tool") == ("allow", None, False)


async def test_an_approver_of_a_former_team_does_not_meet_the_new_teams_rule(notes, admin, team, team_rule):
    for name in (team, f"new-{team}"):
        await admin.post("/v1/users", {"user": f"lead-of-{name}", "team": name, "role": "approver"})
        await team_rule("*", "ask", approver="team", team=name)
    call = await notes.write()
    await admin.patch(f"/v1/users/{notes.user.name}", {"team": f"new-{team}"})

    await admin.as_user(f"lead-of-{team}").approve(call["approval_id"])
    call = await admin.as_user(notes.user.name).settled(call)
    assert (call["status"], notes.vendor.calls) == ("awaiting_approval", [])

    await admin.as_user(f"lead-of-new-{team}").approve(call["approval_id"])
    assert (await admin.as_user(notes.user.name).settled(call))["status"] == "succeeded"


async def test_a_rule_that_is_saved_twice_says_so(notes):
    saved = [await notes.rule("notes.refund", "ask", **more) for more in ({}, {"when": LARGE}, {})]
    assert ["duplicate" in codes(rule) for rule in saved] == [False, False, True]


async def test_a_rule_is_a_duplicate_for_as_long_as_its_name_means_the_same_connection(user, vendor):
    async def is_duplicate():
        return "duplicate" in codes(await user.post("/v1/policies", {"tool": "crm.write_note", "effect": "allow"}))

    crm = await user.connect(vendor.url, "crm")
    assert not await is_duplicate()
    await user.connect(vendor.url, "other")
    assert await is_duplicate()
    await user.patch(f"/v1/connections/{crm['id']}", {"name": "old"})
    await user.connect(vendor.url, "crm")
    assert not await is_duplicate()
