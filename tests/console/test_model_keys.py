import pytest
from playwright.async_api import expect

from tests.console.browser import check_accessible, choose, press
from tests.providers import KEY, Say

pytestmark = pytest.mark.browser


async def test_a_team_admin_adds_a_key_sees_who_paid_and_deletes_it(visitors, service, admin, model):
    user = admin.as_user(team=admin.as_user().name)
    await admin.patch(f"/v1/users/{(await user.get('/v1/me'))['id']}", {"role": "team_admin"})
    visitor = await visitors(service.url)
    await visitor.sign_in(user)
    model.respond = lambda request: Say("Hi")
    await user.run()

    page = await visitor.open("/settings/models")
    await press(page, "Add key")
    await page.get_by_label("Provider").select_option("anthropic")
    await page.get_by_label("Base URL").fill(model.url)
    await page.get_by_label("API key").fill("sk-proj-for-another-provider")
    await press(page, "Save key")
    await expect(page.get_by_role("alert")).to_contain_text("That is an OpenAI key")
    await check_accessible(page)
    await page.get_by_label("API key").fill(KEY)
    await press(page, "Save key")
    await expect(page.get_by_role("row", name="anthropic")).to_contain_text(f"…{KEY[-4:]}")
    await check_accessible(page)

    await user.run()
    usage = await visitor.open("/usage")
    await usage.get_by_role("radio", name="Billed to").check()
    for payer in ("Deployment", "Team"):
        await expect(usage.get_by_role("table").get_by_role("link", name=payer, exact=True)).to_be_visible()
    await check_accessible(usage)

    await choose(page, "Actions for anthropic", "Delete")
    await press(page, "Delete")
    await expect(page.get_by_text("No keys yet")).to_be_visible()
