import asyncio
import re

from app.runs import transcripts
from tests.providers import Call, Say
from tests.runs.features.context.helpers import is_summary
from tests.runs.helpers import WRITE, approve_first, said
from tests.support.stalling import READ_ONLY

TURNS = 300
KILLED_AT = (30, 60)
STEERED_AT, DELEGATES_AT = 100, 250


class Marathon:
    """Takes a step each turn. It knows where it is from the last result alone, so nothing may be lost or repeated."""

    def __init__(self):
        self.pauses = {turn: (asyncio.Event(), asyncio.Event()) for turn in (*KILLED_AT, STEERED_AT)}

    def __call__(self, request):
        if is_summary(request):
            return Say("Many steps were taken.", usage=(900, 30))
        if request.messages[0].text == "Write it down.":
            return Say(f"Step {DELEGATES_AT} is done.") if request.tool_results else WRITE
        turn = int(re.search(r"\d+", request.tool_results[-1])[0]) + 1 if request.tool_results else 1
        streamed = {"usage": (100 + turn, 20, turn % 7, turn % 3)}
        if turn in self.pauses and not self.pauses[turn][0].is_set():
            self.pauses[turn][0].set()
            streamed["hold"] = self.pauses[turn][1]
        if turn == DELEGATES_AT:
            return Call("delegate", {"task": "Write it down."}, **streamed)
        return Say("All done.", **streamed) if turn == TURNS else Call("notes__step", {"n": turn}, **streamed)


async def test_three_hundred_turns_outlive_compactions_a_steer_an_approval_and_two_kills(
    deployment, vendor, model, monkeypatch
):
    vendor.add_tool(
        "step", lambda arguments, _: f"Step {arguments['n']} is done. {'Detail. ' * 60}", annotations=READ_ONLY
    )
    model.respond = script = Marathon()
    doomed = await deployment.spawn(lease_seconds=3)
    user = doomed.admin.as_user()
    await user.connect(vendor.url)
    run = await user.start(spawn_agents=True, budget={"turns": TURNS}, compaction={"window": 5000, "keep_tokens": 500})

    await script.pauses[KILLED_AT[0]][0].wait()
    await doomed.kill()
    doomed = await deployment.spawn(lease_seconds=3)
    await script.pauses[KILLED_AT[1]][0].wait()
    await doomed.kill()

    loaded, load = [], transcripts.load
    monkeypatch.setattr(transcripts, "load", lambda *a, **k: loaded.append(load(*a, **k)) or list(loaded[-1]))
    user = (await deployment.start()).admin.as_user(user.name)
    reached, release = script.pauses[STEERED_AT]
    await reached.wait()
    await user.post(f"/v1/runs/{run['id']}/steer", {"input": "Keep it up."})
    release.set()
    while not (run := await user.settled(run))["finished_at"]:
        if run["waiting_on"]:
            await approve_first(user, run)

    assert (run["status"], run["output"]) == ("completed", "All done.")
    assert [call.arguments.get("n", DELEGATES_AT) for call in vendor.calls] == list(range(1, TURNS))
    kinds = [event["type"] for event in await user.events(run)]
    assert (kinds.count("message.completed"), kinds.count("run.steered"), kinds.count("retry")) == (TURNS, 1, 2)
    assert kinds.count("compaction") >= 5
    assert max(said(request).count("Keep it up.") for request in model.requests) == 1
    # Neither a turn nor a resume handles more than the window holds, of the 600 entries that are stored.
    assert max(len(request.messages) for request in model.requests) < 80
    assert 0 < max(map(len, loaded)) < 80

    attempts = [each for each in await user.list("/v1/usage/records", limit=1000) if each["model"]]
    names = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    assert tuple(sum(each[name] for each in attempts if not each["estimated"]) for name in names) == model.counted
    assert [each["outcome"] for each in attempts if each["estimated"]] == ["interrupted"] * 2
    assert all(run["usage"][name] == sum(each[name] for each in attempts) for name in names)
