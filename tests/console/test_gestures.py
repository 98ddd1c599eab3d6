"""One gesture acts once, and loses no work."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.console.browser import choose, lose_next_reply, press
from tests.providers import Say

pytestmark = pytest.mark.browser


async def test_a_second_click_or_someone_elses_decision_approves_nothing_unread(visitor, user, notes):
    for key in "abc":
        await user.call("notes.write_note", {"key": key, "text": "Draft"})
    page = await visitor.open("/approvals")
    rows = page.get_by_role("article")
    await expect(rows).to_have_count(3)
    # The second click comes as soon as the next row has taken the place of the first.
    await page.evaluate("""() => new MutationObserver((_, observer) => {
        const rows = document.querySelectorAll("article");
        if (rows.length !== 2) return;
        observer.disconnect();
        rows[0].querySelector("button").click();
    }).observe(document.body, { childList: true, subtree: true })""")

    await rows.first.get_by_role("button", name="Approve", exact=True).dblclick()

    await expect(rows).to_have_count(2)
    await rows.first.get_by_role("button", name="Edit").click()
    await page.get_by_role("dialog").get_by_role("textbox", name="text").fill("Final")
    opened, _ = await user.list("/v1/approvals", status="pending")
    await user.approve(opened["id"])
    await expect(page.get_by_text(f"approved as it was by {user.name} while you had it open").first).to_be_visible()
    await expect(rows).to_have_count(1)


async def test_a_key_whose_reply_is_lost_is_made_once_and_survives_a_stray_click(visitor, user):
    page = await visitor.open("/settings/keys")
    await press(page, "New key")
    await page.get_by_label("Name").fill("Laptop")
    await page.mouse.click(5, 5)
    await press(page, "Keep editing")
    await lose_next_reply(page, "/v1/keys")
    await press(page, "Make key")
    await expect(page.get_by_role("alert")).to_contain_text("try again")
    await page.get_by_role("button", name="Make key").dblclick()

    secret = await page.get_by_role("dialog").locator("pre").inner_text()
    assert [key["name"] for key in await user.list("/v1/keys")] == ["Laptop"]
    assert (await user.with_key(secret).get("/v1/me"))["user"] == user.name


async def test_a_message_or_a_steer_whose_reply_is_lost_is_sent_once(visitor, user, model):
    hold = asyncio.Event()
    model.script(Say("First."), Say("Second."), Say("Third.", hold=hold), Say("Steered."))
    page = await visitor.open(f"/sessions/{(await user.run())['session_id']}")
    await page.get_by_label("Message").fill("Again.")
    await lose_next_reply(page, "/v1/runs")
    await press(page, "Send")
    await expect(page.get_by_text("Second.")).to_be_visible()
    await press(page, "Send")

    await expect(page.get_by_label("Message")).to_have_value("")
    assert len(await user.list("/v1/runs")) == 2

    await page.get_by_label("Message").fill("Once more.")
    await press(page, "Send")
    await expect(page.get_by_label("Message")).to_have_value("")
    await expect(page.locator(".markdown")).to_have_count(3)
    await page.get_by_placeholder("Steer it").fill("Be brief.")
    await lose_next_reply(page, "/steer")
    await press(page, "Send")
    await expect(page.get_by_role("alert")).to_contain_text("try again")
    # The run ends before the second try, which must not start another.
    hold.set()
    await expect(page.get_by_text("Steered.")).to_be_visible()
    await expect(page.get_by_placeholder("Reply")).to_be_visible()
    await press(page, "Send")

    await expect(page.get_by_label("Message")).to_have_value("")
    await expect(page.get_by_text("Be brief.")).to_have_count(1)
    assert len(await user.list("/v1/runs")) == 3


async def test_trying_again_leaves_one_call_in_the_inbox(visitor, user, vendor):
    connection = await user.connect(vendor.url)
    page = await visitor.open(f"/connections/{connection['id']}")
    await page.get_by_role("button", name="Try write_note").click()
    dialog = page.get_by_role("dialog")
    await dialog.get_by_role("textbox", name="key required").fill("a")
    await dialog.get_by_role("textbox", name="text").fill("First")
    await lose_next_reply(page, "/v1/calls")
    await press(page, "Call")
    await expect(dialog.get_by_role("alert")).to_contain_text("try again")
    await press(page, "Call")
    await expect(dialog.get_by_role("region", name="Approval")).to_contain_text("First")
    await dialog.get_by_role("textbox", name="text").fill("Second")
    await press(page, "Call")

    await expect(dialog.get_by_role("region", name="Approval")).to_contain_text("Second")
    assert [call["status"] for call in await user.list("/v1/calls")] == ["awaiting_approval", "cancelled"]


async def test_an_edit_shows_someone_elses_before_it_replaces_it_and_survives_back(visitors, service, admin, user):
    await user.get("/v1/me")
    visitor = await visitors(service.url)
    await visitor.sign_in_as_admin(service, f"admin-{user.name}")
    page = await visitor.open(f"/settings/users?user={user.name}")
    await page.get_by_role("link", name="Keys").click()
    await page.get_by_role("link", name="Users").click()
    await choose(page, f"Actions for {user.name}", "Edit")
    await page.get_by_label("Name", exact=True).fill("Ours")
    await page.evaluate("history.back()")
    await press(page, "Keep editing")
    await admin.patch(f"/v1/users/{user.name}", {"display_name": "Theirs", "role": "approver"})

    await press(page, "Save")
    await expect(page.get_by_role("alert")).to_contain_text("Theirs")
    await press(page, "Save")

    await expect(page.get_by_role("dialog")).to_have_count(0)
    saved = await admin.get(f"/v1/users/{user.name}")
    assert (saved["display_name"], saved["role"]) == ("Ours", "approver")
