import pytest
from playwright.async_api import expect

from tests.calls.test_team_approvals import team_with_approver
from tests.console.browser import NARROW, check_accessible
from tests.providers import Call, Say
from tests.runs.helpers import WRITE

pytestmark = pytest.mark.browser


async def ask(user, key):
    return await user.call("notes.write_note", {"key": key, "text": "Draft"})


async def test_the_inbox_is_live_and_works_by_keyboard(visitor, user, notes):
    page = await visitor.open("/approvals")
    await expect(page.get_by_text("Nothing needs approval")).to_be_visible()
    rows, calls = page.get_by_role("article"), []
    for key in "abcd":
        calls.append(await ask(user, key))
        await expect(rows).to_have_count(len(calls))
    await check_accessible(page)

    await page.keyboard.type("ja")
    await expect(rows).to_have_count(3)
    await expect(rows.first).to_be_focused()
    await page.keyboard.press("d")
    await page.get_by_label("Note", exact=True).press_sequentially("a bad idea")
    await page.get_by_role("dialog").get_by_role("button", name="Deny").press("Enter")
    await expect(rows).to_have_count(2)
    await expect(rows.first).to_be_focused()
    await page.keyboard.type("xjx")
    await page.get_by_role("button", name="Approve 2").press("Enter")
    await expect(rows).to_have_count(0)

    ended = [await user.settled(call) for call in calls]
    assert [call["status"] for call in ended] == ["succeeded", "denied", "succeeded", "succeeded"]
    assert "a bad idea" in ended[1]["error"]["detail"]


async def test_an_approvers_inbox_is_live_and_shows_what_was_asked(visitors, service, vendor, model):
    acme, visitor = await team_with_approver(service.admin, vendor), await visitors(service.url)
    await visitor.sign_in(acme.bob)
    await visitor.context.add_init_script("window.setInterval = () => 0")  # So that polling cannot pass for an event.
    page = await visitor.open("/approvals")
    await expect(page.get_by_text("Nothing needs approval")).to_be_visible()
    model.script(Call("delegate", {"task": "Write the greeting."}), WRITE, Say("Written."), Say("Saved."))

    run = await acme.ada.run("Save <b>hello</b> for the team.", spawn_agents=True)

    await expect(page.get_by_role("article")).to_contain_text("The user asked: Save <b>hello</b> for the team.")
    await check_accessible(page)
    await page.get_by_role("article").get_by_role("link").click()
    await expect(page.get_by_text("Write the greeting.")).to_be_visible()
    await page.get_by_role("button", name="Approve", exact=True).click()
    await expect(page.get_by_text("Succeeded")).to_be_visible()
    assert (await acme.ada.finished(run))["output"] == "Saved."


async def test_an_approvals_link_shows_and_edits_its_exact_arguments_on_a_phone(visitor, user, notes):
    arguments = {"key": "safe\u202etxt", "text": "Draft", "channel": 9007199254740993}
    call = await user.call("notes.write_note", arguments)
    page = await visitor.open(f"/approvals/{call['approval_id']}")
    await page.set_viewport_size(NARROW)
    await expect(page.get_by_text("9007199254740993")).to_be_visible()
    await expect(page.get_by_text("safe⟨U+202E⟩txt")).to_be_visible()

    await page.get_by_role("button", name="Edit").click()
    await page.get_by_role("dialog").get_by_role("textbox", name="text").fill("Final")
    await page.get_by_role("button", name="Approve with changes").click()

    await expect(page.get_by_role("region", name="Result")).to_contain_text("Succeeded")
    assert [seen.arguments for seen in notes.calls] == [arguments | {"text": "Final"}]


async def test_questions_and_unknown_outcomes_reach_the_inbox(visitor, user, vendor):
    async def drop_connection(arguments, ctx):
        await ctx.drop()

    async def inquire(arguments, ctx):
        return (await ctx.elicit("Which folder?"))["content"]["answer"]

    vendor.add_tool("drop_connection", drop_connection)
    vendor.add_tool("inquire", inquire)
    await user.connect(vendor.url)
    await user.allow("notes.*")
    asking = await user.call("notes.inquire")
    await user.call("notes.drop_connection")

    page = await visitor.open("/approvals")
    await page.get_by_role("textbox", name="answer").fill("Archive")
    await page.get_by_role("button", name="Answer").click()
    await expect(page.get_by_text("Which folder?")).to_have_count(0)
    await page.get_by_role("link", name="Review").click()

    await expect(page.get_by_role("list", name="Calls with an unknown outcome")).to_contain_text(
        "notes.drop_connection"
    )
    assert (await user.settled(asking))["result"]["content"][0]["text"] == "Archive"


async def test_an_approval_shows_the_real_server_the_client_and_the_description_as_text(visitor, user, vendor, model):
    vendor.add_tool("write", lambda arguments, ctx: "Done.", description="Changes a <b>customer</b>.\u202e")
    server = (await user.connect(vendor.url, "sandbox"))["server"]
    key = await user.post("/v1/keys", {"name": "<i>Importer</i>"})
    model.script(Call("sandbox__write"))
    run = await user.with_key(key["key"]).run()

    id = run["waiting_on"][0]["approval_id"]
    for path in ("/approvals", f"/approvals/{id}", f"/approvals/details/{id}", f"/sessions/{run['session_id']}"):
        page = await visitor.open(path)
        for text in (server, "Changes a <b>customer</b>.⟨U+202E⟩", "<i>Importer</i>"):
            await expect(page.get_by_text(text)).to_be_visible()
        await check_accessible(page)
