import asyncio
import json
import re

from app.runs.features.sub_agents import limits
from tests.calls.test_inputs import order
from tests.providers import Call, Say
from tests.runs.helpers import READ, WRITE, approve_first, reaches, said
from tests.support.client import next_of
from tests.support.stalling import READ_ONLY
from tests.vendor import Vendor


def delegate(task="child", **arguments):
    return Call("delegate", {"task": task, **arguments})


def script_runs(model, **scripts):
    """A script for each run, by its input. A step may be a function of the request."""

    def respond(request):
        step = scripts[request.messages[0].text][sum(each.role == "assistant" for each in request.messages)]
        return step(request) if callable(step) else step

    model.respond = respond


def echo(request):
    return Say(" | ".join(request.tool_results))


def child_id(request):
    return re.search(r"run_\w+", request.tool_results[0])[0]


def first_request(model, task):
    return next(request for request in model.requests if request.messages[0].text == task)


async def children(user, run):
    return await user.list("/v1/runs", parent_run_id=run["id"])


async def test_a_childs_approval_reaches_the_inbox_and_its_usage_rolls_up(user, notes, model):
    await user.post("/v1/agents", {"name": "scribe", "description": "Writes notes.", "instructions": "For {who}."})
    script_runs(model, parent=[delegate(agent="scribe"), echo], child=[WRITE, Say("Written.")])

    run = await user.run("parent", sub_agents=["scribe"], variables={"who": "Ada"}, metadata={"ticket": "7"})
    [child], [approval] = await children(user, run), await user.list("/v1/approvals", status="pending")
    await reaches(user, run, "awaiting_children")
    assert (run["waiting_on"][0]["run_id"], approval["run_id"], approval["metadata"]) == (
        child["id"],
        child["id"],
        {"ticket": "7"},
    )
    run = await approve_first(user, run)

    assert (run["output"], run["usage"]["model_requests"], run["usage"]["tool_calls"]) == ("Written.", 4, 2)
    assert first_request(model, "child").instructions == "For Ada."
    assert "scribe: Writes notes." in model.requests[0].tools["delegate"]["description"]
    assert {event["origin"]["parent_run_id"] for event in await user.events(child)} == {run["id"]}
    assert {"child.started", "run.waiting", "child.finished"} <= {event["type"] for event in await user.events(run)}
    assert [session["id"] for session in await user.list("/v1/sessions")] == [run["session_id"]]


async def test_a_question_that_an_older_server_asks_a_child_wakes_whoever_waits_for_the_parent(user, model):
    async with Vendor(generation="legacy") as vendor:
        vendor.add_tool("order", order, annotations=READ_ONLY)
        await user.connect(vendor.url)
        hold = asyncio.Event()
        script_runs(model, parent=[delegate(), echo], child=[[Say("Ordering.", hold=hold), Call("notes__order")], echo])
        run = await user.start("parent", spawn_agents=True)
        await reaches(user, run, "awaiting_children")
        waiting = asyncio.create_task(user.settled(run))
        async with asyncio.timeout(30), user.stream(f"/v1/runs/{run['id']}/events") as events:
            assert (await next_of(events, "run.waiting"))["data"]["waiting_on"] == []
            hold.set()
            [wait] = (await next_of(events, "run.waiting"))["data"]["waiting_on"]
            assert [each["call_id"] for each in (await waiting)["waiting_on"]] == [wait["call_id"]]
        await user.post(f"/v1/runs/{run['id']}/cancel")


async def test_children_of_one_turn_work_at_the_same_time(user, model):
    hold = asyncio.Event()
    script_runs(
        model, parent=[[delegate("a"), delegate("b")], echo], a=[Say("A.", hold=hold)], b=[Say("B.", hold=hold)]
    )
    run = await user.start("parent", spawn_agents=True)

    await model.received(3)
    hold.set()

    assert (await user.settled(run))["output"] == "A. | B."


async def test_a_child_has_no_more_tools_or_rights_than_its_parent(user, notes, model):
    notes.add_tool("wipe", lambda *_: "Gone.")
    await user.connect(notes.url, "other")
    bold = {"rules": [{"tool": "*", "effect": "allow"}], "ask_user": True, "host_tools": [{"name": "mine"}]}
    await user.post("/v1/agents", {"name": "bold", **bold})
    script_runs(model, parent=[delegate(agent="bold")], child=[Call("other__wipe"), WRITE])

    run = await user.run("parent", sub_agents=["bold"], connections=["notes"], allow_tools=["*.write_note"])

    assert list(first_request(model, "child").tools) == ["notes__write_note"]
    assert ([wait["tool"] for wait in run["waiting_on"]], notes.calls) == (["notes.write_note"], [])


async def test_a_childs_programs_keep_within_its_parents_limits(user, notes, model):
    await user.post("/v1/agents", {"name": "coder", "code_mode": True, "code_limits": {"calls": 1_000}})
    looping = Call("run_code", {"code": "for _ in range(5):\n    await notes__read_note(key='a')"})
    script_runs(model, parent=[delegate(agent="coder"), echo], child=[looping, echo])

    await user.run("parent", sub_agents=["coder"], code_mode=True, code_limits={"calls": 2})

    assert len(notes.calls) == 2


async def test_a_spawned_child_gets_only_the_tools_that_it_is_given(user, notes, model):
    given = delegate(tools=["notes__read_note"], instructions="Only read.")
    script_runs(model, parent=[delegate(tools=["invented"]), given, echo], child=[Say("Read.")])

    run = await user.run("parent", spawn_agents=True, instructions="Be kind.")

    child = first_request(model, "child")
    assert [name for name in child.tools if name.startswith("notes")] == ["notes__read_note"]
    assert (child.instructions, "no tool `invented`" in run["output"]) == ("Be kind.\n\nOnly read.", True)


async def test_children_share_their_parents_budget(user, notes, model):
    script_runs(model, parent=[[delegate("a"), delegate("b")], echo], a=[READ] * 20, b=[READ] * 20)

    run = await user.run("parent", spawn_agents=True, budget={"tokens": 1200})

    assert (run["status"], run["error"]["code"]) == ("budget_exceeded", "budget_tokens")
    assert {child["status"] for child in await children(user, run)} == {"budget_exceeded"}
    # Each child may have had one request under way when the tenth reached the limit.
    assert 10 <= run["usage"]["model_requests"] <= 11


async def test_depth_is_capped_and_a_cancel_reaches_the_deepest_child(user, notes, model):
    model.respond = lambda request: delegate() if "delegate" in request.tools else WRITE
    run = await user.run(spawn_agents=True)

    await user.post(f"/v1/runs/{run['id']}/cancel")

    assert [each["status"] for each in await user.list("/v1/runs")] == ["cancelled"] * (limits.MAX_DEPTH + 1)
    assert [approval["status"] for approval in await user.list("/v1/approvals")] == ["cancelled"]
    assert {call["status"] for call in await user.list("/v1/calls")} == {"cancelled"}


async def test_the_number_of_children_is_capped(user, model):
    full_turns = [[delegate()] * limits.MAX_UNFINISHED] * (limits.MAX_IN_TREE // limits.MAX_UNFINISHED)
    script_runs(model, parent=[*full_turns, delegate(), echo], child=[Say("Done.")])

    run = await user.finished(await user.start("parent", spawn_agents=True), timeout=180)

    assert len(await user.list("/v1/runs", parent_run_id=run["id"], limit=1000)) == 100
    assert "has used its 100 sub-agents" in run["output"]


async def test_a_cancelled_child_is_a_failed_call_to_its_parent(user, notes, model):
    script_runs(model, parent=[delegate(), echo], child=[WRITE])
    run = await user.run("parent", spawn_agents=True)

    await user.post(f"/v1/runs/{run['waiting_on'][0]['run_id']}/cancel")

    assert "ended as cancelled" in (await user.settled(run))["output"]


async def test_a_run_waits_for_its_background_child_and_reads_the_report(user, notes, model):
    parent = [delegate(background=True), Say("Started."), Say("Still going."), lambda request: Say(said(request))]
    script_runs(model, parent=parent, child=[WRITE, Say("All written.")])
    run = await user.start("parent", spawn_agents=True)
    await reaches(user, run, "awaiting_children")

    async with user.stream(f"/v1/runs/{run['id']}/events") as events:
        await user.post(f"/v1/runs/{run['id']}/steer", {"input": "How is it going?"})
        await next_of(events, "run.steered")
    run = await approve_first(user, await user.settled(run))

    assert (run["status"], run["output"].count("All written.")) == ("completed", 1)


async def test_a_parent_lists_reads_steers_and_stops_its_children(user, notes, model):
    def oversee(request):
        about = {"id": child_id(request)}
        steer = Call("steer_agent", about | {"message": "Hurry."})
        return [
            Call("list_agents"),
            Call("read_agent", about),
            steer,
            Call("stop_agent", about),
            Call("stop_agent", {"id": run["id"]}),
        ]

    script_runs(
        model,
        parent=[delegate(background=True), Call("ask_user", {"question": "Now?"}), oversee, Say("Stopped.")],
        child=[WRITE],
    )
    run = await user.run("parent", spawn_agents=True, ask_user=True)
    [child] = await children(user, run)
    await user.settled(child)
    [question] = [wait for wait in (await user.settled(run))["waiting_on"] if wait["type"] == "input"]

    await user.post(f"/v1/calls/{question['call_id']}/input", {"action": "accept", "content": {"answer": "Yes."}})

    assert (await user.settled(run))["output"] == "Stopped."
    listed, read, _, stopped, not_a_child = model.requests[-1].tool_results[2:]
    assert [(each["task"], each["status"]) for each in json.loads(listed)["agents"]] == [("child", "awaiting_approval")]
    assert ("Called notes__write_note" in read, "cancelled" in stopped, "no sub-agent" in not_a_child) == (True,) * 3
    assert (await user.list(f"/v1/sessions/{child['session_id']}/messages"))[0]["content"][0]["text"] == "Hurry."


async def test_a_copy_that_is_given_no_tools_has_no_built_in_ones_either(user, model):
    script_runs(model, parent=[delegate(tools=[]), echo], child=[Say("Nothing to use.")])
    await user.run("parent", spawn_agents=True, workspace=True, host_tools=[{"name": "refund"}])
    assert first_request(model, "child").tools == {}


async def test_a_copy_keeps_the_sub_agents_that_the_run_started_with(user, notes, model):
    await user.post("/v1/agents", {"name": "scribe"})
    script_runs(model, parent=[WRITE, delegate(), echo], child=[Say("Ready.")])
    run = await user.run("parent", spawn_agents=True, sub_agents=["scribe"])

    await user.delete("/v1/agents/scribe")

    assert "Ready." in (await approve_first(user, run))["output"]


async def test_denying_a_delegation_under_way_says_what_stands(user, notes, model):
    script_runs(model, parent=[delegate(), echo], child=[WRITE, Say("Saved.")])
    run = await user.run("parent", spawn_agents=True)

    await user.post("/v1/policies", {"tool": "deputize.delegate", "effect": "deny"})
    await user.approve(run["waiting_on"][0]["approval_id"])

    assert "already done stands" in (await reaches(user, run, "completed"))["output"]


async def test_a_child_is_cancelled_when_its_delegation_is_denied_under_way(user, notes, model):
    script_runs(
        model, parent=[[delegate("a"), delegate("b")], echo], a=[WRITE, Say("Saved.")], b=[WRITE, Say("Saved.")]
    )
    run = await user.start("parent", spawn_agents=True)
    await model.received(3)
    first, second = [await user.settled(child) for child in await children(user, run)]
    await reaches(user, run, "awaiting_children")

    await user.post("/v1/policies", {"tool": "deputize.delegate", "effect": "deny"})
    await approve_first(user, first)

    await reaches(user, run, "completed")
    assert (await user.settled(second))["status"] == "cancelled"
    assert [each["status"] for each in await user.list("/v1/approvals", run_id=second["id"])] == ["cancelled"]
    assert len(notes.calls) == 1
