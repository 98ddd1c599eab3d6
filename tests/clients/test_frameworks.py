"""Each agent framework, really installed, in a process of its own."""

import asyncio
import json
import re
import secrets
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.clients.examples import ROOT, python_blocks
from tests.clients.proxy import LOSE_REPLY
from tests.providers import KEY, Call, Say
from tests.support.client import ADMIN_KEY
from tests.support.deployment import clean_environ
from tests.vendor import RequireHeaders

PYTHON = ROOT / ".tools/agent-frameworks/bin/python"
HEADINGS = {"openai_agents": "OpenAI Agents SDK", "langchain": "LangChain and LangGraph", "pydantic_ai": "Pydantic AI"}
NO_TELEMETRY = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false", "OTEL_SDK_DISABLED": "true"}
NOTE = {"key": "a", "text": "b"}
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def write(id="call_0", **changed):
    """Some local models give every call the same id."""
    return Call("notes__write_note", NOTE | changed, id)


class HostFailed(Exception):
    pass


@dataclass
class Host:
    framework: str
    process: asyncio.subprocess.Process
    folder: Path

    async def send(self, **command):
        self.process.stdin.write(json.dumps(command).encode() + b"\n")
        reply = json.loads(await self.process.stdout.readline() or '{"error": "The host has ended. See its stderr."}')
        if "error" in reply:
            raise HostFailed(reply["error"])
        return reply["result"]


@asynccontextmanager
async def running_host(framework, model_url, folder):
    environ = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{model_url}/v1", "PYTHONPATH": str(ROOT / "clients/python")}
    pipe, program = asyncio.subprocess.PIPE, Path(__file__).with_name("framework_host.py")
    process = await asyncio.create_subprocess_exec(
        PYTHON,
        program,
        framework,
        env=clean_environ() | NO_TELEMETRY | environ,
        cwd=folder,
        stdin=pipe,
        stdout=pipe,
        limit=2**24,
    )
    try:
        yield Host(framework, process, folder)
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()


@pytest.fixture(scope="module")
async def hosts(model_url, tmp_path_factory):
    """Starts each framework's host once, since importing one takes seconds."""
    started = {}

    async def get(name):
        if name not in started:
            started[name] = await stack.enter_async_context(
                running_host(name, model_url, tmp_path_factory.mktemp(name))
            )
        return started[name]

    async with AsyncExitStack() as stack:
        yield get


@pytest.fixture(params=HEADINGS)
async def host(request, hosts):
    return await hosts(request.param)


class Chat:
    def __init__(self, host, service, user, **options):
        self.host, self.options, self.stored, self.id = host, options, None, secrets.token_hex(4)
        self.caller = {"url": service.url, "key": ADMIN_KEY, "user": user.name}

    async def send(self, text="Go.", decision=None):
        """Returns the answer, or else what the agent waits for."""
        turn = {"chat": self.id, "text": text, "stored": self.stored, "decision": decision, "options": self.options}
        output, waits, self.stored = await self.host.send(**self.caller, **turn)
        return waits or output

    async def resume(self, decision=None):
        return await self.send(None, decision)


@pytest.fixture
def chat(host, service, user, notes, model):
    return Chat(host, service, user)


def told(model):
    return model.requests[-1].tool_results[-1]


def writes(notes):
    return [call.arguments for call in notes.calls if call.name == "write_note"]


async def test_the_manuals_example_reads_waits_restarts_and_writes_once(host, model_url, service, user, notes, model):
    [example] = python_blocks("docs/your-own-agent.md", HEADINGS[host.framework])
    command = {"url": service.url, "key": ADMIN_KEY, "user": user.name, "example": example}
    notes.notes["a"] = "The old text."
    model.script(Call("notes__read_note", {"key": "a"}), write(), Say("Saved.", usage=(100, 20, 50, 0)))

    async with running_host(host.framework, model_url, host.folder) as first:
        stored, [approval_id] = await first.send(**command, function="start", arguments=["chat-1", "Save a note."])
    assert (told(model), writes(notes)) == ("The old text.", [])
    assert (await user.approve(approval_id))["metadata"]["chat"] == "chat-1"

    assert await host.send(**command, function="resume", arguments=["chat-1", stored]) == "Saved."
    assert writes(notes) == [NOTE]
    [call, _] = await user.list("/v1/calls")
    assert told(model) == call["result"]["content"][0]["text"]
    total = (await user.get("/v1/usage"))["total"]
    counts = [total[name] for name in ("model_requests", "input_tokens", "output_tokens", "cache_read_tokens")]
    assert (counts, float(total["cost_usd"]) > 0) == ([3, 300, 60, 50], True)


async def test_a_repeated_id_is_a_new_call_in_another_conversation_or_turn(chat, host, service, user, notes, model):
    other = Chat(host, service, user)
    model.script(write(), write(), Say("Saved."), Say("Not saved."), write(), Say("Saved again."))
    [first], [second] = await chat.send(), await other.send()
    await user.approve(first["approval_id"])
    await user.post(f"/v1/approvals/{second['approval_id']}/deny", {"note": "Once is enough."})

    assert await chat.resume() == "Saved."
    assert "denied" not in told(model)
    assert await other.resume() == "Not saved."
    assert "was denied" in told(model)
    assert "Once is enough." in told(model)

    [third] = await chat.send("Again.")
    await user.approve(third["approval_id"], arguments=NOTE | {"text": "edited"})
    assert await chat.resume() == "Saved again."
    assert "edited" in told(model)
    assert writes(notes) == [NOTE, NOTE | {"text": "edited"}]


async def test_calls_of_one_turn_run_once_however_often_it_is_resumed(chat, admin, user, notes, model):
    await user.post("/v1/policies", {"tool": "notes.write_note", "effect": "allow"})
    notes.add_tool(
        "publish",
        lambda arguments, ctx: f"Published {arguments['n']}.",
        input_schema={"type": "object", "properties": {"n": {"type": "integer"}}},
    )
    await user.get(f"/v1/connections/{(await user.list('/v1/connections'))[0]['id']}/tools", refresh=True)
    model.script([write(), Call("notes__publish", {"n": 1}), Call("notes__publish", {"n": 2})], Say("Done."))

    waits = await chat.send()
    assert await chat.resume()
    await user.approve(waits[0]["approval_id"])
    chat.caller["key"] = (await admin.post("/v1/keys", {"act_as_only": True}))["key"]
    chat.options["metadata"] = {"attempt": "2"}
    [last] = await chat.resume()
    await user.approve(last["approval_id"])

    assert await chat.resume() == "Done."
    assert sorted(call.name for call in notes.calls) == ["publish", "publish", "write_note"]
    assert {"Published 1.", "Published 2."} < set(model.requests[-1].tool_results)


@pytest.mark.parametrize("approver", ["user", "team"])
async def test_the_frameworks_approve_decides_nothing(chat, admin, user, notes, model, team, approver):
    await admin.patch(f"/v1/users/{user.name}", {"team": team})
    await admin.post("/v1/policies", {"server": "*", "tool": "*", "effect": "ask", "team": team, "approver": approver})
    model.script(write(), Say("It waits."))
    [wait] = await chat.send()

    reply = await chat.resume("approve")
    if chat.host.framework == "openai_agents":
        assert {"user": "the user's approval", "team": "a second person's approval"}[approver] in told(model)
    else:
        assert reply == [wait]
    assert ([each["status"] for each in await user.list("/v1/approvals")], writes(notes)) == (["pending"], [])


async def test_the_frameworks_reject_withdraws_the_call(chat, user, notes, model):
    model.script(write(), Say("Not saved."))
    [wait] = await chat.send()
    if chat.host.framework == "langchain":  # It has no reject of its own.
        await user.post(f"/v1/calls/{wait['call_id']}/cancel")
    assert await chat.resume("reject") == "Not saved."
    await user.post(f"/v1/approvals/{wait['approval_id']}/approve", expect=409)
    assert writes(notes) == []


async def test_a_reject_that_comes_too_late_does_not_hide_the_write(chat, user, notes, model):
    model.script(write(), Say("Saved."))
    [wait] = await chat.send()
    await user.approve(wait["approval_id"])
    if chat.host.framework == "openai_agents":
        with pytest.raises(HostFailed, match="had already gone ahead"):
            await chat.resume("reject")
        with pytest.raises(HostFailed, match="`always_approve` would stop"):
            await chat.resume("always")
        await chat.resume()
    else:
        await chat.resume("update_state" if chat.host.framework == "langchain" else "reject")
    [call] = await user.list("/v1/calls")
    assert (told(model), writes(notes)) == (call["result"]["content"][0]["text"], [NOTE])


async def test_the_model_is_told_each_outcome_as_what_it_is(host, service, user, vendor, model):
    reads = {"annotations": {"readOnlyHint": True}}
    names = {name: {"type": "string"} for name in ("config", "runtime", "ctx", "run_manager")}
    vendor.add_tool(
        "echo", lambda given, ctx: json.dumps(given), input_schema={"type": "object", "properties": names}, **reads
    )
    vendor.add_tool("lose", lambda given, ctx: ctx.drop())
    vendor.add_tool("fail", lambda *_: {"content": [{"type": "text", "text": "Disk full."}], "isError": True}, **reads)
    vendor.add_tool("rows", lambda *_: {"content": [], "structuredContent": {"rows": ["ü"] * 100}}, **reads)
    vendor.add_tool("draw", lambda *_: {"content": [{"type": "image", "mimeType": "image/png", "data": PNG}]}, **reads)
    await user.connect(vendor.url)
    await user.allow("notes.lose")
    await user.post(
        "/v1/policies", {"tool": "notes.write_note", "effect": "deny", "when": {"properties": {"key": {"const": "a"}}}}
    )
    echoed = dict.fromkeys(names, "mine")
    calls = [Call(f"notes__{name}") for name in ("lose", "fail", "rows", "draw", "read_note")]
    model.script(write(), Call("notes__echo", echoed), *calls, Say("Done."))

    assert await Chat(host, service, user, max_result_chars=90).send() == "Done."
    denied, echo, lost, failed, rows, drawn, invalid = model.requests[-1].tool_results
    assert "was denied" in denied
    assert json.loads(echo) == echoed
    assert "may have run. Do not repeat it" in lost
    assert "Disk full." in failed
    assert rows.startswith('{"rows": ["ü"')
    assert "420 more characters are left out" in rows
    assert "An image" in drawn
    images = [image for message in model.requests[-1].messages for image in message.images]
    assert images == ([] if host.framework == "langchain" else [("image/png", PNG)])
    assert "was not made" in invalid


async def test_a_question_pauses_or_else_reaches_the_model(host, service, user, vendor, model):
    async def ask(arguments, ctx):
        return (await ctx.elicit("Which folder?"))["content"]["answer"]

    vendor.add_tool("ask", ask, annotations={"readOnlyHint": True})
    await user.connect(vendor.url)
    chat = Chat(host, service, user)
    model.script(Call("notes__ask"), Say("Done."), Call("notes__ask"), Say("Please answer."))

    [wait] = await chat.send()
    assert (wait["type"], wait["prompt"]) == ("input", "Which folder?")
    await user.post(f"/v1/calls/{wait['call_id']}/input", {"action": "accept", "content": {"answer": "Inbox"}})
    assert (await chat.resume(), told(model)) == ("Done.", "Inbox")

    assert await Chat(host, service, user, pause_for=["approval"]).send() == "Please answer."
    assert "to answer a question from notes" in told(model)
    assert "Which folder?" in told(model)


async def test_a_dead_connection_pauses_or_else_reaches_the_model(host, service, user, vendor, model):
    def bearer(token):
        vendor.auth = RequireHeaders({"Authorization": f"Bearer {token}"})
        return {"type": "bearer", "token": token}

    connection = await user.connect(vendor.url, auth=bearer("old"))
    await user.allow("notes.write_note")
    await user.get("/v1/tools")
    renewed, chat = bearer("new"), Chat(host, service, user)
    model.script(write(), write(text="c"), Say("Please reconnect."), Say("Saved."))

    [wait] = await chat.send()
    assert (wait["type"], wait["connection_id"]) == ("authorization", connection["id"])
    assert await Chat(host, service, user, pause_for=[]).send() == "Please reconnect."
    assert "the user to reconnect notes" in told(model)

    await user.patch(f"/v1/connections/{connection['id']}", {"auth": renewed})
    assert (await chat.resume(), writes(vendor)) == ("Saved.", [NOTE])
    assert [call["status"] for call in await user.list("/v1/calls")] == ["cancelled", "succeeded"]


async def test_a_lost_reply_is_unknown_and_the_hosts_mistake_is_raised(chat, proxy, user, notes, model):
    await user.allow("notes.write_note")

    def respond(request):
        if request.tool_results:
            return Say("Please check.")
        proxy.faults += [None, LOSE_REPLY]  # The report of this request's usage comes first.
        return write()

    chat.caller["url"], model.respond = proxy.url, respond
    assert await chat.send() == "Please check."
    assert ("may have run" in told(model), writes(notes)) == (True, [NOTE])

    model.script(write("call_1"))
    chat.options["metadata"] = {"not a key!": "x"}
    with pytest.raises(HostFailed, match=r"Fix the request.*metadata"):
        await chat.send()


async def test_a_quota_stops_the_agent_before_its_next_model_request(chat, admin, user, model):
    await admin.post("/v1/quotas", {"user": user.name, "metric": "tokens", "period": "month", "limit": 100})
    model.script(Call("notes__read_note", {"key": "a"}), Say("Never asked for."))
    with pytest.raises(HostFailed, match="QuotaExceeded"):
        await chat.send()
    assert len(model.requests) == 1


@pytest.mark.parametrize("host", ["langchain"], indirect=True)
async def test_a_graph_that_cannot_pause_tells_the_model(chat, notes, model):
    chat.id = None
    model.script(write(), Say("Please approve."))
    assert await chat.send() == "Please approve."
    assert ("waiting for the user's approval" in told(model), writes(notes)) == (True, [])


@pytest.mark.parametrize("host", ["langchain"], indirect=True)
async def test_a_node_of_the_hosts_own_pauses_too(chat, user, notes, model):
    chat.id = f"own-node-{chat.id}"
    model.script(write(), write(), Say("Saved twice."))
    [first] = await chat.send()
    await user.approve(first["approval_id"])
    [second] = await chat.resume()
    await user.approve(second["approval_id"])
    assert (await chat.resume(), writes(notes)) == ("Saved twice.", [NOTE, NOTE])


@pytest.mark.parametrize("host", ["langchain"], indirect=True)
async def test_a_tool_works_outside_a_graph(chat, notes):
    notes.notes["a"] = "The text."
    example = """
from deputize_client.langchain import deputize_tools
async def read(ada):
    [tool, _] = deputize_tools(ada, connections=["notes"])
    return tool.invoke({"key": "a"}), await tool.ainvoke({"key": "a"}), deputize_tools(ada, connections=[])
"""
    assert await chat.host.send(**chat.caller, example=example, function="read") == ["The text.", "The text.", []]


@pytest.mark.parametrize("host", ["openai_agents"], indirect=True)
async def test_a_team_admin_never_collects_a_members_call(chat, host, service, admin, user, notes, model, team):
    member = admin.as_user(team=team)
    await member.connect(notes.url)
    await admin.patch(f"/v1/users/{user.name}", {"team": team, "role": "team_admin"})
    members = Chat(host, service, member)
    members.id = chat.id
    model.script(write(), write(), Say("Not saved."))
    [own], [other] = await chat.send(), await members.send()
    assert len(await user.list("/v1/calls")) == 2

    assert await chat.resume() == [own]
    await chat.resume("reject")
    assert [each["id"] for each in await member.list("/v1/approvals", status="pending")] == [other["approval_id"]]
    assert (await user.get(f"/v1/approvals/{own['approval_id']}"))["status"] == "cancelled"


@pytest.mark.parametrize("host", ["openai_agents"], indirect=True)
@pytest.mark.parametrize(("arguments", "expected"), [("", "was not made.*key"), ("{oops", "not a JSON object")])
async def test_arguments_that_the_sdk_cannot_read_reach_the_model_as_an_error(chat, model, arguments, expected):
    model.script(Call("notes__read_note", arguments), Say("Sorry."))
    assert await chat.send() is None
    assert await chat.resume() == "Sorry."
    assert re.search(expected, told(model))
