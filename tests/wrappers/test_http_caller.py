"""Generated modules make real calls through the service."""

import asyncio
import json

import httpx
import pytest
from starlette.responses import HTMLResponse

from tests.interop.servers import EVERYTHING_STDIO, playwright_command
from tests.support.client import ADMIN_KEY, NO_CERTIFICATES, http_client
from tests.support.http import bind_loopback, serving, url_of
from tests.vendor.tasks import TaskVendor
from tests.wrappers.helpers import load_module, text_result, vendor_module

pytestmark = pytest.mark.one_database


@pytest.fixture
def module(notes):
    return vendor_module(notes)


@pytest.fixture
def make_caller(module, service, user):
    def make(**options):
        return module.HttpCaller(service.url, ADMIN_KEY, **{"user": user.name, "client": user.http} | options)

    return make


async def test_the_caller_reads_its_settings_from_the_environment(module, service, user, notes, monkeypatch):
    for name, value in {"URL": service.url, "API_KEY": ADMIN_KEY, "USER": user.name}.items():
        monkeypatch.setenv(f"DEPUTIZE_{name}", value)
    notes.notes["k"] = '{"a": 1}'
    async with module.HttpCaller() as caller:
        assert await module.read_note(caller, key="k") == {"a": 1}
    with pytest.raises(ValueError, match="empty"):
        module.HttpCaller(user="")


async def test_a_users_connection_may_have_another_name(module, make_caller, stranger, notes):
    await stranger.connect(notes.url, name="work")
    caller = make_caller(user=stranger.name, connections={"notes": "work"})
    assert await module.read_note(caller, key="k") == "No such note."


async def test_the_caller_waits_for_an_approval(module, make_caller, user, notes):
    waits = asyncio.Queue()
    caller = make_caller(wait_seconds=60, on_wait=waits.put_nowait)
    writing = asyncio.create_task(module.write_note(caller, key="k", text="t"))
    await user.approve((await waits.get())["approval_id"])
    assert await writing == "Saved."
    assert (len(notes.calls), waits.qsize()) == (1, 0)


@pytest.mark.parametrize("generation", ["modern", "legacy"])
async def test_a_tool_that_runs_as_a_task_returns_its_result_and_can_ask_first(service, user, generation):
    async def greet(job):
        job.finish(json.dumps({"greeted": (await job.ask())["content"]["name"]}))

    async def count(job):
        job.finish('{"count": 3}')

    async with TaskVendor(generation=generation) as server:
        server.add_task_tool("greet", greet)
        server.add_task_tool("count", count)
        connection = await user.connect(server.url)
        await user.allow("notes.*")
        module = load_module((await user.send("GET", f"/v1/connections/{connection['id']}/wrappers.py")).text)
        caller = module.HttpCaller(service.url, ADMIN_KEY, user=user.name, client=user.http)

        assert await module.count(caller) == {"count": 3}
        with pytest.raises(module.CallWaiting) as raised:
            await module.greet(caller)
        await user.post(f"/v1/calls/{raised.value.call_id}/input", {"action": "accept", "content": {"name": "Ada"}})
        assert (await caller.resume(raised.value.call_id), len(server.jobs)) == ({"greeted": "Ada"}, 2)


async def test_a_call_can_be_resumed_after_call_waiting_is_raised(module, make_caller, user):
    with pytest.raises(module.CallWaiting) as raised:
        await module.write_note(make_caller(), key="k", text="t")
    await user.approve(raised.value.approval_id)
    assert await make_caller().resume(raised.value.call_id) == "Saved."


async def test_a_denied_call_raises_call_denied(module, make_caller, user):
    await user.post("/v1/policies", {"tool": "notes.write_note", "effect": "deny"})
    with pytest.raises(module.CallDenied):
        await module.write_note(make_caller(), key="k", text="t")


async def test_bad_arguments_and_tool_errors_raise_call_failed(module, make_caller, notes):
    with pytest.raises(module.CallFailed, match="invalid_arguments"):
        await module.read_note(make_caller(), key=1)

    failure = text_result("Over quota.") | {"isError": True}
    notes.add_tool("fails", lambda *_: failure, annotations={"readOnlyHint": True})
    with pytest.raises(module.CallFailed, match="Over quota") as raised:
        await make_caller().call("notes", "fails", {})
    assert raised.value.code == "tool_error"


async def test_an_unanswered_write_raises_call_unknown_and_is_sent_once(module, make_caller, user, notes):
    await user.allow("notes.write_note")
    notes.fail_next(500)
    with pytest.raises(module.CallUnknown) as raised:
        await module.write_note(make_caller(), key="k", text="t")
    assert raised.value.call["status"] == "unknown"
    assert len(notes.received("tools/call")) == 1


class DropFirstReplyTransport(httpx.AsyncHTTPTransport):
    lost = False

    async def handle_async_request(self, request):
        response = await super().handle_async_request(request)
        if self.lost:
            return response
        self.lost = True
        await response.aclose()
        raise httpx.ReadError("The connection was reset.")


async def test_a_lost_reply_does_not_repeat_a_write(module, make_caller, user, notes):
    await user.allow("notes.write_note")
    async with http_client(transport=DropFirstReplyTransport(verify=NO_CERTIFICATES)) as client:
        assert await module.write_note(make_caller(client=client), key="k", text="t") == "Saved."
    assert len(notes.calls) == 1


async def test_a_lost_reply_raises_call_unknown_and_a_refused_connection_call_failed(module, make_caller, user):
    async with http_client(transport=DropFirstReplyTransport(verify=NO_CERTIFICATES)) as client:
        with pytest.raises(module.CallUnknown):
            await module.read_note(make_caller(client=client, retry_seconds=0), key="k")

    def refuse(request):
        raise httpx.ConnectError("Refused.")

    async with http_client(transport=httpx.MockTransport(refuse)) as client:
        with pytest.raises(module.CallFailed, match="Cannot reach"):
            await module.read_note(make_caller(client=client, retry_seconds=0), key="k")


async def test_wrappers_of_real_servers_make_real_calls(deployment, tmp_path):
    commands = {"everything": EVERYTHING_STDIO, "browser": playwright_command(tmp_path / "pages")}
    config = "\n".join(f"[servers.{name}]\ncommand = {json.dumps(command)}" for name, command in commands.items())
    service = await deployment.start(config=config)
    user, modules = service.admin.as_user(), {}
    for name in commands:
        connection = await user.post("/v1/connections", {"name": name, "server": name})
        modules[name] = load_module((await user.send("GET", f"/v1/connections/{connection['id']}/wrappers.py")).text)
        await user.allow(f"{name}.*")
    everything, browser = modules.values()
    caller = everything.HttpCaller(service.url, ADMIN_KEY, user=user.name, client=user.http)

    assert "is 5" in await everything.get_sum(caller, a=2, b=3)
    weather = await everything.get_structured_content(caller, location="Chicago")
    assert weather.keys() == everything.GetStructuredContentResult.__required_keys__

    with bind_loopback() as listener:
        url = url_of(listener).replace("127.0.0.1", "localhost")
        async with serving(HTMLResponse("<h1>Typed and called</h1>"), listener):
            await browser.browser_navigate(caller, url=url)
            assert "Typed and called" in await browser.browser_snapshot(caller)
            await browser.browser_close(caller)
