import asyncio
import io

import pytest
from PIL import Image
from playwright.async_api import expect

from tests.console.browser import check_accessible, choose, press
from tests.providers import Call, Say
from tests.servers.helpers import add, new_team, pick
from tests.support.stalling import Stall
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth
from tests.vendor.oauth_flow import connect_with_consent

pytestmark = pytest.mark.browser


async def send(page, text):
    await page.get_by_label("Message").fill(text)
    await page.keyboard.press("Enter")
    await expect(page.get_by_label("Message")).to_have_value("")


async def test_a_reload_in_mid_stream_loses_nothing(visitor, model):
    hold, answer = asyncio.Event(), "Sunlight scatters off the air, and blue scatters most."
    model.script(Say(answer, hold=hold), Say("Dust makes it red."), Say("Never ends.", hold=asyncio.Event()))
    page = await visitor.open("/sessions/new")
    await send(page, "Why is the sky blue?")
    reply = page.locator(".markdown").first
    await expect(reply).to_contain_text("Sun")
    so_far = await reply.inner_text()
    assert so_far != answer
    await send(page, "And at sunset?")
    await page.get_by_label("Message").fill("Not sent yet")

    await page.reload()
    await expect(reply).to_have_text(so_far)
    await expect(page.get_by_text("And at sunset?")).to_be_visible()
    await expect(page.get_by_label("Message")).to_have_value("Not sent yet")
    hold.set()
    await expect(page.get_by_text("Completed", exact=True)).to_be_visible()
    await expect(page.locator(".markdown")).to_have_text([answer, "Dust makes it red."])
    await expect(page.get_by_text("And at sunset?")).to_have_count(1)

    await send(page, "Go on for ever.")
    await expect(page.locator(".markdown").last).to_contain_text("Neve")
    await page.get_by_role("button", name="Stop").click()
    await expect(page.get_by_text("Cancelled", exact=True)).to_be_visible()
    await expect(page.locator(".markdown")).to_contain_text([answer, "Dust makes it red.", "Neve"])


async def test_a_write_with_an_unknown_outcome_starts_expanded(visitor, user, vendor, model):
    vendor.add_tool("slow", stall := Stall())
    await user.connect(vendor.url)
    await user.allow("notes.*")
    model.script(Call("notes__slow"), Say("Done."))
    run = await user.run(tool_options={"notes.*": {"timeout_seconds": 0.3}})
    stall.release.set()

    page = await visitor.open(f"/runs/{run['id']}")

    await expect(page.get_by_text("A write may have run")).to_be_visible()
    await expect(page.get_by_text("Check on the server before you repeat anything")).to_be_visible()


async def test_text_from_models_and_tools_is_not_rendered_as_html(visitor, user, model, notes):
    markup = f'<img src="{notes.origin}/pixel"><b>bold</b>'
    notes.notes["page"] = markup
    said = f"{markup}\n\n![chart]({notes.origin}/pixel) [go](javascript:void(0)) **strong**"
    model.script(Call("notes__read_note", {"key": "page"}, thinking=markup), Say(said))
    run = await user.run()

    page = await visitor.open(f"/runs/{run['id']}")
    await page.get_by_role("button", name="notes.read_note").click()
    await page.get_by_text("Thinking").click()

    await expect(page.get_by_text(markup)).to_have_count(3)
    await expect(page.locator(".markdown strong")).to_have_text("strong")
    await expect(page.locator("main img, main b, .markdown a")).to_have_count(0)
    await check_accessible(page)


async def test_questions_sub_agents_files_and_images_are_handled_in_place(visitor, model, notes):
    picture = io.BytesIO()
    Image.new("RGB", (8, 8)).save(picture, "PNG")
    hold = asyncio.Event()
    model.script(
        Call("ask_user", {"question": "Which day?", "choices": ["Monday", "Friday"]}),
        Call("delegate", {"task": "Note the day."}),
        Call("notes__write_note", {"key": "day", "text": "Friday"}),
        Say("The child is done.", hold=hold),
        Call("write_file", {"path": "plans/day.md", "content": "# It is Friday"}),
        Say("All done."),
    )
    page = await visitor.open("/sessions/new")
    await page.get_by_role("button", name="Options").click()
    await page.get_by_label("Sub-agents").check()
    await page.get_by_role("button", name="Use these").click()
    attachment = {"name": "dot.png", "mimeType": "image/png", "buffer": picture.getvalue()}
    await page.locator("input[type=file]").set_input_files(attachment)
    await expect(page.get_by_alt_text("Attachment 1")).to_be_visible()
    await send(page, "Plan it.")

    await page.get_by_role("combobox", name="answer").select_option("Friday")
    await page.get_by_role("button", name="Answer", exact=True).click()
    await page.get_by_role("button", name="Approve", exact=True).click()
    await page.get_by_role("button", name="Sub-agent").click()
    await expect(page.locator(".markdown")).to_have_text("The")
    hold.set()
    await expect(page.locator(".markdown")).to_have_text(["The child is done.", "All done."])

    assert notes.notes == {"day": "Friday"}
    await expect(page.get_by_alt_text("Attached")).to_have_js_property("naturalWidth", 8)
    await page.get_by_role("button", name="Files").click()
    await page.get_by_role("button", name="plans/day.md").click()
    await expect(page.get_by_role("heading", name="It is Friday")).to_be_visible()


async def test_a_lost_grant_is_reconnected_from_the_conversation(visitor, user, model):
    async with Vendor(auth=OAuth()) as vendor:
        connection = await connect_with_consent(user, vendor)
        await user.get(f"/v1/connections/{connection['id']}/tools")
        vendor.auth.revoke_grants()
        model.script(Call("notes__read_note", {"key": "plan"}), Say("There is no plan."))
        run = await user.run()

        page = await visitor.open(f"/sessions/{run['session_id']}")
        await page.get_by_role("button", name="Reconnect", exact=True).click()

        await expect(page.get_by_text("There is no plan.")).to_be_visible()


async def test_an_agent_that_needs_a_server_offers_to_connect_it(visitors, service, admin, vendor, model):
    acme, visitor = await new_team(admin), await visitors(service.url)
    await add(acme.admin, "crm", vendor.url)
    await acme.member.post("/v1/agents", {"name": "seller"})
    await visitor.sign_in(acme.member)
    model.script(Say("You have no customers."))

    page = await visitor.open("/agents/seller")
    await page.get_by_label("Servers it needs").fill("crm")
    await press(page, "Save and publish…")
    await press(page, "Publish")
    await expect(page.get_by_role("main").get_by_text("Version 2 is live")).to_be_visible()
    run = await acme.member.run(agent="seller")

    page = await visitor.open(f"/sessions/{run['session_id']}")
    await expect(page.get_by_role("link", name="Connect crm")).to_have_attribute("href", run["waiting_on"][0]["url"])
    await check_accessible(page)
    await pick(acme.member, "crm")
    await expect(page.get_by_text("You have no customers.")).to_be_visible()


async def test_a_session_is_found_renamed_exported_and_deleted(visitor, user, notes, model):
    model.script(
        Say("The <b>March</b> invoices are paid."), Say("Rain."), Call("notes__write_note", {"key": "a", "text": "b"})
    )
    bills = (await user.run("Check the bills"))["session_id"]
    await user.run("Weather in Oslo")
    await user.run("Note that down", session_id=bills)
    page = await visitor.open("/sessions")
    titles = page.get_by_role("table").get_by_role("link")
    await expect(titles).to_have_text(["Check the bills", "Weather in Oslo"])
    await page.get_by_text("Newest").click()
    await expect(titles).to_have_text(["Weather in Oslo", "Check the bills"])

    await page.get_by_role("searchbox").fill("march invoice")
    await expect(page.locator("mark")).to_have_text(["March", "invoices"])
    await page.reload()
    await expect(page.get_by_text("The <b>March</b> invoices are paid.")).to_be_visible()
    await check_accessible(page)
    await choose(page, "Actions for Check the bills", "Rename")
    await page.get_by_label("Title", exact=True).fill("Accounts")
    await press(page, "Rename")
    await expect(titles).to_have_text(["Accounts"])
    async with page.expect_download() as download:
        await choose(page, "Actions for Accounts", "Export as Markdown")
    assert (await asyncio.to_thread((await (await download.value).path()).read_text)).startswith("# Accounts")

    other_tab = await visitor.open(f"/sessions/{bills}")
    await expect(other_tab.get_by_text("Note that down")).to_be_visible()
    await titles.click()
    await choose(page, "Actions for Accounts", "Delete")
    await expect(page.get_by_role("dialog")).to_contain_text("Its run is stopped first")
    await page.get_by_role("button", name="Delete", exact=True).dblclick()
    await expect(titles).to_have_text(["Weather in Oslo"])
    await expect(other_tab.get_by_text("This session has been deleted")).to_be_visible()
    await page.get_by_role("searchbox").fill("invoice")
    await expect(page.get_by_text("No session has all of those words")).to_be_visible()
