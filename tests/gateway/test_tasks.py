"""A client that supports tasks gets one for a call that waits."""

import asyncio
import json
from pathlib import Path
from typing import Any, Literal

import httpx2
import mcp_types
import pytest
from mcp import Client
from mcp.client.extension import ClientExtension, ResultClaim
from mcp.client.streamable_http import streamable_http_client
from mcp_types import _v2025_11_25 as older_types

from tests.gateway.helpers import MODERN, OLDER, WRITE, Mcp, OAuthClient, first_text, pending_approval
from tests.interop.processes import NODE, NODE_MODULES, installed
from tests.support.client import NO_CERTIFICATES
from tests.support.stalling import Stall
from tests.support.waiting import until
from tests.vendor import RpcError
from tests.vendor.tasks import EXTENSION, RELATED, TaskVendor

pytestmark = pytest.mark.one_database

ADA = {"action": "accept", "content": {"name": "Ada"}}


class TaskClient(Mcp):
    def __init__(self, user, version=MODERN, **options):
        super().__init__(user, version, **options)
        if version == MODERN:
            self.capabilities |= {"extensions": {EXTENSION: {}}}

    def headers(self, message=None):
        id = (message or {}).get("params", {}).get("taskId")
        return super().headers(message) | ({"mcp-name": id} if id else {})

    async def start(self, name="notes__write_note", arguments=WRITE):
        if self.version == MODERN:
            created = await self.call(name, arguments)
            assert created["resultType"] == "task", created
            return created
        older_types.CreateTaskResult.model_validate(created := await self.call(name, arguments, task={}))
        return created["task"]

    async def get(self, task):
        return await self.result("tasks/get", taskId=task["taskId"])

    async def once(self, task, status):
        async def if_so():
            return (found := await self.get(task))["status"] == status and found

        return await until(if_so, every=0.05)

    async def outcome(self, task):
        if self.version == MODERN:
            return (await self.once(task, "completed"))["result"]
        return await self.result("tasks/result", taskId=task["taskId"])


@pytest.fixture
async def client(tools_user, version):
    return await TaskClient(tools_user, version).begin()


@pytest.fixture(params=["modern", "legacy"])
async def server(request, user):
    async def greet(job):
        job.message = "Thinking"
        job.finish(f"Hello, {(await job.ask())['content']['name']}.")

    async with TaskVendor(generation=request.param) as server:
        server.add_task_tool("greet", greet)
        await user.connect(server.url, "ci")
        await user.allow("ci.*")
        yield server


async def test_an_approval_is_a_task_that_says_who_decides_and_where(service, user, notes, client):
    task, repeated = await client.start(), await client.start()
    approval = await pending_approval(user)
    message = (await client.once(task, "working"))["statusMessage"]
    await user.approve(approval["id"])
    result = await client.outcome(task)

    assert f"The user must decide. The link: {service.url}/approvals/{approval['id']}" in message
    assert (repeated["taskId"], result["content"]) == (task["taskId"], [{"type": "text", "text": "Saved."}])
    assert first_text(await client.outcome(task)) == "Saved."
    assert (await client.start())["taskId"] != task["taskId"]
    assert len(notes.calls) == 1


async def test_a_denial_and_a_servers_error_end_a_task_as_each_revision_says(user, notes, client, version):
    def fail(arguments, ctx):
        raise RpcError(-32000, "Out of paper.")

    notes.add_tool("print", fail)
    denied = await client.start()
    await user.post(f"/v1/approvals/{(await pending_approval(user))['id']}/deny", {"note": "Not today."})
    failing = await client.start("notes__print", {})
    await user.approve((await pending_approval(user))["id"])
    failed = await client.once(failing, "failed")
    error = failed["error"] if version == MODERN else await client.error("tasks/result", taskId=failing["taskId"])

    assert (await client.get(denied))["status"] == ("completed" if version == MODERN else "failed")
    assert (result := await client.outcome(denied))["isError"]
    assert "Not today." in first_text(result)
    assert error == {"code": -32000, "message": "Out of paper."}


async def test_cancelling_withdraws_the_approval(user, notes, client, version):
    task = await client.start()
    await client.result("tasks/cancel", taskId=task["taskId"])
    again = (await client.exchange("tasks/cancel", {"taskId": task["taskId"]}))[-1]

    assert (await client.get(task))["status"] == "cancelled"
    assert [each["status"] for each in await user.list("/v1/approvals")] == ["cancelled"]
    assert again.get("error", {}).get("code") == (None if version == MODERN else -32602)


async def test_a_task_is_only_for_the_credential_that_made_it(service, user, stranger, notes, client, version):
    task = await client.start()
    tokens = [(await each.post("/v1/tokens", {"scopes": ["tools"]}))["token"] for each in (user, stranger)]
    tokens.append((await OAuthClient(service).sign_in(user))["access_token"])
    missing = await client.error("tasks/get", taskId="call_none")

    for token in tokens:
        other = await TaskClient(user.with_key(token), version).begin()
        for method in ("tasks/get", "tasks/cancel", "tasks/update" if version == MODERN else "tasks/result"):
            assert await other.error(method, taskId=task["taskId"]) == missing
        assert version == MODERN or await other.result("tasks/list") == {"tasks": []}
    assert (missing["code"], (await client.get(task))["status"]) == (-32602, "working")


async def test_a_modern_client_is_shown_the_link_once_and_cannot_approve(user, tools_user, notes):
    client = TaskClient(tools_user, elicitation={"url": {}})
    assert (await client.call("notes__read_note", {"key": "plan"}))["resultType"] == "complete"
    task = await client.start()
    [(key, asked)] = (await client.get(task))["inputRequests"].items()
    await client.result("tasks/update", taskId=task["taskId"], inputResponses={key: {"action": "accept"}})

    assert asked["params"]["url"].endswith((await pending_approval(user))["id"])
    assert (await client.get(task))["status"] == "working"
    assert (await Mcp(tools_user).error("tasks/get", taskId=task["taskId"]))["code"] in (-32020, -32021)


async def test_an_older_client_gets_its_task_while_a_slow_call_runs_and_lists_it(user, tools_user, notes):
    notes.add_tool("slow", stall := Stall())
    await user.allow("notes.*")
    client = await TaskClient(tools_user, OLDER).begin()
    slow, quick = await client.start("notes__slow", {}), await client.start()
    await client.once(quick, "completed")
    older_types.ListTasksResult.model_validate(listed := await client.result("tasks/list"))
    stall.release.set()

    assert [(each["taskId"], each["status"]) for each in listed["tasks"]] == [
        (quick["taskId"], "completed"),
        (slow["taskId"], "working"),
    ]
    assert (await client.outcome(slow))["_meta"] == {RELATED: {"taskId": slow["taskId"]}}
    assert (await client.error("tools/call", name="notes__write_note", arguments={}, task={}))["code"] == -32602
    assert (await client.error("tasks/list", cursor="nonsense"))["code"] == -32602


async def test_a_servers_task_and_its_question_pass_through(server, tools_user):
    client = TaskClient(tools_user, elicitation={"form": {}})
    task = await client.start("ci__greet", {})
    [key] = (await client.once(task, "input_required"))["inputRequests"]
    wrong = await client.error("tasks/update", taskId=task["taskId"], inputResponses={key: ADA | {"content": {}}})
    await client.result("tasks/update", taskId=task["taskId"], inputResponses={key: ADA, "other": ADA})

    assert (wrong["code"], first_text(await client.outcome(task))) == (-32602, "Hello, Ada.")


async def test_cancelling_reaches_the_servers_task(server, client):
    task = await client.start("ci__build", {})
    await until(lambda: server.received("tasks/get"))
    await client.result("tasks/cancel", taskId=task["taskId"])

    assert "may have run" in (await client.once(task, "cancelled"))["statusMessage"]
    await until(lambda: server.jobs[0].status == "cancelled")


async def test_a_client_without_tasks_gets_progress_and_the_result_of_a_servers_task(server, mcp):
    async with mcp.stream(mcp.message("tools/call", {"name": "ci__build", "_meta": {"progressToken": 1}})) as events:
        await events.until("notifications/progress")
        server.jobs[0].message = "Linking"
        while (await events.until("notifications/progress"))["params"]["message"] != "Linking":
            pass
        server.jobs[0].finish("Built.")

        assert first_text((await events.until(None))["result"]) == "Built."


async def test_another_replica_serves_the_task(deployment, vendor, version):
    async with deployment.running() as first:
        await (user := first.admin.as_user("ada")).connect(vendor.url)
        task = await (await TaskClient(user, version).begin()).start()
    user = (await deployment.start()).admin.as_user("ada")
    await user.approve((await pending_approval(user))["id"])

    assert first_text(await (await TaskClient(user, version).begin()).outcome(task)) == "Saved."


async def test_the_typescript_client(service, user, key, notes, server):
    program = Path(__file__).with_name("typescript_tasks.mjs")
    process = await asyncio.create_subprocess_exec(
        *NODE, program, installed(NODE_MODULES), f"{service.url}/mcp", key, stdout=asyncio.subprocess.PIPE
    )

    async def event():
        return json.loads(await process.stdout.readline())

    try:
        await user.approve((await event())["task"]["statusMessage"].rpartition("/")[2])
        assert first_text((await event())["result"]) == "Saved."
        assert (await event())["task"]["status"] == "working"
        assert first_text((await event())["result"]) == "Hello, Ada."
        assert [each["status"] for each in (await event())["tasks"]] == ["completed"] * 2
    except BaseException:
        process.kill()
        raise
    finally:
        await process.communicate()


async def test_the_python_client_with_an_extension_for_tasks(service, user, key, notes):
    """The SDK has no tasks of its own, but lets an application claim the result type."""

    class Task(mcp_types.Result):
        result_type: Literal["task"]
        task_id: str

    class Polled(mcp_types.Result):
        result: dict[str, Any] | None = None

    class GetTask(mcp_types.Request[dict[str, Any], Literal["tasks/get"]]):
        method: Literal["tasks/get"] = "tasks/get"
        name_param = "taskId"

    async def resolve(task, context):
        async def result():
            return (await context.session.send_request(GetTask(params={"taskId": task.task_id}), Polled)).result

        await user.approve((await pending_approval(user))["id"])
        return mcp_types.CallToolResult.model_validate(await until(result))

    class Tasks(ClientExtension):
        identifier = EXTENSION

        def claims(self):
            return [ResultClaim(result_type="task", model=Task, resolve=resolve)]

    headers = {"authorization": f"Bearer {key}"}
    async with httpx2.AsyncClient(headers=headers, verify=NO_CERTIFICATES, trust_env=False) as http:
        transport = streamable_http_client(f"{service.url}/mcp", http_client=http)
        async with Client(transport, mode=MODERN, extensions=[Tasks()]) as client:
            assert (await client.call_tool("notes__write_note", WRITE)).content[0].text == "Saved."
