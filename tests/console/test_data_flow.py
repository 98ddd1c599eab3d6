import re

import pytest
from playwright.async_api import expect

from tests.console.browser import check_accessible, choose, press
from tests.dataflow.helpers import LEAK, READ_MAIL, fetch, open_office
from tests.providers import Call

pytestmark = pytest.mark.browser

LINK = "https://news.example/story"


async def test_an_approval_marks_its_addresses_and_remembers_the_host(visitor, user, model):
    async with open_office(user, model) as office:
        office.inbox = f"See {LINK}"
        leak = fetch(prompt=f"Compare with {LINK} and https://docs.example.org/a")
        approval = await office.asks(READ_MAIL, leak, text="Use docs.example.org.")
        page = await visitor.open("/approvals")
        addresses = page.get_by_role("list", name="Where each address came from").get_by_role("listitem")
        marked = [
            f"Made up{LEAK}",
            f"From a result{LINK} · returned by mail.read",
            "From a personhttps://docs.example.org/a",
        ]
        await expect(addresses).to_have_text(marked)
        await expect(page.get_by_role("article")).to_contain_text("The call could leak data")
        await check_accessible(page)
        await addresses.get_by_role("link").click()
        await expect(page.get_by_text(f"See {LINK}")).to_be_visible()
        await page.get_by_role("link", name="Its session").click()
        await expect(addresses).to_have_text(marked)
        await choose(page, "Remember", "Approve, and stop asking about collector.example, news.example")
        assert (await user.finished({"id": approval["run_id"]}))["status"] == "completed"

    await page.goto("/approvals/history")
    await page.get_by_role("row", name="Made-up address").get_by_role("link", name="web.fetch").click()
    await expect(page.get_by_text("Addresses on collector.example, news.example, for this connection")).to_be_visible()
    await page.goto("/settings/rules")
    await expect(page.get_by_role("row", name="Addresses on collector.example")).to_contain_text("Trusted")


async def test_a_rule_is_tried_on_the_past_saved_and_edited(visitor, user, model):
    async with open_office(user, model) as office:
        await office.completes(READ_MAIL, Call("web__search"), READ_MAIL)
        await office.asks(Call("mail__send", {"to": "ada@example.com"}), text="Tell ada@example.com.")
        page = await visitor.open("/settings/rules")
        await press(page, "New rule")
        await page.get_by_label("Tool", exact=True).fill("mail.*")
        await page.get_by_label("Only after a read").check()
        await page.get_by_label("Read from server").fill("wbe")
        await press(page, "Try on past calls")
        await expect(page.get_by_role("alert")).to_contain_text("“wbe” names no server")
        await page.get_by_label("Read from server").fill(office.web.url)
        await press(page, "Try on past calls")
        await expect(page.get_by_text("Of 4 past calls, 1 would ask")).to_be_visible()
        await check_accessible(page)
        await press(page, "Save rule")
        await expect(page.get_by_role("row", name="mail.*")).to_contain_text(f"after reading from {office.web.origin}")

        await choose(page, "Actions for mail.*", "Edit")
        await expect(page.get_by_label("Read from server")).to_have_value(office.web.origin)
        await page.get_by_label("Only after a read").uncheck()
        await page.get_by_role("radio", name="Allow").check()
        await page.get_by_label("Arguments that a person must have written").fill("to, cc")
        await press(page, "Try on past calls")
        await expect(page.get_by_text("Of 4 past calls, 2 would run")).to_be_visible()
        await press(page, "Save rule")
        await expect(page.get_by_role("row", name="mail.*")).to_have_text([re.compile("if a person wrote to, cc")])


async def test_an_admin_has_a_call_explained_for_a_team(visitors, service, admin, vendor):
    team, visitor = admin.as_user().name, await visitors(service.url)
    await admin.post("/v1/policies", {"team": team, "server": "*", "tool": "send", "effect": "deny", "after": {}})
    await visitor.sign_in_as_admin(service, admin.as_user().name)
    page = await visitor.open("/settings/rules")
    await press(page, "Explain a call")
    await page.get_by_label("Made by").select_option("team")
    for label, value in {"Team": team, "Server": vendor.url, "Tool": "send"}.items():
        await page.get_by_role("dialog").get_by_label(label, exact=True).fill(value)
    await press(page, "Explain")
    await expect(page.get_by_role("list", name="Rules that name this tool")).to_contain_text("Not read yet")
    await page.get_by_text("What was read before").click()
    await page.get_by_label("Read from server").fill(vendor.url)
    await page.get_by_label("Read from tool").fill("fetch")
    await press(page, "Explain")
    await expect(page.get_by_text("It would be denied")).to_be_visible()
