"""The sample tracker's MCP tools, called with the SDK's client."""

import pytest
from mcp.client.oauth import OAuthSteps, ServerSettings, StepContext

from app.demo.tracker.application import create_tracker_app
from tests.demo.helpers import consent, running_tracker


async def test_the_sdk_connects_knowing_only_the_url(tracker):
    steps = OAuthSteps()
    settings = ServerSettings(redirect_uri="http://127.0.0.1:8700/oauth/callback/{issuer_hash}")
    context = StepContext(server_url=tracker.mcp_url, client_name="Test application", settings=settings)
    discovery = await steps.discover(context)
    scopes = await steps.select_scopes(context, discovery)
    client = await steps.get_client(context, discovery, scopes)
    pending = await steps.start_authorization(context, discovery, client, scopes)
    tokens = await steps.finish_authorization(context, pending, await consent(pending.url))
    tokens = await steps.refresh(context, tokens)

    assert scopes == ["issues:read", "issues:write"]
    assert await tracker.accepts(tokens.access_token)
    assert await steps.revoke(context, tokens)
    assert not await tracker.accepts(tokens.access_token)


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
async def test_an_issue_can_be_created_commented_on_and_closed(tracker, mode, version):
    _, tokens = await tracker.grant()
    async with tracker.mcp(tokens, mode=mode) as client:

        async def call(tool, **arguments):
            return (await client.call_tool(tool, arguments)).structured_content

        async def listed(**arguments):
            return [issue["number"] for issue in (await call("list_issues", **arguments))["issues"]]

        assert client.protocol_version == version
        tools = (await client.list_tools()).tools
        assert {tool.name for tool in tools if tool.annotations.read_only_hint} == {
            "list_issues",
            "get_issue",
            "fetch_page",
        }

        number = (await call("create_issue", title="It's '; broken", body="Détails"))["number"]
        assert number in await listed()
        await call("add_comment", number=number, body="Seen again")
        await call("close_issue", number=number)

        assert await call("get_issue", number=number) == {
            "number": number,
            "title": "It's '; broken",
            "body": "Détails",
            "state": "closed",
            "comments": ["Seen again"],
        }
        assert number not in await listed()
        assert number in await listed(state="closed")


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("add_comment", {"number": 999, "body": "Hello"}, "no issue #999"),
        ("close_issue", {"number": 999}, "no issue #999"),
        ("get_issue", {"number": 10**30}, "number"),
        ("create_issue", {"title": ""}, "title"),
    ],
)
async def test_bad_arguments_name_their_cause(tracker, tool, arguments, cause):
    _, tokens = await tracker.grant()
    async with tracker.mcp(tokens) as client:
        result = await client.call_tool(tool, arguments)
    assert result.is_error
    assert cause in result.content[0].text


async def test_a_read_only_grant_cannot_write(tracker):
    _, tokens = await tracker.grant(scope="issues:read")
    writes = {"create_issue": {"title": "No"}, "add_comment": {"number": 1, "body": "No"}, "close_issue": {"number": 1}}
    async with tracker.mcp(tokens) as client:
        for tool, arguments in writes.items():
            result = await client.call_tool(tool, arguments)
            assert result.is_error
            assert "issues:write" in result.content[0].text
        issue = (await client.call_tool("get_issue", {"number": 1})).structured_content
    assert (issue["state"], issue["comments"]) == ("open", [])


async def test_a_restart_keeps_grants_and_issues_and_stores_no_token(tmp_path):
    async with running_tracker(tmp_path) as tracker:
        client_id, first = await tracker.grant()
        async with tracker.mcp(first) as client:
            await client.call_tool("create_issue", {"title": "Survives"})
            before = await client.call_tool("list_issues", {"state": "all"})

    async with running_tracker(tmp_path) as tracker:
        second = (await tracker.refresh(client_id, first)).json()
        async with tracker.mcp(second) as client:
            after = await client.call_tool("list_issues", {"state": "all"})

    assert after.structured_content == before.structured_content
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"Survives" in stored
    for tokens in (first, second):
        assert tokens["access_token"].encode() not in stored
        assert tokens["refresh_token"].encode() not in stored


@pytest.mark.parametrize("base_url", ["http://tracker.example", "http://127.0.0.1:8701/tracker", "8701"])
def test_a_base_url_that_is_not_a_loopback_or_https_origin_is_refused(tmp_path, base_url):
    with pytest.raises(ValueError, match="loopback or HTTPS origin"):
        create_tracker_app(base_url, tmp_path)
