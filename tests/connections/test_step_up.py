import pytest
from sqlmodel import select
from starlette.responses import Response

from app.work.models import Event
from tests.connections.helpers import call, outcome, path, sign_in, successful_text
from tests.support.client import http_client
from tests.vendor.oauth import connect_with_consent, query_of, reconnect, visit


@pytest.fixture
async def narrow(start_oauth_vendor):
    vendor = await start_oauth_vendor(challenge_scope="notes:read")
    vendor.auth.require_scope("write_note", "notes:write")
    return vendor


async def test_a_missing_scope_is_asked_for_beside_the_old_while_other_tools_work(service, user, narrow):
    made = await connect_with_consent(user, narrow)
    assert await outcome(service, made, "write_note") == "awaiting_authorization"
    waiting = await user.get(path(made))
    [event] = await service.services.db.all(
        select(Event).where(Event.user == user.name, Event.type.like("connection.%"))
    )
    assert "notes:write" in event.data["detail"]
    assert (waiting["status"], waiting["wanted_scopes"]) == ("connected", ["notes:write"])
    await successful_text(service, made)
    wider = await reconnect(user, narrow, made)
    assert (wider["scopes"], wider["wanted_scopes"]) == (["notes:read", "notes:write"], None)
    await successful_text(service, made, "write_note")
    assert narrow.auth.refreshes == []
    assert (await reconnect(user, narrow, made))["scopes"] == wider["scopes"]


async def test_a_scope_that_never_comes_is_asked_for_twice_and_then_only_on_request(service, user, narrow):
    narrow.auth.withheld = ["notes:write"]
    made = await connect_with_consent(user, narrow)
    for _ in range(2):
        assert await outcome(service, made, "write_note") == "awaiting_authorization"
        await reconnect(user, narrow, made)
    assert "answered 403" in (await call(service, made, "write_note"))["error"]["detail"]
    narrow.auth.withheld = []
    await reconnect(user, narrow, made)
    await successful_text(service, made, "write_note")


async def test_a_scope_that_the_provider_does_not_know_is_given_up_and_the_grant_kept(service, user, narrow):
    made = await connect_with_consent(user, narrow)
    await call(service, made, "write_note")
    refusal = await narrow.auth.consent((await user.post(path(made, "authorize")))["authorize_url"], allow=False)
    await visit(refusal.replace("access_denied", "invalid_scope"))
    assert "answered 403" in (await call(service, made, "write_note"))["error"]["detail"]
    await successful_text(service, made)


async def test_a_listing_that_lacks_a_scope_is_not_repeated_with_the_same_token(user, oauth_vendor):
    challenge = {"www-authenticate": 'Bearer error="insufficient_scope", scope="lists"'}
    oauth_vendor.fail_next(Response(status_code=403, headers=challenge), method="tools/list")
    made = await connect_with_consent(user, oauth_vendor)
    for _ in range(3):
        assert (await user.send("GET", path(made, "tools"), params={"refresh": True})).is_error
    assert len(oauth_vendor.received("tools/list")) == 1
    assert "lists" in (await reconnect(user, oauth_vendor, made))["scopes"]
    assert await user.list(path(made, "tools"))


async def test_the_connect_page_replaces_a_link_that_asks_for_too_little(service, user, narrow):
    made = await connect_with_consent(user, narrow)
    await user.post(path(made, "authorize"), {"scopes": ["extra"]})
    await call(service, made, "write_note")
    async with http_client() as browser:
        landing = (await sign_in(browser, user, connection_id=made["id"])).headers["location"]
        asked = query_of((await browser.get(landing)).headers["location"])
    assert set(asked["scope"].split()) == {"notes:read", "notes:write", "extra"}
