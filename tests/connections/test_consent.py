import asyncio
from urllib.parse import urlencode

import pytest

from app.connections import maintenance
from app.connections.models import Flow
from tests.connections.helpers import LONG_AGO, everything_stored, path, set_columns, sign_in, successful_text
from tests.support.client import http_client
from tests.vendor.oauth import RETURN_URL, connect_with_consent, finish, query_of, reconnect, visit


@pytest.fixture
async def pending(user, oauth_vendor):
    return await user.connect(oauth_vendor.url, return_url=f"{RETURN_URL}?tab=tools&ticket=planted")


async def returned(callback):
    return query_of((await visit(callback)).headers["location"])


async def ticket_for(vendor, connection):
    return {"ticket": (await returned(await vendor.auth.consent(connection["authorize_url"])))["ticket"]}


async def test_the_code_waits_for_the_owners_ticket_and_is_exchanged_once(service, user, oauth_vendor, pending):
    asked = query_of(pending["authorize_url"])
    assert pending["status"] == "pending"
    assert (asked["code_challenge_method"], asked["resource"]) == ("S256", oauth_vendor.url)
    back = await returned(await oauth_vendor.auth.consent(pending["authorize_url"]))
    assert back == {"tab": "tools", "connection_id": pending["id"], "ticket": back["ticket"]}
    stored = await everything_stored(service)
    assert oauth_vendor.auth.token_requests == []

    complete = path(pending, "complete")
    done = await asyncio.gather(*(user.post(complete, {"ticket": back["ticket"]}) for _ in range(4)))
    assert {(each["status"], each["authorize_url"]) for each in done} == {("connected", None)}
    assert await user.post(complete, {"ticket": back["ticket"]}) == done[0]
    assert len(oauth_vendor.auth.token_requests) == 1
    await successful_text(service, pending)
    seen = stored + await everything_stored(service) + repr(done)
    secrets = [*oauth_vendor.auth.secrets, back["ticket"], oauth_vendor.auth.token_requests[0]["code_verifier"]]
    assert [secret for secret in secrets if secret in seen] == []


async def test_a_link_forwarded_to_another_user_connects_nothing(user, stranger, oauth_vendor, pending):
    ticket = await ticket_for(oauth_vendor, pending)
    await stranger.post(path(pending, "complete"), ticket, expect=404)
    assert (await user.post(path(pending, "complete"), ticket, expect=422))["code"] == "wrong_user"
    assert ((await user.get(path(pending)))["status"], oauth_vendor.auth.token_requests) == ("pending", [])


async def test_a_ticket_needs_its_user_and_connection_and_expires(service, admin, user, oauth_vendor, pending):
    other, ticket = await user.connect(oauth_vendor.url, "other"), await ticket_for(oauth_vendor, pending)
    await admin.post(path(pending, "complete"), ticket, expect=400)
    await user.post(path(other, "complete"), ticket, expect=422)
    await set_columns(service, Flow, Flow.connection_id == pending["id"], ticket_expires_at=LONG_AGO)
    assert (await user.post(path(pending, "complete"), ticket, expect=422))["code"] == "invalid_ticket"
    assert oauth_vendor.auth.token_requests == []


async def test_only_the_owners_browser_completes_a_flow_with_no_return_url(user, stranger, oauth_vendor):
    made = await user.connect(oauth_vendor.url)
    callback = await oauth_vendor.auth.consent(made["authorize_url"])
    async with http_client() as browser:
        assert (await browser.get(f"{user.http.base_url}/connect/{made['id']}")).status_code == 401
        assert "Sign in to finish" in (await browser.get(callback)).text
        landing = (await sign_in(browser, stranger, connection_id=made["id"])).headers["location"]
        assert (await browser.get(landing)).status_code == 404
        assert (await browser.get(callback)).status_code == 401
        assert oauth_vendor.auth.token_requests == []

        browser.cookies.clear()
        await sign_in(browser, user)
        assert (await browser.get(landing)).headers["location"] == made["authorize_url"]
        assert "notes is connected" in (await browser.get(callback)).text
        assert "nothing more to do" in (await browser.get(landing)).text
        assert (await browser.get(callback)).status_code == 400
    assert (await user.get(path(made)))["status"] == "connected"


async def test_the_owners_browser_cannot_take_over_someone_elses_answer(user, oauth_vendor, pending):
    callback = await oauth_vendor.auth.consent(pending["authorize_url"], account="victim")
    await visit(callback)
    async with http_client() as browser:
        await sign_in(browser, user)
        assert (await browser.get(callback)).status_code == 400
    assert oauth_vendor.auth.token_requests == []


async def test_a_refusal_comes_back_as_an_error_and_the_user_may_try_again(user, oauth_vendor, pending):
    back = await returned(await oauth_vendor.auth.consent(pending["authorize_url"], allow=False))
    assert back == {"tab": "tools", "connection_id": pending["id"], "error": "access_denied"}
    refused = await user.get(path(pending))
    assert (refused["status"], refused["last_error"]["code"]) == ("pending", "access_denied")
    assert (await reconnect(user, oauth_vendor, pending))["last_error"] is None


async def test_a_providers_error_text_stays_text(user, oauth_vendor):
    made = await user.connect(oauth_vendor.url)
    callback = await oauth_vendor.auth.consent(made["authorize_url"], allow=False)
    page = await visit(f"{callback}&{urlencode({'error_description': '<b>no</b>'})}")
    assert (page.status_code, "&lt;b&gt;no" in page.text) == (400, True)


async def test_a_replaced_expired_or_made_up_callback_is_refused(service, user, oauth_vendor, pending):
    replaced = await oauth_vendor.auth.consent(pending["authorize_url"])
    again = await user.post(path(pending, "authorize"))
    expired = await oauth_vendor.auth.consent(again["authorize_url"])
    await set_columns(service, Flow, Flow.connection_id == pending["id"], expires_at=LONG_AGO)
    for callback in (replaced, expired, expired.partition("?")[0], f"{expired}x&state=another"):
        page = await visit(callback)
        assert (page.status_code, "Authorize again" in page.text) == (400, True)
    await maintenance.run(service.services)
    assert (await user.get(path(pending)))["last_error"]["code"] == "flow_expired"
    async with http_client() as browser:
        landing = (await sign_in(browser, user, connection_id=pending["id"])).headers["location"]
        fresh = (await browser.get(landing)).headers["location"]
        assert (await browser.get(await oauth_vendor.auth.consent(fresh))).status_code == 200


@pytest.mark.parametrize(
    "tamper",
    [
        lambda url: url.replace("iss=http", "iss=https"),
        lambda url: url.replace("iss=", "other="),
        lambda url: url.replace("&code=", "%2F&code="),
        lambda url: url.replace("/callback/", "/callback/0"),
    ],
    ids=["another issuer", "no issuer", "a trailing slash", "another issuer's path"],
)
async def test_an_answer_that_is_not_the_issuers_is_never_exchanged(user, oauth_vendor, pending, tamper):
    back = await returned(tamper(await oauth_vendor.auth.consent(pending["authorize_url"])))
    assert (back["error"], "ticket" in back, oauth_vendor.auth.token_requests) == ("issuer_mismatch", False, [])


async def test_a_ticket_outlasts_an_outage_at_the_token_endpoint(user, oauth_vendor, pending):
    ticket = await ticket_for(oauth_vendor, pending)
    oauth_vendor.auth.fail_next(503)
    assert (await user.post(path(pending, "complete"), ticket, expect=424))["code"] == "provider_unavailable"
    assert (await user.post(path(pending, "complete"), ticket))["status"] == "connected"


async def test_one_user_holds_two_accounts_and_a_new_consent_gets_a_new_session(service, user, start_oauth_vendor):
    vendor = await start_oauth_vendor({"generation": "legacy"})
    home = await connect_with_consent(user, vendor, "home")
    work = await finish(user, vendor, await user.connect(vendor.url, "work", return_url=RETURN_URL), account="boss")
    await successful_text(service, home)
    await successful_text(service, work)
    await reconnect(user, vendor, home, account="grace")
    await successful_text(service, home)
    assert len({call.headers["mcp-session-id"] for call in vendor.calls}) == 3
    assert [vendor.auth.account_of(call.headers) for call in vendor.calls] == ["ada", "boss", "grace"]


async def test_a_connections_changes_are_in_the_ledger_and_deleting_revokes_its_grant(user, oauth_vendor):
    made = await connect_with_consent(user, oauth_vendor)
    await reconnect(user, oauth_vendor, made)
    await user.delete(path(made))
    await user.get(path(made), expect=404)
    assert oauth_vendor.auth.revocations == [oauth_vendor.auth.grants[-1].refresh_token]
    kinds = [entry["kind"] for entry in reversed(await user.list("/v1/ledger"))]
    assert [kind.removeprefix("connection.") for kind in kinds if kind.startswith("connection.")] == [
        "created",
        "connected",
        "reauthorized",
        "ended",
    ]
