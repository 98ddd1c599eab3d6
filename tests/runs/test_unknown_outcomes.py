"""A run says so when one of its writes was sent and never answered."""

import pytest

from tests.providers import Call, Fail, Say
from tests.runs.helpers import reaches
from tests.support.stalling import READ_ONLY, Stall
from tests.support.waiting import until

SLOW = Call("notes__slow")
IMPATIENT = {"tool_options": {"notes.*": {"timeout_seconds": 0.3}}}


@pytest.fixture
async def stall(user, vendor):
    vendor.add_tool("slow", stall := Stall())
    vendor.add_tool("slow_read", stall, annotations=READ_ONLY)
    await user.connect(vendor.url)
    await user.allow("notes.slow*")
    yield stall
    stall.release.set()


def codes(run):
    return [warning["code"] for warning in run["warnings"]]


async def end_event(user, run):
    return (await user.events(run))[-1]["data"]


@pytest.mark.parametrize(
    ("status", "then", "turns"),
    [("completed", Say("Done."), 2), ("failed", Fail(400), 2), ("budget_exceeded", None, 1)],
)
async def test_however_the_run_ends_it_and_its_end_event_name_the_call(user, stall, model, status, then, turns):
    model.script(SLOW, then)

    run = await user.run(budget={"turns": turns}, **IMPATIENT)

    [call] = await user.list("/v1/calls", status="unknown")
    assert (run["status"], codes(run)) == (status, ["unknown_outcome"])
    assert call["id"] in run["warnings"][0]["detail"]
    assert (await end_event(user, run))["warnings"] == run["warnings"]
    assert [codes(each) for each in await user.list("/v1/runs")] == [["unknown_outcome"]]


async def test_an_unfinished_run_has_the_warning_too(user, stall, model):
    model.script(SLOW, Call("ask_user", {"question": "Again?"}))

    run = await user.run(ask_user=True, **IMPATIENT)

    assert (run["status"], codes(run)) == ("awaiting_input", ["unknown_outcome"])


async def test_an_unanswered_read_is_no_warning(user, stall, model):
    model.script(Call("notes__slow_read"), Say("Done."))

    assert (await user.run(**IMPATIENT))["warnings"] == []


async def test_a_programs_write_counts(user, stall, model):
    model.script(Call("run_code", {"code": "await notes__slow()"}), Say("Done."))

    assert codes(await user.run(code_mode=True, **IMPATIENT)) == ["unknown_outcome"]


def delegate_twice(model, *, background):
    def respond(request):
        task = request.messages[0].text
        if len(request.messages) > 1:
            return Say("Done.")
        below = {"top": "middle", "middle": "bottom"}.get(task)
        return Call("delegate", {"task": below, "background": background}) if below else SLOW

    model.respond = respond


@pytest.mark.parametrize("background", [False, True])
async def test_every_run_above_the_write_has_the_warning_and_its_model_is_told(user, stall, model, background):
    delegate_twice(model, background=background)

    run = await reaches(user, await user.start("top", spawn_agents=True, **IMPATIENT), "completed")

    assert [codes(each) for each in await user.list("/v1/runs")] == [["unknown_outcome"]] * 3
    assert codes(await end_event(user, run)) == ["unknown_outcome"]
    last = model.requests[-1]
    assert last.messages[0].text == "top"
    assert "may have run" in " ".join([*last.tool_results, *(message.text for message in last.messages)])


async def test_a_cancel_in_mid_write_warns_until_a_late_reply_settles_it(user, stall, model):
    delegate_twice(model, background=False)
    run = await user.start("top", spawn_agents=True)
    await stall.arrived.wait()

    assert codes(await user.post(f"/v1/runs/{run['id']}/cancel")) == ["unknown_outcome"]
    stall.release.set()

    await until(lambda: user.list("/v1/calls", status="succeeded"))
    assert [codes(each) for each in await user.list("/v1/runs")] == [[]] * 3
    assert codes(await end_event(user, run)) == ["unknown_outcome"]
