import asyncio
import sys
import threading
import types

import pytest
from standardwebhooks import Webhook
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from tests.gateway.helpers import OLDER, WRITE, Mcp
from tests.providers import MODELS, Call, Say
from tests.support.deployment import new_deployment
from tests.support.http import serving

pytestmark = pytest.mark.one_database

SECRET = "whsec_YWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFh"
CARD = "4242 4242 4242 4242"


def text(words):
    return {"content": [{"type": "text", "text": words}]}


class Operator(types.ModuleType):
    """The operator's module and endpoint. Python hooks run on the notes' tools, and the endpoint on `remote`."""

    def reset(self):
        self.before = lambda call: None
        self.after = lambda call, result: None
        self.answers, self.received = {}, []

    def before_tool(self, call):
        return self.before(call)

    async def after_tool(self, call, result):
        answer = self.after(call, result)
        return await answer if asyncio.iscoroutine(answer) else answer

    async def endpoint(self, scope, receive, send):
        request = Request(scope, receive)
        event = Webhook(SECRET).verify(await request.body(), dict(request.headers))
        self.received.append(event)
        await self.answers.get(event["type"], Response(status_code=204))(scope, receive, send)


@pytest.fixture(scope="module")
async def hooked(tmp_path_factory, model_server):
    operator = sys.modules["operator_hooks"] = Operator("operator_hooks")

    async def endpoint(scope, receive, send):
        await operator.endpoint(scope, receive, send)

    async with serving(endpoint) as url, new_deployment(tmp_path_factory.mktemp("hooks")) as deployment:
        deployment.environ |= model_server.environ | {"HOOK_SECRET": SECRET}
        config = "".join(
            f"""
            [[hooks.{stage}]]
            python = "operator_hooks:{stage}"
            tool = "*_note"
            timeout_seconds = 60

            [[hooks.{stage}]]
            python = "operator_hooks:{stage}"
            tool = "hurried_{stage}"
            timeout_seconds = 0.05

            [[hooks.{stage}]]
            url = "{url}/hook"
            secret_env = "HOOK_SECRET"
            tool = "remote"
            timeout_seconds = 60
            """
            for stage in ("before_tool", "after_tool")
        )
        yield operator, await deployment.start(config=config)
    del sys.modules["operator_hooks"]


@pytest.fixture
def operator(hooked):
    hooked[0].reset()
    return hooked[0]


@pytest.fixture
async def notes(hooked, operator, connect, vendor):
    vendor.notes["k"] = CARD
    for name in ("remote", "hurried_before_tool", "hurried_after_tool"):
        vendor.add_tool(name, lambda arguments, ctx: CARD, annotations={"readOnlyHint": True})
    return await connect(hooked[1].admin.as_user(team="acme"))


async def assert_withheld(notes, call):
    assert (call["status"], call["error"]["code"]) == ("failed", "result_withheld")
    assert CARD not in str([call, await notes.user.list("/v1/calls"), await notes.user.list("/v1/ledger")])


def fail(*arguments):
    raise RuntimeError(f"Cannot read {arguments}")


async def test_a_block_comes_before_anyone_is_asked(notes, operator):
    operator.before = lambda call: f"No {call.tool} on {call.connection} for {call.team}."

    call = await notes.write()

    assert call["status"] == "denied"
    assert "No write_note on notes for acme." in call["error"]["detail"]
    assert (await notes.user.list("/v1/approvals"), notes.vendor.calls) == ([], [])


async def test_before_tool_runs_again_when_an_approved_call_is_sent(notes, operator):
    seen = []

    def before(call):
        seen.append((call.approved, call.arguments["text"]))
        return "The change window has closed." if call.approved else None

    operator.before = before
    call = await notes.approve(await notes.write(), arguments={"key": "k", "text": "edited"})

    assert seen == [(False, "t"), (True, "edited")]
    assert (call["status"], notes.vendor.calls) == ("denied", [])


async def test_a_write_that_a_gateway_client_cancels_during_the_hook_is_not_sent(notes, operator):
    arrived, release = threading.Event(), threading.Event()
    operator.before = lambda call: arrived.set() or (release.wait(30) and None)
    await notes.user.allow("notes.write_note")
    token = await notes.user.post("/v1/tokens", {"scopes": ["tools"]})
    mcp = await Mcp(notes.user.with_key(token["token"]), OLDER).begin()
    message = mcp.message("tools/call", {"name": "notes__write_note", "arguments": WRITE})
    held = asyncio.create_task(mcp.post(message))
    assert await asyncio.to_thread(arrived.wait, 30)

    await mcp.notify("notifications/cancelled", requestId=message["id"])
    release.set()
    await held

    [call] = await notes.user.list("/v1/calls")
    assert (call["status"], notes.vendor.calls) == ("cancelled", [])


async def test_a_hook_cannot_alter_what_is_sent(notes, operator):
    operator.before = lambda call: call.arguments.update(key="other")
    await notes.read()
    assert notes.vendor.calls[0].arguments == {"key": "k"}


@pytest.mark.parametrize("before", [fail, lambda call: False, lambda call: "", lambda call: sys.exit()])
async def test_a_hook_that_fails_or_is_unclear_blocks(notes, operator, before):
    operator.before = before
    assert ((await notes.read())["status"], notes.vendor.calls) == ("denied", [])


async def test_a_hook_that_stalls_blocks_or_withholds(notes, operator):
    operator.before = operator.after = lambda *_: asyncio.Event().wait()

    blocked = await notes.user.call("notes.hurried_before_tool")

    assert (blocked["status"], notes.vendor.calls) == ("denied", [])
    assert "timed out" in blocked["error"]["detail"]
    await assert_withheld(notes, await notes.user.call("notes.hurried_after_tool"))


@pytest.mark.parametrize("after", [lambda _, result: text("Gone."), lambda _, result: result.update(text("Gone."))])
async def test_a_replaced_result_is_the_only_one_kept(notes, operator, after):
    operator.after = after
    call = await notes.read()

    assert call["result"]["content"] == text("Gone.")["content"]
    assert CARD not in str(await notes.user.get(f"/v1/calls/{call['id']}"))


@pytest.mark.parametrize("after", [fail, lambda *_: "text", lambda *_: {}, lambda *_: {"content": [object()]}])
async def test_a_failed_filter_never_leaks_the_result(notes, operator, after, capfd, caplog):
    operator.after = after
    await assert_withheld(notes, await notes.read())
    assert CARD not in "".join(capfd.readouterr()) + caplog.text


@pytest.mark.parametrize(("after", "told"), [(lambda *_: text("Gone."), "Gone."), (fail, "withheld")])
async def test_neither_the_model_nor_the_events_see_an_unfiltered_result(notes, operator, model, after, told):
    operator.after = after
    model.script(Call("notes__read_note", {"key": "k"}), Say("Done."))

    run = await notes.user.run(model=MODELS["anthropic"])

    transcript = await notes.user.list(f"/v1/sessions/{run['session_id']}/messages")
    assert told in model.requests[-1].messages[-1].text
    assert CARD not in str([model.requests, transcript, await notes.user.events(run)])


async def test_an_endpoint_gets_signed_requests_and_may_replace_the_result(notes, operator):
    operator.answers["after_tool"] = JSONResponse({"result": text("Gone.")})

    call = await notes.user.call("notes.remote", {"q": "é"}, metadata={"ticket": "7"})

    before, after = operator.received
    assert call["result"] == text("Gone.")
    assert (before["type"], before["user"], before["metadata"]) == ("before_tool", notes.user.name, {"ticket": "7"})
    assert before["data"] == {
        "call_id": call["id"],
        "connection": "notes",
        "server": notes.vendor.origin,
        "tool": "remote",
        "arguments": {"q": "é"},
        "approved": False,
    }
    assert after["data"]["result"]["content"] == text(CARD)["content"]


async def test_an_endpoint_may_block(notes, operator):
    operator.answers["before_tool"] = JSONResponse({"block": "Not today."})
    assert "Not today." in (await notes.user.call("notes.remote"))["error"]["detail"]


@pytest.mark.parametrize(
    "answer", [Response(status_code=500), Response(status_code=302), Response("OK"), JSONResponse({"blocked": "No."})]
)
async def test_an_endpoint_that_answers_badly_fails_closed(notes, operator, answer):
    operator.answers = {"before_tool": answer}
    assert ((await notes.user.call("notes.remote"))["status"], notes.vendor.calls) == ("denied", [])

    operator.answers = {"after_tool": answer}
    await assert_withheld(notes, await notes.user.call("notes.remote"))
