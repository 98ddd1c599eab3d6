"""Seeing why a run did what it did."""

import pytest
from playwright.async_api import expect

from tests.console.browser import check_accessible, press
from tests.providers import Call, Fail, Say
from tests.runs.features.test_sub_agents import delegate

pytestmark = pytest.mark.browser


async def test_a_timeline_follows_a_run_and_opens_what_the_model_was_sent(visitor, user, notes, model):
    model.script(
        Fail(500), Call("notes__write_note", {"key": "a", "text": "b"}), delegate(), Say("Below."), Say("Done.")
    )
    fields = {"instructions": "Help {name}.", "variables": {"name": "<b>Ada</b>"}, "spawn_agents": True}
    run = await user.run("Write it.", reminders=[{"every": 2, "text": "Be brief."}], **fields)
    page = await visitor.open(f"/sessions/{run['session_id']}")
    await page.get_by_role("link", name="Timeline").click()
    steps = page.get_by_role("list", name="Steps").get_by_role("listitem")
    await expect(steps.filter(has_text="Wait for approval")).to_contain_text("Pending")

    await user.approve(run["waiting_on"][0]["approval_id"])

    await expect(steps).to_contain_text(
        ["Failed", "Pause", "Retry", "write_note", "Approved", "Request 3", "delegate", "Sub-agent", "Request 4"]
    )
    await check_accessible(page)
    await press(page, "Request 3")
    await page.reload()
    dialog = page.get_by_role("dialog")
    await expect(dialog.get_by_role("region", name="Instructions")).to_contain_text("Help <b>Ada</b>.")
    await expect(dialog.get_by_role("listitem")).to_contain_text(["Write it.", "write_note", "Result of", "Be brief."])
    await check_accessible(page)
    await press(page, "Previous request")
    await expect(dialog.get_by_role("listitem")).to_have_count(1)
    await press(page, "Close")
    await page.get_by_role("link", name="Sub-agent").click()
    await expect(page.get_by_role("link", name="The run above it")).to_be_visible()
