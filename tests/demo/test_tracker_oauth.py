"""The sample tracker's authorization server: consent, registration, tokens and revocation."""

import asyncio

import pytest

from tests.demo.helpers import browser, csrf_token, running_tracker
from tests.support.waiting import until


async def test_the_page_names_the_client_and_scopes_as_text_and_refuses_framing(tracker):
    client_id = await tracker.new_client(client_name="<script>alert(1)</script> & Co")
    page = await tracker.http.get(tracker.authorize_url(client_id, scope="issues:read"))

    assert "&lt;script&gt;alert(1)&lt;/script&gt; &amp; Co" in page.text
    assert "<script" not in page.text
    assert "issues:read" in page.text
    assert "issues:write" not in page.text
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]


async def test_allow_and_deny_both_redirect_with_the_state_and_the_issuer(tracker):
    client_id = await tracker.new_client()
    allowed = await tracker.callback(client_id)
    denied = await tracker.callback(client_id, allow=False)

    assert allowed["code"]
    assert denied["error"] == "access_denied"
    assert "code" not in denied
    for callback in (allowed, denied):
        assert (callback["state"], callback["iss"]) == ("xyz", tracker.url)


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"code_challenge": None, "code_challenge_method": None}, "invalid_request"),
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"code_challenge_method": None}, "invalid_request"),
        ({"resource": "https://other.example/mcp"}, "invalid_target"),
        ({"scope": "admin"}, "invalid_scope"),
        ({"response_type": "token"}, "unsupported_response_type"),
    ],
)
async def test_a_bad_request_redirects_to_the_client_with_an_error(tracker, changes, error):
    callback = await tracker.callback(await tracker.new_client(), **changes)
    assert (callback["error"], callback["iss"]) == (error, tracker.url)


async def test_an_unknown_client_or_redirect_uri_is_never_redirected_to(tracker):
    client_id = await tracker.new_client()
    for url in (tracker.authorize_url("nobody"), tracker.authorize_url(client_id, redirect_uri="https://a.example/")):
        page = await tracker.http.get(url)
        assert page.status_code == 400
        assert "connect again" in page.text


async def test_a_consent_post_with_a_wrong_csrf_token_or_origin_is_refused(tracker):
    url = tracker.authorize_url(await tracker.new_client())
    async with browser() as visitor, browser() as stranger:
        answer = {"decision": "allow", "csrf_token": csrf_token(await visitor.get(url))}

        assert (await stranger.post(url, data=answer)).status_code == 403
        assert (await stranger.post(url, data={"decision": "allow"})).status_code == 403
        assert (await visitor.post(url, data=answer | {"csrf_token": "é"})).status_code == 403
        assert (await visitor.post(url, data=answer, headers={"Origin": "http://127.0.0.1:1"})).status_code == 403
        assert (await visitor.post(url, data=answer, headers={"Origin": tracker.url})).is_redirect


async def test_the_page_is_not_served_under_another_host_name(tracker):
    url = tracker.authorize_url(await tracker.new_client())
    assert (await tracker.http.get(url, headers={"Host": "other.example"})).status_code == 400


async def test_a_request_without_a_token_is_pointed_to_the_metadata(tracker):
    reply = await tracker.http.post(tracker.mcp_url, json={})
    assert reply.status_code == 401
    assert f'"{tracker.url}/.well-known/oauth-protected-resource/mcp"' in reply.headers["www-authenticate"]


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"code_verifier": "x" * 43}, "invalid_grant"),
        ({"code_verifier": None}, "invalid_request"),
        ({"redirect_uri": "http://127.0.0.1:8700/other"}, "invalid_grant"),
        ({"resource": "https://other.example/mcp"}, "invalid_target"),
    ],
)
async def test_a_code_is_bound_to_its_request(tracker, changes, error):
    client_id = await tracker.new_client()
    code = (await tracker.callback(client_id))["code"]
    assert (await tracker.exchange(client_id, code, **changes)).json()["error"] == error


async def test_another_client_cannot_use_a_code_or_a_refresh_token(tracker):
    owner, tokens = await tracker.grant()
    code = (await tracker.callback(owner))["code"]
    other = await tracker.new_client()
    assert (await tracker.exchange(other, code)).json()["error"] == "invalid_grant"
    assert (await tracker.refresh(other, tokens)).json()["error"] == "invalid_grant"
    assert (await tracker.refresh(owner, tokens)).status_code == 200


async def test_a_confidential_client_needs_its_secret(tracker):
    client = (await tracker.register(token_endpoint_auth_method="client_secret_post")).json()
    client_id = client["client_id"]
    code = (await tracker.callback(client_id))["code"]
    for secret in (None, "wrong"):
        assert (await tracker.exchange(client_id, code, client_secret=secret)).json()["error"] == "invalid_client"
    assert (await tracker.exchange(client_id, code, client_secret=client["client_secret"])).status_code == 200


async def test_a_replayed_code_revokes_its_grant(tracker):
    client_id = await tracker.new_client()
    code = (await tracker.callback(client_id))["code"]
    tokens = (await tracker.exchange(client_id, code)).json()
    assert (await tracker.exchange(client_id, code)).json()["error"] == "invalid_grant"
    assert not await tracker.accepts(tokens["access_token"])


async def test_a_replayed_refresh_token_revokes_only_its_own_grant(tracker):
    _, other_grant = await tracker.grant()
    client_id, first = await tracker.grant()
    second = (await tracker.refresh(client_id, first)).json()
    assert await tracker.accepts(second["access_token"])

    assert (await tracker.refresh(client_id, first)).json()["error"] == "invalid_grant"
    assert (await tracker.refresh(client_id, second)).json()["error"] == "invalid_grant"
    assert not await tracker.accepts(second["access_token"])
    assert await tracker.accepts(other_grant["access_token"])


async def test_only_one_of_several_racing_refreshes_succeeds(tracker):
    client_id, tokens = await tracker.grant()
    replies = await asyncio.gather(*(tracker.refresh(client_id, tokens) for _ in range(5)))
    assert sorted(reply.status_code for reply in replies) == [200, 400, 400, 400, 400]


async def test_a_refresh_cannot_widen_the_scope(tracker):
    client_id, tokens = await tracker.grant(scope="issues:read")
    reply = await tracker.refresh(client_id, tokens, scope="issues:read issues:write")
    assert reply.json()["error"] == "invalid_scope"
    assert (await tracker.refresh(client_id, tokens)).json()["scope"] == "issues:read"


async def test_a_refresh_token_is_not_an_access_token(tracker):
    _, tokens = await tracker.grant()
    assert not await tracker.accepts(tokens["refresh_token"])


async def test_the_refresh_token_works_after_the_access_token_expires(tmp_path):
    async with running_tracker(tmp_path, token_seconds=1) as tracker:
        client_id, tokens = await tracker.grant()

        async def refused():
            return not await tracker.accepts(tokens["access_token"])

        assert tokens["expires_in"] == 1
        await until(refused)
        assert (await tracker.refresh(client_id, tokens)).status_code == 200


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
async def test_revoking_either_token_revokes_the_grant(tracker, kind):
    client_id, tokens = await tracker.grant()
    reply = await tracker.http.post(f"{tracker.url}/revoke", data={"client_id": client_id, "token": tokens[kind]})
    assert reply.status_code == 200
    assert not await tracker.accepts(tokens["access_token"])
    assert (await tracker.refresh(client_id, tokens)).json()["error"] == "invalid_grant"


@pytest.mark.parametrize("uris", [None, ["http://app.example/callback"], ["javascript://app.example/%0Aalert(1)"]])
async def test_registration_needs_safe_redirect_uris(tracker, uris):
    assert (await tracker.register(redirect_uris=uris)).json()["error"] == "invalid_redirect_uri"


@pytest.mark.parametrize("path", ["/register", "/token", "/revoke"])
@pytest.mark.parametrize("body", [b"", b"[]", b"\xff\xfe{", b'{"client_name": "\\ud800"}', b"grant_type=%22%ff"])
async def test_a_malformed_request_gets_an_oauth_error(tracker, path, body):
    reply = await tracker.http.post(tracker.url + path, content=body)
    assert reply.status_code in (400, 401)
    assert reply.json()["error"]
