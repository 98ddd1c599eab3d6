import secrets

import pytest
from playwright.async_api import expect

from tests.console.browser import check_accessible, choose, lose_next_reply, press
from tests.providers import Call, Say
from tests.runs.test_team_agents import new_team, save, save_skill

pytestmark = pytest.mark.browser

SKILL = b"---\nname: labels\ndescription: Use when labelling.\n---\nPrefer <b>few</b> labels."


async def test_an_agent_is_saved_changed_restored_and_scheduled(visitor, user, model):
    page = await visitor.open("/agents/new")
    await page.get_by_label("Name", exact=True).fill("triage")
    await page.get_by_label("Instructions").fill("Sort the issues of {project}.")
    await page.get_by_label("US dollars").fill("0.5")
    await page.get_by_role("button", name="Save agent").click()
    await page.get_by_role("link", name="triage", exact=True).click()

    await page.get_by_label("Instructions").fill("Close everything.")
    await user.patch("/v1/agents/triage", {"description": "Changed elsewhere."})
    await press(page, "Save and publish…")
    await expect(page.get_by_role("region", name="Changes to Instructions")).to_be_visible()
    await press(page, "Publish")
    await expect(page.get_by_role("main").get_by_text("Version 3 is live")).to_be_visible()
    agent = await user.get("/v1/agents/triage")
    assert (agent["instructions"], agent["description"]) == ("Close everything.", "Changed elsewhere.")
    assert agent["budget"]["cost_usd"] == "0.5"
    await check_accessible(page)

    await choose(page, "More", "Versions")
    await page.get_by_text("Version 1", exact=True).click()
    await press(page, "Roll back to version 1")
    await press(page, "Roll back")
    await expect(page.get_by_label("Instructions", exact=True)).to_have_value("Sort the issues of {project}.")

    await page.get_by_role("main").get_by_role("link", name="Agents").click()
    await page.get_by_role("link", name="Schedules").click()
    await page.get_by_role("button", name="New schedule").click()
    await page.get_by_label("Agent", exact=True).select_option("triage")
    await page.get_by_label("What to ask").fill("Go.")
    await page.get_by_label("{project}").fill("search")
    await page.get_by_label("Cron").fill("0 0 29 2 *")
    await lose_next_reply(page, "/v1/schedules")
    await press(page, "Save schedule")
    await expect(page.get_by_role("alert")).to_contain_text("try again")
    await press(page, "Save schedule")
    await expect(page.get_by_role("dialog")).to_have_count(0)
    assert len(await user.list("/v1/schedules")) == 1
    model.script(Say("All sorted."))
    await choose(page, "Actions for triage", "Run now")
    await expect(page.get_by_text("All sorted.")).to_be_visible()
    assert "Sort the issues of search." in model.requests[-1].instructions

    model.script(Say("Those too."))
    await expect(page.get_by_placeholder("Reply")).to_be_visible()
    await page.get_by_label("Message").fill("And the others?")
    await press(page, "Send")
    await expect(page.get_by_text("Those too.")).to_be_visible()
    assert "Sort the issues of search." in model.requests[-1].instructions

    model.script(Say("And those."))
    await press(page, "Options: triage")
    await page.get_by_label("{project}").fill("export")
    await press(page, "Use these")
    await page.get_by_label("Message").fill("And there?")
    await press(page, "Send")
    await expect(page.get_by_text("And those.")).to_be_visible()
    assert "Sort the issues of export." in model.requests[-1].instructions


async def test_a_team_admin_shares_an_agent_and_its_skill_and_takes_it_back(visitors, service, admin):
    acme, visitor = await new_team(admin), await visitors(service.url)
    await save_skill(acme.boss, "labelling")
    agent = await save(acme.boss, "sorter", skills=["labelling"])
    await visitor.sign_in(acme.boss)

    async def share(page, menu, audience):
        await choose(page, menu, "Share")
        await page.get_by_label("Who can use it").select_option(audience)
        await page.get_by_role("dialog").get_by_role("button", name="Save").click()

    page = await visitor.open(f"/agents/{agent['id']}")
    await share(page, "More", "team")
    await expect(page.get_by_text("Share that skill first")).to_be_visible()
    await check_accessible(page)
    page = await visitor.open("/agents/skills")
    await share(page, "Actions for labelling", "team")
    await expect(page.get_by_role("cell", name=f"Team {acme.name}")).to_be_visible()
    page = await visitor.open(f"/agents/{agent['id']}")
    await share(page, "More", "team")
    await expect(page.get_by_role("main").get_by_text(f"Shared with the team {acme.name}.")).to_be_visible()
    await acme.ada.get("/v1/agents/sorter")

    await share(page, "More", "user")
    await expect(page.get_by_role("dialog")).to_be_hidden()
    await acme.ada.get("/v1/agents/sorter", expect=404)


async def test_a_skill_is_uploaded_and_a_memory_corrected(visitor, user, model):
    model.script(Call("remember", {"text": "Lives in Oslo."}), Say("Noted."))
    await user.run(memory=True)
    page = await visitor.open("/agents/memory")
    await choose(page, "Actions for the memory", "Edit")
    await page.get_by_label("Text").fill("Lives in Bergen.")
    model.script(Call("remember", {"text": "Has a dog."}), Say("Noted."))
    await user.run(memory=True)
    await press(page, "Save")
    await expect(page.get_by_role("alert")).to_contain_text("Has a dog.")
    await expect(page.get_by_label("Text")).to_have_value("Lives in Bergen.")
    assert "Has a dog." in (await user.list("/v1/memories"))[0]["text"]
    await page.get_by_label("Text").fill("Lives in Bergen. Has a dog.")
    await press(page, "Save")
    await expect(page.get_by_role("list", name="Memories")).to_contain_text("Lives in Bergen. Has a dog.")

    await page.get_by_role("link", name="Skills").click()
    await page.get_by_role("button", name="Add a skill").click()
    await page.get_by_label("File").set_input_files({"name": "SKILL.md", "mimeType": "text/markdown", "buffer": SKILL})
    await page.get_by_role("button", name="Save skill").click()
    await page.get_by_role("button", name="labels", exact=True).click()
    await expect(page.get_by_role("dialog")).to_contain_text("Prefer <b>few</b> labels.")
    await check_accessible(page)


async def test_start_runs_the_agent_of_its_row_when_two_have_one_name(visitor, admin, user, model):
    name = f"a{secrets.token_hex(4)}"
    await user.post("/v1/agents", {"name": name, "instructions": "Hers."})
    shared = await admin.post("/v1/agents", {"name": name, "instructions": "The admin's.", "shared": True})
    model.script(Say("First answer."))
    page = await visitor.open("/agents")
    try:
        await page.get_by_role("row").filter(has_text="Shared").get_by_label(f"Start {name}").click()
        await expect(page.get_by_role("button", name=f"Options: {name}")).to_be_visible()
        await page.get_by_label("Message").fill("Go.")
        await press(page, "Send")
        await expect(page.get_by_text("First answer.")).to_be_visible()
    finally:
        await admin.delete(f"/v1/agents/{shared['id']}")
    assert model.requests[-1].instructions == "The admin's."

    await page.get_by_label("Message").fill("Again.")
    await press(page, "Send")
    await expect(page.get_by_text("It may have been deleted.")).to_be_visible()
    assert len(model.requests) == 1
