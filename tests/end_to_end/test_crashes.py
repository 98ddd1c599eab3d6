import asyncio
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from app.core.errors import Unavailable
from tests.providers import Call, Say
from tests.support.client import next_of
from tests.support.databases import POSTGRES_URL, needs_postgres
from tests.support.deployment import COMMAND
from tests.support.stalling import READ_ONLY, Stall
from tests.support.waiting import until


async def ended(user, work):
    path = f"/v1/{work['id'].partition('_')[0]}s/{work['id']}"
    await until(lambda: finished_at(user, path), timeout=60)
    return await user.get(path)


async def finished_at(user, path):
    return (await user.get(path))["finished_at"]


async def test_after_a_kill_every_run_ends_and_no_write_is_repeated(deployment, vendor, model):
    stalls = {name: Stall() for name in ("write", "direct", "read")}
    for name, stall in stalls.items():
        vendor.add_tool(name, stall, annotations=READ_ONLY if name == "read" else {})
    hold = asyncio.Event()

    def respond(request):
        task = request.messages[0].text
        if task == "stream":
            return Say("A whole answer.", hold=hold)
        return Say(request.tool_results[0]) if request.tool_results else Call(f"notes__{task}")

    model.respond = respond
    doomed = await deployment.spawn(lease_seconds=3)
    user = doomed.admin.as_user()
    await user.connect(vendor.url)
    await user.allow("notes.*")
    runs = [await user.start(task) for task in ("write", "read", "stream")]
    request = asyncio.create_task(user.call("notes.direct"))
    await asyncio.gather(*(stall.arrived.wait() for stall in stalls.values()), model.received(3))
    [direct] = [call for call in await user.list("/v1/calls") if call["run_id"] is None]

    await doomed.kill()
    await asyncio.gather(request, return_exceptions=True)
    for event in (hold, *(stall.release for stall in stalls.values())):
        event.set()
    user = (await deployment.start()).admin.as_user(user.name)
    write, read, stream = [await ended(user, run) for run in runs]

    assert "may have run" in write["output"]
    assert (read["output"], stream["output"]) == ("Done at last.", "A whole answer.")
    assert (await ended(user, direct))["status"] == "unknown"
    assert sorted(call.name for call in vendor.calls) == ["direct", "read", "read", "write"]
    assert (stream["usage"]["model_requests"], stream["usage"]["estimated"]) == (2, True)
    assert "retry" in [event["type"] for event in await user.events(stream)]


def descendants(pid):
    children = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            children += [int(status.parent.name)] if f"\nPPid:\t{pid}\n" in status.read_text() else []
    return [*children, *(each for child in children for each in descendants(child))]


def command_of(pid):
    """Empty once the process has ended."""
    try:
        return Path(f"/proc/{pid}/cmdline").read_text()
    except OSError:
        return ""


@pytest.mark.skipif(bool(POSTGRES_URL) or not shutil.which("redis-server"), reason="needs a private Redis")
async def test_a_kill_leaves_no_private_redis_behind(deployment):
    service = await deployment.spawn(command=COMMAND)
    started = descendants(service.process.pid)
    assert any("-server unixsocket:" in command_of(pid) for pid in started)

    await service.kill()

    await until(lambda: not any(map(command_of, started)))


async def test_a_stopping_worker_finishes_its_write_and_hands_the_run_back(deployment, vendor, model):
    vendor.add_tool("write", stall := Stall())
    # The leaving worker may begin the next turn before it lets go, and that turn is then asked for again.
    model.respond = lambda request: Say("Finished elsewhere.") if request.tool_results else Call("notes__write")
    leaving = await deployment.spawn(lease_seconds=600)
    user = leaving.admin.as_user()
    await user.connect(vendor.url)
    await user.allow("notes.*")
    run = await user.start()
    await stall.arrived.wait()

    async with user.stream("/v1/events") as events:
        leaving.process.send_signal(signal.SIGTERM)
        assert [event async for event in events] == []
    stall.release.set()

    assert await leaving.process.wait() == 0
    user = (await deployment.start()).admin.as_user(user.name)
    assert (await ended(user, run))["output"] == "Finished elsewhere."
    assert (model.requests[-1].tool_results, len(vendor.calls)) == (["Done at last."], 1)


@needs_postgres
async def test_a_frozen_worker_that_wakes_changes_nothing(deployment, notes, model):
    hold = asyncio.Event()
    stale = [Say("Stale words.", hold=hold), Call("notes__write_note", {"key": "a", "text": "stale"})]
    model.script(stale, Say("Fresh."))
    frozen = await deployment.spawn(lease_seconds=3)
    user = frozen.admin.as_user()
    await user.connect(notes.url)
    await user.allow("notes.*")
    async with user.stream("/v1/events") as events:
        run = await user.start()
        await next_of(events, "text.delta")

    frozen.process.send_signal(signal.SIGSTOP)
    hold.set()
    elsewhere = (await deployment.start()).admin.as_user(user.name)
    before = await ended(elsewhere, run), await elsewhere.events(run)
    frozen.process.send_signal(signal.SIGCONT)
    await user.call("notes.read_note", {"key": "a"})
    await frozen.kill(signal.SIGTERM)

    assert before[0]["output"] == "Fresh."
    assert (await ended(elsewhere, run), await elsewhere.events(run)) == before
    assert [call.name for call in notes.calls] == ["read_note"]


async def test_the_sweeper_starts_a_run_whose_message_was_lost(deployment, model):
    model.script(Say("Found."))
    api = await deployment.start(worker=False)
    user = api.admin.as_user()
    run = await user.start()
    queue = f"{api.services.namespace}:queue"
    await until(lambda: api.services.redis.client.delete(queue))

    await deployment.start()

    assert (await user.settled(run))["output"] == "Found."


async def test_runs_work_with_no_redis_program_at_all(deployment, model, monkeypatch):
    monkeypatch.setenv("PATH", "")
    service = await deployment.start(redis_url="")
    model.script(Say("Hello."))

    assert (await service.admin.as_user().run())["output"] == "Hello."
    assert (await service.admin.get("/readyz"))["queue"] == "in_process"


async def test_a_call_whose_outcome_an_api_process_cannot_commit_is_stored_later(deployment, vendor, monkeypatch):
    api = await deployment.start(worker=False, lease_seconds=4)
    await deployment.start()
    user = api.admin.as_user()

    async def away(*_, **__):
        raise Unavailable("database_unavailable", "Away.")

    vendor.add_tool("write", lambda *_: monkeypatch.setattr(api.services.db, "write_in_bulk", away) or "Done.")
    await user.connect(vendor.url)
    await user.allow("notes.write")

    problem = await user.post("/v1/calls", {"tool": "notes.write"}, expect=503)
    monkeypatch.undo()

    [call] = await user.list("/v1/calls")
    assert (problem["code"], problem["call_id"]) == ("outcome_not_stored", call["id"])
    assert "do not repeat it" in problem["detail"]
    assert ((await user.settled(call))["status"], len(vendor.calls)) == ("succeeded", 1)
