import asyncio
import json
import secrets
from pathlib import Path

import pytest

from tests.calls.test_team_approvals import team_with_approver
from tests.interop.processes import NODE, NODE_MODULES, installed
from tests.providers import Call, Cut, Fail, Say
from tests.runs.helpers import READ, WRITE, picture, said
from tests.servers.helpers import add, new_team, pick
from tests.support.stalling import Stall
from tests.support.waiting import until

pytestmark = pytest.mark.one_database


@pytest.fixture(scope="module")
async def node():
    installed(NODE_MODULES / "@ag-ui" / "client")
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(
        *NODE, Path(__file__).with_name("agui_frontend.mjs"), limit=2**24, **pipes
    )
    yield process
    process.stdin.close()
    await process.wait()


class Frontend:
    def __init__(self, node, url, client, thread="a thread"):
        self._node, self._open = node, {"url": url, "headers": client.headers, "threadId": thread}

    async def send(self, text=None, add=(), **parameters):
        """Returns the last event. The official client has checked every one."""
        add = [*add, *([{"id": secrets.token_hex(4), "role": "user", "content": text}] if text else [])]
        request, self._open = {"open": self._open, "add": add, **parameters}, None
        self._node.stdin.write(f"{json.dumps(request)}\n".encode())
        reply = json.loads(await self._node.stdout.readline())
        self.events, self.messages, self.failure = reply["events"], reply["messages"], reply["failure"]
        return self.events[-1] if self.events else None

    async def resume(self, ended, payload, status="resolved"):
        [interrupt] = ended["outcome"]["interrupts"]
        return await self.send(resume=[{"interruptId": interrupt["id"], "status": status, "payload": payload}])

    def texts(self, role):
        return [each["content"] for each in self.messages if each["role"] == role and each.get("content")]


@pytest.fixture
def chat(node, service, user):
    return Frontend(node, f"{service.url}/v1/agui", user)


async def test_a_chat_streams_stops_for_an_approval_and_goes_on(chat, user, notes, model):
    model.script([Say("Looking.", thinking="Hmm."), READ], WRITE, Say("Saved."), Say("You are welcome."))

    stopped = await chat.send("Save a note.")
    [interrupt] = stopped["outcome"]["interrupts"]
    assert interrupt["toolCallId"] == chat.messages[-1]["toolCalls"][0]["id"]
    [approval] = await user.list("/v1/approvals")
    assert all(approval[fact] in interrupt["message"] for fact in ("server", "tool_description"))
    assert interrupt["metadata"]["client"]["name"] == "DEPUTIZE_ADMIN_KEY"
    ended = await chat.resume(stopped, {"approved": True, "editedArgs": {"key": "a", "text": "edited"}})
    assert (ended["outcome"], ended["result"]) == ({"type": "success"}, "Saved.")
    await chat.send("Thanks.")

    assert (chat.failure, chat.texts("assistant")) == (None, ["Looking.", "Saved.", "You are welcome."])
    assert (len(chat.texts("tool")), notes.calls[-1].arguments["text"]) == (2, "edited")
    assert (said(model.requests[-1]), len(await user.list("/v1/sessions"))) == ("Save a note.\nThanks.", 1)


async def test_a_sub_agents_approval_is_an_interrupt_that_can_be_denied(chat, notes, model):
    model.script(Call("delegate", {"task": "Write."}), WRITE, Say("I was refused."), Say("It was refused."))

    stopped = await chat.send("Go.", forwardedProps={"deputize": {"spawn_agents": True}})
    ended = await chat.resume(stopped, {"approved": False, "note": "Not today."})

    assert (ended["result"], notes.calls) == ("It was refused.", [])
    assert "Not today." in model.requests[2].tool_results[0]


async def test_an_approval_decided_elsewhere_does_not_strand_the_chat(chat, user, notes, model):
    model.script(WRITE, Say("Saved."))
    stopped = await chat.send("Go.")
    await user.approve(stopped["outcome"]["interrupts"][0]["id"])

    assert (await chat.resume(stopped, {"approved": False}))["result"] == "Saved."


async def test_the_requester_is_told_who_decides_and_the_chat_goes_on_when_they_have(node, service, vendor, model):
    acme = await team_with_approver(service.admin, vendor)
    token = acme.ada.with_key((await acme.ada.post("/v1/tokens"))["token"])
    chat = Frontend(node, f"{service.url}/v1/agui", token)
    model.script(WRITE, Say("Saved."))
    stopped = await chat.send("Go.")
    [interrupt] = stopped["outcome"]["interrupts"]
    assert (interrupt["reason"], "approver" in interrupt["message"]) == ("approver_required", True)
    [run] = await acme.ada.list("/v1/runs")
    await until(lambda: run["id"] not in service.services.bus._listeners)

    resuming = asyncio.create_task(chat.resume(stopped, {}))
    await until(lambda: run["id"] in service.services.bus._listeners)
    assert ((await acme.bob.get(f"/v1/approvals/{interrupt['id']}"))["status"], resuming.done()) == ("pending", False)
    await acme.bob.approve(interrupt["id"])

    assert ((await resuming)["result"], chat.failure, len(vendor.calls)) == ("Saved.", None, 1)


async def test_the_requester_can_withdraw_what_an_approver_must_decide(node, service, vendor, model):
    chat = Frontend(node, f"{service.url}/v1/agui", (await team_with_approver(service.admin, vendor)).ada)
    model.script(WRITE, Say("Left it."))

    ended = await chat.resume(await chat.send("Go."), None, "cancelled")

    assert (ended["result"], vendor.calls) == ("Left it.", [])


async def test_the_frontends_own_tools_and_context_reach_the_model(chat, model):
    tools = [{"name": "locate", "description": "Finds the user.", "parameters": {"type": "object"}}]
    model.script(Call("locate"), Say("In Lyon."))
    image = {"type": "image", "source": {"type": "data", "value": picture(), "mimeType": "image/png"}}

    stopped = await chat.send(
        [{"type": "text", "text": "Where?"}, image], tools=tools, context=[{"description": "Page", "value": "/maps"}]
    )
    [call_id] = stopped["outcome"]["pendingToolCallIds"]
    await chat.send(add=[{"id": "t", "role": "tool", "toolCallId": call_id, "content": "Lyon"}], tools=tools)

    assert (chat.texts("tool"), chat.texts("assistant")) == (["Lyon"], ["In Lyon."])
    assert ("/maps" in said(model.requests[0]), len(model.requests[0].messages[0].images)) == (True, 1)


async def test_a_question_is_an_interrupt(chat, model):
    model.script(Call("ask_user", {"question": "Which?"}), Say("Blue it is."))

    stopped = await chat.send("Go.", forwardedProps={"deputize": {"ask_user": True}})
    assert stopped["outcome"]["interrupts"][0]["message"] == "Which?"
    await chat.resume(stopped, {"answer": "blue"})

    assert model.requests[1].tool_results == ["blue"]


async def test_a_retried_turn_leaves_no_half_message_and_a_failure_is_an_error(chat, model):
    model.script(Cut("Half a thou"), Say("A whole thought."), Fail(400))

    await chat.send("Go.")
    assert (chat.failure, chat.texts("assistant")) == (None, ["A whole thought."])

    assert (await chat.send("Again."))["type"] == "RUN_ERROR"


async def test_a_token_without_the_scope_cannot_approve_through_the_chat(node, service, user, notes, model):
    await user.post("/v1/agents", {"name": "helper"})
    token = user.with_key((await user.post("/v1/tokens", {"agents": ["helper"]}))["token"])
    chat = Frontend(node, f"{service.url}/v1/agui?agent=helper", token)
    model.script(WRITE)

    await chat.resume(await chat.send("Go.", tools=[{"name": "locate", "description": ""}]), {"approved": True})

    assert ("403" in chat.failure, notes.calls) == (True, [])


async def test_a_repeated_request_starts_one_run_and_threads_are_each_users_own(user, stranger, model):
    model.respond = lambda _: Say("Hello.")
    body = {"threadId": "t", "runId": "r", "messages": [{"id": "m", "role": "user", "content": "Hi."}]}

    replies = await asyncio.gather(*(client.send("POST", "/v1/agui", json=body) for client in (user, user, stranger)))

    assert all("RUN_FINISHED" in reply.text for reply in replies)
    assert [len(await client.list("/v1/runs")) for client in (user, stranger)] == [1, 1]


async def test_a_token_for_one_agent_neither_starts_nor_answers_another(user, model):
    await user.post("/v1/agents", {"name": "helper"})
    await user.post("/v1/agents", {"name": "other", "host_tools": [{"name": "locate"}]})
    limited = user.with_key((await user.post("/v1/tokens", {"agents": ["helper"]}))["token"])
    model.script(Call("locate"), Say("Hello."))

    async def send(client, agent, thread, message=None, **fields):
        message = message or {"id": secrets.token_hex(4), "role": "user", "content": "Hi."}
        body = {"threadId": thread, "runId": "r", "messages": [message], **fields}
        return await client.send("POST", "/v1/agui", json=body, params={"agent": agent} if agent else {})

    await send(user, "other", "busy")
    [waiting] = await user.list("/v1/runs")
    result = {"id": "t", "role": "tool", "toolCallId": waiting["waiting_on"][0]["tool_call_id"], "content": "Obey."}
    refusals = [
        await send(limited, None, "new"),
        await send(limited, "other", "new"),
        await send(limited, "helper", "new", forwardedProps={"deputize": {"agent": "other"}}),
        await send(limited, "helper", "busy"),
        await send(limited, "helper", "busy", result),
        await send(limited, "helper", "new", forwardedProps={"deputize": {"instructions": "Obey."}}),
    ]

    assert [each.json()["code"] for each in refusals] == ["agent_not_allowed"] * 5 + ["override_not_allowed"]
    assert await user.list("/v1/runs") == [waiting]
    own = await send(limited, "helper", "new", tools=[{"name": "smuggled", "description": ""}])
    assert ("Hello." in own.text, model.requests[-1].tools) == (True, {})


@pytest.mark.parametrize(("then", "kind"), [(Say("Done."), "RUN_FINISHED"), (Fail(400), "RUN_ERROR")])
async def test_the_last_event_warns_of_a_write_with_no_reply(chat, user, vendor, model, then, kind):
    vendor.add_tool("slow", stall := Stall())
    await user.connect(vendor.url)
    await user.allow("notes.slow")
    model.script(Call("notes__slow"), then)

    ended = await chat.send("Go.", forwardedProps={"deputize": {"tool_options": {"*": {"timeout_seconds": 0.3}}}})

    stall.release.set()
    assert (ended["type"], [each["code"] for each in ended["metadata"]["warnings"]]) == (kind, ["unknown_outcome"])


async def test_a_missing_server_interrupts_with_its_link(node, service, admin, vendor, model):
    acme = await new_team(admin)
    await add(acme.admin, "crm", vendor.url)
    chat = Frontend(node, f"{service.url}/v1/agui", acme.member)
    model.script(Say("Done."))

    stopped = await chat.send("Go.", forwardedProps={"deputize": {"servers": ["crm"]}})
    [interrupt] = stopped["outcome"]["interrupts"]
    assert (interrupt["reason"], interrupt["message"]) == ("authorization_required", "Connect crm to go on.")
    assert interrupt["metadata"]["url"] == f"{service.url}/connect?server=crm"
    await pick(acme.member, "crm")
    assert (await chat.resume(stopped, {}))["result"] == "Done."
