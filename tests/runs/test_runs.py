import asyncio
from decimal import Decimal

import pytest

from tests.providers import MODELS, Call, Say
from tests.support.stalling import READ_ONLY, Stall
from tests.support.waiting import until

READ = Call("notes__read_note", {"key": "a"})
WRITE = Call("notes__write_note", {"key": "a", "text": "hello"})


async def approve_wait(user, run, **fields):
    await user.approve(run["waiting_on"][0]["approval_id"], **fields)
    return await user.settled(run)


@pytest.mark.parametrize("provider", MODELS)
async def test_a_run_reads_stops_at_a_write_and_finishes_when_approved(user, notes, model, provider):
    model.script(READ, WRITE, Say("Saved."))

    run = await user.run(model=MODELS[provider], instructions="Be brief.")
    assert (run["status"], [call.name for call in notes.calls]) == ("awaiting_approval", ["read_note"])
    run = await approve_wait(user, run)

    assert (run["status"], run["output"], run["waiting_on"]) == ("completed", "Saved.", [])
    assert [call.name for call in notes.calls] == ["read_note", "write_note"]
    usage = run["usage"]
    assert (usage["model_requests"], usage["tool_calls"], usage["input_tokens"], usage["output_tokens"]) == (
        3,
        2,
        300,
        60,
    )
    assert model.requests[0].instructions == "Be brief."


async def test_the_model_is_told_which_tools_a_person_reviews_and_not_of_denied_ones(user, vendor, model):
    vendor.add_tool("wipe", lambda *_: "Gone.")
    await user.connect(vendor.url)
    await user.post("/v1/policies", {"tool": "notes.wipe", "effect": "deny"})
    model.script(Call("notes__wipe"), Say("I may not."))

    await user.run()

    tools = model.requests[0].tools
    assert set(tools) >= {"notes__read_note", "notes__write_note"}
    assert "notes__wipe" not in tools
    assert "person reviews" in tools["notes__write_note"]["description"]
    assert "person reviews" not in tools["notes__read_note"]["description"]
    assert "denied" in model.requests[1].tool_results[0]
    assert vendor.calls == []


async def test_the_model_reads_a_denials_note(user, notes, model):
    model.script(WRITE, Say("Understood."))
    run = await user.run()

    await user.post(f"/v1/approvals/{run['waiting_on'][0]['approval_id']}/deny", {"note": "Use the other notebook."})

    assert (await user.settled(run))["status"] == "completed"
    assert "Use the other notebook." in model.requests[-1].tool_results[0]
    assert notes.calls == []


async def test_the_model_is_told_what_really_ran_after_an_edit(user, notes, model):
    model.script(WRITE, Say("Saved."))
    await approve_wait(user, await user.run(), arguments={"key": "a", "text": "edited by a person"})
    assert "edited by a person" in model.requests[-1].tool_results[0]


async def test_remembering_for_the_session_stops_at_its_edge(user, notes, model):
    model.script(WRITE, WRITE, Say("Both saved."), WRITE)

    run = await approve_wait(user, await user.run(), remember="session")

    assert (run["status"], len(notes.calls)) == ("completed", 2)
    assert (await user.run())["status"] == "awaiting_approval"


async def test_an_expired_approval_lets_the_run_go_on(user, notes, model):
    model.script(WRITE, Say("Nobody answered."))
    await user.start(expires_in=1)

    await until(lambda: user.list("/v1/runs", status="completed"))

    assert "expired" in model.requests[-1].tool_results[0]


async def test_an_unattended_run_is_denied_what_would_wait(user, notes, model):
    model.script(WRITE, Say("I could not."))
    run = await user.run(on_wait="deny")
    assert (run["status"], await user.list("/v1/approvals"), notes.calls) == ("completed", [], [])


async def test_finished_siblings_of_a_waiting_call_do_not_run_again(user, notes, model):
    model.script([READ, WRITE, Call("notes__read_note", {"key": "b"})], Say("Done."))

    await approve_wait(user, await user.run())

    assert [(call.name, call.arguments["key"]) for call in notes.calls] == [
        ("read_note", "a"),
        ("write_note", "a"),
        ("read_note", "b"),
    ]


async def test_a_model_that_reuses_a_call_id_gets_a_new_call(user, notes, model):
    model.script(*(Call("notes__read_note", {"key": key}, id="call_0") for key in "ab"), Say("Done."))
    await user.run(model=MODELS["openai-chat"])
    assert [call.arguments["key"] for call in notes.calls] == ["a", "b"]


@pytest.mark.parametrize(
    ("mistake", "told"),
    [
        (Call("notes__made_up"), "no tool"),
        (Call("notes__read_note", {"key": 5}), "schema"),
        (Call("notes__read_note", '{"key": '), "JSON"),
    ],
)
async def test_a_models_mistake_becomes_a_result_that_it_can_read(user, notes, model, mistake, told):
    model.script(mistake, Say("Sorry."))
    run = await user.run(model=MODELS["openai-chat"])
    assert (run["status"], run["usage"]["tool_calls"], notes.calls) == ("completed", 0, [])
    assert told in model.requests[-1].tool_results[0]


async def test_a_stalled_tool_becomes_a_result_that_the_model_can_read(deployment, vendor, model):
    vendor.add_tool("slow", Stall())
    user = (await deployment.start(call_timeout_seconds=1)).admin.as_user()
    await user.connect(vendor.url)
    await user.allow("notes.*")
    model.script(Call("notes__slow"), Say("It may have run."))

    assert (await user.run())["status"] == "completed"
    assert "may have run" in model.requests[-1].tool_results[0]


async def test_a_later_run_continues_the_session_on_any_provider(user, notes, model):
    model.script(Call(READ.name, READ.arguments, thinking="Let me look."), Say("It is empty."), Say("Still empty."))
    first = await user.run("What is in a?")

    second = await user.run("And now?", session_id=first["session_id"], model=MODELS["google"])

    assert second["output"] == "Still empty."
    assert [message.role for message in model.requests[-1].messages] == [
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]
    path = f"/v1/sessions/{first['session_id']}/messages"
    newest = await user.get(path, limit=4)
    messages = newest["data"] + await user.list(path, cursor=newest["next_cursor"])
    assert messages[::-1] == await user.list(path, order="asc")
    assert [message["position"] for message in messages] == [5, 4, 3, 2, 1, 0]
    assert all("opaque" not in message for message in messages)


async def test_a_session_has_one_unfinished_run(user, model):
    session = await user.post("/v1/sessions")
    model.script(Say("One.", hold=(hold := asyncio.Event())))
    body = {"input": "Go.", "session_id": session["id"]}

    responses = await asyncio.gather(*(user.send("POST", "/v1/runs", json=body) for _ in range(4)))

    [run] = [response.json() for response in responses if response.status_code == 202]
    refused = [response.json() for response in responses if response.status_code == 409]
    assert [(problem["code"], problem["run_id"]) for problem in refused] == [("session_busy", run["id"])] * 3
    hold.set()
    await user.settled(run)


async def test_repeats_with_one_idempotency_key_start_one_run(user, model):
    model.script(Say("Once."))
    once = {"Idempotency-Key": "k"}
    runs = await asyncio.gather(*(user.post("/v1/runs", {"input": "Go."}, headers=once) for _ in range(5)))
    await user.settled(runs[0])
    assert len({run["id"] for run in runs}) == len(model.requests) == len(await user.list("/v1/sessions")) == 1


async def test_metadata_reaches_calls_approvals_events_and_usage(user, notes, model):
    model.script(WRITE, Say("Saved."))
    session = await user.post("/v1/sessions", {"metadata": {"ticket": "9"}})
    run = await approve_wait(user, await user.run(session_id=session["id"], metadata={"order": "7"}))

    inheritors = [await user.list(f"/v1/{noun}") for noun in ("calls", "approvals", "usage/records")]
    for found in (*inheritors, await user.events(run)):
        assert found
        assert all(each["metadata"] == {"ticket": "9", "order": "7"} for each in found)


async def test_a_run_uses_only_the_connections_that_it_names(user, notes, model):
    await user.connect(notes.url, name="other")
    model.script(Say("Hello."))
    await user.run(connections=["other"])
    assert {name.partition("__")[0] for name in model.requests[0].tools} - {"deputize"} == {"other"}


async def test_a_dead_server_does_not_keep_a_run_from_the_others(user, notes, model):
    async with type(notes)() as doomed:
        doomed.add_tool("ping", lambda *_: "pong", annotations=READ_ONLY)
        connection = await user.connect(doomed.url, name="doomed")
        await user.get(f"/v1/connections/{connection['id']}/tools")
    model.script([Call("doomed__ping"), READ], Say("One is down."))

    assert (await user.run())["status"] == "completed"
    assert len(notes.calls) == 1


@pytest.mark.parametrize(
    ("fields", "code", "named"),
    [
        ({"model": "nobody:thing"}, "unknown_model", "anthropic"),
        ({"connections": ["missing"]}, "unknown_connection", "missing"),
        ({"model": MODELS["openai-chat"], "budget": {"cost_usd": "1"}}, "unpriced_model", "price"),
        ({"input": "  "}, "invalid_request", "input"),
        ({"budget": {"turn": 3}}, "invalid_request", "budget.turn"),
    ],
)
async def test_a_run_that_cannot_work_is_refused_at_once(user, fields, code, named):
    problem = await user.post("/v1/runs", {"input": "Go."} | fields, expect=422)
    assert problem["code"] == code
    assert named in problem["detail"]
    assert await user.list("/v1/runs") == await user.list("/v1/sessions") == []


async def test_a_missing_provider_key_is_named(deployment):
    del deployment.environ["ANTHROPIC_API_KEY"]
    user = (await deployment.start()).admin.as_user()
    assert "ANTHROPIC_API_KEY" in (await user.post("/v1/runs", {"input": "Go."}, expect=422))["detail"]


@pytest.mark.parametrize("budget", [{"turns": 2}, {"tokens": 200}, {"cost_usd": "0.000000001"}])
async def test_a_budget_holds_across_a_resume(user, notes, model, budget):
    model.respond = lambda request: WRITE
    run = await user.run(budget=budget)
    while run["status"] == "awaiting_approval":
        run = await approve_wait(user, run)

    [limit] = budget
    assert (run["status"], run["error"]["code"]) == ("budget_exceeded", f"budget_{limit}")
    assert len(model.requests) == (1 if limit == "cost_usd" else 2)
    assert Decimal(run["usage"]["cost_usd"]) > 0


async def test_the_default_budget_is_fifty_turns(user, notes, model):
    model.respond = lambda request: READ
    run = await user.run()
    assert (run["status"], len(model.requests)) == ("budget_exceeded", 50)


async def test_seconds_of_work_run_out_and_the_session_goes_on(user, model):
    model.script(Say("Warm."))
    session_id = (await user.run())["session_id"]
    model.script(Say("Never finished.", hold=(hold := asyncio.Event())))

    run = await user.run(session_id=session_id, budget={"seconds": 1})

    hold.set()
    assert (run["status"], run["error"]["code"], run["usage"]["estimated"]) == (
        "budget_exceeded",
        "budget_seconds",
        True,
    )
    model.script(Say("Here again."))
    assert (await user.run(session_id=session_id))["output"] == "Here again."


async def test_a_full_worker_takes_the_rest_as_it_finishes(deployment, model):
    admin = (await deployment.start(worker_capacity=2)).admin
    users = [admin.as_user(), admin.as_user()] * 3  # The last slot is kept for a user who holds none.
    hold = asyncio.Event()
    model.respond = lambda request: Say("Done.", hold=hold)
    runs = [await user.start() for user in users]
    await model.received(2)
    assert len(await admin.list("/v1/runs", status="queued")) == 4

    hold.set()

    assert [(await admin.settled(run))["status"] for run in runs] == ["completed"] * 6
