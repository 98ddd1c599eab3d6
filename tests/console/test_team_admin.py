import pytest
from playwright.async_api import expect

from tests.console.browser import check_accessible, choose, press
from tests.runs.helpers import WRITE
from tests.teams.admins.conftest import new_customer

pytestmark = pytest.mark.browser


async def test_a_team_admin_manages_their_team_and_is_offered_nothing_else(visitors, service, admin, vendor, model):
    acme, rival = await new_customer(admin), await new_customer(admin)
    await admin.post("/v1/policies", {"team": acme.name, "server": "*", "tool": "delete_*", "effect": "deny"})
    await admin.post("/v1/quotas", {"team": acme.name, "metric": "cost_usd", "period": "month", "limit": 500})
    visitor = await visitors(service.url)
    await visitor.sign_in(acme.boss)
    page = await visitor.open("/settings/users")
    tabs, team_field = page.get_by_role("navigation", name="Settings"), page.get_by_label("Team", exact=True)

    await expect(page.get_by_role("row", name=acme.member.name)).to_be_visible()
    await expect(page.get_by_text(rival.member.name)).to_have_count(0)
    await expect(tabs.get_by_role("link", name="Teams")).to_have_count(0)
    await choose(page, f"Actions for {acme.member.name}", "Edit")
    await expect(page.get_by_role("option")).to_have_text(["Member", "Approver", "Auditor", "Team admin"])
    await expect(team_field).to_have_count(0)
    await page.get_by_label("Role", exact=True).select_option("approver")
    await press(page, "Save")
    await expect(page.get_by_role("row", name=acme.member.name)).to_contain_text("Approver")

    await tabs.get_by_role("link", name="Team", exact=True).click()
    await expect(page.get_by_role("region", name="Your team")).to_contain_text(acme.name)

    await tabs.get_by_role("link", name="Rules").click()
    await page.get_by_role("button", name="Actions for delete_*").click()
    await expect(page.get_by_role("menuitem")).to_have_text(["Show in full", "Explain a call under it"])
    await page.keyboard.press("Escape")
    await press(page, "New rule")
    await page.get_by_label("Binds").select_option(label="Your team")
    await page.get_by_label("Tool", exact=True).fill("write_*")
    await press(page, "Save rule")
    await expect(page.get_by_role("row", name="write_*")).to_contain_text(f"Team {acme.name}")

    await tabs.get_by_role("link", name="Quotas").click()
    await press(page, "New quota")
    await page.get_by_label("Limit, in US dollars").fill("600")
    await press(page, "Save quota")
    await expect(page.get_by_role("alert")).to_contain_text("allows 500")
    await page.get_by_label("Limit, in US dollars").fill("20")
    await press(page, "Save quota")
    await expect(page.get_by_role("button", name="Actions for")).to_have_count(1)
    await check_accessible(page)

    await acme.member.connect(vendor.url)
    model.script(WRITE)
    await page.goto(f"/sessions/{(await acme.member.run())['session_id']}")
    await expect(page.get_by_text(f"Waiting for {acme.member.name} to approve notes.write_note")).to_be_visible()

    await page.goto("/settings/keys")
    await press(page, "New key")
    await page.get_by_label("Name").fill("Backend")
    await page.get_by_label("Kind").select_option("team_admin")
    await expect(team_field).to_have_count(0)
    await press(page, "Make key")
    key = admin.with_key(await page.get_by_role("dialog").locator("pre").inner_text())
    assert (await key.get("/v1/me"))["team"] == acme.name
