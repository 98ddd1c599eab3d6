"""Gateways and providers that bend OAuth, as public bug reports describe them."""

import pytest
from starlette.responses import JSONResponse, RedirectResponse, Response

from tests.connections.helpers import connect_and_list, outcome, path, successful_text
from tests.vendor.oauth import RETURN_URL, connect_with_consent, finish

pytestmark = pytest.mark.one_database

FORBIDDEN = JSONResponse({"message": "Forbidden"}, 403)
METADATA = "/.well-known/oauth-authorization-server"


@pytest.mark.parametrize(
    "refusal",
    [
        FORBIDDEN,
        Response("missing required Authorization header", 400),
        JSONResponse({"jsonrpc": "2.0", "id": None, "error": {"code": -32001, "message": "Unauthorized"}}),
    ],
    ids=["403", "400", "200"],
)
async def test_without_a_401_the_metadata_starts_consent(service, user, start_oauth_vendor, refusal):
    vendor = await start_oauth_vendor(refusal=refusal)
    report = await user.post("/v1/servers/inspect", {"url": vendor.url})
    assert (report["ok"], report["auth"]) == (True, "oauth")
    await successful_text(service, await connect_with_consent(user, vendor))


@pytest.mark.parametrize(
    ("auth", "code"), [(None, "access_refused"), ({"type": "bearer", "token": "wrong"}, "credentials_rejected")]
)
async def test_a_bare_403_with_no_metadata_is_named(user, start_oauth_vendor, auth, code):
    vendor = await start_oauth_vendor(refusal=FORBIDDEN, resource_metadata_at=None)
    problem = await user.post("/v1/connections", {"name": "notes", "url": vendor.url, "auth": auth}, expect=422)
    assert problem["code"] == code
    assert "Forbidden" in problem["detail"]


async def test_a_wrong_path_gets_no_consent_from_its_origins_metadata(user, start_oauth_vendor):
    vendor = await start_oauth_vendor(
        resource_metadata_at="/.well-known/oauth-protected-resource", resource_metadata={"resource": "{origin}"}
    )
    problem = await user.post("/v1/connections", {"name": "notes", "url": f"{vendor.origin}/typo"}, expect=422)
    assert problem["code"] == "not_an_mcp_server"


async def test_a_bare_403_refreshes_the_token_only_if_it_is_for_everything(service, user, start_oauth_vendor):
    vendor = await start_oauth_vendor(refusal=FORBIDDEN)
    made = await connect_and_list(user, vendor)
    vendor.fail_next(FORBIDDEN)
    assert await outcome(service, made, "write_note") == "server_error"
    assert (len(vendor.received("tools/call")), vendor.auth.refreshes) == (1, [])
    vendor.auth.expire_tokens()
    assert await outcome(service, made, "write_note") == "succeeded"
    vendor.auth.expire_tokens()
    assert await outcome(service, made, "write_note") == "server_error"
    assert (len(vendor.calls), len(vendor.auth.refreshes)) == (1, 1)


@pytest.mark.parametrize("quirks", [{}, {"resource_metadata_at": None}])
async def test_a_redirect_to_a_provider_counts_as_naming_it(user, start_oauth_vendor, quirks):
    provider = await start_oauth_vendor(issuer_path="/tenant")
    moved = RedirectResponse(f"{provider.origin}{METADATA}/tenant", 301)
    vendor = await start_oauth_vendor(metadata_at=None, pages={METADATA: moved}, **quirks)
    made = await finish(user, provider, await user.connect(vendor.url, return_url=RETURN_URL))
    assert made["status"] == "connected"
    assert [asked["resource"] for asked in provider.auth.authorizations] == [vendor.url]


async def test_a_redirect_cannot_replace_a_pinned_issuer_or_speak_for_a_third(user, start_oauth_vendor):
    provider, third = await start_oauth_vendor(), await start_oauth_vendor()
    vendor = await start_oauth_vendor(pages={METADATA: RedirectResponse(provider.origin + METADATA, 301)})
    pinned = {"type": "oauth", "client_id": "a", "client_secret": "b", "issuer": vendor.origin}
    for auth in (pinned, None):
        problem = await user.post("/v1/connections", {"name": "notes", "url": vendor.url, "auth": auth}, expect=422)
        assert problem["code"] == "issuer_mismatch"
        provider.auth.metadata = {"issuer": third.origin}
    assert third.requests == []


def refusing(is_wrong, description="", status=400):
    refusal = JSONResponse({"error": "invalid_client_metadata", "error_description": description}, status)
    return lambda asked: refusal if is_wrong(asked) else None


def asks_to_refresh(asked):
    return "refresh_token" in asked["grant_types"]


CODE_ONLY = {"metadata": {"grant_types_supported": ["authorization_code"]}}
READ_ONLY = {"metadata": {"scopes_supported": ["notes:read"]}}
BOTH = "notes:read notes:write"
REGISTRATIONS = {
    "fewer grants": (CODE_ONLY, refusing(asks_to_refresh), 1, BOTH),
    "fewer grants than it says": ({}, refusing(asks_to_refresh, "Unsupported grant type"), 2, BOTH),
    "more grants than it lists": (
        CODE_ONLY,
        refusing(lambda asked: not asks_to_refresh(asked), "grant_types"),
        2,
        BOTH,
    ),
    "fewer scopes": (READ_ONLY, refusing(lambda asked: "write" in asked["scope"]), 2, "notes:read"),
    "a policy on scopes": ({}, refusing(lambda asked: "scope" in asked, "Allowed Client Scopes", 403), 2, BOTH),
    "an unknown field": ({}, refusing(lambda asked: "application_type" in asked, "application_type"), 2, BOTH),
    "a method that it does not list": (
        {"auth_methods": ()},
        refusing(lambda asked: asked.get("token_endpoint_auth_method") != "client_secret_post", "auth_method"),
        3,
        BOTH,
    ),
}


@pytest.mark.parametrize(("quirks", "check", "tries", "scope"), REGISTRATIONS.values(), ids=REGISTRATIONS)
async def test_a_registration_asks_for_what_the_provider_takes(
    service, admin, start_oauth_vendor, quirks, check, tries, scope
):
    vendor = await start_oauth_vendor(check_registration=check, **quirks)
    for _ in range(2):
        await successful_text(service, await connect_with_consent(admin.as_user(), vendor))
    assert len(vendor.auth.registrations) == tries
    assert [asked["scope"] for asked in vendor.auth.authorizations] == [scope] * 2


async def test_a_refused_redirect_uri_is_reported_at_once(user, start_oauth_vendor):
    refusal = JSONResponse({"error": "Bad Request", "message": "This redirect URI is not approved"}, 400)
    vendor = await start_oauth_vendor(check_registration=lambda asked: refusal)
    problem = await user.post("/v1/connections", {"name": "notes", "url": vendor.url}, expect=422)
    assert "redirect URI is not approved" in problem["detail"]
    assert len(vendor.auth.registrations) == 1


async def test_a_client_that_must_authenticate_otherwise_than_it_registered(service, user, start_oauth_vendor):
    vendor = await start_oauth_vendor(auth_methods=("client_secret_basic",))
    made = await user.connect(vendor.url, return_url=RETURN_URL)
    next(iter(vendor.auth.clients.values()))["method"] = "client_secret_post"
    await finish(user, vendor, made)
    vendor.auth.expire_tokens()
    await successful_text(service, made)
    assert len(vendor.auth.refreshes) == 1


async def test_a_refresh_that_may_not_name_the_resource_keeps_the_grant(user, oauth_vendor):
    made = await connect_with_consent(user, oauth_vendor)
    refusal = JSONResponse({"error": "invalid_target"}, 400)
    oauth_vendor.auth.before_token = lambda form: refusal if "resource" in form else None
    assert (await user.post(path(made, "refresh")))["status"] == "connected"


async def test_a_token_reply_in_camel_case_is_read(service, user, start_oauth_vendor):
    def reply(fields, status):
        tokens = {"accessToken": f"Bearer {fields['access_token']}", "refreshToken": fields["refresh_token"]}
        return JSONResponse({"result": tokens | {"expires_at": 4_000_000_000}}, status)

    vendor = await start_oauth_vendor(reply=reply)
    made = await connect_with_consent(user, vendor)
    assert made["expires_at"] is not None
    vendor.auth.expire_tokens()
    await successful_text(service, made)
