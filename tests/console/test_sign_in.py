import pytest
from playwright.async_api import expect

from tests.console.browser import check_accessible

pytestmark = pytest.mark.browser

PASSWORD = "a long enough password"


async def test_an_invited_person_signs_in_and_is_never_redirected_to_another_site(visitors, service, admin, user):
    email = f"{user.name}@example.com"
    invitation = await admin.post("/v1/invitations", {"email": email})
    page = await (await visitors(service.url)).open(invitation["url"])
    await page.get_by_label("Choose a password").fill(PASSWORD)
    await page.keyboard.press("Enter")
    await page.get_by_role("button", name="Account:").click()
    await page.get_by_role("menuitem", name="Sign out").click()
    await page.wait_for_url("**/sign-in")

    await page.goto("/approvals/history", wait_until="commit")
    await page.get_by_label("Email").fill(email)
    await page.get_by_label("Password").fill("not the password")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_be_visible()
    await check_accessible(page)
    await page.get_by_label("Password").fill(PASSWORD)
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("No approvals yet")).to_be_visible()

    for target in (f"{service.url.removeprefix('http:')}/usage", "/usage/../openid/staff?invitation=a"):
        await page.goto(f"/sign-in?next={target}", wait_until="commit")
        await expect(page).to_have_url(f"{service.url}/")
