import asyncio
import json
import signal

import pytest

from tests.dataflow.helpers import LEAK, READ_MAIL, fetch, open_office
from tests.providers import MODELS, Call, Cut, Fail, Say
from tests.servers.helpers import add, new_team
from tests.support.stalling import Stall

pytestmark = pytest.mark.one_database

WRITE = Call("notes__write_note", {"key": "k", "text": "v"})


async def test_text_goes_to_stdout_and_the_rest_to_stderr(deputize, user, notes, model):
    model.script([Say("Looking."), Call("notes__read_note", {"key": "k"})], WRITE, Say("[red]Done\x1b[2J."))
    result = await deputize("run", "Save", "it", stdin="y\n")
    assert result.out == "Looking.\n[red]Done\\x1b[2J.\n"
    assert "✓ notes.read_note" in result.err
    assert notes.notes == {"k": "v"}
    [run] = await user.list("/v1/runs")
    assert result.err.endswith(f"300 tokens in, 60 out · cost ${run['usage']['cost_usd']}\n")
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


async def test_a_retried_answer_is_printed_in_full_and_a_failure_exits_1(deputize, model):
    model.script(Cut("Half an ans"), Say("A whole answer."), Fail(400))
    retried = await deputize("run", "Go.")
    assert retried.out.splitlines()[-1] == "A whole answer."
    assert "Trying the model again" in retried.err
    assert "Failed:" in (await deputize("run", "Go.", expect=1)).err
    assert "unknown_model" in (await deputize("run", "Go.", "--model", "nonsense", expect=2)).err


async def test_text_streams_and_ctrl_c_cancels_only_a_run_that_the_command_started(deputize, user, model):
    model.script(Say("Streaming " * 20, hold=asyncio.Event()))
    async with deputize.process("run", "Go.") as screen:
        await screen.wait_for_output("Str")
        [run] = await user.list("/v1/runs")
        async with deputize.process("run", "--follow", run["id"]) as watcher:
            await watcher.wait_for_output("Str")
            watcher.process.send_signal(signal.SIGINT)
            await watcher.wait_for_exit(130)
        assert (await user.get(f"/v1/runs/{run['id']}"))["status"] == "running"
        screen.process.send_signal(signal.SIGINT)
        assert "Cancelled:" in await screen.wait_for_exit(130)
    assert (await user.get(f"/v1/runs/{run['id']}"))["status"] == "cancelled"


async def test_a_prompt_ignores_typeahead_and_ends_when_decided_elsewhere(deputize, user, notes, model):
    model.script(WRITE, WRITE, Say("Done."))
    async with deputize.process("run", "Go.", tty=True) as screen:
        screen.type("y")
        await screen.wait_for_output(r"Approve\?")
        screen.type("n")
        await screen.wait_for_output(r"Why\?")
        screen.type("Too soon.")
        await screen.wait_for_output(r"(?s)Why\?.*Approve\?")
        assert notes.calls == []
        pending, denied = await user.list("/v1/approvals")
        assert denied["note"] == "Too soon."
        await user.approve(pending["id"])
        assert "settled elsewhere" in await screen.wait_for_exit()
    assert len(notes.calls) == 1


async def test_a_write_with_an_unknown_outcome_is_named_at_the_end(deputize, user, vendor, model):
    vendor.add_tool("slow", Stall())
    await user.connect(vendor.url)
    await user.allow("notes.*")
    model.script(Call("notes__slow"), Say("Done."))
    run = await user.run(tool_options={"notes.*": {"timeout_seconds": 0.3}})

    assert "A write was sent with no reply" in (await deputize("run", "--follow", run["id"])).err


async def test_a_saved_agent_is_run_with_its_variables(deputize, user, model):
    await user.post("/v1/agents", {"name": "scribe", "instructions": "Write for {who}."})
    model.script(Say("Done."))
    assert "NAME=VALUE" in (await deputize("run", "Go.", "--agent", "scribe", "--variable", "who", expect=2)).err
    await deputize("run", "Go.", "--agent", "scribe", "--variable", "who=a=b")
    assert model.requests[0].instructions == "Write for a=b."


async def test_an_approval_marks_each_address_and_offers_to_remember_the_host(deputize, user, model):
    async with open_office(user, model) as office:
        office.inbox = "See https://news.example/a"
        model.script(READ_MAIL, fetch(prompt="https://news.example/a"), fetch(f"{LEAK}8"), Say("Done."))
        await deputize("run", "Go.", expect=3)
        listed = (await deputize("approvals")).out
        [run], read = await user.list("/v1/runs"), (await user.list("/v1/calls"))[-1]
        asked = (await deputize("run", "--follow", run["id"], stdin="h\n")).err

    for shown in (listed, asked):
        assert "Why: The call could leak data" in shown
        assert f'Address made up by the model: "{LEAK}"' in shown
        assert f'Address from the result of {read["id"]}: "https://news.example/a"' in shown
    assert "`--remember host` stops the questions about collector.example, news.example." in listed
    assert (asked.count("[h]ost to approve and stop asking about collector.example"), len(office.fetched)) == (1, 2)


async def test_a_server_that_the_run_needs_is_connected_at_the_prompt(deputize, service, admin, vendor, model):
    acme = await new_team(admin)
    await add(acme.admin, "crm", vendor.url)
    await acme.member.get("/v1/me")
    deputize.export(DEPUTIZE_USER=acme.member.name)
    model.script(Say("Done."))

    left = await deputize("run", "Go.", "--server", "crm", stdin="w\n", expect=3)
    assert "connect crm crm" in left.err
    assert f"{service.url}/connect?server=crm" in left.err
    [run] = await acme.member.list("/v1/runs")
    assert (await deputize("run", "--follow", run["id"], stdin="y\n")).out == "Done.\n"
