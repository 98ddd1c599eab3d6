import pytest
from playwright.async_api import expect

from tests.connections.test_team_connections import new_team, outcome
from tests.console.browser import check_accessible
from tests.vendor import Vendor
from tests.vendor.auth import RequireHeaders

pytestmark = pytest.mark.browser


async def test_an_admin_connects_for_the_team_and_is_asked_when_its_key_dies(visitors, service):
    team, boss, ada = await new_team(service.admin), await visitors(service.url), await visitors(service.url)
    await boss.sign_in(team.boss)
    await ada.sign_in(team.ada)
    async with Vendor(auth=RequireHeaders({})) as vendor:
        admins = await boss.open("/connections")
        await admins.get_by_role("button", name="Connect for the team").click()
        await admins.get_by_label("URL").fill(vendor.url)
        await admins.get_by_label("Name").fill("notes")
        await admins.keyboard.press("Enter")
        await expect(admins.get_by_role("heading", name="team-notes")).to_be_visible()

        members = await ada.open("/connections")
        await members.get_by_role("table", name="Team connections").get_by_role("link", name="team-notes").click()
        async with members.expect_response("**/explain"):
            await members.get_by_role("radiogroup", name="write_note").get_by_label("Allow").click()
        assert [rule["tool"] for rule in await team.ada.list("/v1/policies")] == ["team-notes.write_note"]
        await expect(members.get_by_role("button", name="More actions")).to_have_count(0)

        await admins.get_by_role("navigation").get_by_role("link", name="Connections").click()
        vendor.auth.headers = {"authorization": "Bearer key"}
        assert await outcome(team.bob) == "awaiting_authorization"
        await expect(admins.get_by_text("team-notes needs reconnecting")).to_be_visible()
        await check_accessible(admins)
        await members.reload()
        await expect(members.get_by_text("An admin of your team must connect it")).to_be_visible()
