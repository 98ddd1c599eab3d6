"""A plain run starts and ends in one statement each. Whatever those statements assume, they also check."""

import asyncio
from itertools import count

import pytest
import structlog

from app.core.db.batch import Batch
from tests.providers import Say
from tests.support.obedient_model import obey, orders

READ = ("notes__read_note", {"key": "k"})
OF_RUNS = ("app.runs", "app.calls", "app.work", "app.catalog")


@pytest.fixture(autouse=True)
def _answers(model):
    model.respond = lambda request: Say("Done.")


@pytest.fixture
def before_statement(service, monkeypatch):
    """Runs `change` once, after a write with that ledger entry has been prepared and before it is sent."""
    writer = service.services.conditional_writer
    write = writer.write

    def arrange(kind, change):
        async def change_first(given):
            if any(getattr(item, "kind", None) == kind for item in given.changes.staged):
                monkeypatch.setattr(writer, "write", write)
                await change()
            return await write(given)

        monkeypatch.setattr(writer, "write", change_first)

    return arrange


async def test_a_plain_run_takes_no_transaction_in_a_new_session_or_an_old_one(user, notes, model, monkeypatch):
    model.respond, locks, apply = obey, [], Batch.apply
    await user.run(orders(READ))
    monkeypatch.setattr(Batch, "apply", lambda batch, connection: locks.extend(batch.locks) or apply(batch, connection))

    first = await user.run(orders(READ))
    second = await user.run(orders(READ, READ), session_id=first["session_id"])

    assert [lock for lock in locks if lock.startswith("usr_")] == []
    roles = [each["role"] for each in await user.list(f"/v1/sessions/{first['session_id']}/messages")]
    assert (roles.count("user"), roles.count("tool")) == (2, 3)
    finished = (await user.events(second))[-1]
    assert (finished["type"], finished["data"]["usage"]) == ("run.finished", second["usage"])
    assert (second["usage"]["tool_calls"], second["usage"]["model_requests"]) == (2, 3)
    assert (await user.post("/v1/ledger/verify", {}))["intact"]


async def test_of_runs_sent_together_to_one_session_only_one_starts(user, model):
    session_id, release = (await user.run("hello"))["session_id"], asyncio.Event()
    model.respond = lambda request: Say("Done.", hold=release)
    body = {"input": "again", "session_id": session_id}
    replies = await asyncio.gather(*(user.send("POST", "/v1/runs", json=body) for _ in range(6)))
    release.set()

    assert sorted(reply.status_code for reply in replies) == [202, *[409] * 5]


async def test_an_agent_that_is_deleted_before_the_statement_does_not_run(user, model, before_statement):
    agent = await user.post("/v1/agents", {"name": "helper"})
    await user.run("hello", agent="helper")
    before_statement("run.started", lambda: user.delete(f"/v1/agents/{agent['id']}"))

    refusal = await user.post("/v1/runs", {"input": "hello", "agent": "helper"}, expect=422)

    assert (refusal["code"], len(await user.list("/v1/runs"))) == ("unknown_agent", 1)


async def test_a_message_that_comes_just_before_the_end_is_answered(user, model, before_statement):
    await user.run("hello")

    async def steer():
        [running] = await user.list("/v1/runs", status="running")
        await user.post(f"/v1/runs/{running['id']}/steer", {"input": "One more thing."})

    before_statement("run.finished", steer)
    run = await user.run("hello")

    assert (run["status"], run["usage"]["model_requests"]) == ("completed", 2)


async def test_a_cancel_that_comes_just_before_the_end_stands(user, model, before_statement):
    await user.run("hello")

    async def cancel():
        [running] = await user.list("/v1/runs", status="running")
        await user.post(f"/v1/runs/{running['id']}/cancel")

    before_statement("run.finished", cancel)
    run = await user.run("hello")

    ends = [event["data"]["status"] for event in await user.events(run) if event["type"] == "run.finished"]
    assert (run["status"], ends) == ("cancelled", ["cancelled"])


async def test_runs_that_start_together_keep_to_the_users_limit_and_all_end(deployment, model):
    user, release = (await deployment.start(max_running_runs=3)).admin.as_user(), asyncio.Event()
    await user.run("hello")
    model.respond = lambda request: Say("Done.", hold=release)

    runs = await asyncio.gather(*(user.start() for _ in range(12)))
    await model.received(4)

    assert len(await user.list("/v1/runs", status="running")) == 3
    release.set()
    assert [(await user.settled(run))["status"] for run in runs] == ["completed"] * 12


async def test_a_message_that_comes_while_the_prompt_is_built_is_in_that_request(user, service, model, monkeypatch):
    await user.run("hello")
    writer = service.services.conditional_writer
    write, writes = writer.write, count()

    async def steer_before_the_request(given):
        if given.key.startswith("run_") and next(writes) == 1:  # The first stores the run.
            await user.post(f"/v1/runs/{given.key}/steer", {"input": "In French."})
        return await write(given)

    monkeypatch.setattr(writer, "write", steer_before_the_request)
    run = await user.post("/v1/runs?wait=60", {"input": "again"})

    [request] = await user.list(f"/v1/runs/{run['id']}/requests")
    assert "In French." in str(request["messages"])
    assert (run["status"], run["usage"]["model_requests"]) == ("completed", 1)


async def test_a_plain_run_takes_one_look_up_and_its_reply_is_what_was_stored(user, notes, service, model, monkeypatch):
    model.respond, read, look_ups = obey, service.services.db.read, []
    await user.run(orders(READ))

    async def count_the_runs_own(query):
        context = structlog.contextvars.get_contextvars()
        look_ups.extend([query] if {"run_id", "request_id"} & context.keys() else [])
        return await read(query)

    with monkeypatch.context() as patch:
        patch.setattr(service.services.db, "read", count_the_runs_own)
        run = await user.post("/v1/runs?wait=60", {"input": orders(READ, READ)})

    functions = [getattr(query, "func", query) for query in look_ups]
    assert [each.__name__ for each in functions if each.__module__.startswith(OF_RUNS)] == ["load_with_totals"]
    assert run == await user.get(f"/v1/runs/{run['id']}")


async def test_a_run_is_checked_again_if_another_process_has_changed_its_connections(deployment, vendor):
    here, there = await deployment.start(), await deployment.start(worker=False)
    user, elsewhere = here.admin.as_user("ann"), there.admin.as_user("ann")
    await user.run("hello")

    connection = await elsewhere.connect(vendor.url)
    assert (await user.run("hello", connections=["notes"]))["status"] == "completed"

    await elsewhere.delete(f"/v1/connections/{connection['id']}")
    refusal = await user.post("/v1/runs", {"input": "hello", "connections": ["notes"]}, expect=422)
    assert refusal["code"] == "unknown_connection"


async def test_a_request_that_waits_for_its_own_worker_sees_a_cancel_from_another_process(deployment, model):
    here, there = await deployment.start(), await deployment.start(worker=False)
    model.respond = lambda request: Say("Done.", hold=asyncio.Event())
    waiting = asyncio.create_task(here.admin.as_user("ann").post("/v1/runs?wait=60", {"input": "hello"}))
    await model.received(1)

    elsewhere = there.admin.as_user("ann")
    [running] = await elsewhere.list("/v1/runs")
    await elsewhere.post(f"/v1/runs/{running['id']}/cancel")

    assert (await asyncio.wait_for(waiting, 30))["status"] == "cancelled"


async def test_a_repeat_gets_what_the_first_request_made_although_its_agent_is_gone(user):
    agent = await user.post("/v1/agents", {"name": "helper"})
    requests = {
        "/v1/runs?wait=60": {"input": "hello", "agent": "helper"},
        "/v1/schedules": {"cron": "0 0 1 1 *", "input": "hello", "agent": "helper"},
    }

    async def send(key, **options):
        return [await user.post(*each, headers={"Idempotency-Key": key}, **options) for each in requests.items()]

    first = await send("one")
    await user.delete(f"/v1/agents/{agent['id']}?force=true")

    assert [each["id"] for each in await send("one")] == [each["id"] for each in first]
    assert [each["code"] for each in await send("two", expect=422)] == ["unknown_agent"] * 2
