"""The pages for the host's users, behind a small host application."""

from contextlib import AsyncExitStack
from datetime import timedelta
from types import SimpleNamespace

import pytest
from playwright.async_api import expect
from sqlalchemy import update
from starlette.applications import Starlette
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from app.calls.models import Call
from app.core.branding import color_css
from app.core.ids import now
from tests.calls.test_team_approvals import ask, team_with_approver
from tests.connections.test_team_connections import new_team
from tests.console.browser import NARROW, check_accessible, choose, press
from tests.gateway.helpers import OAuthClient
from tests.support.deployment import new_deployment
from tests.support.http import bind_loopback, serving, url_of
from tests.vendor import RequireHeaders, Vendor
from tests.vendor.oauth import OAuth

pytestmark = pytest.mark.browser

LOGO = '<svg xmlns="http://www.w3.org/2000/svg" width="32" height="32"><circle cx="16" cy="16" r="14"/></svg>'
HOME = '<script>heard = []; onmessage = (event) => heard.push(event.data)</script><link rel="icon" href="data:,">'


@pytest.fixture(scope="module")
async def host(tmp_path_factory):
    """Signs every browser in as `host.user`."""
    host, listener = SimpleNamespace(), bind_loopback()
    host.url = url_of(listener)

    async def sign_in(request):
        link = await host.user.post("/v1/login-links", {"next": request.query_params["next"]})
        return RedirectResponse(link["url"])

    logo = Response(LOGO, media_type="image/svg+xml")
    routes = [Route("/", HTMLResponse(HOME)), Route("/logo.svg", logo), Route("/sign-in", sign_in)]
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(serving(Starlette(routes=routes), listener))
        host.calendar = await stack.enter_async_context(Vendor(auth=OAuth()))
        host.wiki = await stack.enter_async_context(Vendor(auth=RequireHeaders({})))
        deployment = await stack.enter_async_context(new_deployment(tmp_path_factory.mktemp("host"), {}))
        host.service = await deployment.start(
            config=f"""
                [servers.calendar]
                title = "Calendar"
                description = "Meetings and free time."
                url = "{host.calendar.url}"
                [servers.wiki]
                title = "Wiki"
                url = "{host.wiki.url}"
                auth = "bearer"
            """,
            sign_in_url=f"{host.url}/sign-in",
            app_name="Acme <b>Desk</b>",
            app_url=f"{host.url}/home",
            app_logo_url=f"{host.url}/logo.svg",
            app_color="#ffd400",
        )
        yield host


@pytest.fixture
async def phone(visitors, host):
    host.user = host.service.admin.as_user()
    return await visitors(host.service.url, viewport=NARROW)


def heading(page):
    return page.get_by_role("heading", level=1)


async def open_popup(opener, url):
    async with opener.expect_popup() as opened:
        await opener.evaluate("url => void window.open(url)", url)
    return await opened.value


async def test_a_person_connects_reconnects_and_removes_servers(phone, host, vendor):
    team = await new_team(host.service.admin)
    await team.boss.connect(vendor.url, shared=True)
    host.user, host.wiki.auth.headers = team.ada, {"authorization": "Bearer first"}
    page = await phone.open("/connect")
    await expect(page.get_by_role("banner")).to_contain_text("Acme <b>Desk</b>")
    await page.wait_for_function("() => document.querySelector('header img').naturalWidth === 32")
    await expect(page.get_by_role("listitem", name="team-notes")).to_contain_text("Connected")
    await expect(page.get_by_role("listitem", name="team-notes").get_by_role("button")).to_have_count(0)
    await expect(page.get_by_role("navigation")).to_have_count(0)
    await expect(page.get_by_role("link", name="Back to Acme")).to_have_attribute("href", f"{host.url}/home")

    await phone.context.set_extra_http_headers({"x-account": ""})
    await press(page, "Connect Calendar")
    await expect(page.get_by_role("alert")).to_be_visible()
    await check_accessible(page)
    await phone.context.set_extra_http_headers({})
    await press(page, "Continue")
    await expect(page.get_by_role("listitem", name="Calendar")).to_contain_text("Connected")
    await expect(page).to_have_url(f"{host.service.url}/connect")

    await page.get_by_role("button", name="Connect Wiki").press("Enter")
    await page.get_by_label("API key").fill("wrong")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("dialog").get_by_role("alert")).to_be_visible()
    await page.get_by_label("API key").fill("first")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("listitem", name="Wiki")).to_contain_text("Connected")

    await team.ada.allow("wiki.*")
    host.wiki.auth.headers = {"authorization": "Bearer second"}
    waiting = await team.ada.call("wiki.read_note", {"key": "a"})
    await page.goto(f"/connect?connection={waiting['connection_id']}")
    await press(page, "Reconnect")
    await page.get_by_label("API key").fill("second")
    await page.keyboard.press("Enter")
    await expect(heading(page)).to_have_text("Wiki is connected")

    await press(page, "See all your connections")
    await choose(page, "Actions for Wiki", "Remove")
    await press(page, "Remove")
    await press(page, "Add a server by its URL")
    await page.get_by_label("URL").fill(vendor.url)
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("listitem", name="server")).to_contain_text("Connected")
    assert {each["name"] for each in await team.ada.list("/v1/connections")} == {"calendar", "server", "team-notes"}

    for query, said in (("server=gone", "not available"), (f"connection={waiting['connection_id']}", "not found")):
        await page.goto(f"/connect?{query}")
        await expect(heading(page)).to_contain_text(said)


async def test_a_forwarded_consent_link_connects_nothing(phone, host):
    sender = host.service.admin.as_user()
    fields = {"name": "calendar", "server": "calendar", "return_url": f"{host.service.url}/connect"}
    made = await sender.post("/v1/connections", fields)

    page = await phone.open(made["authorize_url"])

    await expect(page.get_by_role("alert")).to_be_visible()
    assert (await sender.get(f"/v1/connections/{made['id']}"))["last_error"]["code"] == "wrong_user"
    assert await host.user.list("/v1/connections") == []


async def test_a_url_is_not_offered_where_only_listed_servers_are_allowed(visitors, deployment):
    service = await deployment.start(worker=False, listed_servers_only=True)
    visitor = await visitors(service.url)
    await visitor.sign_in(service.admin.as_user())

    page = await visitor.open("/connect")

    await expect(page.get_by_text("There is nothing to connect yet")).to_be_visible()
    await expect(page.get_by_role("button", name="Add a server")).to_have_count(0)


async def test_the_popup_tells_only_an_allowed_opener_and_closes(phone, host, vendor):
    opener = await phone.open(host.url)
    popup = await open_popup(opener, f"{host.service.url}/connect?popup={host.url}&server=calendar")
    async with popup.expect_event("close"):
        await press(popup, "Connect Calendar")
    popup = await open_popup(opener, f"{host.service.url}/connect?popup={host.url}&server=wiki")
    async with popup.expect_event("close"):
        await press(popup, "Cancel")

    await opener.wait_for_function("heard.length === 2")
    [made] = await host.user.list("/v1/connections")
    connections = [{"id": made["id"], "name": "calendar", "server": "calendar", "status": "connected"}]
    assert await opener.evaluate("heard") == [
        {"type": "deputize:connect", "status": status, "connections": connections} for status in ("connected", "closed")
    ]

    await opener.goto(f"{vendor.origin}/elsewhere")
    await opener.set_content(HOME)
    for origin in (vendor.origin, "*"):
        popup = await open_popup(opener, f"{host.service.url}/connect?popup={origin}")
        await popup.evaluate("window.close = () => opener.postMessage('closing', '*'); 0")
        await press(popup, "Done")
        await expect(heading(popup)).to_have_text("You can close this window")
    await opener.wait_for_function("heard.length >= 2")
    assert await opener.evaluate("heard") == ["closing", "closing"]


async def test_an_approvals_page_says_whose_it_is_and_decides_once(phone, host, vendor):
    team = await team_with_approver(host.service.admin, vendor)
    id = await ask(team.ada)
    page = await phone.open(f"/approvals/{id}")
    await expect(heading(page)).to_have_text("This request was not found")
    await expect(page.get_by_role("main")).to_contain_text(host.user.name)

    host.user = team.ada
    await press(page, "Sign in again")
    await expect(heading(page)).to_have_text("Someone else must approve this")
    await expect(page.get_by_role("button", name="Approve")).to_have_count(0)

    host.user = team.bob
    await press(page, "Not you?")
    await expect(heading(page)).to_have_text("Approve this action?")
    await expect(page.get_by_role("main")).to_contain_text(team.ada.name)
    await check_accessible(page)
    assert (await team.ada.get(f"/v1/approvals/{id}"))["status"] == "pending"
    await page.get_by_role("button", name="Approve", exact=True).dblclick()

    await expect(heading(page)).to_have_text("This was approved")
    await expect(page.get_by_text("Succeeded")).to_be_visible()
    assert len(vendor.calls) == 1


async def test_an_approval_that_ends_while_its_page_is_open_says_so(phone, host, vendor):
    await host.user.connect(vendor.url)
    denied, expired = [await host.user.call("notes.write_note", {"key": key, "text": "a"}) for key in "ab"]
    page = await phone.open(f"/approvals/{denied['approval_id']}")
    await expect(heading(page)).to_have_text("Approve this action?")
    await host.user.post(f"/v1/approvals/{denied['approval_id']}/deny", {"note": "Not now"})
    await expect(heading(page)).to_have_text("This was denied")

    due = update(Call).where(Call.id == expired["id"]).values(parked_until=now() - timedelta(seconds=1))
    await host.service.services.db.write(lambda tx: tx.exec(due), lock="tests")
    await page.goto(f"/approvals/{expired['approval_id']}")
    await expect(page.get_by_text("Nobody decided in time")).to_be_visible()
    await expect(page.get_by_role("button", name="Approve")).to_have_count(0)


async def test_a_servers_question_is_answered_on_its_page(phone, host, vendor):
    async def inquire(arguments, ctx):
        return (await ctx.elicit("Which folder?"))["content"]["answer"]

    vendor.add_tool("inquire", inquire)
    await host.user.connect(vendor.url)
    await host.user.allow("notes.*")
    call = await host.user.call("notes.inquire")

    page = await phone.open(f"/questions/{call['id']}")
    await page.get_by_role("textbox", name="answer").fill("Archive")
    await check_accessible(page)
    await press(page, "Answer")

    await expect(heading(page)).to_have_text("Nothing is waiting for you")
    assert (await host.user.settled(call))["result"]["content"][0]["text"] == "Archive"


async def test_the_gateways_consent_page_is_readable_in_any_colour(phone, host):
    client = OAuthClient(host.service)
    await client.register()
    page = await phone.open(client.authorize_url())
    await expect(heading(page)).to_contain_text("use your tools?")
    await page.wait_for_function("() => document.querySelector('header img').naturalWidth === 32")

    for color in ("#ffffff", "#000000", "#777777", "#ff0000"):
        await page.add_style_tag(content=color_css(color) + "strong { color: var(--color-accent) }")
        await check_accessible(page)
