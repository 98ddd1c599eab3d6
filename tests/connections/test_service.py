import asyncio

import pytest
from starlette.responses import HTMLResponse

from tests.connections.helpers import everything_stored, outcome, path, successful_text
from tests.support.http import bind_loopback, serving, url_of
from tests.support.waiting import until
from tests.vendor import RequireHeaders, Vendor
from tests.vendor.oauth import connect_with_consent


async def test_an_open_server_is_connected_at_once_from_a_url_pasted_with_spaces(service, user, vendor):
    made = await user.connect(f"  {vendor.url}\n")
    assert (made["status"], made["url"], made["server"]) == ("connected", vendor.url, vendor.origin)
    assert (made["auth_type"], made["authorize_url"], made["user"]) == ("none", None, user.name)
    assert await user.list("/v1/connections") == [made]
    assert await successful_text(service, made) == "No such note."


@pytest.mark.parametrize(
    ("auth", "headers"),
    [
        ({"type": "bearer", "token": " Bearer hunter2-hunter2\n"}, {"authorization": "Bearer hunter2-hunter2"}),
        ({"type": "headers", "headers": {"X-Key": "hunter2-${HOME}"}}, {"x-key": "hunter2-${HOME}"}),
    ],
)
async def test_a_key_is_sent_unexpanded_and_is_neither_shown_nor_stored_in_clear(service, user, auth, headers):
    async with Vendor(auth=RequireHeaders(headers)) as vendor:
        made = await user.connect(f"{vendor.url}?key=hunter2-in-query&hunter2-bare", auth=auth)
        await successful_text(service, made)
    assert made["url"] == f"{vendor.url}?key=***&***"
    assert "hunter2" not in repr(made) + await everything_stored(service)


async def test_a_key_that_stops_working_is_replaced_only_by_one_that_works(service, user):
    async with Vendor(auth=RequireHeaders({"authorization": "Bearer first"})) as vendor:
        made = await user.connect(vendor.url, auth={"type": "bearer", "token": "first"})
        await successful_text(service, made)
        vendor.auth.headers = {"authorization": "Bearer second"}
        assert await outcome(service, made) == "awaiting_authorization"
        assert (await user.post(path(made, "authorize"), expect=409))["code"] == "not_oauth"
        wrong = await user.patch(path(made), {"auth": {"type": "bearer", "token": "third"}}, expect=422)
        assert wrong["code"] == "credentials_rejected"
        assert (await user.get(path(made)))["status"] == "needs_authorization"
        mended = await user.patch(path(made), {"auth": {"type": "bearer", "token": "second"}})
        assert (mended["status"], mended["last_error"]) == ("connected", None)
        await successful_text(service, made)


async def test_a_server_that_cannot_be_used_is_explained_and_nothing_is_stored(user):
    async with serving(HTMLResponse("<h1>Welcome</h1>")) as page, Vendor(auth=RequireHeaders({"x": "y"})) as locked:
        with bind_loopback() as deaf:
            dead = await user.post("/v1/connections", {"name": "a", "url": url_of(deaf)}, expect=424)
        assert dead["code"] == "server_unreachable"
        for url, fields, code in [
            (page, {}, "not_an_mcp_server"),
            (page, {"auth": {"type": "oauth"}}, "not_an_mcp_server"),
            (locked.url, {}, "oauth_metadata_not_found"),
            (locked.url, {"auth": {"type": "none"}}, "credentials_required"),
            (locked.url, {"auth": {"type": "client_credentials"}}, "invalid_auth"),
            (locked.url, {"variables": {"A": "b"}}, "unknown_variable"),
            (locked.url, {"return_url": "https://elsewhere.example/"}, "return_url_not_allowed"),
            (locked.url.replace("//", "//me:hunter2@"), {}, "invalid_url"),
            *((url, {}, "invalid_url") for url in ["", "notes", "file:///x", "http://", "http://[", "http://a:b/"]),
        ]:
            problem = await user.post("/v1/connections", {"name": "a", "url": url, **fields}, expect=422)
            assert (problem["code"], "hunter2" in repr(problem)) == (code, False), url
    assert await user.list("/v1/connections") == []


@pytest.mark.parametrize(
    "fields",
    [
        *({"name": name} for name in ["", "Notes", "a.b", "a__b", "a_", "a\n", "deputize", "team-a", "a" * 65]),
        {"server": "both"},
        {"auth": {"type": "bearer", "token": "a\r\nx-evil: 1"}},
        {"auth": {"type": "headers", "headers": {"Host": "elsewhere"}}},
        {"auth": {"type": "oauth", "client_secret": "with-no-id"}},
        {"auth": {"type": "oauth", "token_endpoint": "https://elsewhere.example/"}},
        {"command": ["sh"]},
    ],
)
async def test_a_malformed_request_reaches_no_server(user, vendor, fields):
    problem = await user.post("/v1/connections", {"name": "a", "url": vendor.url} | fields, expect=422)
    assert (problem["code"], vendor.requests) == ("invalid_request", [])


async def test_a_name_is_taken_once_for_each_user(user, stranger, vendor):
    body = {"name": "notes", "url": vendor.url}
    replies = await asyncio.gather(*(user.send("POST", "/v1/connections", json=body) for _ in range(3)))
    assert sorted((reply.status_code, reply.json().get("code")) for reply in replies) == [
        (201, None),
        *[(409, "name_taken")] * 2,
    ]
    assert (await stranger.connect(vendor.url))["name"] == "notes"


async def test_a_repeated_post_gives_the_same_consent_link(user, oauth_vendor):
    body, key = {"name": "notes", "url": oauth_vendor.url}, {"Idempotency-Key": "once"}
    first, second = await asyncio.gather(*(user.post("/v1/connections", body, headers=key) for _ in range(2)))
    assert first == second


async def test_another_user_finds_nothing_and_an_admin_finds_everything(admin, user, stranger, oauth_vendor):
    made = await connect_with_consent(user, oauth_vendor)
    for method, action, body in [
        ("GET", "", None),
        ("PATCH", "", {"disabled": True}),
        ("DELETE", "", None),
        ("POST", "complete", {"ticket": "any"}),
        *(("POST", action, None) for action in ("authorize", "refresh", "reset")),
    ]:
        await stranger.request(method, path(made, action), body, expect=404)
    assert await stranger.list("/v1/connections") == []
    assert await admin.list("/v1/connections", user=user.name, status="connected") == [made]


async def test_a_token_needs_its_scopes_to_connect_and_to_rename(user, vendor):
    made = await user.connect(vendor.url)
    usual = user.with_key((await user.post("/v1/tokens"))["token"])
    narrow = user.with_key((await user.post("/v1/tokens", {"scopes": ["tools"]}))["token"])
    await narrow.delete(path(made), expect=403)
    await usual.patch(path(made), {"name": "allowed"}, expect=403)
    assert (await user.patch(path(made), {"name": "allowed"}))["name"] == "allowed"
    await user.patch(path(made), {"url": vendor.url}, expect=422)


async def test_a_disabled_connection_sends_nothing_and_comes_back_as_it_was(service, user, oauth_vendor):
    made, pending = await connect_with_consent(user, oauth_vendor), await user.connect(oauth_vendor.url, "other")
    for each in (made, pending):
        assert (await user.patch(path(each), {"disabled": True}))["status"] == "disabled"
    refused = await user.post("/v1/calls", {"tool": "notes.read_note", "arguments": {"key": "k"}}, expect=409)
    assert (refused["code"], oauth_vendor.calls) == ("connection_disabled", [])
    await user.post(path(made, "refresh"), expect=409)
    for each in (made, pending):
        back = await user.patch(path(each), {"disabled": False})
        assert (back["status"], back["authorize_url"]) == (each["status"], None)
    await successful_text(service, made)


async def test_a_websocket_server_connects_with_consent(service, user, start_oauth_vendor):
    vendor = await start_oauth_vendor({"transport": "websocket"})
    made = await connect_with_consent(user, vendor)
    assert (made["url"], made["server"]) == (vendor.url, vendor.origin)
    await successful_text(service, made)


async def test_changes_are_announced_on_the_bus(service, user):
    bus = service.services.bus
    async with Vendor(list_changed=True) as vendor, bus.inbox("connected") as up, bus.inbox("tools_changed") as changed:
        made = await user.connect(vendor.url)
        assert await up.next(30) == {"connection_id": made["id"]}
        await until(lambda: vendor.subscribers)
        vendor.remove_tool("write_note")
        assert await changed.next(30) == {"connection_id": made["id"]}
        await user.delete(path(made))


async def test_a_connection_is_switched_off_and_on_by_its_status(user, vendor):
    made = await user.connect(vendor.url)
    assert (await user.patch(path(made), {"status": "disabled"}))["status"] == "disabled"
    assert (await user.patch(path(made), {"status": "connected"}))["status"] == "connected"
    await user.patch(path(made), {"status": "connected", "disabled": True}, expect=422)


async def test_a_new_url_is_refused_with_the_way_to_get_one(user, vendor):
    problem = await user.patch(path(await user.connect(vendor.url)), {"url": f"{vendor.url}/2"}, expect=422)
    assert "cannot change" in problem["detail"]
