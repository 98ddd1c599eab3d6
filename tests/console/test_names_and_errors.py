"""Pickers, errors in a person's words, and tables on a phone."""

import pytest
from playwright.async_api import expect

from tests.console.browser import NARROW, check_accessible, press
from tests.vendor import RequireHeaders, Vendor

pytestmark = pytest.mark.browser


async def test_a_misspelt_name_saves_nothing_and_people_are_found_by_name(visitors, service, admin, user):
    team, mia = f"acme-{user.name}", f"Mia {user.name[::-1]}"
    await admin.post("/v1/users", {"user": user.name, "team": team, "display_name": mia})
    visitor = await visitors(service.url)
    await visitor.sign_in_as_admin(service, f"admin-{user.name}")
    page = await visitor.open("/settings/quotas")
    await press(page, "New quota")
    await page.get_by_label("Applies to").select_option("team")
    await page.get_by_label("Limit, in US dollars").fill("5")
    await page.get_by_role("combobox", name="Team").fill(f"{team}x")
    await press(page, "Save quota")
    await expect(page.get_by_role("alert")).to_contain_text(f"There is no team “{team}x”")
    await admin.get(f"/v1/teams/{team}x", expect=404)

    await page.get_by_label("Applies to").select_option("user")
    await page.get_by_role("combobox", name="User").fill(mia.lower())
    await expect(page.get_by_role("option", name=team)).to_be_visible()
    await check_accessible(page)
    await page.keyboard.press("Escape")
    await expect(page.get_by_role("option", name=team)).to_have_count(0)
    await page.keyboard.press("ArrowDown")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("combobox", name="User")).to_have_value(mia)
    await press(page, "Save quota")
    await expect(page.get_by_role("dialog")).to_have_count(0)
    assert [quota["user"] for quota in await user.list("/v1/quotas")] == [user.name]

    await user.post("/v1/keys", {"name": team})
    await page.set_viewport_size(NARROW)
    await page.goto("/settings/keys")
    await expect(page.get_by_role("row", name=team)).to_contain_text(mia)
    await page.goto("/audit")
    await page.get_by_role("combobox", name="User").fill(user.name.upper())
    await page.wait_for_url(f"**/audit?user={user.name}")
    await expect(page.get_by_role("row", name="user.created")).to_contain_text([mia])


async def test_a_server_that_wants_a_key_says_where_to_put_it(visitor):
    async with Vendor(auth=RequireHeaders({"x-key": "hunter2"})) as vendor:
        page = await visitor.open("/connections")
        await page.get_by_role("button", name="Connect a server").first.click()
        await page.get_by_role("textbox", name="URL").fill(vendor.url)
        await page.get_by_label("Name").fill("crm")
        await press(page, "Connect")

        await expect(page.get_by_role("alert")).to_contain_text("Choose API key under Sign-in")
        await expect(page.get_by_role("dialog")).not_to_contain_text("well-known")
