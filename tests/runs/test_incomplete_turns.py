"""A turn that the provider did not complete: its tool calls never run, and its text never passes for a whole answer."""

import pytest
from sqlmodel import select

from app.runs.models import Run, SessionMessage
from tests.providers import MODELS, Call, Say
from tests.runs.helpers import said
from tests.support.waiting import until

pytestmark = pytest.mark.one_database

NOTE = {"key": "a", "text": "hello"}
REASONS = {
    "anthropic": [
        *("max_tokens", "refusal", "model_context_window_exceeded", "schema_enforcement_failed"),
        *("server_timeout", "pause_turn", "compaction", "a_future_reason"),
    ],
    "openai": ["max_output_tokens", "content_filter", "max_messages", "steered", "reasoning_deadline_exceeded"],
    "openai-chat": [
        *("length", "content_filter", "model_length", "abort", "insufficient_system_resource"),
        *("schema_enforcement_failed", "length tool_calls", "tool_calls content_filter"),
    ],
    "google": ["MAX_TOKENS", "SAFETY", "RECITATION", "PROHIBITED_CONTENT", "OTHER", "FINISH_REASON_UNSPECIFIED"],
}


def write(**fields):
    return Call("notes__write_note", NOTE, **fields)


@pytest.mark.parametrize(("provider", "stop"), [(name, stop) for name, stops in REASONS.items() for stop in stops])
async def test_no_call_of_an_incomplete_turn_runs_and_the_model_is_told(user, notes, model, provider, stop):
    await user.allow("notes.*")
    model.script([write(stop=stop), Call("notes__read_note", {"key": "a"})], Say("I did nothing."))

    run = await user.run(model=MODELS[provider])

    assert (notes.calls, run["output"]) == ([], "I did nothing.")
    assert ["was not run" in result for result in model.requests[1].tool_results] == [True, True]
    assert {call["error"]["code"] for call in await user.list("/v1/calls")} == {"incomplete_turn"}


@pytest.mark.parametrize("stop", ["stop", "tool_calls", "function_call", "eos", "tool_use", "STOP"])
async def test_calls_run_after_each_word_that_compatible_servers_use_for_a_complete_turn(user, notes, model, stop):
    await user.allow("notes.*")
    model.script(write(stop=stop), Say("Done.", stop=stop))

    run = await user.run(model=MODELS["openai-chat"])

    assert (notes.notes, run["warnings"]) == ({"a": "hello"}, [])


@pytest.mark.parametrize(
    ("provider", "stop"),
    [("anthropic", "length"), ("openai", "length"), ("openai-chat", "length"), ("openai-chat", "tool_calls")],
)
async def test_a_call_cut_before_its_arguments_does_not_run_with_none(user, vendor, model, provider, stop):
    """Some compatible servers say `tool_calls` whenever there is one, even at the token limit."""
    vendor.add_tool("purge", lambda arguments, ctx: "Purged.")
    await user.connect(vendor.url)
    await user.allow("notes.*")
    model.script(Call("notes__purge", "", stop=stop, usage=(100, 64)), Say("I did nothing."))

    run = await user.run(model=MODELS[provider], model_settings={"max_tokens": 64})

    assert vendor.calls == []
    assert "token limit" in model.requests[1].tool_results[0]
    turn = next(event for event in await user.events(run) if event["type"] == "message.completed")["data"]
    assert (turn["stop_reason"], turn["content"][0]["arguments"]) == ("length", "")


@pytest.mark.parametrize(
    ("name", "arguments", "fields"),
    [
        ("pay", {}, {"host_tools": [{"name": "pay", "ends_turn": True}]}),
        ("ask_user", {"question": "Which?"}, {"ask_user": True}),
        ("delegate", {"task": "Write."}, {"spawn_agents": True}),
        ("run_code", {"code": "await notes__write_note(key='a', text='hello')"}, {"code_mode": True}),
        ("notes__write_note", NOTE, {}),
    ],
)
async def test_nothing_waits_or_starts_for_an_incomplete_turn(user, notes, model, name, arguments, fields):
    model.script(Call(name, arguments, stop="refusal"), Say("I did nothing."))

    run = await user.run(**fields)

    assert run["output"] == "I did nothing."
    assert "was not run" in model.requests[1].tool_results[0]
    assert (len(await user.list("/v1/runs")), await user.list("/v1/approvals")) == (1, [])


async def test_a_stored_call_of_an_incomplete_turn_does_not_run_when_its_run_resumes(service, user, notes, model):
    """The first release parked such calls for approval."""
    model.script([write(), write()], Say("I did nothing."))
    run = await user.run()

    def mark_as_cut(tx):
        turn = tx.exec(select(SessionMessage).filter_by(session_id=run["session_id"], position=1)).first()
        turn.entry = turn.entry | {"stop_reason": "length"}

    await service.services.db.write(mark_as_cut, lock=(await service.services.db.get(Run, run["id"])).user_id)
    await user.approve(run["waiting_on"][0]["approval_id"])
    await until(lambda: user.list("/v1/runs", status="completed"))

    assert notes.calls == []
    assert ["token limit" in result for result in model.requests[1].tool_results] == [True, True]


@pytest.mark.parametrize(
    ("stop", "code"), [("length", "output_cut_short"), ("refusal", "model_refused"), ("odd", "output_incomplete")]
)
async def test_three_such_turns_in_a_row_fail_the_run_and_its_session_goes_on(user, notes, model, stop, code):
    read = Call("notes__read_note", {"key": "a"})
    model.script(write(stop=stop), write(stop=stop), read, *[write(stop=stop)] * 3, write(stop=stop), Say("Done."))

    run = await user.run()

    assert (run["status"], run["error"]["code"], len(model.requests)) == ("failed", code, 6)
    assert (await user.run(session_id=run["session_id"]))["output"] == "Done."


async def test_an_answer_that_ends_for_an_unknown_reason_has_a_warning(user, model):
    model.script(Say("Half an", stop="OTHER"))

    run = await user.run(model=MODELS["google"])

    assert (run["output"], [warning["code"] for warning in run["warnings"]]) == ("Half an", ["output_incomplete"])


@pytest.mark.parametrize("stop", ["length", "schema_enforcement_failed"])
async def test_an_incomplete_answer_is_no_structured_output_even_if_it_parses(user, model, stop):
    model.script(Say("12", stop=stop), Say("1234"), Say("12", stop=stop))

    repaired = await user.run(output_schema={"type": "integer"})
    unrepaired = await user.run(output_schema={"type": "integer"}, output_repairs=0)

    assert repaired["output"] == 1234
    assert "incomplete" in said(model.requests[1])
    assert (unrepaired["error"]["code"], unrepaired["output"]) == ("invalid_output", None)


async def test_a_parent_is_told_that_a_sub_agents_answer_is_incomplete(user, model):
    model.script(Call("delegate", {"task": "List them."}), Say("One, two, th", stop="length"), Say("Done."))

    await user.run(spawn_agents=True)

    [result] = model.requests[2].tool_results
    assert "One, two, th" in result
    assert "token limit" in result


@pytest.mark.parametrize("stop", ["refusal", "server_timeout"])
async def test_an_incomplete_summary_replaces_nothing(user, model, stop):
    model.script(Say("Word. " * 400), Say("Word. " * 400), Say("Half a summ", stop=stop), Say("A whole summary."))
    session_id = (await user.run())["session_id"]
    await user.run(session_id=session_id)

    await user.settled(await user.post(f"/v1/sessions/{session_id}/compact", {}))

    assert [each["summary"] for each in await user.list(f"/v1/sessions/{session_id}/compactions")] == [
        "A whole summary."
    ]
