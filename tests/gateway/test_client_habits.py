"""Requests as real clients send them, by their public bug reports."""

import pytest

from app.agent.aliases import alias, short_alias
from app.gateway.oauth import urls
from tests.gateway.helpers import (
    MODERN,
    OLDER,
    REDIRECT_URI,
    WRITE,
    Mcp,
    OAuthClient,
    browser_of,
    decide,
    first_text,
    pending_approval,
)

pytestmark = pytest.mark.one_database

TOOLS = ["notes__read_note", "notes__write_note"]


@pytest.fixture
async def client(service):
    client = OAuthClient(service)
    await client.register()
    return client


@pytest.mark.parametrize(
    ("url", "path"),
    [
        ("https://example.com/tools", ""),
        ("https://example.com/tools/", ""),
        ("HTTPS://Example.COM:443/tools/mcp/?tools=search#a", "/mcp"),
        ("wss://example.com/tools/mcp/notes", "/mcp/notes"),
        ("https://example.com", None),
        ("https://example.com/toolshed/mcp", None),
        ("http://example.com/tools/mcp", None),
        ("https://example.com:8443/tools/mcp", None),
        ("https://example.com.example.org/tools/mcp", None),
        ("https://example.com@example.org/tools/mcp", None),
        ("https://example.com:port/tools/mcp", None),
        ("https://[", None),
    ],
)
def test_a_resource_is_ours_only_if_it_can_mean_nobody_else(url, path):
    assert urls.path_under("https://example.com/tools", url) == path


async def test_any_spelling_of_our_resource_signs_in(service, user, notes, client):
    by_name = service.url.replace("127.0.0.1", "localhost")
    for resource in (service.url, f"{service.url}/", f"{service.url}/mcp/", f"{by_name}/mcp?tools=search"):
        code = (await decide(user, client.authorize_url(resource=resource)))["code"]
        tokens = await client.exchange(code, resource=[resource, resource])
        assert await Mcp(user.with_key(tokens["access_token"])).tool_names() == TOOLS


async def test_a_refresh_for_the_bare_origin_widens_no_grant(service, user, notes, client):
    first = await client.sign_in(user, "/mcp/notes")
    tokens = await client.token("refresh_token", refresh_token=first["refresh_token"], resource=f"{service.url}/")
    holder = user.with_key(tokens["access_token"])
    assert await Mcp(holder, path="/mcp/notes").tool_names() == ["read_note", "write_note"]
    assert (await Mcp(holder).error("tools/list"))["data"]["code"] == "wrong_audience"


async def test_metadata_names_the_loopback_host_as_the_client_does_and_no_other(service):
    http, ours = service.admin.http, service.url.removeprefix("http://")
    by_name = ours.replace("127.0.0.1", "localhost")
    for host, named in ((by_name, by_name), ("example.com", ours), ("localhost:1", ours)):
        assert f'"http://{named}/.well' in (await http.post("/mcp", headers={"host": host})).headers["www-authenticate"]
        metadata = await http.get("/.well-known/oauth-protected-resource/mcp", headers={"host": host})
        assert metadata.json()["resource"] == f"http://{named}/mcp"


async def test_registration_ignores_faults_in_what_we_do_not_use(user, client):
    made = await client.register(
        redirect_uris=["urn:ietf:wg:oauth:2.0:oob", "http://example.com/back", REDIRECT_URI],
        client_name=None,
        client_uri="",
        logo_uri="data:image/png;base64,AAAA",
        contacts="ada@example.com",
        scope=["tools"],
        grant_types=["refresh_token"],
        response_types=["code", "token"],
        jwks=None,
    )
    assert made.json()["redirect_uris"] == [REDIRECT_URI]
    assert "client_secret" not in made.json()
    assert (await client.sign_in(user))["scope"] == "tools"
    refused = await client.register(token_endpoint_auth_method="private_key_jwt")
    assert "must be one of none" in refused.json()["error_description"]


async def test_a_redirect_uri_may_be_respelt_and_may_not_be_changed(user, client):
    await client.register(redirect_uris=["http://127.0.0.1:33418", "https://example.com/back"])
    for at_the_end in ("http://localhost:4711/", "http://127.0.0.1:4711", ""):
        code = (await decide(user, client.authorize_url(redirect_uri="http://localhost:4711/")))["code"]
        assert (await client.exchange(code, redirect_uri="http://localhost:4712/"))["error"] == "invalid_grant"
        assert (await client.exchange(code, redirect_uri=at_the_end))["scope"] == "tools"
    async with browser_of(user) as browser:
        for other in ("http://localhost.example.com/", "http://localhost:1@example.com/", "https://example.com/back/"):
            assert (await browser.get(client.authorize_url(redirect_uri=other))).status_code == 400


async def test_a_public_client_refreshes_in_any_usual_form(user, client):
    form = {"grant_type": "refresh_token", "refresh_token": (await client.sign_in(user))["refresh_token"]}
    for request in (
        {"json": form | {"client_id": client.id, "scope": None}},
        {"data": form, "auth": (client.id, "")},
        {"data": form | {"client_id": client.id, "client_secret": "undefined", "resource": ""}},
        {"data": form},
    ):
        assert (await client.http.post("/oauth/token", **request)).status_code == 200, request
    broken = await client.http.post("/oauth/token", content=b"{")
    assert (broken.status_code, broken.json()["error"]) == (400, "invalid_request")


async def test_a_client_with_a_secret_must_send_it_and_is_told_what_is_wrong(user, client):
    public_id = client.id
    secret = (await client.register(token_endpoint_auth_method=None)).json()["client_secret"]
    tokens = await client.exchange((await decide(user, client.authorize_url()))["code"], client_secret=secret)
    form = {"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]}
    for request, cause in (
        ({"data": form}, "was given a `client_secret`"),
        ({"data": form, "auth": (client.id, "wrong")}, "not this client's secret"),
        ({"data": form | {"client_id": "gone"}}, "not registered"),
        ({"data": form | {"client_id": public_id}, "auth": (client.id, secret)}, "one `client_id`"),
        ({"data": form | {"client_id": public_id}}, "another client's"),
    ):
        assert cause in (await client.http.post("/oauth/token", **request)).json()["error_description"].lower()
    assert (await client.http.post("/oauth/token", data=form, auth=(client.id, secret))).status_code == 200


@pytest.mark.parametrize("session", [None, "undefined"])
async def test_a_client_that_forgets_its_session_is_served_without_one(user, notes, tools_user, session, short_hold):
    mcp = await Mcp(tools_user, OLDER, elicitation={"url": {}}).begin()
    mcp.session = session
    await mcp.notify("notifications/initialized")
    assert await mcp.tool_names() == TOOLS
    assert "waiting for approval" in first_text(await mcp.call("notes__write_note", WRITE))
    await user.approve((await pending_approval(user))["id"])
    assert first_text(await mcp.call("notes__write_note", WRITE)) == "Saved."
    assert len(notes.calls) == 1
    assert "Mcp-Session-Id" in (await mcp.error("resources/subscribe", uri="note://a"))["message"]
    batch = await tools_user.send("POST", "/mcp", json=[mcp.message("ping")])
    assert [reply["result"] for reply in batch.json()] == [{}]


async def test_sloppy_headers_are_read_as_meant(tools_user, key):
    mcp = await Mcp(tools_user, OLDER).begin()
    for headers in (
        {"accept": ""},
        {"content-type": "text/plain"},
        {"authorization": f"Bearer Bearer {key}"},
        {"mcp-session-id": f"{mcp.session}, {mcp.session}"},
        {"mcp-protocol-version": f"{OLDER}, {OLDER}"},
        {"mcp-protocol-version": "undefined"},
        {"mcp-protocol-version": MODERN},
    ):
        sent = {name.lower(): value for name, value in tools_user.headers.items()} | mcp.headers() | headers
        assert (await tools_user.http.post("/mcp", headers=sent, json=mcp.message("ping"))).json()["result"] == {}
    assert (await mcp.post(mcp.message("ping"), **{"mcp-protocol-version": "1900-01-01"})).status_code == 400


async def test_a_misconfigured_client_is_told_the_cause(user, tools_user):
    assert "variable" in (await Mcp(user.with_key("${DEPUTIZE_KEY}")).error("tools/list"))["message"]
    assert "not `sse`" in (await tools_user.send("GET", "/mcp")).text
    for hold in ("soon", "-1", "nan", "601"):
        assert "`hold`" in (await Mcp(tools_user, path=f"/mcp?hold={hold}").error("tools/list"))["message"]


async def test_a_client_that_can_be_told_nothing_is_not_held_for_long(deployment, vendor):
    """Either call would outlast the test's time limit if the setting applied."""
    user = (await deployment.start(worker=False, gateway_hold_seconds=3600)).admin.as_user()
    await user.connect(vendor.url)
    silent, hasty = await Mcp(user, OLDER).begin(), Mcp(user, path="/mcp?hold=0")
    assert "waiting for approval" in first_text(await silent.call("notes__write_note", WRITE))
    assert "waiting for approval" in first_text(
        await hasty.call("notes__write_note", WRITE, _meta={"progressToken": 1})
    )


async def test_long_names_leave_room_for_the_clients_prefix(user, vendor, tools_user):
    connection = "customer-support-desk"
    names = ["a" * 26, "a" * 27, *(f"list_pull_request_review_comments_{'x' * 40}_{end}" for end in "ab")]
    for name in names:
        vendor.add_tool(name, lambda arguments, ctx, name=name: name, annotations={"readOnlyHint": True})
    await user.connect(vendor.url, connection)
    mcp = Mcp(tools_user)
    listed = await mcp.tool_names()
    assert max(len(f"mcp__deputize__{name}") for name in listed) == 64
    assert {f"{connection}__read_note", f"{connection}__{names[0]}"} < set(listed)
    for name in names:
        assert short_alias(connection, name) in listed
        for called in (short_alias(connection, name), alias(connection, name)):
            assert first_text(await mcp.call(called)) == name
