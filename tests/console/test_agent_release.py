"""Releasing an agent, taking it elsewhere, and keeping its skills and schedules working."""

import asyncio
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.console.browser import check_accessible, choose, press
from tests.providers import Fail, Say
from tests.runs.test_team_agents import save, save_skill

pytestmark = pytest.mark.browser

TIMING = {"input": "Go.", "cron": "0 0 29 2 *"}


async def test_a_draft_is_tried_compared_published_and_rolled_back(visitor, user, model):
    rules = [{"tool": "notes.*", "effect": "deny"}]
    agent = await save(user, "triage", instructions="Be brief.\nNever close issues.", rules=rules)
    await user.post("/v1/schedules", TIMING | {"agent": "triage", "name": "Nightly"})
    page = await visitor.open(f"/agents/{agent['id']}")

    await page.get_by_label("Instructions").fill("Be brief.\nAlways close issues of {project}, {order-id}.")
    await page.get_by_text("Advanced").click()
    await page.get_by_label("Other fields").fill("{}")
    await page.get_by_role("button", name="Save draft").dblclick()
    await expect(page.get_by_text("“{order-id}” is not a placeholder")).to_be_visible()
    assert (await user.get("/v1/agents/triage"))["instructions"] == agent["instructions"]
    await check_accessible(page)

    model.script(Say("Tried."))
    await page.get_by_role("link", name="Try it").click()
    await expect(page.get_by_role("button", name="Options: triage, draft 2")).to_be_visible()
    await page.get_by_label("project").fill("search")
    await page.get_by_label("Message").fill("Go.")
    await press(page, "Send")
    await expect(page.get_by_text("Tried.")).to_be_visible()
    assert "Always close issues of search" in model.requests[-1].instructions

    await page.goto(f"/agents/{agent['id']}")
    await press(page, "Review and publish")
    changes = page.get_by_role("region", name="Changes to Instructions")
    await expect(changes.get_by_role("deletion")).to_have_text("Never close issues.")
    await expect(page.get_by_role("region", name="Changes to Rules").get_by_role("deletion")).to_contain_text("deny")
    await press(page, "Publish")
    anyway = page.get_by_label("Publish anyway")
    await expect(page.get_by_role("dialog")).to_contain_text("Nightly")
    await check_accessible(page)
    await anyway.check()
    await press(page, "Publish")
    await expect(page.get_by_role("main").get_by_text("Version 2 is live")).to_be_visible()
    assert await user.list("/v1/policies") == []

    await choose(page, "More", "Versions")
    await expect(page.get_by_role("list", name="Versions").locator("li").first).to_contain_text("1 run · 0 failed · $")
    await page.get_by_text("Version 1", exact=True).click()
    await check_accessible(page)
    await press(page, "Roll back to version 1")
    await press(page, "Roll back")
    await expect(page.get_by_label("Instructions", exact=True)).to_have_value(agent["instructions"])
    assert (await user.get("/v1/agents/triage"))["rules"] == rules


async def test_an_agent_is_downloaded_imported_and_copied_and_its_skill_is_not_deleted_unseen(visitor, user):
    await save_skill(user, "code_review")
    agent = await save(user, "first", instructions="Réviser.", skills=["code_review"], deny_tools=["*.delete_*"])
    page = await visitor.open(f"/agents/{agent['id']}")
    async with page.expect_download() as download:
        await choose(page, "More", "Download as Markdown")
    text = await asyncio.to_thread(Path(await (await download.value).path()).read_text, "utf-8")

    await page.get_by_role("main").get_by_role("link", name="Agents").click()
    await press(page, "Import")
    file = {"name": "first.md", "mimeType": "text/markdown"}
    await page.get_by_label("File").set_input_files(file | {"buffer": text.encode("cp1252")})
    await expect(page.get_by_text("first.md is not UTF-8 text")).to_be_visible()
    await page.get_by_label("File").set_input_files(file | {"buffer": text.encode("utf-16")})
    await expect(page.get_by_label("Markdown")).to_have_value(text)
    await page.get_by_label("Name").fill("second")
    await page.get_by_role("dialog").get_by_role("button", name="Import").click()
    await choose(page, "More", "Make a copy")
    await press(page, "Save agent")
    await expect(page.get_by_role("link", name="second-copy", exact=True)).to_be_visible()
    copy = await user.get("/v1/agents/second-copy")
    assert (copy["instructions"], copy["skills"], copy["deny_tools"]) == ("Réviser.", ["code_review"], ["*.delete_*"])

    await page.get_by_role("link", name="Skills").click()
    await choose(page, "Actions for code-review", "Delete")
    await press(page, "Delete")
    await expect(page.get_by_role("dialog")).to_contain_text("second-copy")
    await page.get_by_label("Delete anyway").check()
    await press(page, "Delete")
    await expect(page.get_by_role("dialog")).to_be_hidden()
    await page.goto(f"/agents/{agent['id']}")
    await expect(page.get_by_role("alert")).to_contain_text("It cannot run")


async def test_an_admin_mends_a_members_schedule_with_one_of_the_members_agents(visitors, service, admin, user, model):
    boss, visitor = admin.as_user(), await visitors(service.url)
    await visitor.sign_in_as_admin(service, boss.name)
    await save(boss, "admins-own")
    await save(user, "gone")
    await save(user, "child", instructions="About {topic}.")
    await save(user, "hers", sub_agents=["child"])
    schedule = await user.post("/v1/schedules", TIMING | {"agent": "gone", "name": user.name})
    await user.delete("/v1/agents/gone")

    page = await visitor.open("/agents/schedules?whose=everyone")
    row = page.get_by_role("row").filter(has_text=user.name)
    await expect(row).to_contain_text("was deleted")
    await expect(row).to_contain_text("Failing")
    await page.set_viewport_size({"width": 1100, "height": 800})
    await page.wait_for_function("() => document.querySelector('td').offsetWidth > 200")
    await check_accessible(page)
    await choose(page, f"Actions for {user.name}", "Edit")
    await page.get_by_label("Agent", exact=True).select_option("hers")
    await expect(page.get_by_role("option", name="admins-own")).to_have_count(0)
    await page.get_by_label("Version").select_option("1")
    await page.get_by_label("Time zone").select_option("Asia/Tokyo")
    await press(page, "Save schedule")
    await page.get_by_label("{topic}").fill("bees")
    await press(page, "Save schedule")
    await expect(row).to_contain_text("Healthy")
    mended = await user.get(f"/v1/schedules/{schedule['id']}")
    assert (mended["agent"], mended["agent_version"], mended["tz"]) == ("hers", 1, "Asia/Tokyo")

    model.script(Fail(400))
    await user.settled(await user.post(f"/v1/schedules/{schedule['id']}/run"))
    await page.get_by_label("Health").select_option("failing")
    await expect(row.get_by_role("link", name="Failed")).to_be_visible()
