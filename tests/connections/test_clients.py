"""The ways to be a provider's client."""

import asyncio

import pytest
from joserfc.jwk import ECKey, RSAKey

from tests.connections.helpers import call, connect_and_list, everything_stored, outcome, path, successful_text
from tests.vendor.oauth import RETURN_URL, connect_with_consent, finish, query_of, reconnect

MINE = {"type": "oauth", "client_id": "mine", "client_secret": "hunter2:${HOME}+/"}


def client_id(connection):
    return query_of(connection["authorize_url"])["client_id"]


async def test_the_users_of_one_issuer_share_a_registration(admin, oauth_vendor):
    made = await asyncio.gather(*(admin.as_user().connect(oauth_vendor.url) for _ in range(5)))
    assert len({client_id(each) for each in made}) == 1
    assert [each["client_name"] for each in oauth_vendor.auth.registrations] == ["Deputize"]


async def test_a_registration_is_not_asked_for_scopes_that_it_was_not_made_with(user, oauth_vendor):
    first = await user.connect(oauth_vendor.url, "first", auth={"type": "oauth", "scopes": ["notes:read"]})
    second = await user.connect(oauth_vendor.url, "second")
    third = await user.connect(oauth_vendor.url, "third", auth={"type": "oauth", "scopes": ["admin"]})
    assert client_id(first) == client_id(second) != client_id(third)


@pytest.mark.parametrize("method", ["none", "client_secret_basic", "client_secret_post"])
async def test_a_dynamic_client_authenticates_in_the_one_way_that_is_offered(service, user, start_oauth_vendor, method):
    vendor = await start_oauth_vendor(auth_methods=[method])
    await user.post(path(await connect_with_consent(user, vendor), "refresh"))
    assert vendor.auth.registrations[0]["token_endpoint_auth_method"] == method
    assert len(vendor.auth.token_requests) == 2
    stored = await everything_stored(service)
    assert [secret for secret in vendor.auth.secrets if secret in stored] == []


async def test_an_expired_registration_is_made_again_at_the_next_authorization(service, user, oauth_vendor):
    made = await connect_and_list(user, oauth_vendor)
    oauth_vendor.auth.clients.clear()
    oauth_vendor.auth.expire_tokens()
    assert await outcome(service, made) == "awaiting_authorization"
    await reconnect(user, oauth_vendor, made)
    await successful_text(service, made)
    assert len(oauth_vendor.auth.registrations) == 2


async def test_a_registration_that_only_the_consent_page_rejects_is_made_again(user, oauth_vendor):
    made = await user.connect(oauth_vendor.url)
    assert client_id(await user.post(path(made, "authorize"))) == client_id(made)
    oauth_vendor.auth.clients.clear()
    assert (await reconnect(user, oauth_vendor, made))["status"] == "connected"


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
async def test_a_user_brings_a_client_to_a_provider_with_no_registration(service, user, start_oauth_vendor, method):
    vendor = await start_oauth_vendor(registers=False)
    problem = await user.post("/v1/connections", {"name": "notes", "url": vendor.url}, expect=422)
    assert problem["redirect_uri"] in problem["detail"]
    client = {"secret": MINE["client_secret"], "method": method, "redirect_uris": [problem["redirect_uri"]]}
    vendor.auth.clients["mine"] = client
    made = await connect_with_consent(user, vendor, auth=MINE)
    assert (await user.post(path(made, "refresh")))["status"] == "connected"
    assert len(vendor.auth.refreshes) == 1
    assert "hunter2" not in await everything_stored(service)


async def test_a_clients_secret_is_rotated_without_losing_the_grant(user, start_oauth_vendor):
    vendor = await start_oauth_vendor(clients={"mine": {"secret": MINE["client_secret"]}})
    made = await connect_with_consent(user, vendor, auth=MINE)
    vendor.auth.clients["mine"]["secret"] = "rotated"
    assert (await user.post(path(made, "refresh")))["status"] == "needs_authorization"
    await user.patch(path(made), {"auth": MINE | {"client_secret": "rotated"}})
    assert (await user.post(path(made, "refresh")))["status"] == "connected"


async def test_changing_to_another_client_revokes_the_old_grant(user, start_oauth_vendor):
    vendor = await start_oauth_vendor(clients={"mine": {"secret": MINE["client_secret"]}})
    made = await connect_with_consent(user, vendor)
    changed = await user.patch(path(made), {"auth": MINE, "return_url": RETURN_URL})
    assert (changed["status"], vendor.auth.grants[0].revoked) == ("needs_authorization", True)
    assert (await finish(user, vendor, changed))["status"] == "connected"


async def test_a_users_client_is_not_shown_to_a_new_issuer(user, start_oauth_vendor):
    vendor, newcomer = (
        await start_oauth_vendor(clients={"mine": {"secret": MINE["client_secret"]}}),
        await start_oauth_vendor(),
    )
    made = await connect_with_consent(user, vendor, auth=MINE)
    vendor.auth.resource_metadata = {"authorization_servers": [newcomer.origin]}
    assert (await user.post(path(made, "authorize"), expect=422))["code"] == "issuer_changed"
    assert {seen.method for seen in newcomer.requests} == {"GET"}


async def test_our_metadata_document_comes_after_a_users_client_and_before_registration(deployment, start_oauth_vendor):
    url = "https://deputize.example/client.json"
    running = await deployment.start(worker=False, client_metadata_url=url, app_name="Acme")
    user, reads = running.admin.as_user(), {"client_id_metadata_document_supported": True}
    document = await user.get("/oauth/client-metadata.json")
    assert (document["client_id"], document["client_name"]) == (url, "Acme")
    vendor = await start_oauth_vendor(metadata=reads, clients={url: {"redirect_uris": document["redirect_uris"]}})
    await successful_text(running, await connect_with_consent(user, vendor))
    assert client_id(await user.connect(vendor.url, "own", auth=MINE)) == "mine"
    assert vendor.auth.registrations == []

    # With one redirect URI for every issuer and no `iss`, one issuer could pass as another.
    silent = await start_oauth_vendor(metadata=reads, sends_iss=False)
    await user.connect(silent.url, "silent")
    assert [each["client_name"] for each in silent.auth.registrations] == ["Acme"]


@pytest.mark.parametrize("kind", ["secret", "ec", "rsa"])
async def test_client_credentials_need_no_user_and_renew_themselves(service, user, start_oauth_vendor, kind):
    if kind == "secret":
        client, given = {"secret": "hunter2"}, {"client_secret": "hunter2"}
    else:
        key = ECKey.generate_key("P-256") if kind == "ec" else RSAKey.generate_key(2048)
        client, given = {"key": key}, {"private_key": key.as_pem(private=True).decode()}
    vendor = await start_oauth_vendor(clients={"robot": client})
    auth = {"type": "client_credentials", "client_id": "robot", "scopes": ["notes:read"]} | given
    made = await user.connect(vendor.url, auth=auth)
    assert (made["status"], made["scopes"], made["warnings"]) == ("connected", ["notes:read"], [])
    vendor.auth.expire_tokens()
    await successful_text(service, made)
    vendor.auth.require_scope("write_note", "notes:write")
    assert "answered 403" in (await call(service, made, "write_note"))["error"]["detail"]


@pytest.mark.parametrize(
    ("given", "code"),
    [({"client_secret": "wrong"}, "credentials_rejected"), ({"private_key": "not a key"}, "invalid_private_key")],
)
async def test_bad_client_credentials_store_nothing(user, start_oauth_vendor, given, code):
    vendor = await start_oauth_vendor(clients={"robot": {"secret": "right"}})
    body = {"name": "notes", "url": vendor.url, "auth": {"type": "client_credentials", "client_id": "robot"} | given}
    assert (await user.post("/v1/connections", body, expect=422))["code"] == code
    assert await user.list("/v1/connections") == []
