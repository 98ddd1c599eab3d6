"""The installed TypeScript client in Chromium, on a host's page, with the service's real /connect."""

from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest
from playwright.async_api import expect
from starlette.applications import Starlette
from starlette.responses import HTMLResponse, PlainTextResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from tests.clients.typescript.package import compile_strictly, examples, install, pack
from tests.console.browser import press
from tests.support.deployment import new_deployment
from tests.support.http import bind_loopback, serving, url_of
from tests.support.waiting import until
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth

pytestmark = pytest.mark.browser

COOP = {"Cross-Origin-Opener-Policy": "same-origin"}
PAGE = """
<link rel="icon" href="data:,"><button>Connect</button>
<script type="importmap">{"imports": {"@deputize/client": "/node_modules/@deputize/client/dist/index.js"}}</script>
<script>heard = []; onmessage = (event) => heard.push(event.data)</script>
<script type="module" src="/page.js"></script>
"""


@pytest.fixture(scope="module")
async def host(tmp_path_factory):
    """Serves the manual's example. Every browser is `host.user`, and a page's query gives its headers."""
    host, listener = SimpleNamespace(), bind_loopback()
    host.url = url_of(listener)
    application = await install(tmp_path_factory.mktemp("page"), await pack(tmp_path_factory.mktemp("pack") / "client"))

    async def token(request):
        return PlainTextResponse((await host.user.post("/v1/tokens", {"scopes": ["connections"]}))["token"])

    async def login_link(request):
        link = await host.user.post("/v1/login-links", {"next": (await request.body()).decode()})
        return PlainTextResponse(link["url"])

    routes = [
        Route("/", lambda request: HTMLResponse(PAGE, headers=dict(request.query_params))),
        Route("/deputize/token", token, methods=["POST"]),
        Route("/deputize/login-link", login_link, methods=["POST"]),
        Mount("/", StaticFiles(directory=application)),
    ]
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(serving(Starlette(routes=routes), listener))
        host.calendar = await stack.enter_async_context(Vendor(auth=OAuth()))
        deployment = await stack.enter_async_context(new_deployment(tmp_path_factory.mktemp("popup"), {}))
        config = f'[servers.calendar]\ntitle = "Calendar"\nurl = "{host.calendar.url}"'
        host.service = await deployment.start(config=config, cors_origins=host.url)
        [example] = examples("docs/clients.md", "In a browser")
        given = f'const url = "{host.service.url}", button = document.querySelector("button")!;\n'
        await compile_strictly(application, page=f"{given}{example}\nObject.assign(window, {{ deputize }});")
        yield host


@pytest.fixture
async def visitor(visitors, host):
    host.user = host.service.admin.as_user()
    return await visitors(host.url)


async def open_page(visitor, query=""):
    page = await visitor.open(f"/?{query}")
    await page.wait_for_function("() => window.deputize")
    return page


async def open_popup(page):
    async with page.context.expect_page() as opened:
        await page.get_by_role("button").click()
    popup = await opened.value
    await popup.get_by_role("link", name="Sign in").click()
    await expect(popup.get_by_role("button", name="Connect Calendar")).to_be_visible()
    return popup


async def test_only_the_popups_own_message_resolves_it(visitor, host):
    page = await open_page(visitor)
    popup = await open_popup(page)
    forge = "() => opener.postMessage({ type: 'deputize:connect', status: 'forged' }, '*')"
    # The service's origin in another window, then another origin in the popup.
    async with visitor.context.expect_page() as opened:
        await page.evaluate("url => void window.open(url)", f"{host.service.url}/connect")
    other, address = await opened.value, popup.url
    await other.wait_for_url("**/connect")
    await other.evaluate(forge)
    await popup.evaluate("url => { location.href = url }", f"{host.url}/")
    await popup.wait_for_url(f"{host.url}/")
    await popup.evaluate(forge)
    await page.wait_for_function("() => heard.length === 2")
    await popup.evaluate("url => { location.href = url }", address)

    await press(popup, "Connect Calendar")
    await expect(page.get_by_role("button")).to_have_text("connected")
    assert [each["status"] for each in await page.evaluate("heard")] == ["forged", "forged", "connected"]
    assert [each["status"] for each in await host.user.list("/v1/connections")] == ["connected"]


async def test_a_popup_that_is_cancelled_or_closed_resolves_as_closed(visitor):
    for leave in (lambda popup: press(popup, "Cancel"), lambda popup: popup.close()):
        await visitor.context.clear_cookies()
        page = await open_page(visitor)
        await leave(await open_popup(page))
        await expect(page.get_by_role("button")).to_have_text("closed")


@pytest.mark.parametrize("cut_by", ["provider", "host"])
async def test_a_popup_that_is_cut_off_is_followed_through_the_api(visitor, host, cut_by):
    async def consent_page(route):
        await route.fulfill(content_type="text/html", headers=COOP, body='<link rel="icon" href="data:,">Allow?')

    page = await open_page(visitor, "Cross-Origin-Opener-Policy=same-origin" if cut_by == "host" else "")
    if cut_by == "host":
        await page.evaluate("document.hasFocus = () => false; 0")  # Playwright gives every window the focus.
    popup = await open_popup(page)
    if cut_by == "provider":
        await popup.route(f"{host.calendar.origin}/**", consent_page, times=1)
        await press(popup, "Connect Calendar")
        await expect(popup.get_by_text("Allow?")).to_be_visible()
    for _ in range(2):  # A closed popup would have been given up after as many.
        await page.wait_for_event("response", lambda response: "/v1/connections" in response.url)
    await (popup.reload() if cut_by == "provider" else press(popup, "Connect Calendar"))

    await expect(page.get_by_role("button")).to_have_text("connected")
    assert await page.evaluate("heard") == []


async def test_a_failure_is_named_and_leaves_no_popup(visitor, host):
    failure = "code => eval(code).catch((error) => `${error.name}: ${error.message}`)"
    page = await open_page(visitor)
    assert "must give the `url`" in await page.evaluate(
        failure, "deputize.connect({ loginLink: () => 'javascript:1' })"
    )
    assert "TimeoutError" in await page.evaluate(failure, "deputize.connect({ signal: AbortSignal.timeout(300) })")
    await until(lambda: visitor.context.pages == [page])

    # Playwright turns the popup blocker off, but a sandbox blocks them in the same way.
    page = await open_page(visitor, "Content-Security-Policy=sandbox allow-scripts allow-same-origin")
    assert (await page.evaluate(failure, "deputize.connect()")).startswith("PopupBlocked: The browser blocked")
    await until(lambda: visitor.errors)
    assert "Blocked opening" in visitor.errors.pop()
