"""The Vercel AI SDK, really installed beside the packed client, in a process of its own."""

import json
import secrets
from functools import partial

import pytest

from tests.clients.proxy import LOSE_REPLY
from tests.clients.test_frameworks import NOTE, PNG, told, write, writes
from tests.clients.typescript.package import HostFailed, compile_strictly, examples, install, running_host
from tests.providers import KEY, Call, Say
from tests.support.client import ADMIN_KEY
from tests.vendor import RequireHeaders

# npm gives Node 20 the older one.
VERSIONS = {"6": ("ai@6.0.347", "@ai-sdk/openai@3.0.141"), "7": ("ai@7.1.5", "@ai-sdk/openai@4.0.133")}
newest_only = pytest.mark.parametrize("version", ["7"], indirect=True)
MODEL = """
import { openai } from "@ai-sdk/openai";
const model = openai("gpt-5.4");
"""


@pytest.fixture(scope="module", params=VERSIONS)
def version(request):
    return request.param


@pytest.fixture(scope="module")
async def folder(version, tarball, tmp_path_factory):
    return await install(tmp_path_factory.mktemp("agent"), tarball, "zod@4.6.7", *VERSIONS[version])


@pytest.fixture(scope="module")
def new_host(folder, model_url):
    return partial(running_host, folder, OPENAI_API_KEY=KEY, OPENAI_BASE_URL=f"{model_url}/v1")


@pytest.fixture(scope="module")
async def host(new_host):
    async with new_host() as host:
        yield host


class Chat:
    def __init__(self, host, service, user, **options):
        self.host, self.caller = host, {"url": service.url, "key": ADMIN_KEY, "user": user.name}
        self.state = {"conversationId": secrets.token_hex(4), "messages": [], "toolOptions": options}

    async def send(self, text="Go.", approved=None):
        """Returns the answer, or else what the agent waits for."""
        code, turn = "return (await import('./agent.mjs')).turn(ada, turn)", {"text": text, "approved": approved}
        reply, self.state["messages"] = await self.host(code, turn=self.state | turn, **self.caller)
        return reply

    async def resume(self, approved=None):
        return await self.send(None, approved)


@pytest.fixture
def new_chat(host, service, user):
    return partial(Chat, host, service, user)


@pytest.fixture
def chat(new_chat, notes, model):
    return new_chat()


async def test_the_manuals_example_reads_waits_restarts_and_writes_once(
    version, folder, new_host, host, service, user, notes, model
):
    [example] = examples("docs/your-own-agent.md", "Vercel AI SDK")
    if version == "6":
        example = example.replace("result.responseMessages", "result.response.messages")
    await compile_strictly(folder, ["--skipLibCheck"], example=MODEL + example)
    caller = {"url": service.url, "key": ADMIN_KEY, "user": user.name}
    code = "return (await import('./example.js')).chat(ada, 'chat-1', messages)"
    notes.notes["a"] = "The old text."
    model.script(Call("notes__read_note", {"key": "a"}), write(), Say("Saved.", usage=(100, 20, 50, 0)))

    async with new_host() as first:
        paused = await first(code, messages=[{"role": "user", "content": "Save a note."}], **caller)
    assert (told(model), writes(notes)) == ("The old text.", [])
    assert (await host(code, messages=paused["messages"], **caller))["waitingOn"] == paused["waitingOn"]
    [wait] = paused["waitingOn"]
    assert ((await user.approve(wait["approval_id"]))["metadata"]["chat"], wait["tool_call_id"]) == ("chat-1", "call_0")

    assert (await host(code, messages=paused["messages"], **caller))["text"] == "Saved."
    [call, _] = await user.list("/v1/calls")
    assert (told(model), writes(notes)) == (call["result"]["content"][0]["text"], [NOTE])
    total = (await user.get("/v1/usage"))["total"]
    counts = [total[name] for name in ("model_requests", "input_tokens", "output_tokens", "cache_read_tokens")]
    assert (counts, float(total["cost_usd"]) > 0) == ([3, 300, 60, 50], True)


@pytest.mark.parametrize("is_streamed", [False, True])
async def test_a_repeated_id_is_a_new_call_in_another_conversation_or_step(
    chat, new_chat, user, notes, model, is_streamed
):
    other = new_chat()
    chat.state["isStreamed"] = other.state["isStreamed"] = is_streamed
    model.script(write(), write(), Say("Not saved."), write())
    [first], [second] = await chat.send(), await other.send()
    await user.approve(first["approval_id"], arguments=NOTE | {"text": "edited"})
    await user.post(f"/v1/approvals/{second['approval_id']}/deny", {"note": "Once is enough."})

    assert await other.resume() == "Not saved."
    assert "was denied" in told(model)
    assert "Once is enough." in told(model)
    [third] = await chat.resume()
    assert "as approved" in told(model)
    assert (third["call_id"] != first["call_id"], writes(notes)) == (True, [NOTE | {"text": "edited"}])
    assert (await user.get("/v1/usage"))["total"]["input_tokens"] == 400


async def test_calls_of_one_turn_run_once_however_often_it_is_resumed(chat, user, notes, model):
    read = Call("notes__read_note", {"key": "a"})
    model.script([write("one"), read, write("two", text="c")], Say("Done."), Say("Done again."))
    waits = await chat.send()
    await user.approve(waits[0]["approval_id"])
    assert await chat.resume() == waits[1:]
    await user.approve(waits[1]["approval_id"])

    stored = chat.state["messages"]
    assert await chat.resume() == "Done."
    # As after a crash, from a database that keeps keys in an order of its own.
    chat.state["messages"] = json.loads(json.dumps(stored), object_pairs_hook=lambda pairs: dict(pairs[::-1]))
    assert await chat.resume() == "Done again."
    assert sorted(call.name for call in notes.calls) == ["read_note", "write_note", "write_note"]
    assert len(model.requests[-1].tool_results) == 3


async def test_the_sdks_approve_decides_nothing_and_finds_no_other_conversations_call(chat, user, notes, model):
    model.script(write(), Say("It waits."))
    await chat.send()
    own, chat.state["conversationId"] = chat.state["conversationId"], "another"
    with pytest.raises(HostFailed, match=r"CannotResume.*same `conversationId`"):
        await chat.resume(approved=True)
    chat.state["conversationId"] = own
    await chat.resume(approved=True)
    assert "waiting for the user's approval" in told(model)
    assert ([each["status"] for each in await user.list("/v1/approvals")], writes(notes)) == (["pending"], [])


async def test_the_sdks_reject_withdraws_the_call_or_else_does_not_hide_the_write(chat, user, notes, model):
    model.script(write(), Say("Not saved."), write("call_1"), Say("Saved."))
    [wait] = await chat.send()
    assert await chat.resume(approved=False) == "Not saved."
    await user.post(f"/v1/approvals/{wait['approval_id']}/approve", expect=409)

    [wait] = await chat.send("Again.")
    await user.approve(wait["approval_id"])
    with pytest.raises(HostFailed, match="had already gone ahead"):
        await chat.resume(approved=False)
    assert (await chat.resume(approved=True), writes(notes)) == ("Saved.", [NOTE])


async def test_the_model_is_told_each_outcome_as_what_it_is(new_chat, user, vendor, model):
    reads = {"annotations": {"readOnlyHint": True}}
    vendor.add_tool("lose", lambda given, ctx: ctx.drop())
    vendor.add_tool("fail", lambda *_: {"content": [{"type": "text", "text": "Disk full."}], "isError": True}, **reads)
    vendor.add_tool("rows", lambda *_: {"content": [], "structuredContent": {"row": "😀" * 100}}, **reads)
    vendor.add_tool("draw", lambda *_: {"content": [{"type": "image", "mimeType": "image/png", "data": PNG}]}, **reads)
    await user.connect(vendor.url)
    await user.allow("notes.lose")
    when = {"properties": {"key": {"const": "a"}}}
    await user.post("/v1/policies", {"tool": "notes.write_note", "effect": "deny", "when": when})
    calls = [Call(f"notes__{name}") for name in ("lose", "fail", "rows", "draw", "read_note")]
    model.script(write(), *calls, Say("Done."))

    assert await new_chat(maxResultChars=51).send() == "Done."
    denied, lost, failed, rows, drawn, invalid = model.requests[-1].tool_results
    assert "was denied" in denied
    assert "may have run. Do not repeat it" in lost
    assert "Disk full." in failed
    assert rows == '{"row":"' + "😀" * 21 + "\n[160 more characters are left out.]"
    assert "An image" in drawn
    assert [image for message in model.requests[-1].messages for image in message.images] == [("image/png", PNG)]
    assert "was not made" in invalid


@newest_only
async def test_a_dead_connection_pauses_or_else_reaches_the_model(new_chat, user, vendor, model):
    def bearer(token):
        vendor.auth = RequireHeaders({"Authorization": f"Bearer {token}"})
        return {"type": "bearer", "token": token}

    connection = await user.connect(vendor.url, auth=bearer("old"))
    await user.allow("notes.write_note")
    await user.get("/v1/tools")
    renewed, chat = bearer("new"), new_chat()
    model.script(write(), write(text="c"), Say("Please reconnect."), Say("Saved."))

    [wait] = await chat.send()
    assert (wait["type"], wait["connection_id"]) == ("authorization", connection["id"])
    assert await new_chat(pauseFor=["approval"]).send() == "Please reconnect."
    assert "the user to reconnect notes" in told(model)

    await user.patch(f"/v1/connections/{connection['id']}", {"auth": renewed})
    assert (await chat.resume(), writes(vendor)) == ("Saved.", [NOTE])
    assert [call["status"] for call in await user.list("/v1/calls")] == ["cancelled", "succeeded"]


@newest_only
async def test_a_lost_reply_is_unknown_and_the_hosts_mistake_is_raised(chat, proxy, user, notes, model):
    await user.allow("notes.write_note")

    def respond(request):
        if request.tool_results:
            return Say("Please check.")
        proxy.faults += [None, LOSE_REPLY]  # The report of this request's usage comes first.
        return write()

    chat.caller |= {"url": proxy.url, "options": {"maxRetries": 0}}
    model.respond = respond
    assert await chat.send() == "Please check."
    assert ("may have run" in told(model), writes(notes)) == (True, [NOTE])

    model.script(write("call_1"))
    chat.state["toolOptions"]["metadata"] = {"not a key!": "x"}
    with pytest.raises(HostFailed, match=r"Fix the request.*metadata"):
        await chat.send()


@newest_only
async def test_a_quota_stops_the_agent_before_its_next_model_request(chat, admin, user, model):
    await admin.post("/v1/quotas", {"user": user.name, "metric": "tokens", "period": "month", "limit": 100})
    model.script(Call("notes__read_note", {"key": "a"}), Say("Never asked for."))
    with pytest.raises(HostFailed, match="QuotaExceeded"):
        await chat.send()
    assert len(model.requests) == 1


@newest_only
async def test_a_hosts_own_tool_approval_gets_round_no_rule(chat, notes, model):
    chat.state["sdkOptions"] = {"toolApproval": {"notes__write_note": "approved"}}
    model.script(write(), Say("It waits."))
    assert await chat.send() == "It waits."
    assert ("waiting for the user's approval" in told(model), writes(notes)) == (True, [])


@newest_only
async def test_an_admin_collects_no_other_users_call(chat, host, service, admin, user, notes, model, team):
    await admin.patch(f"/v1/users/{user.name}", {"team": team, "role": "team_admin"})
    member = admin.as_user(team=team)
    await member.connect(notes.url)
    other = Chat(host, service, member)
    other.state["conversationId"] = chat.state["conversationId"]
    model.script(write(), write())
    own, others = await chat.send(), await other.send()
    assert len(await user.list("/v1/calls")) == 2
    assert await chat.resume() == own != others
