"""Wherever something has gone wrong, the page says so and offers a way on."""

import pytest
from playwright.async_api import expect

from tests.console.browser import check_accessible, choose, press
from tests.teams.admins.conftest import new_customer
from tests.vendor import RequireHeaders, Vendor

pytestmark = pytest.mark.browser


async def test_people_who_lose_access_leave_their_page_and_the_last_admin_stays(visitors, service, admin):
    acme, boss, member = await new_customer(admin), await visitors(service.url), await visitors(service.url)
    await boss.sign_in(acme.boss)
    await member.sign_in(acme.member)
    theirs = await member.open("/approvals")
    await expect(theirs.get_by_text("Nothing needs approval")).to_be_visible()
    page = await boss.open("/settings/users")
    await choose(page, f"Actions for {acme.member.name}", "Disable")
    await theirs.wait_for_url("**/sign-in?**")
    await theirs.goto("/openid/gone")
    await expect(theirs.get_by_role("paragraph")).to_have_text("There is no such provider.")

    await choose(page, f"Actions for {acme.boss.name}", "Edit")
    await page.get_by_label("Role", exact=True).select_option("member")
    await press(page, "Save")
    await expect(page.get_by_role("alert")).to_contain_text("Make someone else an admin first")
    await press(page, "Cancel")

    await admin.patch(f"/v1/teams/{acme.name}", {"disabled": True})
    await expect(page.get_by_role("heading", name="You have no access just now")).to_be_visible()
    await check_accessible(page)
    [cookie] = await boss.context.cookies()
    await press(page, "Sign out")
    await page.wait_for_url("**/sign-in?**")
    await admin.patch(f"/v1/teams/{acme.name}", {"disabled": False})
    await admin.with_key(cookie["value"]).get("/v1/me", expect=401)


async def test_a_call_is_edited_in_its_tools_form_and_gets_new_credentials_in_place(visitor, user):
    auth = RequireHeaders({"authorization": "Bearer old"})
    schema = {"type": "object", "properties": {"priority": {"enum": ["low", "high"]}, "count": {"type": "integer"}}}
    async with Vendor(auth=auth) as vendor:
        vendor.add_tool("escalate", lambda arguments, ctx: "Escalated.", input_schema=schema)
        crm = await user.connect(vendor.url, "crm", auth={"type": "bearer", "token": "old"})
        page = await visitor.open(f"/connections/{crm['id']}")
        await page.get_by_role("button", name="Try escalate").click()
        await press(page, "Call")
        await press(page, "Edit")
        editor = page.get_by_role("dialog", name="Edit crm.escalate")
        await editor.get_by_label("priority").select_option(label="high")
        await editor.get_by_label("count").fill("2")
        auth.headers["authorization"] = "Bearer new"
        await press(page, "Approve with changes")

        await press(page, "Replace its credentials")
        await page.get_by_role("textbox", name="API key").fill("new")
        await press(page, "Replace")
        await expect(page.get_by_role("region", name="Result")).to_contain_text("Escalated.")
        assert [seen.arguments for seen in vendor.calls] == [{"priority": "high", "count": 2}]


async def test_a_failed_export_says_why(visitor):
    page = await visitor.open("/audit")
    await page.route("**/v1/ledger/export?*", lambda route: route.abort())
    await press(page, "Export")
    await press(page, "Download ledger.jsonl")
    await expect(page.get_by_text("The service did not answer").first).to_be_visible()
