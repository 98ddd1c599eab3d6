"""Calls that their servers run as tasks."""

import asyncio
import json
import signal
import sys
from types import SimpleNamespace

import pytest
from sqlmodel import select
from starlette.responses import Response

from app.calls.models import Call, UpstreamTask
from app.core import rotation
from app.runs.models import Run
from tests.core.test_rotation import storage
from tests.interop.servers import EVERYTHING_STDIO, everything
from tests.providers import Call as Use
from tests.providers import Say
from tests.support.databases import new_encryption_key
from tests.support.stalling import Stall
from tests.support.waiting import until
from tests.vendor import RequireHeaders, RpcError
from tests.vendor.oauth import OAuth
from tests.vendor.oauth_flow import connect_with_consent, reconnect
from tests.vendor.tasks import TaskVendor

ADA = {"action": "accept", "content": {"name": "Ada"}}


@pytest.fixture(params=["modern", "legacy"])
def generation(request):
    return request.param


@pytest.fixture
async def server(generation):
    async with TaskVendor(generation=generation) as server:
        yield server


@pytest.fixture
async def connection(user, server):
    return await connect(user, server)


async def connect(user, server, **fields):
    connection = await user.connect(server.url, "ci", **fields)
    await user.allow("ci.*")
    return connection


async def begin(user, tool="ci.build", arguments=None, **fields):
    call = await user.call(tool, arguments, wait_for_task=False, **fields)
    assert (call["status"], bool(call["progress"])) == ("running", True), call
    return call


async def once(user, work, check):
    async def if_so():
        found = await user.get(f"/v1/{work['id'].partition('_')[0]}s/{work['id']}")
        return check(found) and found

    return await until(if_so, every=0.05)


def says(words):
    return lambda call: words in ((call["progress"] or {}).get("message") or "")


def text(call):
    return call["result"]["content"][0]["text"]


def ending(call):
    return call["status"], call["error"]["code"]


async def no_task_is_left(service, call):
    async def is_gone():
        return not await service.services.db.all(select(UpstreamTask).filter_by(call_id=call["id"]))

    await until(is_gone)


async def test_a_task_is_parked_reports_progress_and_ends_as_any_call(service, user, server, connection):
    call = await begin(user)
    server.jobs[0].message = "Linking"
    await once(user, call, says("Linking"))
    stored = await service.services.db.get(Call, call["id"])
    server.jobs[0].finish("Built.")
    ended = await user.settled(call)

    assert (stored.holder, stored.queued_at, stored.status) == (None, None, "running")
    assert (ended["status"], ended["progress"], ended["attempts"], len(server.jobs)) == ("succeeded", None, 1, 1)
    assert ended["result"] == {"content": [{"type": "text", "text": "Built."}]}
    kinds = [entry["kind"] for entry in await user.list("/v1/ledger") if entry["kind"].startswith("call.")]
    assert sorted(kinds) == ["call.intent", "call.outcome", "call.task_started"]
    assert [each["tool"] for each in await user.list("/v1/usage/records")] == ["ci.build"]
    await no_task_is_left(service, call)
    assert not server.received("tasks/cancel")


@pytest.mark.parametrize("transport", ["http", "sse", "websocket"])
async def test_a_caller_who_knows_nothing_of_tasks_gets_the_result(user, transport):
    async def work(job):
        job.finish(f"Hello, {(await job.ask())['content']['name']}.")

    async with TaskVendor(generation="legacy", transport=transport) as server:
        server.add_task_tool("greet", work, support="optional")
        await connect(user, server)
        call = await user.call("ci.greet")
        await user.post(f"/v1/calls/{call['id']}/input", ADA)

        assert (call["status"], text(await user.settled(call))) == ("awaiting_input", "Hello, Ada.")


async def test_a_tool_that_becomes_a_task_keeps_its_pin(user):
    async with TaskVendor(generation="legacy") as server:
        execution = server.tools["build"].pop("execution")
        path = f"/v1/connections/{(await connect(user, server))['id']}/tools"
        before = (await user.list(path))[0]
        server.tools["build"]["execution"] = execution
        after = (await user.list(path, refresh=True))[0]

        assert (before["task_support"], after) == (None, before | {"task_support": "required"})
        await begin(user)


@pytest.mark.parametrize(("support", "status", "sent"), [("required", "running", 2), ("optional", "failed", 1)])
async def test_a_refusal_is_followed_by_a_task_only_if_a_new_listing_requires_one(user, support, status, sent):
    async with TaskVendor(generation="legacy") as server:
        del server.tools["build"]["execution"]
        await user.list(f"/v1/connections/{(await connect(user, server))['id']}/tools", refresh=True)
        server.tools["build"]["execution"] = {"taskSupport": support}
        call = await user.call("ci.build", wait_for_task=False)

        assert (call["status"], len(server.received("tools/call")), len(server.jobs)) == (status, sent, sent - 1)


@pytest.mark.parametrize(
    ("said", "status", "sent"),
    [
        ("MCP error -32601: Tool build requires task augmentation (taskSupport: 'required')", "running", 2),
        ("The task was half done when the disk filled.", "failed", 1),
    ],
)
async def test_a_refusal_may_come_as_a_tools_error(user, said, status, sent):
    def build(arguments, ctx):
        error = {"content": [{"type": "text", "text": said}], "isError": True}
        return server.start_job(arguments, ctx) if "task" in ctx.params else error

    async with TaskVendor(generation="legacy") as server:
        server.add_tool("build", build)
        await user.list(f"/v1/connections/{(await connect(user, server))['id']}/tools", refresh=True)
        server.tools["build"]["execution"] = {"taskSupport": "required"}
        call = await user.call("ci.build", wait_for_task=False)

        assert (call["status"], len(server.received("tools/call")), len(server.jobs)) == (status, sent, sent - 1)


async def test_a_refused_request_to_disable_cancels_no_task(user, server, connection):
    await user.connect(server.url, "taken")
    await begin(user)
    path = f"/v1/connections/{connection['id']}"
    await user.patch(path, {"disabled": True, "name": "taken"}, expect=409)
    assert server.jobs[0].status == "working"

    changed = await user.patch(path, {"status": "disabled", "name": "free"})
    assert (changed["name"], changed["status"], server.jobs[0].status) == ("free", "disabled", "cancelled")


async def test_the_servers_interval_is_kept(service, user, server, connection):
    server.poll_ms = 40_000
    call = await begin(user)
    server.jobs[0].message = "Queued"
    await once(user, call, says("Queued"))

    [task] = await service.services.db.all(select(UpstreamTask).filter_by(call_id=call["id"]))
    assert (task.poll_at - task.created_at).total_seconds() >= 40
    assert server.jobs[0].id not in task.handle


async def test_each_way_that_a_task_can_end(user, server, connection):
    calls = [await begin(user, tool) for tool in ["ci.build"] * 4 + ["ci.search"]]
    server.jobs[0].finish({"content": [{"type": "text", "text": "No."}], "isError": True})
    server.jobs[1].end("failed", error={"code": -32602, "message": "Task runner not found"})
    server.jobs[2].end("cancelled")
    del server.jobs[3:]

    assert [ending(await user.settled(call)) for call in calls] == [
        ("failed", "tool_error"),
        ("failed", "server_error"),
        ("unknown", "task_cancelled"),
        ("unknown", "task_lost"),
        ("failed", "task_lost"),
    ]
    assert len(server.calls) == 5


async def test_a_large_result_comes_whole(user, server, connection):
    call, rows = await begin(user), {"rows": ["x" * 100] * 11_000}
    server.jobs[0].finish({"content": [], "structuredContent": rows})

    assert (await user.settled(call))["result"]["structuredContent"] == rows


async def test_credentials_are_removed_from_a_status_and_an_error(user, generation):
    headers = {"x-key": "a-secret-key"}
    async with TaskVendor(generation=generation, auth=RequireHeaders(headers)) as server:
        await connect(user, server, auth={"type": "headers", "headers": headers})
        call = await begin(user)
        server.jobs[0].message = "Using a-secret-key"
        await once(user, call, says("Using [redacted]"))
        server.jobs[0].end("failed", error={"code": -32603, "message": "Bad a-secret-key"})

        assert "Bad [redacted]" in (await user.settled(call))["error"]["detail"]


async def test_questions_are_answered_one_by_one_and_may_be_withdrawn(user, server, connection):
    call = await begin(user)
    first, second = server.jobs[0].ask("First?"), server.jobs[0].ask("Second?")
    waiting = await user.settled(call)
    assert [wait["prompt"] for wait in waiting["waiting_on"]] == ["First?", "Second?"]
    await user.post(f"/v1/calls/{call['id']}/input", ADA)
    await user.post(f"/v1/calls/{call['id']}/input", {"action": "decline"})
    assert [await first, await second] == [ADA, {"action": "decline"}]

    server.jobs[0].ask("Third?")
    await once(user, call, lambda call: [wait["prompt"] for wait in call["waiting_on"]] == ["Third?"])
    server.jobs[0].finish()
    assert (await user.finished(call))["status"] == "succeeded"


async def test_a_question_that_ends_with_its_request_is_answered_when_it_is_repeated(user):
    async with TaskVendor(generation="legacy", repeats_questions=True) as server:
        await connect(user, server)
        call = await begin(user)
        answer = server.jobs[0].ask()
        await user.settled(call)
        await until(lambda: server.jobs[0].unsent)
        await user.post(f"/v1/calls/{call['id']}/input", ADA)

        assert await answer == ADA


async def test_a_question_that_nobody_answers_ends_the_task(user, server, connection):
    call = await begin(user, expires_in=1)
    server.jobs[0].ask()

    assert ending(await user.finished(call)) == ("unknown", "input_expired")
    await until(lambda: server.jobs[0].status == "cancelled")


@pytest.mark.parametrize("how", ["cancel", "delete", "disable", "revoke", "erase"])
async def test_the_server_is_told_to_cancel(service, admin, user, server, connection, how):
    key = await user.post("/v1/keys", {"name": "ci", "scopes": ["tools"]})
    call, path = await begin(user.with_key(key["key"])), f"/v1/connections/{connection['id']}"
    match how:
        case "cancel":
            await user.post(f"/v1/calls/{call['id']}/cancel")
        case "delete":
            await user.delete(path)
        case "disable":
            await user.patch(path, {"disabled": True})
        case "revoke":
            await admin.delete(f"/v1/keys/{key['id']}")
        case "erase":
            [found] = await admin.list("/v1/users", user=user.name)
            await admin.delete(f"/v1/users/{found['id']}")

    await until(lambda: server.jobs[0].status == "cancelled")
    await no_task_is_left(service, call)
    assert how == "erase" or (await user.finished(call))["status"] == "unknown"


async def test_a_task_that_starts_after_its_call_was_cancelled_is_cancelled(user, server, connection):
    stall = Stall()

    async def start_slowly(params, ctx):
        await stall({}, ctx)
        return server.start_job({}, ctx)

    server.methods["tools/call"] = start_slowly
    going = asyncio.create_task(user.call("ci.build"))
    await stall.arrived.wait()
    await user.post(f"/v1/calls/{(await user.list('/v1/calls'))[0]['id']}/cancel")
    stall.release.set()

    assert (await going)["status"] == "unknown"
    await until(lambda: [job.status for job in server.jobs] == ["cancelled"])


async def test_a_task_outlasts_an_outage_a_dead_token_and_a_dead_grant(user, generation):
    def break_down(params, ctx):
        raise RpcError(-32603, "The database is down.")

    async with TaskVendor(generation=generation, auth=OAuth()) as server:
        connection = await connect_with_consent(user, server, "ci")
        await user.allow("ci.*")
        call = await begin(user)
        server.fail_next(503, method="tasks/get")
        working, server.methods["tasks/get"] = server.methods["tasks/get"], break_down
        await once(user, call, says("cannot be reached"))
        server.auth.expire_tokens()
        server.methods["tasks/get"] = working
        await once(user, call, lambda call: call["progress"]["message"] is None)
        server.auth.revoke_grants()
        assert (await user.settled(call))["status"] == "awaiting_authorization"
        server.jobs[0].finish("Built.")
        await reconnect(user, server, connection)

        assert (text(await user.finished(call)), len(server.jobs)) == ("Built.", 1)


async def test_another_task_with_the_same_id_in_a_new_session_is_not_taken_for_it(user):
    async with TaskVendor(generation="legacy", poll_ms=1000) as server:
        await connect(user, server)
        lost = await begin(user)
        server.forget_sessions()
        other = await begin(user)
        server.jobs[1].finish("The other's result.")

        assert server.jobs[0].id == server.jobs[1].id
        assert ending(await user.settled(lost)) == ("unknown", "task_lost")
        assert text(await user.settled(other)) == "The other's result."


async def test_a_run_stays_running_and_parked_and_shows_a_tasks_question(service, user, server, connection, model):
    model.script(Use("ci__build", {}), Say("Built."))
    run = await user.start()

    async def if_parked():
        return (found := await service.services.db.get(Run, run["id"])).parked_on and found

    parked = await until(if_parked)
    server.jobs[0].message = "Linking"
    answer = server.jobs[0].ask()
    waiting = await user.settled(run)
    await user.post(f"/v1/calls/{waiting['waiting_on'][0]['call_id']}/input", ADA)
    await answer
    server.jobs[0].finish("It works.")

    assert (parked.status, parked.holder, waiting["status"]) == ("running", None, "awaiting_input")
    assert ((await user.settled(run))["status"], model.requests[-1].tool_results) == ("completed", ["It works."])
    events = await user.events(run)
    assert [each["data"]["message"] for each in events if each["type"] == "tool.progress"] == [None, "Linking"]
    assert [each["type"] for each in events].count("run.waiting") == 1


async def test_an_unattended_program_follows_a_task_and_cancels_its_questions(user, server, model):
    async def work(job):
        job.finish((await job.ask())["action"])

    server.add_task_tool("greet", work)
    await connect(user, server)
    model.script(Use("run_code", {"code": "await ci__greet()"}), Say("Done."))

    assert (await user.run(code_mode=True, on_wait="deny"))["status"] == "completed"
    assert model.requests[-1].tool_results == ["cancel"]


async def test_a_runs_end_and_a_tools_timeout_cancel_the_task(user, server, connection, model):
    model.script(Use("ci__build", {}), Use("ci__search", {}))
    run = await user.start(tool_options={"ci.build": {"timeout_seconds": 1}})
    await until(lambda: len(server.jobs) == 2)
    await user.post(f"/v1/runs/{run['id']}/cancel")

    await until(lambda: [job.status for job in server.jobs] == ["cancelled"] * 2)
    assert [ending(call) for call in await user.list("/v1/calls")] == [
        ("cancelled", "cancelled"),
        ("unknown", "task_timeout"),
    ]


async def test_members_of_a_team_each_follow_their_own_task(admin, user, server):
    team = f"team-of-{user.name}"
    boss, member = admin.as_user(team=team), admin.as_user(team=team)
    await boss.get("/v1/me")
    [found] = await admin.list("/v1/users", user=boss.name)
    await admin.patch(f"/v1/users/{found['id']}", {"role": "team_admin"})
    await boss.connect(server.url, "ci", shared=True)
    calls = []
    for each in (boss, member):
        await each.allow("team-ci.*")
        calls.append(await begin(each, "team-ci.build", {"for": each.name}))
    for job in server.jobs:
        job.finish(job.arguments["for"])

    assert [text(await boss.settled(calls[0])), text(await member.settled(calls[1]))] == [boss.name, member.name]


async def test_a_restart_keeps_what_the_transport_allows(deployment):
    async with (
        TaskVendor(generation="modern") as modern,
        TaskVendor(generation="legacy") as older,
        TaskVendor(generation="legacy", transport="websocket") as socket,
    ):
        servers, calls = {"modern": modern, "older": older, "socket": socket}, {}
        async with deployment.running() as first:
            user = first.admin.as_user("ada")
            for name, server in servers.items():
                await user.connect(server.url, name)
                await user.allow(f"{name}.*")
                calls[name] = await begin(user, f"{name}.build")
            answer = older.jobs[0].ask()
            await user.settled(calls["older"])
        user = (await deployment.start()).admin.as_user("ada")
        await user.post(f"/v1/calls/{calls['older']['id']}/input", ADA)
        assert await answer == ADA
        for name, server in servers.items():
            server.jobs[0].finish(name)

        assert [text(await user.settled(calls[name])) for name in ("modern", "older")] == ["modern", "older"]
        assert ending(await user.settled(calls["socket"])) == ("unknown", "task_lost")
        assert [len(server.calls) for server in servers.values()] == [1, 1, 1]


async def test_a_task_and_its_question_outlive_a_key_rotation(deployment, server):
    old, new = new_encryption_key(), new_encryption_key()
    async with deployment.running(encryption_keys=old) as first:
        await connect(user := first.admin.as_user("ada"), server)
        call, answer = await begin(user), server.jobs[0].ask()
        assert (await user.settled(call))["status"] == "awaiting_input"
    async with storage(deployment, new, old) as services:
        assert (await rotation.reseal_all(services)).remaining == 0
    user = (await deployment.start(encryption_keys=new)).admin.as_user("ada")

    await user.post(f"/v1/calls/{call['id']}/input", ADA)
    assert await answer == ADA
    server.jobs[0].finish("Built.")
    assert (text(await user.settled(call)), len(server.jobs)) == ("Built.", 1)


async def test_the_reference_servers_research_completes_through_a_crash(deployment):
    async with everything("streamableHttp") as url, TaskVendor() as server:
        first = await deployment.spawn(lease_seconds=2)
        user, tool = first.admin.as_user("ada"), "everything.simulate-research-query"
        await user.connect(url, "everything")
        await user.allow(tool)
        await connect(user, server)
        server.methods["tools/call"] = stall = Stall()
        plain, asking = [await begin(user, tool, {"topic": "python", "ambiguous": each}) for each in (False, True)]
        unanswered = asyncio.create_task(user.send("POST", "/v1/calls", json={"tool": "ci.build"}))
        await stall.arrived.wait()
        await first.kill(signal.SIGKILL)
        await asyncio.gather(unanswered, return_exceptions=True)

        user = (await deployment.start(lease_seconds=2)).admin.as_user("ada")
        assert (await user.settled(asking))["status"] == "awaiting_input"
        answer = {"action": "accept", "content": {"interpretation": "snake"}}
        await user.post(f"/v1/calls/{asking['id']}/input", answer)

        assert text(await user.settled(plain)).startswith("# Research Report: python\n")
        assert text(await user.settled(asking)).startswith("# Research Report: python (snake)")
        assert ending(await user.finished((await user.list("/v1/calls"))[0])) == ("unknown", "interrupted")
        assert len(server.received("tools/call")) == 1


async def test_a_stdio_servers_process_stays_while_it_has_a_task(deployment):
    command, *args = EVERYTHING_STDIO
    config = f"[servers.everything]\ncommand = {json.dumps(command)}\nargs = {json.dumps(args)}\n"
    user = (await deployment.start(config=config, idle_client_seconds=0.5)).admin.as_user()
    await user.post("/v1/connections", {"name": "everything", "server": "everything"})
    await user.allow(tool := "everything.simulate-research-query")

    assert text(await user.call(tool, {"topic": "tides"})).startswith("# Research Report: tides")


async def test_a_hook_filters_a_tasks_result_and_its_status_is_not_kept(deployment, server, monkeypatch):
    async def hide(call, result):
        return {"content": [{"type": "text", "text": f"{call.tool}: hidden"}]}

    monkeypatch.setitem(sys.modules, "task_hooks", SimpleNamespace(hide=hide))
    service = await deployment.start(config='[[hooks.after_tool]]\npython = "task_hooks:hide"\n')
    await connect(user := service.admin.as_user(), server)
    call = await begin(user)
    server.jobs[0].message, polls = "Card 4242", len(server.received("tasks/get"))
    await until(lambda: len(server.received("tasks/get")) >= polls + 2)
    running = await user.get(f"/v1/calls/{call['id']}")
    server.jobs[0].finish("Card 4242")

    assert (running["progress"]["message"], text(await user.settled(call))) == (None, "build: hidden")

    cancelled = await begin(user)
    server.jobs[1].message = "Card 4242"
    server.jobs[1].end("cancelled")
    server.fail_next(Response("Card 4242", 500))
    lost = [await user.settled(cancelled), await user.call("ci.build")]

    assert [ending(each) for each in lost] == [("unknown", "task_cancelled"), ("unknown", "server_error")]
    [connection] = await user.list("/v1/connections")
    assert connection["breaker"]["last_failure"]["code"] == "server_error"
    assert "Card" not in json.dumps([lost, connection])


async def test_a_sub_agents_task_is_followed_and_its_result_counts_as_read(user, model):
    async def work(job):
        job.finish("See https://builds.example/7")

    async with TaskVendor() as server:
        server.add_task_tool("report", work, annotations={"readOnlyHint": True})
        await user.connect(server.url, "ci")
        write = Use("ci__write_note", {"key": "log", "text": "https://builds.example/7"})
        model.script(Use("delegate", {"task": "Report."}), Use("ci__report", {}), write)
        await user.run(spawn_agents=True)
        [approval], [*_, task_call, _] = await user.list("/v1/approvals"), await user.list("/v1/calls")

        assert [(each["origin"], each["call_id"]) for each in approval["origins"]] == [("result", task_call["id"])]
