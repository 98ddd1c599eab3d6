import asyncio
from datetime import datetime, timedelta

import pytest
from sqlalchemy import update
from sqlmodel import select
from starlette.responses import JSONResponse

from app.auth.principal import invalidate_principals
from app.core.db.database import Database
from app.core.ids import now
from app.gateway.models import GatewayToken
from app.gateway.oauth import clients
from tests.connections.helpers import everything_stored
from tests.gateway.helpers import REDIRECT_URI, WRITE, Mcp, OAuthClient, browser_of, decide
from tests.support.client import http_client
from tests.support.http import bind_loopback, serving, url_of
from tests.vendor.oauth_flow import query_of


@pytest.fixture
async def client(service):
    client = OAuthClient(service)
    await client.register()
    return client


def mcp_with(user, tokens, path="/mcp"):
    return Mcp(user.with_key(tokens["access_token"]), path=path)


async def status_of(user, tokens, path="/mcp"):
    mcp = mcp_with(user, tokens, path)
    return (await mcp.post(mcp.message("tools/list"))).status_code


async def test_a_token_calls_tools_and_can_do_nothing_else(service, user, notes, client, short_hold):
    tokens = await client.sign_in(user)
    assert tokens["scope"] == "tools"
    waiting = (await mcp_with(user, tokens).call("notes__write_note", WRITE))["_meta"]["deputize/call"]
    tools_user = user.with_key(tokens["access_token"])
    await tools_user.post(f"/v1/approvals/{waiting['approval_id']}/approve", {}, expect=401)
    await tools_user.get("/v1/calls", expect=401)
    assert notes.calls == []
    assert await status_of(user, {"access_token": tokens["refresh_token"]}) == 401
    stored = str(await everything_stored(service))
    assert tokens["access_token"] not in stored
    assert tokens["refresh_token"] not in stored


@pytest.mark.parametrize("later", [False, True])
async def test_a_client_reaches_only_the_chosen_connections(user, notes, client, later):
    private = await user.connect(notes.url, "private")
    tokens = await client.sign_in(user, leave_out=[private["id"]], later=later)
    await user.connect(notes.url, "later")
    mcp = mcp_with(user, tokens)
    assert {name.partition("__")[0] for name in await mcp.tool_names()} == ({"notes", "later"} if later else {"notes"})
    await mcp.error("tools/call", name="private__read_note", arguments={"key": "a"})
    await mcp.error("resources/read", uri="deputize://private/note://a")
    await mcp_with(user, tokens, "/mcp/private").error("tools/call", name="read_note", arguments={"key": "a"})
    assert await user.list("/v1/calls") == []


async def test_a_token_is_bound_to_its_endpoint(service, user, notes, client):
    tokens = await client.sign_in(user, "/mcp/notes")
    assert [await status_of(user, tokens, path) for path in ("/mcp/notes", "/mcp", "/mcp/other")] == [200, 401, 401]
    wider = await client.token("refresh_token", refresh_token=tokens["refresh_token"], resource=f"{service.url}/mcp")
    assert wider["error"] == "invalid_target"


async def refresh(client, tokens):
    return await client.token("refresh_token", refresh_token=tokens["refresh_token"])


async def age_tokens(service, user, **how_long):
    """Moves the times on the user's tokens into the past."""
    [grant] = await user.list("/v1/gateway/clients")

    def age(tx):
        for token in tx.exec(select(GatewayToken).filter_by(grant_id=grant["id"])).all():
            for name, value in token.model_dump(exclude={"expires_at"}).items():
                if isinstance(value, datetime):
                    setattr(token, name, value - timedelta(**how_long))

    await service.services.db.write(age, lock="test")


@pytest.mark.parametrize("apart", ["at once", "eight minutes", "eight minutes after a second refresh", "a day"])
async def test_two_processes_share_a_refresh_token_and_both_go_on(service, user, client, apart):
    shared = await client.sign_in(user)
    if apart == "at once":
        held = await asyncio.gather(refresh(client, shared), refresh(client, shared))
    else:
        first = await refresh(client, shared)
        if "second" in apart:
            first = await refresh(client, first)
        await age_tokens(service, user, minutes=24 * 60 if apart == "a day" else 8)
        held = [first, await refresh(client, shared)]

    for _ in range(3):
        assert [await status_of(user, each) for each in held] == [200, 200]
        await age_tokens(service, user, hours=2)
        held = [await refresh(client, each) for each in held]
    assert len({each["refresh_token"] for each in held}) == 2


async def test_reuse_long_after_the_successor_was_used_ends_the_grant(service, user, notes, client, short_hold):
    first = await client.sign_in(user)
    second = await refresh(client, first)
    third = await refresh(client, second)
    await mcp_with(user, third).call("notes__write_note", WRITE)
    await age_tokens(service, user, minutes=40)
    await refresh(client, second)  # Using the successor again must not restart the clock.
    await age_tokens(service, user, minutes=40)

    assert (await refresh(client, first))["error"] == "invalid_grant"
    assert await status_of(user, third) == 401
    assert (await refresh(client, third))["error"] == "invalid_grant"
    assert [each["status"] for each in await user.list("/v1/approvals")] == ["cancelled"]


async def test_a_refresh_that_names_other_scopes_gets_tools_alone(user, client):
    first = await client.sign_in(user)
    second = await client.token("refresh_token", refresh_token=first["refresh_token"], scope="tools offline_access")
    assert (second["scope"], await status_of(user, second)) == ("tools", 200)


async def test_a_code_needs_its_client_and_verifier_and_works_once(service, user, client):
    code, other = (await decide(user, client.authorize_url()))["code"], OAuthClient(service)
    await other.register()
    for wrong in ({"code_verifier": "x" * 50}, {"client_id": other.id}, {"redirect_uri": f"{REDIRECT_URI}/b"}):
        assert (await client.exchange(code, **wrong))["error"] == "invalid_grant"
    [tokens] = [
        each for each in await asyncio.gather(*(client.exchange(code) for _ in range(3))) if "error" not in each
    ]
    assert await status_of(user, tokens) == 401


async def test_an_unknown_token_is_answered_without_a_write(service, client, monkeypatch):
    locks, write = [], Database.write

    async def recording(db, apply, **options):
        locks.append(options.get("lock"))
        return await write(db, apply, **options)

    monkeypatch.setattr(Database, "write", recording)
    refusals = [
        await client.token("refresh_token", refresh_token="x"),
        await client.token("authorization_code", code="x"),
    ]
    assert [each["error"] for each in refusals] == ["invalid_grant"] * 2
    for path in ("/oauth/token", "/oauth/revoke"):
        assert (await service.admin.http.post(path, data={"token": "x"})).status_code in (400, 401)
    assert clients.CLIENTS_LOCK not in str(locks)


async def test_the_user_lists_and_revokes_clients_and_a_client_revokes_itself(user, stranger, client):
    first, second = await client.sign_in(user), await client.sign_in(user)
    _, listed = await user.list("/v1/gateway/clients")
    assert (listed["client_name"], listed["client_id"]) == ("Editor", client.id)
    assert await stranger.list("/v1/gateway/clients") == []
    await stranger.delete(f"/v1/gateway/clients/{listed['id']}", expect=404)
    assert await status_of(user, first) == 200
    await user.delete(f"/v1/gateway/clients/{listed['id']}")
    assert (await status_of(user, first), await status_of(user, second)) == (401, 200)
    await client.http.post("/oauth/revoke", data={"client_id": client.id, "token": second["refresh_token"]})
    assert await status_of(user, second) == 401
    kinds = [entry["kind"] for entry in await user.list("/v1/ledger")]
    assert (kinds.count("client.authorized"), kinds.count("client.revoked")) == (2, 2)


async def test_tokens_stop_working_when_their_user_is_disabled_or_they_expire(service, admin, user, client):
    tokens = await client.sign_in(user)
    [row] = await admin.list("/v1/users", user=user.name)
    await admin.patch(f"/v1/users/{row['id']}", {"disabled": True})
    assert await status_of(user, tokens) == 403
    assert (await client.token("refresh_token", refresh_token=tokens["refresh_token"]))["error"] == "invalid_grant"
    await admin.patch(f"/v1/users/{row['id']}", {"disabled": False})
    await clients.delete_expired(service.services.db)
    assert await status_of(user, tokens) == 200

    def age(tx):
        [grant] = listed
        tx.exec(
            update(GatewayToken)
            .where(GatewayToken.grant_id == grant["id"])
            .values(expires_at=now() - timedelta(seconds=1))
        )
        invalidate_principals(tx)

    listed = await user.list("/v1/gateway/clients")
    await service.services.db.write(age, lock="test")
    assert await status_of(user, tokens) == 401


async def test_consent_needs_a_console_session_and_refuses_a_key_in_the_cookie(service, client, key):
    for cookies in ({}, {"deputize_session": key}):
        async with http_client(cookies=cookies) as browser:
            location = (await browser.get(client.authorize_url())).headers["location"]
        assert location.startswith(f"{service.url}/sign-in?")
        assert service.url + query_of(location)["next"] == client.authorize_url()


async def test_consent_comes_only_from_the_page_and_can_be_denied(service, user, client):
    async with browser_of(user) as browser:
        assert (await browser.post(client.authorize_url(), data={"decision": "allow"})).status_code == 403
    denied = await decide(user, client.authorize_url(), decision="deny")
    assert (denied["error"], denied["state"], denied["iss"]) == ("access_denied", "kept", service.url)


async def test_a_faulty_request_redirects_nowhere(user, client):
    faults = [
        {"code_challenge": None, "code_challenge_method": None},
        {"code_challenge_method": "plain"},
        {"redirect_uri": "https://example.com/elsewhere"},
        {"resource": "https://example.com/mcp"},
        {"response_type": "token"},
        {"client_id": "unknown\0"},
    ]
    async with browser_of(user) as browser:
        for fault in faults:
            assert (await browser.get(client.authorize_url(**fault))).status_code == 400, fault
        assert (await browser.get(client.authorize_url(redirect_uri="http://127.0.0.1:4711/signed-in"))).is_success


async def test_registration_takes_what_editors_send_and_a_name_stays_text(user, client):
    for uri in ("javascript://a/%0Aalert(1)", "http://example.com/back", "https://example.com/#a", "file://a/b", 7):
        assert (await client.register(redirect_uris=[uri])).status_code == 400, uri
    assert (await client.http.post("/oauth/register", content=b"{")).status_code == 400
    made = await client.register(
        client_name="<b>Editor</b>",
        redirect_uris=["cursor://anysphere.cursor-mcp/oauth/callback", REDIRECT_URI],
        grant_types=["authorization_code", "urn:ietf:params:oauth:grant-type:device_code"],
        token_endpoint_auth_method="client_secret_post",
        scope="openid tools",
    )
    async with browser_of(user) as browser:
        assert "Let &lt;b&gt;Editor&lt;/b&gt; use" in (await browser.get(client.authorize_url())).text
    code = (await decide(user, client.authorize_url(scope="approvals")))["code"]
    assert (await client.exchange(code))["error"] == "invalid_client"
    assert (await client.exchange(code, client_secret=made.json()["client_secret"]))["scope"] == "tools"


async def test_a_client_may_be_known_by_its_metadata_document(service, user):
    listener = bind_loopback()
    url = f"{url_of(listener)}/client.json"
    async with serving(
        JSONResponse({"client_id": url, "client_name": "Published", "redirect_uris": [REDIRECT_URI]}), listener
    ):
        assert await status_of(user, await OAuthClient(service, url).sign_in(user)) == 200
        async with browser_of(user) as browser:
            copied = await browser.get(OAuthClient(service, f"{url}.copy").authorize_url())
    assert "its own URL" in copied.text
    assert [each["client_name"] for each in await user.list("/v1/gateway/clients")] == ["Published"]


async def test_consent_works_behind_https(deployment):
    """The session's cookie has another name there."""
    service = await deployment.start(worker=False, public_url="https://deputize.example.com")
    client, user = OAuthClient(service), service.admin.as_user()
    await client.register()
    link = (await user.post("/v1/login-links", {}))["url"]
    signed_in = await client.http.get("/login", params=query_of(link))
    cookie = {"cookie": signed_in.headers["set-cookie"].partition(";")[0]}
    page = await client.http.get(client.authorize_url(resource="https://deputize.example.com/mcp"), headers=cookie)
    assert "Let Editor use your tools?" in page.text


async def test_oauth_on_plain_http_names_the_setting(deployment):
    http = (await deployment.start(public_url="http://deputize.internal")).admin.http
    response = await http.post("/oauth/token", data={"grant_type": "refresh_token", "refresh_token": "a"})
    assert response.status_code == 400
    assert "DEPUTIZE_PUBLIC_URL" in response.json()["error_description"]


async def test_signing_in_again_ends_only_that_clients_grants_for_that_endpoint(service, user, stranger, notes):
    editor, other = OAuthClient(service), OAuthClient(service)
    await other.register(client_name="Another")
    old, narrow = await editor.sign_in(user), await editor.sign_in(user, "/mcp/notes")
    kept = [await other.sign_in(user), await editor.sign_in(stranger)]
    await decide(user, editor.authorize_url(), replace=True, decision="deny")
    assert await status_of(user, old) == 200

    new = await OAuthClient(service).sign_in(user, replace=True)

    assert [await status_of(user, tokens) for tokens in (old, new, *kept)] == [401, 200, 200, 200]
    assert "access_token" in await editor.token("refresh_token", refresh_token=narrow["refresh_token"])
