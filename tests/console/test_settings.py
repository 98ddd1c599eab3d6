import pytest
from playwright.async_api import expect
from starlette.responses import Response

from tests.console.browser import check_accessible, choose, press
from tests.support.http import serving

pytestmark = pytest.mark.browser

PASSWORD, NEW_PASSWORD = "a first long password", "a second long password"


async def read_shown_secret(page):
    secret = await page.get_by_role("dialog").locator("pre").inner_text()
    await press(page, "Done")
    return secret


@pytest.fixture
async def admin_visitor(visitors, service, user):
    visitor = await visitors(service.url)
    await visitor.sign_in_as_admin(service, user.name)
    return visitor


async def test_a_member_manages_their_own_keys_and_rules(visitor, user, notes):
    page = await visitor.open("/settings")
    await expect(page.get_by_role("navigation", name="Settings").get_by_role("link")).to_have_text(
        ["Keys", "Rules", "Account"]
    )
    await press(page, "New key")
    await page.get_by_label("Name").fill("Laptop")
    await press(page, "Make key")
    laptop = user.with_key(await read_shown_secret(page))
    assert (await laptop.get("/v1/me"))["scopes"] == ["connections", "runs", "runs:read", "tools", "usage"]
    await choose(page, "Actions for Laptop", "Revoke")
    await page.get_by_role("button", name="Cancel").press("Enter")
    await expect(page.get_by_role("button", name="Actions for Laptop")).to_be_focused()
    await choose(page, "Actions for Laptop", "Revoke")
    await press(page, "Revoke")
    await expect(page.get_by_role("row", name="Laptop")).to_contain_text("Revoked")
    await laptop.get("/v1/me", expect=401)

    await page.get_by_role("link", name="Rules").click()
    await press(page, "New rule")
    await page.get_by_label("Tool", exact=True).fill("notes.read_*")
    await page.get_by_role("radio", name="Deny").check()
    await page.get_by_text("Condition and limits").click()
    await page.get_by_label("Applies only when").fill("{oops")
    await press(page, "Save rule")
    await expect(page.get_by_role("alert")).to_contain_text("“Applies only when” is not valid JSON")
    await page.get_by_label("Applies only when").fill('{"properties": {"key": {"const": "secret"}}}')
    await press(page, "Save rule")

    await press(page, "Explain a call")
    await page.get_by_label("Tool", exact=True).fill("notes.read_note")
    for key, verdict in (("plan", "It would run"), ("secret", "It would be denied")):
        await page.get_by_label("Arguments").fill(f'{{"key": "{key}"}}')
        await press(page, "Explain")
        await expect(page.get_by_text(verdict)).to_be_visible()
    await expect(page.get_by_role("listitem").filter(has_text="Decides")).to_contain_text("notes.read_*")
    await check_accessible(page)


async def test_an_admin_invites_moves_and_erases_someone(admin_visitor, visitors, service, admin, stranger):
    email = f"{stranger.name}@example.com"
    await stranger.get("/v1/me")
    page = await admin_visitor.open(f"/settings/users?user={stranger.name}")
    await press(page, "Invite")
    await page.get_by_role("textbox", name="Email").fill(email)
    await page.get_by_label("Signs in as").fill(stranger.name)
    await press(page, "Make link")
    token = (await read_shown_secret(page)).rpartition("/")[2]
    await check_accessible(page)

    invited = await visitors(service.url)
    own = {"Origin": service.url}
    accepted = {"token": token, "password": PASSWORD}
    assert (await invited.context.request.post("/v1/invitations/accept", data=accepted, headers=own)).ok
    account = await invited.open("/settings/account")
    await press(account, "Change password")
    await account.get_by_label("Current password").fill(PASSWORD)
    await account.get_by_label("New password", exact=True).fill(NEW_PASSWORD)
    await account.get_by_label("New password again").fill(NEW_PASSWORD)
    await account.keyboard.press("Enter")
    await expect(account.get_by_role("dialog")).to_have_count(0)
    signing_in = {"email": email, "password": NEW_PASSWORD}
    assert (await invited.context.request.post("/v1/sign-in", data=signing_in, headers=own)).ok
    await account.close()

    users = page.get_by_role("table", name="Users")
    await users.get_by_role("button").click()
    await page.get_by_role("menuitem", name="Edit").click()
    await page.get_by_role("dialog").get_by_label("Team").fill(f"team-of-{stranger.name}")
    await page.get_by_role("option", name="New team").click()
    await press(page, "Save")
    await expect(users).to_contain_text(f"team-of-{stranger.name}")
    await page.get_by_role("link", name="Teams").click()
    await page.get_by_role("table", name="Teams").get_by_role("link", name=f"team-of-{stranger.name}").click()

    await users.get_by_role("button").click()
    await page.get_by_role("menuitem", name="Erase").click()
    await page.get_by_label("Type the user's name").fill("someone else")
    await press(page, "Erase for good")
    await expect(page.get_by_role("alert")).to_contain_text("not this user's name")
    await page.get_by_label("Type the user's name").fill(stranger.name)
    await press(page, "Erase for good")
    await expect(page.get_by_text("No user matches")).to_be_visible()
    await admin.get(f"/v1/users/{stranger.name}", expect=404)


async def test_an_admin_sets_a_quota_and_tries_a_webhook(admin_visitor, admin, stranger):
    await admin.post("/v1/users", {"user": stranger.name, "team": f"team-of-{stranger.name}"})
    page = await admin_visitor.open("/settings/quotas")
    await press(page, "New quota")
    await page.get_by_label("Applies to").select_option("user")
    await page.get_by_label("User", exact=True).fill(stranger.name)
    await page.get_by_label("Limit, in US dollars").fill("12.5")
    await press(page, "Save quota")
    await expect(page.get_by_role("listitem").filter(has_text=f"{stranger.name} · Cost")).to_contain_text(
        "$0.00 of $12.50"
    )
    assert [quota["limit"] for quota in await stranger.list("/v1/quotas")] == ["12.5"]

    async with serving(Response("<b>Thanks.</b>")) as url:
        await page.get_by_role("link", name="Webhooks").click()
        await press(page, "New webhook")
        await page.get_by_label("URL").fill(url)
        await page.get_by_label("Team").fill(f"team-of-{stranger.name}")
        await press(page, "Save webhook")
        assert (await read_shown_secret(page)).startswith("whsec_")
        await page.get_by_role("link", name=url).click()
        await press(page, "Send a test")
        await press(page, "webhook.test")
        attempts = page.get_by_role("list", name="Attempts").get_by_role("listitem")
        await expect(attempts).to_contain_text(["<b>Thanks.</b>"])
        await press(page, "Send again")
        await check_accessible(page)
        await expect(attempts).to_have_count(2)
    await press(page, "Close")
    await choose(page, "More", "Delete")
    await press(page, "Delete")
    await page.wait_for_url("**/settings/webhooks")
    assert url not in [webhook["url"] for webhook in await admin.list("/v1/webhooks")]


async def test_a_rule_shows_its_connections_name_or_that_it_has_lapsed(visitor, user, vendor):
    connection = await user.connect(vendor.url)
    await user.allow("notes.write_note")
    await user.allow("gone.write_note")
    await user.patch(f"/v1/connections/{connection['id']}", {"name": "moved"})
    page = await visitor.open("/settings/rules")
    await expect(page.get_by_role("row", name="gone.write_note")).to_contain_text("lapsed")
    await expect(page.get_by_role("row", name="moved.write_note")).to_contain_text("Allow")
    await expect(page.get_by_role("row", name="moved.write_note")).not_to_contain_text("lapsed")


async def test_a_rule_that_is_saved_twice_offers_to_delete_the_copy(visitor, user, notes):
    first = await user.post("/v1/policies", {"tool": "notes.read_note", "effect": "ask"})
    page = await visitor.open("/settings/rules")
    await press(page, "New rule")
    await page.get_by_label("Tool", exact=True).fill("notes.read_note")
    await press(page, "Save rule")
    await press(page, "Delete the copy")

    await expect(page.get_by_role("dialog")).to_have_count(0)
    assert [rule["id"] for rule in await user.list("/v1/policies")] == [first["id"]]
