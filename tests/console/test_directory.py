import json

import pytest
from playwright.async_api import expect

from tests.console.browser import check_accessible, choose, press
from tests.rest_apis.api import notes_api
from tests.servers.helpers import directory_file
from tests.vendor import RequireHeaders, Vendor
from tests.vendor.oauth import OAuth

pytestmark = pytest.mark.browser


def card(page, title):
    return page.get_by_role("listitem", name=title, exact=True)


async def test_a_member_connects_from_the_gallery_and_an_admin_sets_up_what_needs_a_client(visitors, deployment):
    strict = OAuth(registers=False, clients={"ours": {"secret": "hunter2"}})
    async with (
        Vendor(auth=OAuth()) as wiki,
        Vendor(auth=strict) as crm,
        Vendor(auth=RequireHeaders({"authorization": "Bearer key"})) as maps,
    ):
        file = directory_file(
            deployment,
            wiki={"url": wiki.url, "auth": "oauth"},
            crm={"url": crm.url, "auth": "oauth", "needs_client": True, "steps": ["Make an app."]},
            maps={"url": maps.url, "description": "Finds places."},
        )
        service = await deployment.start(worker=False, directory=file)
        operator, member = await visitors(service.url), await visitors(service.url)
        await operator.sign_in_as_admin(service, "root")
        await member.sign_in(service.admin.as_user(team="acme"))

        page = await member.open("/connections")
        await expect(card(page, "Crm")).to_contain_text("Ask an admin of your team")
        await press(page, "Connect Wiki")
        await expect(page.get_by_role("button", name="Try read_note")).to_be_visible()

        await page.goto("/connections")
        await expect(card(page, "Wiki")).to_contain_text("Connected")
        await check_accessible(page)
        await page.get_by_label("Search servers").fill("PLACES")
        await expect(page.get_by_role("heading", level=3)).to_have_text(["Maps"])
        await press(page, "Connect Maps")
        await expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("Choose API key")
        await page.get_by_label("Sign-in").select_option("API key")
        await page.get_by_label("API key", exact=True).fill("key")
        await press(page, "Connect")
        await expect(page.get_by_role("button", name="Try read_note")).to_be_visible()

        admins = await operator.open("/connections")
        await press(admins, "Set up Crm")
        await expect(admins.get_by_role("list", name="Steps")).to_have_text("Make an app.")
        shown = await admins.get_by_role("region", name="Redirect URI").locator("pre").inner_text()
        strict.clients["ours"]["redirect_uris"] = [shown]
        await admins.get_by_label("Client ID").fill("ours")
        await admins.get_by_label("Client secret").fill("hunter2")
        await press(admins, "Add to the list")
        await expect(admins.get_by_role("region", name="Listed servers")).to_contain_text("Crm")

        await page.goto("/connections")
        await press(page, "Connect Crm")
        await expect(page.get_by_role("button", name="Try read_note")).to_be_visible()
        assert strict.authorizations[0]["redirect_uri"] == shown


async def test_confined_users_connect_only_what_the_operator_has_set_up(visitors, deployment):
    async with notes_api() as api:
        notes = {"url": f"{api.origin}/rest/Masked3.0", "openapi": api.openapi, "auth": "bearer"}
        file = directory_file(deployment, notes=notes, wiki={"url": f"{api.origin}/mcp"})
        service = await deployment.start(worker=False, directory=file, listed_servers_only=True)
        operator, member = await visitors(service.url), await visitors(service.url)
        await operator.sign_in_as_admin(service, "root")
        await member.sign_in(service.admin.as_user(team="acme"))

        admins = await operator.open("/connections")
        await press(admins, "Set up Notes")
        await admins.get_by_label("write_note").uncheck()
        await press(admins, "Add to the list")
        await expect(admins.get_by_role("button", name="Connect Notes")).to_be_visible()

        page = await member.open("/connections")
        await expect(page.get_by_role("heading", level=3)).to_have_text(["Notes"])
        await page.get_by_label("Search servers").fill("keeps")
        await expect(page.get_by_role("heading", level=3)).to_have_text(["Notes", "Wiki"])
        await expect(card(page, "Wiki")).to_contain_text("Ask the operator")
        await expect(card(page, "Wiki").get_by_role("button")).to_have_count(0)
        await press(page, "Connect Notes")
        await page.get_by_label("API key", exact=True).fill("key")
        await press(page, "Connect")
        await expect(page.get_by_role("button", name="Try whoami")).to_be_visible()
        await expect(page.get_by_role("button", name="Try write_note")).to_have_count(0)


async def test_an_admin_chooses_among_a_thousand_operations_and_edits_the_choice(visitors, deployment):
    service = await deployment.start(worker=False)
    operator = await visitors(service.url)
    await operator.sign_in_as_admin(service, "root")

    async def settings():
        return (await service.admin.get("/v1/servers/big"))["settings"]

    async with notes_api() as api:
        many = {f"/things/{n}": {"get": {"operationId": f"thing_{n}", "tags": [f"t{n // 100}"]}} for n in range(995)}
        broken = {"/far": {"post": {"operationId": "far", "requestBody": {"$ref": "other.yaml#/body"}}}}
        large = api.document | {"paths": api.document["paths"] | many | broken}

        page = await operator.open("/connections")
        await press(page, "Add a server")
        await page.get_by_label("REST API").check()
        for content, said in ((b"caf\xe9", "is not UTF-8"), (b'{"name": "a"}', "OpenAPI")):
            await page.get_by_label("Or its file").set_input_files(as_file(content))
            await expect(page.locator(".text-bad", has_text=said)).to_be_visible()
        await page.get_by_label("Or its file").set_input_files(as_file(json.dumps(large).encode("utf-16")))
        await expect(page.get_by_text("1,000 of 1,000 operations chosen")).to_be_visible()
        await page.get_by_text("1 operation set aside").click()
        await expect(page.get_by_role("list", name="Set aside")).to_contain_text("other.yaml")
        await page.get_by_label("Name", exact=True).fill("big")
        await press(page, "Leave out all")
        await press(page, "Save server")
        await expect(page.get_by_role("alert")).to_have_text("Choose at least one operation.")
        await page.get_by_label("Tag", exact=True).select_option("t3")
        await press(page, "Choose these 100")
        await page.get_by_label("Tag", exact=True).select_option("")
        await page.get_by_label("Search operations").fill("get /ME")
        await page.keyboard.press("Enter")
        await page.get_by_label("whoami").check()
        await check_accessible(page)
        await press(page, "Save server")
        await expect(card(page, "Notes")).to_be_visible()
        uploaded = await settings()
        assert uploaded["operations"] == ["t3", "whoami"]

        await page.goto("/settings/servers")
        await choose(page, "Actions for big", "Edit")
        await expect(page.get_by_text("101 of 1,000 operations chosen")).to_be_visible()
        await page.get_by_label("read_note").check()
        await page.keyboard.press("Escape")
        await press(page, "Keep editing")
        await press(page, "Save server")
        await expect(page.get_by_role("dialog")).to_have_count(0)
        assert await settings() == uploaded | {"operations": ["t3", "whoami", "read_note"]}

        await choose(page, "Actions for big", "Edit")
        await page.get_by_label("OpenAPI document").fill(api.openapi)
        await page.keyboard.press("Enter")
        await expect(page.get_by_text("2 of 5 operations chosen")).to_be_visible()
        await press(page, "Choose all")
        await press(page, "Save server")
        await expect(page.get_by_role("dialog")).to_have_count(0)
        assert await settings() == {"openapi": f"{api.origin}/***"}


def as_file(content):
    return {"name": "api.json", "mimeType": "application/json", "buffer": content}
