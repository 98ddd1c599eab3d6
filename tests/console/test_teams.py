import pytest
from playwright.async_api import expect

from tests.console.browser import check_accessible, choose, press

pytestmark = pytest.mark.browser


async def test_an_admin_makes_suspends_resumes_and_erases_a_team(visitors, service, admin, user, stranger):
    visitor, name = await visitors(service.url), f"team-of-{stranger.name}"
    await visitor.sign_in_as_admin(service, user.name)
    page = await visitor.open("/settings/teams")
    await page.get_by_role("button", name="New team").first.click()
    await page.get_by_label("Name").fill(name)
    await press(page, "Make team")
    await expect(page.get_by_role("heading", level=1)).to_have_text(name)
    member = admin.as_user(stranger.name, name)
    await member.get("/v1/me")
    await page.reload()
    await expect(page.get_by_role("table", name="Users").get_by_role("row")).to_contain_text(["User", stranger.name])

    await choose(page, "More", "Suspend")
    await press(page, "Suspend")
    await expect(page.get_by_text("This team is suspended")).to_be_visible()
    await expect(page.get_by_role("row", name=stranger.name)).to_contain_text("Suspended")
    await member.get("/v1/me", expect=403)
    await check_accessible(page)
    await press(page, "Resume")
    await expect(page.get_by_text("This team is suspended")).to_be_hidden()
    await member.get("/v1/me")

    await choose(page, "More", "Erase")
    await page.get_by_label("Type the team's name").fill("another")
    await press(page, "Erase for good")
    await expect(page.get_by_role("alert")).to_contain_text("That is not this team's name")
    await page.get_by_label("Type the team's name").fill(name)
    await press(page, "Erase for good")
    await expect(page.get_by_role("region", name="Teams")).to_be_visible()
    await member.get("/v1/me", expect=410)
