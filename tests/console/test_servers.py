import pytest
from playwright.async_api import expect

from tests.console.browser import check_accessible, choose, press
from tests.servers.helpers import outcome, pick
from tests.vendor import RequireHeaders, Vendor

pytestmark = pytest.mark.browser


async def test_the_operator_lists_a_server_for_one_team_and_a_team_admin_lists_their_own(visitors, deployment):
    service = await deployment.start(worker=False, config='[servers.wiki]\nurl = "https://wiki.example.com/mcp"')
    admin, operator, customer = service.admin, await visitors(service.url), await visitors(service.url)
    await admin.post("/v1/users", {"user": "ada", "team": "acme", "role": "team_admin"})
    member = admin.as_user(team="acme")
    await member.get("/v1/me")
    await operator.sign_in_as_admin(service, "root")
    await customer.sign_in(admin.as_user("ada"))

    async with Vendor(auth=RequireHeaders({"x-key": "hunter2"})) as vendor:
        page = await operator.open("/settings/servers")
        await press(page, "New server")
        await page.get_by_label("Name", exact=True).fill("crm")
        await page.get_by_label("URL").fill(vendor.url)
        await page.get_by_label("Everyone may use it").uncheck()
        await page.get_by_label("Teams").fill("acme")
        await page.get_by_label("Headers").fill("hunter2")
        await press(page, "Save server")
        await expect(page.get_by_role("alert")).to_contain_text("Name: value")
        await page.get_by_label("Headers").fill("X-Key: hunter2")
        await press(page, "Save server")
        await expect(page.get_by_role("row", name="crm")).to_contain_text("acme")
        await pick(member, "crm")

        await choose(page, "Actions for crm", "Edit")
        await page.get_by_label("Title").fill("Our CRM")
        await expect(page.get_by_label("Keep the header X-Key")).to_be_checked()
        await check_accessible(page)
        await press(page, "Save server")
        await expect(page.get_by_role("row", name="Our CRM")).to_be_visible()
        assert await outcome(member) == "succeeded"

        theirs = await customer.open("/settings/servers")
        await press(theirs, "New server")
        await theirs.get_by_label("Name", exact=True).fill("helpdesk")
        await theirs.get_by_label("URL").fill(vendor.url)
        await press(theirs, "Save server")
        await expect(theirs.get_by_role("row", name="helpdesk")).to_contain_text("The team")
        await theirs.get_by_role("button", name="Actions for crm").click()
        await expect(theirs.get_by_role("menuitem")).to_have_text(["Check"])
        await theirs.get_by_role("menuitem").click()
        await expect(theirs.get_by_role("img", name="Passed")).to_have_count(2)

    await choose(page, "Actions for crm", "Delete")
    await press(page, "Delete")
    await expect(page.get_by_role("alert")).to_contain_text("in use")
    await page.get_by_label("Stop its connection too").check()
    await press(page, "Delete")
    await expect(page.get_by_role("row", name="crm")).to_have_count(0)
    assert await outcome(member) == "blocked"
