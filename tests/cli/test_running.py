import asyncio
import json
import signal

from tests.providers import MODELS, Call, Cut, Fail, Say

WRITE = Call("notes__write_note", {"key": "k", "text": "v"})


async def test_text_goes_to_stdout_and_the_rest_to_stderr(deputize, user, notes, model):
    model.script([Say("Looking."), Call("notes__read_note", {"key": "k"})], WRITE, Say("[red]Done\x1b[2J."))
    ended = await deputize("run", "Save", "it", stdin="y\n")
    assert ended.out == "Looking.\n[red]Done\\x1b[2J.\n"
    assert "✓ notes.read_note" in ended.err
    assert notes.notes == {"k": "v"}
    [run] = await user.list("/v1/runs")
    assert ended.err.endswith(f"300 tokens in, 60 out · cost ${run['usage']['cost_usd']}\n")
    assert (await deputize("usage", "--by", "model")).out.endswith(f"${run['usage']['cost_usd']}\n")


async def test_a_denials_note_reaches_the_transcript(deputize, user, notes, model):
    model.script(WRITE, Say("Fine."))
    run = (await deputize("run", "Go.", "--json", stdin="n Use the wiki.\n")).json
    assert (run["output"], notes.calls) == ("Fine.", [])
    assert "Use the wiki." in json.dumps(await user.list(f"/v1/sessions/{run['session_id']}/messages"))


async def test_a_run_left_waiting_is_followed_later(deputize, user, notes, model):
    model.script(WRITE, [Say("Once more."), WRITE], Say("Done."), Say("Again."))
    left = await deputize("run", "Go.", expect=3)
    [run] = await user.list("/v1/runs")
    assert f"run --follow {run['id']}" in left.err
    await deputize("approvals", "approve", run["waiting_on"][0]["approval_id"])

    followed = await deputize("run", "--follow", run["id"], stdin="y\n")
    assert (followed.out, followed.err.count("needs approval"), len(notes.calls)) == ("Once more.\nDone.\n", 1, 2)
    later = await deputize("run", "-", "--session", run["session_id"], "--json", stdin="And now?")
    assert (later.json["session_id"], later.json["output"]) == (run["session_id"], "Again.")


async def test_an_unknown_cost_is_not_shown_as_zero(deputize, model):
    model.script(Say("Hello."))
    assert (await deputize("run", "Go.", "--model", MODELS["openai-chat"])).err.endswith("cost unknown\n")
    assert (await deputize("usage")).out.endswith("unknown\n")
    model.script(Say("Hello."))
    await deputize("run", "Go.")
    assert "+ unknown (1 unpriced request)" in (await deputize("usage")).out


async def test_a_retried_answer_is_whole_and_a_failure_exits_1(deputize, model):
    model.script(Cut("Half an ans"), Say("A whole answer."), Fail(400))
    retried = await deputize("run", "Go.")
    assert retried.out.splitlines()[-1] == "A whole answer."
    assert "Trying the model again" in retried.err
    assert "Failed:" in (await deputize("run", "Go.", expect=1)).err
    assert "unknown_model" in (await deputize("run", "Go.", "--model", "nonsense", expect=2)).err


async def test_text_streams_and_ctrl_c_cancels_only_a_run_begun_here(deputize, user, model):
    model.script(Say("Streaming " * 20, hold=asyncio.Event()))
    async with deputize.process("run", "Go.") as screen:
        await screen.shows("Str")
        [run] = await user.list("/v1/runs")
        async with deputize.process("run", "--follow", run["id"]) as watcher:
            await watcher.shows("Str")
            watcher.process.send_signal(signal.SIGINT)
            await watcher.ends(130)
        assert (await user.get(f"/v1/runs/{run['id']}"))["status"] == "running"
        screen.process.send_signal(signal.SIGINT)
        assert "Cancelled:" in await screen.ends(130)
    assert (await user.get(f"/v1/runs/{run['id']}"))["status"] == "cancelled"


async def test_at_a_terminal_an_early_key_is_no_answer_and_a_decision_elsewhere_ends_the_prompt(
    deputize, user, notes, model
):
    model.script(WRITE, WRITE, Say("Done."))
    async with deputize.process("run", "Go.", tty=True) as screen:
        screen.type("y")
        await screen.shows(r"Approve\?")
        screen.type("n")
        await screen.shows(r"Why\?")
        screen.type("Too soon.")
        await screen.shows(r"(?s)Why\?.*Approve\?")
        assert notes.calls == []
        pending, denied = await user.list("/v1/approvals")
        assert denied["note"] == "Too soon."
        await user.approve(pending["id"])
        assert "settled elsewhere" in await screen.ends()
    assert len(notes.calls) == 1


async def test_a_saved_agent_is_run_with_its_variables(deputize, user, model):
    await user.post("/v1/agents", {"name": "scribe", "instructions": "Write for {who}."})
    model.script(Say("Done."))
    assert "NAME=VALUE" in (await deputize("run", "Go.", "--agent", "scribe", "--variable", "who", expect=2)).err
    await deputize("run", "Go.", "--agent", "scribe", "--variable", "who=a=b")
    assert model.requests[0].instructions == "Write for a=b."
