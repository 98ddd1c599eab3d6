"""Pages say what is so: of rules that bind others, of invitations, and in a CSV."""

import csv

import pytest
from playwright.async_api import expect

from tests.accounts.helpers import new_email
from tests.console.browser import check_accessible, choose, press
from tests.providers import Say
from tests.runs.helpers import READ
from tests.teams.admins.conftest import new_customer

pytestmark = pytest.mark.browser


async def test_a_teams_rule_and_an_invitations_role_are_shown_as_they_are(visitors, service, admin, vendor):
    acme, boss, member = await new_customer(admin), await visitors(service.url), await visitors(service.url)
    await admin.post("/v1/policies", {"team": acme.name, "server": vendor.url, "tool": acme.name, "effect": "deny"})
    await boss.sign_in_as_admin(service, name := admin.as_user().name)
    page = await boss.open("/settings/rules?level=team")
    await choose(page, f"Actions for {acme.name}", "Explain a call under it")
    await press(page, "Explain")
    await expect(page.get_by_text("It would be denied")).to_be_visible()
    await page.get_by_label("Made by").select_option("mine")
    await press(page, "Explain")
    await expect(page.get_by_text("This is for a call of your own")).to_be_visible()

    await member.sign_in(acme.member)
    theirs = await member.open("/settings/rules")
    await expect(theirs.get_by_text("An admin's rules are not listed here")).to_be_visible()

    email = new_email()
    promotion = await admin.post("/v1/invitations", {"email": email, "user": acme.member.name, "role": "admin"})
    as_admin = await admin.post("/v1/invitations", {"email": new_email(), "user": name})
    await page.goto("/settings/users")
    await expect(page.get_by_role("row", name=promotion["email"])).to_contain_text("Admin, in place of member")
    await expect(page.get_by_role("row", name=as_admin["email"])).to_contain_text("Admin")
    await check_accessible(page)
    await theirs.goto(as_admin["url"])
    await expect(theirs.get_by_text("Your role will be admin.")).to_be_visible()


async def test_a_csv_has_the_rows_of_its_table(visitor, user, notes, model):
    model.script(READ, Say("Done."))
    run = await user.run()
    for by, name, counts in (("tool", "notes.read_note", ("0", "1")), ("model", run["model"], ("2", "0"))):
        page = await visitor.open(f"/usage?by={by}")
        async with page.expect_download() as download:
            await press(page, "CSV")
        [row] = csv.DictReader((await (await download.value).path()).read_text().splitlines())
        assert (row[by], row["model_requests"], row["tool_calls"]) == (name, *counts)
