import re

import pytest
from playwright.async_api import expect

from tests.console.browser import check_accessible
from tests.support.waiting import until

pytestmark = pytest.mark.browser


async def test_the_demos_link_leads_through_consent_and_an_approval_to_a_finished_run(deployment, visitors):
    deployment.environ = {"DEPUTIZE_DATA_DIR": str(deployment.folder / "data")}
    demo = await deployment.spawn("demo")
    visitor = await visitors(demo.url)
    link = await until(lambda: re.search(r"(http\S+/login\?\S+)\s", demo.log.read_text()))
    page = await visitor.open(link[1])
    await expect(page.get_by_text("The model is scripted")).to_be_visible()
    await check_accessible(page)

    await page.get_by_role("button", name="Connect the tracker").click()
    await page.get_by_role("button", name="Deny").click()
    await expect(page.get_by_role("button", name="Dismiss")).to_be_visible()
    await page.get_by_role("button", name="Connect the tracker").click()
    await page.get_by_role("button", name="Allow").click()
    await page.get_by_role("button", name="Send").click()
    await expect(page.get_by_role("region", name="Approval")).to_contain_text("slow search")

    second_tab = await visitor.open("/approvals")
    await expect(second_tab.get_by_role("navigation", name="Main")).to_contain_text("1 waiting")
    await second_tab.get_by_role("button", name="Approve", exact=True).click()
    await expect(second_tab.get_by_text("Nothing needs approval")).to_be_visible()

    await expect(page.get_by_text("Completed", exact=True)).to_be_visible()
    await page.get_by_role("button", name="tracker.create_issue").click()
    await expect(page.locator("pre")).to_contain_text('"state": "open"')
    await page.get_by_role("link", name="Home").click()
    await expect(page.get_by_role("table", name="Sessions")).to_contain_text("Create an issue about slow search")
