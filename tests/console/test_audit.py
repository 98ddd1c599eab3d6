import json

import pytest
from playwright.async_api import expect

from tests.console.browser import check_accessible, choose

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
        await page.get_by_role("link", name="Download ledger.jsonl").click()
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
