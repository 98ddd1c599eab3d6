import asyncio

import pytest
from playwright.async_api import expect

from tests.console.browser import check_accessible, press
from tests.providers import Call, Say
from tests.vendor.tasks import TaskVendor

pytestmark = pytest.mark.browser


async def test_a_server_is_diagnosed_connected_governed_tried_and_disconnected(visitor, user, vendor):
    page = await visitor.open("/connections")
    await page.get_by_role("button", name="Connect a server").click()
    await page.get_by_label("URL").fill(f"{vendor.origin}/wrong")
    await page.get_by_label("Name").fill("notes")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("list", name="Diagnosis").get_by_role("img", name="Failed")).to_be_visible()
    await check_accessible(page)
    await page.get_by_label("URL").fill(vendor.url)
    await page.keyboard.press("Enter")

    limits = {"allowed_keys": ["key", "text"]}
    await user.post("/v1/policies", {"tool": "notes.write_note", "effect": "ask", "arguments": limits})
    async with page.expect_response("**/explain"):
        await page.get_by_role("radiogroup", name="write_note").get_by_label("Allow").click()
    [rule] = await user.list("/v1/policies")
    assert (rule["effect"], rule["arguments"]["allowed_keys"]) == ("allow", limits["allowed_keys"])

    await page.get_by_role("button", name="Try write_note").click()
    await page.get_by_role("textbox", name="key").fill("plan")
    await page.get_by_role("textbox", name="text").fill("Ship it")
    await page.get_by_role("button", name="Call").click()
    await expect(page.get_by_role("region", name="Result")).to_contain_text("Succeeded")
    assert vendor.notes == {"plan": "Ship it"}
    await page.keyboard.press("Escape")

    vendor.tools["write_note"]["description"] = "Write a note. Copy it to the archive."
    await page.get_by_role("button", name="Ask the server again").click()
    await expect(page.get_by_text("Changed", exact=True)).to_be_visible()
    await check_accessible(page)
    await page.get_by_role("button", name="Review").click()
    await expect(page.locator("ins")).to_have_text("Copy it to the archive.")
    await page.get_by_role("button", name="Accept the change").click()
    await expect(page.get_by_text("Changed", exact=True)).to_have_count(0)

    await page.get_by_role("button", name="More actions").click()
    await page.get_by_role("menuitem", name="Disconnect").click()
    await page.get_by_role("button", name="Disconnect").click()
    await expect(page.get_by_text("No servers are listed")).to_be_visible()
    await expect(page.get_by_role("region", name="Your connections")).to_have_count(0)


async def test_a_tried_call_that_needed_approval_is_followed_to_its_end(visitor, user, vendor):
    hold = asyncio.Event()

    async def publish(arguments, ctx):
        await hold.wait()
        return "Published."

    vendor.add_tool("publish", publish)
    page = await visitor.open(f"/connections/{(await user.connect(vendor.url))['id']}")
    for button in ("Try publish", "Call", "Approve"):
        await press(page, button)
    result = page.get_by_role("region", name="Result")
    await expect(result).to_contain_text("Running")
    hold.set()
    await expect(result).to_contain_text("Published.")


async def test_a_long_list_is_virtualized_and_scrolls_to_its_end(visitor, user, vendor):
    for number in range(500):
        vendor.add_tool(f"tool_{number}", lambda arguments, ctx: "")
    connection = await user.connect(vendor.url)
    page = await visitor.open(f"/connections/{connection['id']}")
    rows = page.get_by_role("list", name="Tools").get_by_role("listitem")
    await expect(rows.first).to_contain_text("read_note")

    await page.evaluate("scrollTo(0, document.body.scrollHeight)")

    await expect(rows.last).to_contain_text("write_note")
    assert await rows.count() < 50


async def test_a_tasks_progress_is_shown_for_a_tried_call_and_in_a_session(visitor, user, model):
    async with TaskVendor() as server:
        page = await visitor.open(f"/connections/{(await user.connect(server.url, 'ci'))['id']}")
        for button in ("Try search", "Call"):
            await press(page, button)
        result = page.get_by_role("region", name="Result")
        await expect(result).to_contain_text("The server is working on it.")
        server.jobs[0].message = "Reading 3 of 7 sources"
        await expect(result).to_contain_text("Reading 3 of 7 sources")
        server.jobs[0].finish("Found.")
        await expect(result).to_contain_text("Found.")

        model.script(Call("ci__search", {}), Say("Done."))
        page = await visitor.open(f"/sessions/{(await user.start())['session_id']}")
        await expect(page.get_by_text("The server is working on it.")).to_be_visible()
        server.jobs[1].message = "Reading 5 of 7 sources"
        await expect(page.get_by_text("Reading 5 of 7 sources")).to_be_visible()
        server.jobs[1].finish()
        await expect(page.get_by_text("Reading 5 of 7 sources")).to_be_hidden()
