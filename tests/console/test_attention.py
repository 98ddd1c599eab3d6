"""Home lists what is wrong, and the pages that it leads to agree with it."""

import pytest
from playwright.async_api import expect
from starlette.responses import Response

from tests.calls.test_team_approvals import NOTE, team_with_approver
from tests.console.browser import check_accessible, choose, press
from tests.servers.helpers import add, pick
from tests.support.http import serving
from tests.support.waiting import until
from tests.usage.helpers import set_quota
from tests.usage.test_reached import spend
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth
from tests.vendor.oauth_flow import connect_with_consent

pytestmark = pytest.mark.browser


def group(page, title):
    return page.get_by_role("region", name=title, exact=True)


async def test_a_team_admin_is_led_to_each_thing_that_is_wrong(visitors, service, vendor):
    vendor.add_tool("publish", lambda arguments, ctx: "")
    acme = await team_with_approver(service.admin, vendor)
    await acme.ada.call("notes.write_note", NOTE)
    await acme.bob.connect(vendor.url, "wiki")
    await acme.bob.allow("wiki.*")
    vendor.fail_next(Response(status_code=500))
    await acme.bob.call("wiki.publish")
    await acme.ada.post("/v1/agents", {"name": "digest"})
    await acme.ada.post("/v1/schedules", {"name": "Weekly", "agent": "digest", "cron": "0 0 1 7 *", "input": "Go."})
    await acme.ada.delete("/v1/agents/digest?force=true")
    await add(acme.boss, "crm", vendor.url)
    await pick(acme.ada, "crm", "crm")
    await acme.boss.delete("/v1/servers/crm?force=true")
    await spend(acme.ada, 100)
    await set_quota(acme.boss, "tokens", 100, level="each_user")
    await until(lambda: acme.boss.list("/v1/quotas/reached"))
    async with serving(Response(status_code=500)) as url:
        webhook = await acme.boss.post("/v1/webhooks", {"url": url, "description": "Billing"})
        await acme.boss.post(f"/v1/webhooks/{webhook['id']}/test")
        await until(lambda: acme.boss.list("/v1/webhooks", failing=True))

    visitor = await visitors(service.url)
    await visitor.sign_in(acme.boss)
    page = await visitor.open("/")
    await expect(group(page, "Needs attention").get_by_role("listitem")).to_have_count(7)
    await expect(group(page, "Waiting for approval")).to_contain_text(f"For {acme.ada.name}")
    await expect(group(page, "Unknown outcomes")).to_contain_text("leaves Home after a week")
    await check_accessible(page)

    for title, expected in (
        ("Unknown outcomes", "This call may have run"),
        ("Failing connections", "The last request to its server failed"),
        ("Blocked connections", "Its server was deleted"),
        ("Failing schedules", "Weekly"),
        ("Quotas reached", "Stopped now"),
    ):
        await group(page, title).get_by_role("link").click()
        await expect(group(page, "Needs attention")).to_have_count(0)
        await expect(page.get_by_text(expected)).to_be_visible()
        await page.go_back()

    await group(page, "Failing connections").get_by_role("link").click()
    await expect(page.get_by_role("list", name="Tools")).to_contain_text("Allow")
    await expect(page.get_by_role("radiogroup")).to_have_count(0)

    await page.goto(f"/usage?user={acme.ada.name}")
    await expect(page.get_by_role("list", name="Quotas")).to_contain_text("100 of 100")

    await page.goto("/")
    await page.get_by_role("link", name="Billing").click()
    await expect(page.get_by_text("Failing", exact=True)).to_be_visible()
    async with page.expect_response("**/deliveries?*failing=true*"):
        await page.get_by_role("radiogroup", name="Status").get_by_label("Failed").click()
    await expect(page.locator("tbody tr")).to_contain_text(["Retrying"])
    await page.get_by_role("link", name="Webhooks").click()
    await page.get_by_role("link", name=url).click()
    await choose(page, "More", "Delete")
    await press(page, "Delete")
    await expect(page.get_by_text("No webhooks yet")).to_be_visible()
    await page.evaluate("history.go(-2)")
    await expect(page.get_by_text("This no longer exists")).to_be_visible()
    await expect(page.get_by_role("button", name="Send a test")).to_have_count(0)

    member = await visitors(service.url)
    await member.sign_in(acme.ada)
    page = await member.open("/")
    titles = group(page, "Needs attention").get_by_role("heading", level=3)
    await expect(titles).to_have_text(
        ["Waiting for approval", "Blocked connections", "Failing schedules", "Quotas reached"]
    )
    await group(page, "Blocked connections").get_by_role("link").click()
    await expect(page.get_by_role("alert")).to_contain_text("Its tools cannot be called")
    await expect(page.get_by_text("calls are sent")).to_have_count(0)
    await page.get_by_role("navigation", name="Main").get_by_role("link", name="Approvals").click()
    await page.get_by_label("Select all").check()
    await expect(page.get_by_role("button", name="Deny 1")).to_be_visible()
    await expect(page.get_by_role("button", name="Approve")).to_have_count(0)


async def test_a_refused_reconnect_says_that_the_earlier_sign_in_is_kept(visitor, service, user):
    async with Vendor(auth=OAuth()) as vendor:
        path = f"/connections/{(await connect_with_consent(user, vendor))['id']}"
        started = await user.post(f"/v1{path}/authorize", {"return_url": service.url + path})
        page = await visitor.open(await vendor.auth.consent(started["authorize_url"], allow=False))

        await expect(page.get_by_text("Reconnecting did not go through")).to_be_visible()
        await expect(page.get_by_text("Consent was refused. The earlier sign-in is still in use.")).to_have_count(2)
        await expect(page.get_by_text("To connect")).to_have_count(0)
