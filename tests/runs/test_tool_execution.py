import asyncio

import pytest

from app.connections.models import Connection
from tests.connections.helpers import set_columns
from tests.providers import MODELS, Call, Say
from tests.runs.helpers import READ, WRITE, approve_first, picture
from tests.support.stalling import READ_ONLY, Stall
from tests.support.waiting import until
from tests.vendor import Vendor


async def test_reads_run_four_at_a_time_and_answer_in_order(user, vendor, model):
    gates, running, most = [asyncio.Event() for _ in range(6)], set(), []

    async def look(arguments, _):
        running.add(n := arguments["n"])
        most.append(len(running))
        await gates[n].wait()
        running.remove(n)
        return f"Number {n}."

    vendor.add_tool("look", look, annotations=READ_ONLY)
    await user.connect(vendor.url)
    model.script([Call("notes__look", {"n": n}) for n in range(6)], Say("Done."))
    run = await user.start()

    await until(lambda: len(running) == 4)
    gates[3].set()
    await until(lambda: 4 in running)
    for gate in gates:
        gate.set()
    await user.settled(run)

    assert max(most) == 4
    assert model.requests[1].tool_results == [f"Number {n}." for n in range(6)]


async def test_a_parked_write_holds_back_what_follows_it(user, notes, model):
    model.script([READ, WRITE, READ, WRITE], Say("Done."))

    run = await user.run()
    assert ([call.name for call in notes.calls], len(run["waiting_on"])) == (["read_note"], 1)
    run = await approve_first(user, await approve_first(user, run))

    assert [call.name for call in notes.calls] == ["read_note", "write_note"] * 2
    assert run["status"] == "completed"


async def test_a_parked_write_whose_connection_lapses_still_holds_back_what_follows(service, user, notes, model):
    async with Vendor() as other:
        await user.connect(other.url, "other")
        model.script([WRITE, Call("other__read_note", {"key": "a"})], Say("Done."))
        run = await user.run()
        [lapsing] = [each for each in await user.list("/v1/connections") if each["name"] == "notes"]
        await set_columns(service, Connection, Connection.id == lapsing["id"], status="needs_authorization")

        run = await approve_first(user, run)

        assert (run["status"], other.calls) == ("awaiting_authorization", [])


async def test_reads_wait_together_and_a_decided_one_goes_without_repeating_its_siblings(user, notes, model):
    await user.post(
        "/v1/policies",
        {"tool": "notes.read_note", "effect": "ask", "when": {"properties": {"key": {"enum": ["b", "c"]}}}},
    )
    model.script([Call("notes__read_note", {"key": key}) for key in "abc"], Say("Done."))
    run = await user.run()
    waits = {wait["arguments"]["key"]: wait for wait in run["waiting_on"]}

    await user.approve(waits["c"]["approval_id"])
    run = await approve_first(user, await user.settled(run))

    assert [call.arguments["key"] for call in notes.calls] == ["a", "c", "b"]
    assert run["status"] == "completed"


async def test_a_tool_has_its_own_timeout(user, vendor, model):
    vendor.add_tool("slow", Stall(), annotations=READ_ONLY)
    await user.connect(vendor.url)
    model.script(Call("notes__slow"), Say("It timed out."))

    run = await user.run(tool_options={"notes.slow": {"timeout_seconds": 0.3}})

    [call] = await user.list("/v1/calls", run_id=run["id"])
    assert (run["status"], call["status"]) == ("completed", "failed")
    assert call["error"]["code"] in ("timeout", "unreachable")


async def test_what_is_meant_for_the_ui_never_reaches_the_model(user, vendor, model):
    chart = {"type": "text", "text": "A big chart.", "annotations": {"audience": ["user"]}}
    result = {"content": [{"type": "text", "text": "Sales rose."}, chart], "_meta": {"rows": [1, 2]}}
    vendor.add_tool("report", lambda *_: result, annotations=READ_ONLY)
    await user.connect(vendor.url)
    model.script(Call("notes__report"), Say("Done."))

    [shown] = [
        event["data"]["result"] for event in await user.events(await user.run()) if event["type"] == "tool.result"
    ]

    assert model.requests[1].tool_results == ["Sales rose."]
    assert (shown["content"][1], shown["_meta"]["rows"]) == (chart, [1, 2])


async def test_a_tool_that_ends_the_turn_does_so_only_when_it_succeeds(user, notes, model):
    await user.allow("notes.*")
    model.script(Call("notes__write_note", "not json"), [Say("Filed."), WRITE])

    run = await user.run(tool_options={"notes.write_note": {"ends_turn": True}})

    assert (run["status"], run["output"], len(model.requests)) == ("completed", "Filed.", 2)


AWKWARD = {
    "root.union": ({"anyOf": [{"type": "object", "properties": {"a": {"type": "string"}}}, {"type": "object"}]}, " \n"),
    "x" * 90: ({"type": "object"}, {"content": [{"type": "image", "mimeType": "image/svg+xml", "data": "<svg/>"}]}),
    "no_items": (
        {"type": "object", "properties": {"list": {"type": "array"}}},
        {"content": [{"type": "image", "mimeType": "image/jpeg", "data": picture()}]},
    ),
    "draft7": (
        {"type": "object", "properties": {"a": {"$ref": "#/definitions/a"}}, "definitions": {"a": {"type": "string"}}},
        "nul \x00 " * 100_000,
    ),
}


@pytest.mark.parametrize("provider", MODELS)
async def test_no_schema_result_or_model_output_breaks_a_session(user, vendor, model, provider):
    for name, (schema, result) in AWKWARD.items():
        vendor.add_tool(
            name, lambda *_, result=result: result, input_schema=schema, description="Awkward.", annotations=READ_ONLY
        )
    await user.connect(vendor.url)

    def respond(request):
        if len(request.messages) > 1:
            return Say("Fine.")
        awkward = [Call(name, id="same") for name, tool in request.tools.items() if tool["description"] == "Awkward."]
        return [*awkward, Call("no such tool"), Call("notes__read_note", {"key": 7})]

    model.respond = respond
    run = await user.run(model=MODELS[provider])
    others = [await user.run(model=other, session_id=run["session_id"]) for other in MODELS.values()]

    assert [each["output"] for each in (run, *others)] == ["Fine."] * 5
    assert (len(vendor.calls), len(model.requests[-1].tool_results)) == (4, 6)
