import json

import pytest
from playwright.async_api import expect

from tests.console.browser import check_accessible
from tests.gateway.helpers import Mcp, OAuthClient, query_of

pytestmark = pytest.mark.browser


async def test_pasted_settings_reach_the_tools_and_a_client_can_be_revoked(visitor, service, user, notes):
    editor = user.with_key((await OAuthClient(service).sign_in(user))["access_token"])
    assert "notes__read_note" in await Mcp(editor).tool_names()
    page = await visitor.open("/gateway")
    await expect(page.locator("pre")).to_have_text(f"claude mcp add --transport http deputize {service.url}/mcp")

    await page.get_by_role("radio", name="Cursor").check()
    await page.get_by_role("radio", name="Use a key").check()
    await page.get_by_label("Tools to serve").select_option("notes")
    await page.get_by_role("button", name="Make a key").click()
    await expect(page.get_by_text("Your key is filled in")).to_be_visible()
    [server] = json.loads(await page.locator("pre").inner_text())["mcpServers"].values()
    cursor = user.with_key(server["headers"]["Authorization"].removeprefix("Bearer "))
    assert "read_note" in await Mcp(cursor, path=server["url"]).tool_names()
    assert (await cursor.get("/v1/me"))["scopes"] == ["tools"]
    await check_accessible(page)

    await page.get_by_role("button", name="Revoke Editor").click()
    await page.get_by_role("dialog").get_by_role("button", name="Revoke").click()
    await expect(page.get_by_text("No client has signed in")).to_be_visible()
    assert (await Mcp(editor).post(Mcp(editor).message("tools/list"))).status_code == 401


async def test_consent_is_not_denied_by_enter_or_given_for_nothing(visitor, service, user, notes):
    client = OAuthClient(service)
    await client.register()
    page = await visitor.open(client.authorize_url())
    box = page.get_by_role("checkbox", name="notes")
    await box.press("Enter")
    await box.uncheck()
    await page.get_by_role("button", name="Allow").click()

    await expect(page.get_by_role("alert")).to_contain_text("Tick what it may use")
    assert await user.list("/v1/gateway/clients") == []


async def test_signing_in_again_replaces_the_earlier_grant(visitor, service, user, notes):
    await OAuthClient(service).sign_in(user, later=True)
    client = OAuthClient(service)
    await client.register()
    page = await visitor.open(client.authorize_url())
    await expect(page.get_by_role("checkbox", name="notes, connections added later")).to_be_checked()
    await check_accessible(page)
    # The form as it stands is sent from here, since nothing listens at the client's redirect URI.
    form = await page.locator("form").evaluate("form => new URLSearchParams(new FormData(form)).toString()")
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    reply = await page.request.post(page.url, data=f"{form}&decision=allow", headers=headers, max_redirects=0)
    await client.exchange(query_of(reply.headers["location"])["code"])

    assert [grant["later_connections"] for grant in await user.list("/v1/gateway/clients")] == [False]
