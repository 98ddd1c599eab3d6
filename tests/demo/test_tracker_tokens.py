import asyncio

import pytest

from tests.demo.tracker_client import running_tracker
from tests.support.waiting import until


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


async def test_a_replayed_code_ends_its_grant(tracker):
    client_id = await tracker.new_client()
    code = (await tracker.callback(client_id))["code"]
    tokens = (await tracker.exchange(client_id, code)).json()
    assert (await tracker.exchange(client_id, code)).json()["error"] == "invalid_grant"
    assert not await tracker.accepts(tokens["access_token"])


async def test_a_replayed_refresh_token_ends_its_grant_and_no_other(tracker):
    _, bystander = await tracker.grant()
    client_id, first = await tracker.grant()
    second = (await tracker.refresh(client_id, first)).json()
    assert await tracker.accepts(second["access_token"])

    assert (await tracker.refresh(client_id, first)).json()["error"] == "invalid_grant"
    assert (await tracker.refresh(client_id, second)).json()["error"] == "invalid_grant"
    assert not await tracker.accepts(second["access_token"])
    assert await tracker.accepts(bystander["access_token"])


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


async def test_an_access_token_expires_and_the_grant_lives_on(tmp_path):
    async with running_tracker(tmp_path, token_seconds=1) as tracker:
        client_id, tokens = await tracker.grant()

        async def refused():
            return not await tracker.accepts(tokens["access_token"])

        assert tokens["expires_in"] == 1
        await until(refused)
        assert (await tracker.refresh(client_id, tokens)).status_code == 200


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
async def test_revoking_either_token_ends_the_grant(tracker, kind):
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
