import pytest

from tests.providers import Call, Say
from tests.runs.helpers import approve_first, reaches
from tests.vendor import RpcError

LOCATE = {"name": "locate", "input_schema": {"type": "object", "properties": {"exact": {"type": "boolean"}}}}
ASK = Call("ask_user", {"question": "Which one?", "choices": ["red", "blue"]})


def path(run, action):
    return f"/v1/calls/{run['waiting_on'][0]['call_id']}/{action}"


async def test_a_host_tool_waits_for_its_result(user, stranger, model):
    model.script(Call("locate", {"exact": True}), Say("In Lyon."))
    host = user.with_key((await user.post("/v1/tokens", {"scopes": ["runs"]}))["token"])
    run = await host.run(host_tools=[LOCATE])
    [wait], result = run["waiting_on"], {"content": {"city": "Lyon"}, "ui": {"map": "a-tile"}}
    assert (run["status"], wait["tool"], wait["arguments"]) == ("awaiting_input", "deputize.locate", {"exact": True})

    await stranger.post(path(run, "result"), result, expect=404)
    await host.post(path(run, "result"), result)

    assert (await host.settled(run))["output"] == "In Lyon."
    assert model.requests[1].tool_results == ['{"city":"Lyon"}']
    assert (await host.post(path(run, "result"), result))["result"]["_meta"] == {"ui": {"map": "a-tile"}}
    await host.post(path(run, "result"), {"content": "Paris."}, expect=409)


async def test_a_host_tool_can_end_the_turn_and_the_session_goes_on(user, model):
    model.script(Call("locate"), Say("Next."))
    run = await user.run(host_tools=[LOCATE | {"ends_turn": True}])

    await user.post(path(run, "input"), {"action": "accept", "content": {"shown": True}})

    assert ((await user.settled(run))["status"], len(model.requests)) == ("completed", 1)
    assert (await user.run(session_id=run["session_id"]))["output"] == "Next."


async def test_the_users_answer_is_checked_and_reaches_the_model(user, model):
    model.script(ASK, ASK, Say("Blue it is."))
    run = await user.run(ask_user=True)
    assert run["waiting_on"][0]["prompt"] == "Which one?"

    await user.post(path(run, "result"), {"content": "red"}, expect=409)
    await user.post(path(run, "input"), {"action": "accept", "content": {"answer": "green"}}, expect=422)
    await user.post(path(run, "input"), {"action": "accept", "content": {"answer": "blue"}})
    await user.post(path(await user.settled(run), "input"), {"action": "decline"})
    await user.settled(run)

    assert model.requests[-1].tool_results == ["blue", "The user chose not to answer."]


async def test_a_host_tool_that_never_answers_times_out(user, model):
    model.script(Call("locate"), Say("Nowhere."))

    run = await user.start(host_tools=[LOCATE], tool_options={"deputize.locate": {"timeout_seconds": 0.01}})

    await reaches(user, run, "completed")
    assert "nobody answered" in model.requests[1].tool_results[0]


async def test_an_unattended_run_waits_for_no_answer(user, model):
    model.script(Call("locate"), Say("Alone."))

    run = await user.run(host_tools=[LOCATE], ask_user=True, on_wait="deny")

    assert (run["output"], list(model.requests[0].tools)) == ("Alone.", ["locate"])
    assert "denied" in model.requests[1].tool_results[0]


async def test_rules_and_the_ledger_cover_built_in_tools(user, model):
    await user.post("/v1/policies", {"tool": "deputize.ask_user", "effect": "deny"})
    await user.post("/v1/policies", {"tool": "deputize.locate", "effect": "ask"})
    model.script(Call("locate"), Say("Done."))
    run = await user.run(host_tools=[LOCATE], ask_user=True)
    assert (run["status"], list(model.requests[0].tools)) == ("awaiting_approval", ["locate"])

    await user.post(
        f"/v1/approvals/{run['waiting_on'][0]['approval_id']}/approve", {"arguments": {"exact": 1}}, expect=422
    )
    await user.post(path(await approve_first(user, run), "result"), {"content": "Lyon."})
    await user.settled(run)

    kinds = [entry["kind"] for entry in reversed(await user.list("/v1/ledger")) if entry["kind"].startswith("call.")]
    assert kinds == ["call.intent", "call.input", "call.outcome"]


async def test_the_operators_filter_sees_built_in_results_and_servers_errors(deployment, vendor, model):
    vendor.methods["tools/call"] = refuse
    config = f'[[hooks.after_tool]]\npython = "{__name__}:redact"'
    user = (await deployment.start(config=config)).admin.as_user()
    await user.connect(vendor.url)
    model.script([Call("notes__read_note", {"key": "a"}), Call("locate")], Say("Done."))
    run = await user.run(host_tools=[LOCATE])

    await user.post(path(run, "result"), {"content": "Near secret street."})
    await user.settled(run)

    assert model.requests[1].tool_results == ["The server answered -32000: No *** here.", "Near *** street."]


def refuse(*_):
    raise RpcError(-32000, "No secret here.")


def redact(_, result):
    return result | {
        "content": [block | {"text": block["text"].replace("secret", "***")} for block in result["content"]]
    }


@pytest.mark.parametrize("names", [["notes__read_note"], ["two words"], ["twice", "twice"]])
async def test_a_host_tools_name_must_be_its_own(user, names):
    refused = await user.post(
        "/v1/runs", {"input": "Go.", "host_tools": [{"name": name} for name in names]}, expect=422
    )
    assert refused["code"] == "invalid_host_tool"


async def test_an_admins_rule_can_name_the_built_in_tools_alone(admin, user, vendor, model):
    member = admin.as_user(team=f"team-of-{user.name}")
    await member.connect(vendor.url)
    rule = {"level": "team", "team": f"team-of-{user.name}", "server": "deputize", "tool": "*", "effect": "deny"}
    await admin.post("/v1/policies", rule)
    model.script(Say("I cannot ask."))

    await member.run(ask_user=True)

    assert set(model.requests[0].tools) == {"notes__read_note", "notes__write_note"}


async def test_a_token_answers_only_for_the_agents_that_it_names(user, model):
    for name in ("front", "back"):
        await user.post("/v1/agents", {"name": name, "host_tools": [LOCATE]})
    browser = user.with_key((await user.post("/v1/tokens", {"scopes": ["runs"], "agents": ["front"]}))["token"])
    model.script(Call("locate"), Call("locate"), Say("Found."))
    back, front = await user.run(agent="back"), await browser.run(agent="front")

    assert (await browser.post(path(back, "result"), {"content": "x"}, expect=403))["code"] == "agent_not_allowed"
    await browser.post(path(front, "result"), {"content": "x"})
    assert (await browser.settled(front))["output"] == "Found."
