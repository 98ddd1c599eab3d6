"""Vendors' ways with discovery, each played by the local vendor."""

import pytest
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response

from tests.connections.helpers import connect_and_list, outcome, path, successful_text
from tests.vendor.oauth import connect_with_consent, query_of, reconnect

pytestmark = pytest.mark.one_database

HANDSHAKE = ("server/discover", "initialize", "notifications/initialized")
KEYCLOAK = {"issuer_path": "/realms/a", "metadata_at": "{path}/.well-known/openid-configuration"}
ATLASSIAN = {"resource_metadata_at": None}

TOLERATED = {
    "metadata after the issuer's path": KEYCLOAK,
    "OpenID metadata before the path": {"issuer_path": "/a", "metadata_at": "/.well-known/openid-configuration{path}"},
    "no resource metadata": ATLASSIAN,
    "only OpenID metadata": ATLASSIAN | {"metadata_at": "/.well-known/openid-configuration"},
    "no metadata at all": ATLASSIAN | {"metadata_at": None, "sends_iss": False},
    "resource metadata at the root": {
        "resource_metadata_at": "/.well-known/oauth-protected-resource",
        "names_metadata": False,
    },
    "resource metadata that only the challenge names": {"resource_metadata_at": "/.well-known/somewhere"},
    "401 for a missing path": KEYCLOAK | {"missing": Response(status_code=401)},
    "403 for a missing path": ATLASSIAN | {"missing": Response(status_code=403)},
    "500 for a missing path": ATLASSIAN | {"missing": Response(status_code=500)},
    "a page for a missing path": KEYCLOAK | {"missing": HTMLResponse("<p>Hello")},
    "other JSON for a missing path": ATLASSIAN | {"missing": JSONResponse({"message": "Not found"})},
    "a redirect loop for a missing path": KEYCLOAK | {"missing": RedirectResponse("/.well-known/again")},
    "an issuer named with a slash": {"resource_metadata": {"authorization_servers": ["{origin}/"]}},
    "an issuer declared with a slash": {"metadata": {"issuer": "{origin}/"}},
    "a first issuer with no metadata": {"resource_metadata": {"authorization_servers": ["{origin}/gone", "{origin}"]}},
    "text for lists, and a list for text": {
        "resource_metadata": {"authorization_servers": "{origin}", "scopes_supported": "a b", "resource": ["{origin}"]},
        "metadata": {"code_challenge_methods_supported": "S256", "revocation_endpoint": ""},
    },
    "an issuer named by its metadata's URL": {
        "resource_metadata": {"authorization_servers": ["{origin}/.well-known/openid-configuration"]}
    },
    "a path's metadata at the root": {"issuer_path": "/a", "metadata_at": "/.well-known/oauth-authorization-server"},
    "metadata only under the server's path": ATLASSIAN | {"metadata_at": "/.well-known/oauth-authorization-server/mcp"},
    "another issuer's metadata at an earlier address": KEYCLOAK
    | {"missing": JSONResponse({"issuer": "https://a.example", "token_endpoint": "https://a.example/token"})},
    "no issuer or resource, and relative endpoints": {
        "sends_iss": False,
        "metadata": {"issuer": None, "token_endpoint": "/token", "code_challenge_methods_supported": ["s256"]},
        "resource_metadata": {"resource": None},
    },
    "an anonymous handshake": {"anonymous": HANDSHAKE},
    "anonymous everything but calls": {"anonymous": (*HANDSHAKE, "tools/list")},
}

REFUSED = {
    "another issuer": ({"metadata": {"issuer": "{origin}/other"}}, "issuer_mismatch", "accept_issuer"),
    "a slash after a path": (
        {"issuer_path": "/a", "metadata": {"issuer": "{origin}/a/"}},
        "issuer_mismatch",
        "accept_issuer",
    ),
    "no PKCE": ({"metadata": {"code_challenge_methods_supported": None}}, "pkce_not_advertised", "assume_pkce"),
    "another origin's resource": (
        {"resource_metadata": {"resource": "https://a.example/mcp"}},
        "resource_mismatch",
        "resource",
    ),
    "a sibling's resource": ({"resource_metadata": {"resource": "{origin}/mc"}}, "resource_mismatch", "resource"),
    "no registration": ({"registers": False}, "client_required", "client_id"),
    "a 403 for registration": ({"registers": PlainTextResponse("Forbidden", 403)}, "client_required", "client_id"),
    "no provider metadata": ({"metadata_at": None}, "oauth_metadata_not_found", "issuer"),
    **{
        url: ({"metadata": {"authorization_endpoint": url}}, "unsafe_endpoint", None)
        for url in (
            "javascript:alert(1)",
            "file:///x",
            "data:text/html,x",
            "http://a.example/",
            "https://a\\@b.example/",
        )
    },
}


@pytest.mark.parametrize("quirks", TOLERATED.values(), ids=TOLERATED)
async def test_nonstandard_metadata_is_tolerated(service, user, start_oauth_vendor, quirks):
    vendor = await start_oauth_vendor(**quirks)
    await successful_text(service, await connect_with_consent(user, vendor))
    ours = [seen for seen in vendor.requests if seen.path != vendor.auth.issuer_path + "/authorize"]
    assert {seen.headers["user-agent"] for seen in ours} == {"Deputize"}


@pytest.mark.parametrize(("quirks", "code", "setting"), REFUSED.values(), ids=REFUSED)
async def test_unsafe_metadata_is_refused_and_the_error_names_the_setting(
    user, start_oauth_vendor, quirks, code, setting
):
    vendor = await start_oauth_vendor(**quirks)
    problem = await user.post("/v1/connections", {"name": "notes", "url": vendor.url}, expect=422)
    assert (problem["code"], problem.get("setting")) == (code, setting)
    assert (setting or "") in problem["detail"]
    assert (await user.list("/v1/connections"), vendor.auth.registrations) == ([], [])


async def test_the_final_error_lists_every_attempt(user, start_oauth_vendor):
    vendor = await start_oauth_vendor(issuer_path="/a", metadata_at=None, missing=Response(status_code=403))
    problem = await user.post("/v1/connections", {"name": "notes", "url": f"{vendor.url}?key=hunter2"}, expect=422)
    for tried in ("oauth-authorization-server/a", "openid-configuration/a", "/a/.well-known/openid-configuration"):
        assert f"{tried} (HTTP 403)" in problem["detail"]
    assert "hunter2" not in repr(problem)


async def test_an_outage_in_discovery_is_not_taken_for_missing_metadata(user, start_oauth_vendor):
    vendor = await start_oauth_vendor(**ATLASSIAN, metadata_at=None, missing=Response(status_code=503))
    await user.post("/v1/connections", {"name": "notes", "url": vendor.url}, expect=424)
    assert vendor.auth.registrations == []


@pytest.mark.parametrize("published", ["{origin}", "{origin}/", "{origin}/v1", "{origin}/v1/mcp/"])
async def test_the_published_resource_is_sent_to_the_last_slash(user, start_oauth_vendor, published):
    vendor = await start_oauth_vendor({"path": "/v1/mcp"}, resource_metadata={"resource": published})
    await user.post(path(await connect_with_consent(user, vendor), "refresh"))
    sent = [form["resource"] for form in vendor.auth.authorizations + vendor.auth.token_requests]
    assert sent == [published.format(origin=vendor.origin)] * 3


async def test_a_key_in_the_query_stays_out_of_the_consent_link(user, start_oauth_vendor):
    vendor = await start_oauth_vendor(**ATLASSIAN)
    assert "hunter2" not in repr(await user.connect(f"{vendor.url}?key=hunter2"))


@pytest.mark.parametrize(
    ("quirks", "auth", "asked"),
    [
        ({}, None, "notes:read notes:write"),
        ({"scopes": ()}, None, None),
        ({"challenge_scope": "notes:read"}, None, "notes:read"),
        ({"challenge_scope": "notes:read", "anonymous": HANDSHAKE}, None, "notes:read"),
        ({"scopes": ["a"], "metadata": {"scopes_supported": ["offline_access"]}}, None, "a offline_access"),
        ({"scopes": (), "metadata": {"scopes_supported": ["offline_access"]}}, None, None),
        ({"challenge_scope": "notes:read"}, {"type": "oauth", "scopes": ["mine"]}, "mine"),
    ],
)
async def test_scopes_are_the_users_else_the_challenges_else_the_servers(user, start_oauth_vendor, quirks, auth, asked):
    made = await user.connect((await start_oauth_vendor(**quirks)).url, auth=auth)
    assert query_of(made["authorize_url"]).get("scope") == asked


async def test_a_server_that_seemed_open_can_ask_for_consent_later(service, user, start_oauth_vendor):
    vendor = await start_oauth_vendor(**ATLASSIAN, anonymous=(*HANDSHAKE, "tools/list"), challenge_scope="late")
    made = await user.connect(vendor.url)
    assert made["status"] == "connected"
    assert await outcome(service, made) == "awaiting_authorization"
    mended = await reconnect(user, vendor, made)
    assert (mended["auth_type"], mended["scopes"]) == ("oauth", ["late"])
    await successful_text(service, made)


async def test_a_neighbours_metadata_does_not_close_an_open_server(user, start_oauth_vendor):
    vendor = await start_oauth_vendor(anonymous=HANDSHAKE, resource_metadata={"resource": "{origin}/private"})
    assert (await user.connect(vendor.url))["status"] == "connected"


async def test_a_new_issuer_is_sent_nothing_of_the_old_ones(service, user, start_oauth_vendor):
    vendor, newcomer = await start_oauth_vendor(), await start_oauth_vendor()
    made = await connect_and_list(user, vendor)
    vendor.auth.resource_metadata = {"authorization_servers": [newcomer.origin]}
    vendor.auth.revoke_grants()
    assert await outcome(service, made) == "awaiting_authorization"
    assert newcomer.requests == []
    await reconnect(user, newcomer, made)
    assert len(newcomer.auth.registrations) == 1
    sent = repr([newcomer.requests, newcomer.auth.token_requests, newcomer.auth.authorizations])
    assert [old for old in (*vendor.auth.secrets, *vendor.auth.clients) if old in sent] == []
