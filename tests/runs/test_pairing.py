"""Whatever the turns, decisions, cancels and crashes, each call that a provider is sent has exactly one result."""

import itertools
import random
from collections import Counter

import pytest
import structlog

from app.core.errors import Unavailable
from app.main import WORK_TABLES
from app.work import maintenance as work_maintenance
from tests.providers import MODELS, Call, Cut, Say
from tests.runs.helpers import said, transcript
from tests.support.waiting import until

FIELDS = {"spawn_agents": True, "ask_user": True, "host_tools": [{"name": "locate"}], "budget": {"turns": 6}}


def random_model(rng):
    numbers = itertools.count()
    calls = [
        lambda: Call("notes__read_note", {"key": "a"}),
        lambda: Call("notes__write_note", {"key": f"k{next(numbers)}", "text": "x"}),
        lambda: Call("notes__write_note", {"key": f"k{next(numbers)}", "text": "x"}, id="reused"),
        lambda: Call("no_such_tool"),
        lambda: Call("ask_user", {"question": "Which?"}),
        lambda: Call("locate"),
        lambda: Call("delegate", {"task": "Help.", "background": rng.random() < 0.5}),
    ]

    def respond(request):
        if said(request).endswith("Stop.") or rng.random() < (0.6 if request.messages[0].text == "Help." else 0.15):
            return Say("Done.")
        return Cut("Half") if rng.random() < 0.1 else [rng.choice(calls)() for _ in range(rng.randint(1, 3))]

    return respond


def crashing(write, rng, crashes):
    """Ends an execution just before or just after one of its commits. As in a crash, all that it held is lost."""

    async def maybe_crash(*arguments, **options):
        luck = rng.random() if "run_id" in structlog.contextvars.get_contextvars() else 1
        result = None if luck < 0.04 else await write(*arguments, **options)
        if luck < 0.08:
            crashes.append(luck)
            raise Unavailable("crash", "The test ended this execution.")
        return result

    return maybe_crash


async def random_action(user, run, rng):
    """Requests may lose a race with the run, so their statuses do not matter."""
    roll = rng.random()
    if roll < 0.02:
        await user.send("POST", f"/v1/runs/{rng.choice(await user.list('/v1/runs'))['id']}/cancel")
    elif roll < 0.06:
        await user.send("POST", f"/v1/runs/{run['id']}/steer", json={"input": "And another thing."})
    elif run["waiting_on"]:
        wait = rng.choice(run["waiting_on"])
        if wait["approval_id"]:
            await user.send("POST", f"/v1/approvals/{wait['approval_id']}/{rng.choice(['approve', 'approve', 'deny'])}")
        else:
            answer = {"action": rng.choice(["accept", "decline"]), "content": {"answer": "That one."}}
            await user.send("POST", f"/v1/calls/{wait['call_id']}/input", json=answer)


def assert_paired(steps):
    """`steps` are the ids that each message calls, and those that it answers."""
    owed = []
    for called, answered in steps:
        assert answered == owed[: len(answered)]
        assert answered or not owed
        owed = owed[len(answered) :] + called
    assert not owed


@pytest.mark.parametrize("seed", range(4))
async def test_every_call_has_exactly_one_result(service, user, notes, model, monkeypatch, seed):
    rng, crashes, session_id = random.Random(seed), [], (await user.post("/v1/sessions"))["id"]
    model.respond = random_model(random.Random(f"model {seed}"))
    db, crash_rng = service.services.db, random.Random(f"crash {seed}")
    for method in ("write", "write_in_bulk"):
        monkeypatch.setattr(db, method, crashing(getattr(db, method), crash_rng, crashes))

    async def step():
        await work_maintenance.requeue_stranded(service.services, WORK_TABLES)
        current = await user.get(f"/v1/runs/{run['id']}")
        return current["finished_at"] or await random_action(user, current, rng)

    for text in ("Go.", "Go on.", "Stop."):
        run = await user.start(text, session_id=session_id, model=rng.choice(list(MODELS.values())), **FIELDS)
        await until(step, timeout=120)

    assert crashes
    for request in model.requests:
        assert request.refusal is None
        assert_paired(
            ([call.id for call in each.tool_calls], [result.id for result in each.tool_results])
            for each in request.messages
        )
    for each in await user.list("/v1/runs", limit=1000):
        assert each["finished_at"]
        assert (each["error"] or {}).get("code") in (None, "cancelled", "budget_turns")
        assert_paired(
            (
                [part["id"] for part in entry["content"] if part["type"] == "tool_call"],
                [entry["tool_call_id"]] if entry["role"] == "tool" else [],
            )
            for entry in await transcript(user, each)
        )
    assert all(call["finished_at"] for call in await user.list("/v1/calls", limit=1000))
    assert await user.list("/v1/approvals", status="pending") == []
    assert set(Counter(call.arguments["key"] for call in notes.calls if call.name == "write_note").values()) <= {1}
