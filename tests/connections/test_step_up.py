import pytest
from starlette.responses import Response

from app.connections.line import NeedsAuthorization
from app.upstream.exchange import Refused
from tests.connections.aids import path, send, sign_in, works
from tests.support.client import http_client
from tests.vendor.oauth import connect_with_consent, query_of, reconnect, visit


@pytest.fixture
async def narrow(protected):
    vendor = await protected(challenge_scope="notes:read")
    vendor.auth.require_scope("write_note", "notes:write")
    return vendor


async def test_a_missing_scope_is_asked_for_beside_the_old_while_other_tools_work(service, user, narrow):
    made = await connect_with_consent(user, narrow)
    assert "notes:write" in (await send(service, made, "write_note")).reason
    waiting = await user.get(path(made))
    assert (waiting["status"], waiting["wanted_scopes"]) == ("connected", ["notes:write"])
    await works(service, made)
    wider = await reconnect(user, narrow, made)
    assert (wider["scopes"], wider["wanted_scopes"]) == (["notes:read", "notes:write"], None)
    await works(service, made, "write_note")
    assert narrow.auth.refreshes == []
    assert (await reconnect(user, narrow, made))["scopes"] == wider["scopes"]


async def test_a_scope_that_never_comes_is_asked_for_twice_and_then_only_on_request(service, user, narrow):
    narrow.auth.withheld = ["notes:write"]
    made = await connect_with_consent(user, narrow)
    for _ in range(2):
        assert isinstance(await send(service, made, "write_note"), NeedsAuthorization)
        await reconnect(user, narrow, made)
    assert isinstance(await send(service, made, "write_note"), Refused)
    narrow.auth.withheld = []
    await reconnect(user, narrow, made)
    await works(service, made, "write_note")


async def test_a_scope_that_the_provider_does_not_know_is_given_up_and_the_grant_kept(service, user, narrow):
    made = await connect_with_consent(user, narrow)
    await send(service, made, "write_note")
    refusal = await narrow.auth.consent((await user.post(path(made, "authorize")))["authorize_url"], allow=False)
    await visit(refusal.replace("access_denied", "invalid_scope"))
    assert isinstance(await send(service, made, "write_note"), Refused)
    await works(service, made)


async def test_a_listing_that_lacks_a_scope_is_not_repeated_with_the_same_token(user, guarded):
    challenge = {"www-authenticate": 'Bearer error="insufficient_scope", scope="lists"'}
    guarded.fail_next(Response(status_code=403, headers=challenge), method="tools/list")
    made = await connect_with_consent(user, guarded)
    for _ in range(3):
        assert (await user.send("GET", path(made, "tools"), params={"refresh": True})).is_error
    assert len(guarded.received("tools/list")) == 1
    assert "lists" in (await reconnect(user, guarded, made))["scopes"]
    assert await user.list(path(made, "tools"))


async def test_the_connect_page_replaces_a_link_that_asks_for_too_little(service, user, narrow):
    made = await connect_with_consent(user, narrow)
    await user.post(path(made, "authorize"), {"scopes": ["extra"]})
    await send(service, made, "write_note")
    async with http_client() as browser:
        landing = (await sign_in(browser, user, connection_id=made["id"])).headers["location"]
        asked = query_of((await browser.get(landing)).headers["location"])
    assert set(asked["scope"].split()) == {"notes:read", "notes:write", "extra"}
