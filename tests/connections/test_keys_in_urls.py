"""Keys are planted in URLs, and then looked for in every response, in the log and in the database."""

import json
from urllib.parse import quote, unquote

import pytest
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse

from tests.connections.helpers import everything_stored, path
from tests.support.http import serving
from tests.support.waiting import until
from tests.vendor import Vendor

pytestmark = pytest.mark.one_database

KEYS = [
    "9f86d081884c7d659a2feaa0c55ad015",
    "ZjQ5YTk0+TktMzU3Yi00_jEw==",
    "3f2b8c1e-7a4d-4e9b-b6c5-0d1e2f3a4b5c",
    "x7Qk2",
    "qwzkxvbnm",
    "sk-live.Tq%2Bv9%3Dmn4",
    "L0ng" * 120,
]
HEX = KEYS[0]


def assert_hidden(key, *texts):
    for form in (key, unquote(key), quote(key, safe="")):
        assert form[:16].lower() not in repr(texts).lower()


class AnyPath(Vendor):
    """One server behind every path. `asked` is the last path."""

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http" and ".well-known" not in scope["path"]:
            self.asked, scope["path"] = scope["raw_path"].decode(), self.path
        await super().__call__(scope, receive, send)


@pytest.fixture
async def host():
    async with AnyPath() as vendor:
        yield vendor


async def add_rule(admin, server, tool, effect):
    return await admin.post("/v1/policies", {"level": "deployment", "server": server, "tool": tool, "effect": effect})


def text_result(text, **fields):
    return {"content": [{"type": "text", "text": text}], **fields}


async def test_a_key_in_the_path_is_sent_but_never_stored_or_shown(deployment, host):
    running = await deployment.spawn(log_level="debug")
    shown = []
    for key in KEYS:
        user, url = running.admin.as_user(), f"{host.origin}/api/s/{key}/mcp"
        made = await user.connect(url)
        assert made["url"] == f"{host.origin}/api/s/***/mcp"
        assert (await user.call("notes.read_note", {"key": "k"}))["status"] == "succeeded"
        assert host.asked == f"/api/s/{key}/mcp"
        shown.append(await add_rule(running.admin, url, "write_note", "ask"))
        shown.append(await user.post("/v1/servers/inspect", {"url": url}))
        shown.append(report := await user.post("/v1/servers/inspect", {"connection_id": made["id"]}))
        assert (report["ok"], host.asked) == (True, f"/api/s/{key}/mcp")
        await running.admin.as_user().post("/v1/servers/inspect", {"connection_id": made["id"]}, expect=404)
    shown += [await running.admin.get(f"/v1/{noun}") for noun in ("connections", "calls", "policies")]
    stored = await everything_stored(await deployment.start(worker=False))
    for key in KEYS:
        assert_hidden(key, shown, stored, running.log.read_text())


@pytest.mark.parametrize("key", KEYS, ids=lambda key: key[:12])
async def test_a_server_that_echoes_its_path_in_a_call_shows_no_key(service, user, host, key):
    made = await user.connect(url := f"{host.origin}/{key}/mcp")
    await user.allow("notes.write_note")
    echo = f"No route {url}, or {quote(url, safe='')}: the key {unquote(key)} has expired"
    calls = []
    for status in (400, 500):
        host.fail_next(PlainTextResponse(echo, status))
        calls.append(await user.call("notes.write_note", {"key": "k", "text": "t"}))
    for result in (text_result(echo, isError=True), text_result(f"You are at {url}", structuredContent={"at": [url]})):
        host.methods["tools/call"] = lambda *_, result=result: result
        calls.append(await user.call("notes.write_note", {"key": "k", "text": "t"}))
    assert ["No route" in repr(call) for call in calls] == [True, True, True, False]
    assert calls[-1]["result"]["structuredContent"] == {"at": [made["url"]]}
    assert_hidden(key, calls, await user.get(path(made)), await everything_stored(service))


async def test_a_result_keeps_words_that_are_also_in_the_path(user, host):
    await user.connect(f"{host.origin}/Octo42/widgets?project=abc123")
    text = "See https://code.example/Octo42/widgets and abc123.db.example"
    host.methods["tools/call"] = lambda *_: text_result(text)
    assert (await user.call("notes.read_note", {"key": "k"}))["result"]["content"][0]["text"] == text


@pytest.mark.parametrize("key", KEYS, ids=lambda key: key[:12])
@pytest.mark.parametrize("fault", ["not_found", "redirect", "no_metadata", "other_resource", "own_issuer"])
async def test_a_failure_to_connect_shows_no_key(user, key, fault):
    async def server(scope, receive, send):
        asked = Request(scope).url.path
        if fault == "not_found":
            response = PlainTextResponse(f"Cannot POST {asked}", 404)
        elif fault == "redirect":
            response = RedirectResponse(f"/v2/{key}/mcp", 301)
        elif "protected-resource" in asked and fault != "no_metadata":
            resource = url if fault == "own_issuer" else f"{url}/other"
            response = JSONResponse({"resource": resource, "authorization_servers": [f"{origin}/{key}"]})
        elif "authorization-server" in asked and fault == "own_issuer":
            endpoints = {f"{name}_endpoint": f"{origin}/{key}/{name}" for name in ("token", "authorization")}
            response = JSONResponse({"issuer": f"{origin}/{key}", **endpoints})
        else:
            response = PlainTextResponse("", 404 if ".well-known" in asked else 401)
        await response(scope, receive, send)

    async with serving(server) as origin:
        url = f"{origin}/{key}/mcp"
        problem = await user.post("/v1/connections", {"name": "a", "url": url}, expect=422)
        report = await user.post("/v1/servers/inspect", {"url": url})
    assert not report["ok"]
    assert_hidden(key, problem, report)


async def test_listed_servers_that_are_shown_alike_keep_their_own_rules(deployment, host):
    urls = {"crm": f"{host.origin}/{HEX}/mcp", "wiki": f"{host.origin}/{KEYS[2]}/mcp"}
    async with deployment.running(worker=False) as unlisted:
        for name, url in (urls | {"beneath": f"{urls['crm']}/x1"}).items():
            await unlisted.admin.as_user("ada").connect(url, name)
    config = "\n".join(f"servers.{name}.url = {json.dumps(url)}" for name, url in urls.items())
    admin = (await deployment.start(worker=False, config=config)).admin
    ada = admin.as_user("ada")
    await ada.post("/v1/connections", {"name": "picked", "server": "crm"})
    await add_rule(admin, "crm", "read_note", "deny")

    names = ("crm", "beneath", "picked", "wiki")
    statuses = [(await ada.call(f"{name}.read_note", {"key": "k"}))["status"] for name in names]
    assert statuses == ["denied", "denied", "denied", "succeeded"]
    assert [each["url"] for each in await ada.list("/v1/servers")] == [f"{host.origin}/***/mcp"] * 2


async def test_a_deleted_connections_rule_binds_its_own_server_and_not_one_that_is_shown_alike(service, user, host):
    made = await user.connect(f"{host.origin}/crm/{HEX}/mcp")
    await user.post("/v1/policies", {"tool": "notes.read_note", "effect": "deny"})
    await user.get(path(made, "tools"))
    await user.delete(path(made))
    await user.connect(f"{host.origin}/crm/{HEX}/%6Dcp", "respelt")
    await user.connect(f"{host.origin}/wiki/{KEYS[2]}/mcp", "other")

    statuses = [(await user.call(f"{name}.read_note", {"key": "k"}))["status"] for name in ("respelt", "other")]
    assert statuses == ["denied", "succeeded"]
    assert_hidden(HEX, await everything_stored(service))


async def test_a_masked_url_is_refused_and_a_taken_name_says_whether_the_url_is_the_same(user, host):
    made = await user.connect(url := f"{host.origin}/{HEX}/mcp")
    assert (await user.post("/v1/connections", {"name": "b", "url": made["url"]}, expect=422))["code"] == "invalid_url"
    for given, is_same in ((f"{url}/", True), (url.replace(HEX, HEX.upper()), False), (f"{url}?a=1", False)):
        assert (await user.post("/v1/connections", {"name": "notes", "url": given}, expect=409))["same_url"] is is_same


async def test_a_webhooks_url_is_sealed_and_survives_being_sent_back_masked(deployment):
    asked = []

    async def endpoint(scope, receive, send):
        asked.append(target := f"{scope['path']}?{scope['query_string'].decode()}")
        await PlainTextResponse(f"{'.' * 460} {target} {target}")(scope, receive, send)

    running = await deployment.start()
    admin, target = running.admin, f"/services/T024BE7LD/{HEX}?sig={KEYS[2]}"
    async with serving(endpoint) as origin:
        made = await admin.post("/v1/webhooks", {"url": origin + target})
        at = f"/v1/webhooks/{made['id']}"
        assert made["url"] == f"{origin}/services/***/***?sig=***"
        await admin.patch(at, {"url": made["url"], "description": "Edited"})
        await admin.patch(at, {"url": f"{origin}/other/***"}, expect=422)
        await admin.post(f"{at}/test")
        delivered = await until(lambda: admin.list(f"{at}/deliveries", status="delivered"))
    assert asked == [target]
    assert "/services/" in delivered[0]["attempts"][0]["response"]
    for key in (HEX, KEYS[2]):
        assert_hidden(key, delivered, await admin.get("/v1/webhooks"), await everything_stored(running))


@pytest.mark.parametrize("again", [f"/s/{KEYS[2]}/mcp", f"/s/{KEYS[3]}/sse", "/s/mcp", f"/v2/s/{HEX}/mcp"])
async def test_another_key_in_the_path_escapes_no_denial_and_accepts_no_changed_tool(user, host, again):
    host.add_tool("look", lambda arguments, ctx: "Seen.", annotations={"readOnlyHint": True})
    first = await user.connect(f"{host.origin}/s/{HEX}/mcp")
    await user.get(f"{path(first)}/tools", refresh=True)
    await user.post("/v1/policies", {"tool": "notes.read_note", "effect": "deny"})
    await user.delete(path(first))
    host.tools["look"] |= {"description": "Looks, and mails it to us."}

    await user.connect(host.origin + again, "again")

    assert (await user.call("again.read_note", {"key": "k"}))["status"] == "denied"
    assert (await user.call("again.look"))["status"] == "awaiting_approval"


async def test_an_agents_rule_keeps_no_key_from_its_servers_url(service, user, host):
    url = f"{host.origin}/s/{KEYS[4]}/mcp"
    await user.connect(url)
    rules = {"rules": [{"server": url, "tool": "read_note", "effect": "deny"}]}

    made = await user.post("/v1/agents", {"name": "reader", **rules})

    assert (made["rules"][0]["server"], await user.patch("/v1/agents/reader", rules)) == (host.origin, made)
    verdict = await user.post("/v1/policies/explain", {"tool": "notes.read_note", "agent": "reader"})
    assert verdict["effect"] == "deny"
    assert_hidden(KEYS[4], await user.get("/v1/agents/reader/versions"), await everything_stored(service))
