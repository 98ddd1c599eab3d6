import json

import pytest
from playwright.async_api import expect

from tests.calls.test_team_approvals import NOTE, team_with_approver
from tests.console.browser import check_accessible, choose
from tests.ledger.test_who_did_it import auditor_of
from tests.providers import Say
from tests.runs.helpers import WRITE

pytestmark = pytest.mark.browser


async def test_the_ledger_is_searched_exported_and_verified(visitor, user, notes):
    await user.call("notes.read_note", {"key": "plan"})
    page = await visitor.open("/audit")
    await page.get_by_role("combobox", name="Event").fill("call.intent")
    await expect(page.locator("tbody tr")).to_have_count(1)
    await page.get_by_role("link", name="call.intent").click()
    await page.get_by_text("Check content against a digest").click()
    await page.get_by_label("Digest").select_option("arguments")
    for content, verdict in (('{"key": "other"}', "This is not the"), ('{"key": "plan"}', "This is the")):
        await page.get_by_label("Content").fill(content)
        await page.get_by_role("button", name="Check").click()
        await expect(page.get_by_text(verdict)).to_be_visible()
    await page.keyboard.press("Escape")

    await page.get_by_role("button", name="Export").click()
    async with page.expect_download() as download:
        await page.get_by_role("button", name="Download ledger.jsonl").click()
    export = await (await download.value).path()
    entries = await user.list("/v1/ledger")
    lines = [json.loads(line) for line in export.read_text().splitlines()]
    assert {line["id"] for line in lines if line["type"] == "entry"} == {entry["id"] for entry in entries}
    await page.keyboard.press("Escape")

    await choose(page, "More", "Verify against a checkpoint")
    await page.get_by_label("Checkpoint", exact=True).set_input_files(export)
    await page.get_by_role("dialog").get_by_role("button", name="Verify").click()
    await expect(page.get_by_text(f"Checked {len(entries)} entries in 1 chain. Found 1 head")).to_be_visible()
    await check_accessible(page)

    forged = [line | {"part": 2} if line.get("position") == "closing" else line for line in lines]
    await choose(page, "More", "Verify against a checkpoint")
    file = {"name": "forged.jsonl", "mimeType": "text/plain", "buffer": "\n".join(map(json.dumps, forged)).encode()}
    await page.get_by_label("Checkpoint", exact=True).set_input_files(file)
    await page.get_by_role("dialog").get_by_role("button", name="Verify").click()
    await expect(page.get_by_role("alert")).to_be_visible()
    await expect(page.get_by_text("is intact")).to_have_count(0)


async def test_an_edited_write_that_fails_is_followed_by_each_who_may(visitors, service, vendor, model):
    acme = await team_with_approver(service.admin, vendor)
    auditor = await auditor_of(service.admin, acme)
    await acme.boss.patch(f"/v1/users/{acme.bob.name}", {"display_name": "Bob Marsh"})
    vendor.add_tool("write_note", lambda arguments, ctx: {"content": [], "isError": True})
    model.script(WRITE, Say("It failed."))
    run = await acme.ada.run()
    await acme.bob.post(
        f"/v1/approvals/{run['waiting_on'][0]['approval_id']}/approve", {"arguments": NOTE | {"key": "z"}}
    )
    await acme.ada.finished(run)

    visitor = await visitors(service.url)
    await visitor.sign_in(auditor)
    page = await visitor.open("/audit?kind=user.changed")
    await expect(page.locator("tbody tr").last).to_contain_text("Changed role: member → approver")
    await page.goto("/audit")
    await page.get_by_role("combobox", name="Done by").fill("marsh")
    await page.get_by_role("option", name="Bob Marsh").click()
    await expect(page.locator("tbody tr")).to_have_count(1)
    await expect(page.locator("tbody tr")).to_contain_text("Bob Marsh")
    await page.get_by_role("link", name="approval.decided").click()
    await page.get_by_role("link", name="Follow it from request to outcome").click()
    steps = page.get_by_role("region", name="From request to outcome").get_by_role("listitem")
    await expect(steps).to_contain_text(
        ["the team's rule “ask” for write_note", "By Bob Marsh", "as approved", "Failed"]
    )
    await check_accessible(page)
    for path in ("/connections", f"/approvals/{run['waiting_on'][0]['approval_id']}"):
        await page.goto(path)
        await expect(page.get_by_role("heading", level=1)).to_have_text("This page is not for auditors")
        await expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)

    member = await visitors(service.url)
    await member.sign_in(acme.ada)
    page = await member.open("/approvals/history")
    for text in ('key: "z"', "Edited", "Approved", "Failed"):
        await expect(page.locator("tbody tr")).to_contain_text(text)
    await page.get_by_role("link", name="Session", exact=True).click()
    await page.get_by_role("button", name="Edited").click()
    await expect(page.get_by_text("A person changed these arguments")).to_be_visible()
    await page.get_by_role("link", name="See what the agent asked for").click()
    await expect(page.get_by_role("region", name="Before it was edited")).to_be_visible()
