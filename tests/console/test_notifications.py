import pytest
from playwright.async_api import expect

from tests.console.browser import check_accessible, choose, press
from tests.notices.helpers import ask, outbox_is_empty
from tests.support.mail_server import mail_server

pytestmark = pytest.mark.browser


async def test_an_admin_gives_an_address_sees_why_mail_failed_and_adds_slack(deployment, visitors, vendor):
    async with mail_server() as mailbox:
        service = await deployment.start(**mailbox.settings)
        mailbox.refusals["ada@example.com"] = ["550 5.1.1 <b>No such mailbox</b>"]
        ada = service.admin.as_user("ada", "acme")
        await ada.connect(vendor.url)
        visitor = await visitors(service.url)
        await visitor.sign_in_as_admin(service, "root")
        page = await visitor.open("/settings/users")

        await choose(page, "Actions for ada", "Edit")
        await page.get_by_label("Email").fill("ada@example.com")
        await press(page, "Save")
        await expect(page.get_by_role("table", name="Users")).to_contain_text("ada@example.com")
        await press(page, "Invite")
        await page.get_by_label("Email").fill("grace@example.com")
        await press(page, "Make link")
        await expect(page.get_by_role("dialog")).to_contain_text("being mailed to grace@example.com")
        await press(page, "Done")
        await ask(ada)
        await outbox_is_empty(service)

    await page.get_by_role("link", name="Mail", exact=True).click()
    rows = page.get_by_role("table", name="Mail").get_by_role("row")
    await expect(rows.filter(has_text="Failed")).to_contain_text("550 5.1.1 <b>No such mailbox</b>")
    await expect(rows.filter(has_text="Sent")).to_contain_text("Invitation")
    await check_accessible(page)

    await page.get_by_role("link", name="Webhooks").click()
    await press(page, "New webhook")
    await page.get_by_label("Format").select_option("slack")
    await page.get_by_label("URL").fill(vendor.url)
    await press(page, "Save webhook")
    await expect(page.get_by_role("table", name="Webhooks")).to_contain_text("What needs a person")
    assert [each["format"] for each in await service.admin.list("/v1/webhooks")] == ["slack"]
