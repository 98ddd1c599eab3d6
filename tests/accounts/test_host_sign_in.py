"""Login links' `next`, the way to the host's sign-in and back, and the host's look on the server's own pages."""

import html
import re
from datetime import timedelta
from urllib.parse import urlencode

import pytest
from sqlalchemy import update

from app.auth.credentials import digest
from app.auth.models import Credential
from app.core.errors import SetupError
from app.core.ids import now
from app.core.settings import Settings
from tests.gateway.helpers import OAuthClient
from tests.support.deployment import new_deployment
from tests.vendor import RequireHeaders, Vendor
from tests.vendor.oauth_flow import query_of

pytestmark = pytest.mark.one_database

SIGN_IN = "https://app.example.com/deputize?tenant=1"
CROSS_SITE = {"Sec-Fetch-Site": "cross-site"}
LEAVING = r"""
    https://evil.example //evil.example /\evil.example \/evil.example /.//evil.example /%2fevil.example
    /%5Cevil.example /%09/evil.example @evil.example .evil.example javascript:alert(1) connect /../other /a/%2E%2e/b
    /a/..;/b /a/..%2fb /login?token=a /%6cogin /openid/staff?invitation=a /／evil.example
""".split()  # noqa: RUF001, SIM905


@pytest.fixture(scope="module")
async def hosted(tmp_path_factory):
    brand = {"app_name": "<b>Acme</b>", "app_color": "0A5", "app_logo_url": 'https://cdn.example.com/a"b.svg'}
    async with new_deployment(tmp_path_factory.mktemp("hosted"), {}) as deployment:
        yield await deployment.start(worker=False, sign_in_url=SIGN_IN, **brand)


def button(page):
    return html.unescape(re.search(r'<a href="([^"]+)"', page.text)[1])


async def link_for(user, **fields):
    return (await user.post("/v1/login-links", fields))["url"]


async def test_the_hosts_sign_out_ends_that_users_links_and_sessions(admin, user, new_browser):
    other, browser, others_browser = admin.as_user(), await new_browser(), await new_browser()
    await browser.send("GET", await link_for(user))
    await others_browser.send("GET", await link_for(other))
    unused = await link_for(user)
    await browser.get("/v1/me", expect=200)

    await user.delete("/v1/login-links")

    await browser.get("/v1/me", expect=401)
    assert "withdrawn" in (await browser.send("GET", unused)).text
    await others_browser.get("/v1/me", expect=200)


@pytest.mark.parametrize("target", [*LEAVING, "/\t/evil.example", " //evil.example", "/connect\n", "/" + "a" * 8000])
async def test_a_next_that_leaves_the_service_is_refused(user, new_browser, target):
    assert "next" in (await user.post("/v1/login-links", {"next": target}, expect=422))["detail"]

    browser, link = await new_browser(), await link_for(user)
    for changed in (f"{link}&", "/login?"):
        assert (await browser.send("GET", changed + urlencode({"next": target}))).status_code == 400
    assert (await browser.send("GET", link)).status_code == 303


async def test_a_link_lands_on_its_next_even_after_asking(service, user, new_browser):
    browser, target = await new_browser(), "/connect?popup=https%3A%2F%2Fapp.example.com&server=a%20b#top"
    await user.post("/v1/login-links", {"next": "/connect", "connection_id": "conn_1"}, expect=422)

    asked = await browser.send("GET", await link_for(user, next=target), CROSS_SITE)

    assert (await browser.send("GET", button(asked))).headers["location"] == service.url + target
    assert (await browser.send("GET", await link_for(user), CROSS_SITE)).status_code == 303


@pytest.mark.parametrize(
    ("fields", "headers"),
    [
        ({}, {"Accept": "text/html"}),
        ({}, {"Sec-Fetch-Site": "none", "Sec-Purpose": "prefetch"}),
        ({"confirm": True}, {}),
        ({"confirm": True}, {"Sec-Fetch-Site": "none"}),
    ],
)
async def test_a_scanner_does_not_use_a_link_up(user, new_browser, fields, headers):
    scanner, follower, browser = await new_browser(), await new_browser(), await new_browser()
    link = await link_for(user, **fields)

    await scanner.send("HEAD", link)
    scanned = await scanner.send("GET", link, headers)
    assert "needs cookies" in (await follower.send("GET", button(scanned))).text

    await browser.send("GET", button(await browser.send("GET", link, CROSS_SITE)))
    assert (await browser.get("/v1/me"))["user"] == user.name


async def test_a_dead_link_names_the_cause_and_the_way_on(hosted, new_browser):
    ada, first, second = hosted.admin.as_user(), await new_browser(hosted), await new_browser(hosted)
    used, expired = await link_for(ada, next="/connect"), await link_for(ada, next="/connect")
    await first.send("GET", used)
    age = update(Credential).where(Credential.digest == digest(query_of(expired)["token"]))
    await hosted.services.db.write(lambda tx: tx.exec(age.values(expires_at=now() - timedelta(1))), lock="tests")

    for link, cause in ((used, "already used"), (expired, "15 minutes"), (used.replace("_ll_", "_"), "copied whole")):
        page = await second.send("GET", link)
        assert (page.status_code, cause in page.text) == (401, True)
        assert query_of((await second.send("GET", button(page))).headers["location"])["next"] == "/connect"
    assert button(await first.send("GET", used)) == f"{hosted.url}/connect"


async def test_each_link_for_a_user_goes_to_the_host_and_comes_back_without_a_click(hosted, new_browser):
    client = OAuthClient(hosted)
    await client.register()
    consent = client.authorize_url().removeprefix(hosted.url)

    for path in (
        "/connect?server=a",
        "/connect/conn_1",
        "/approvals",
        "/approvals/apr_1",
        "/questions/call_1",
        consent,
    ):
        ada, browser = hosted.admin.as_user(), await new_browser(hosted)
        assert query_of((await browser.send("GET", path)).headers["location"]) == {"tenant": "1", "next": path}
        location = (await browser.send("GET", path, CROSS_SITE)).headers["location"]
        assert location.startswith(f"{SIGN_IN}&next=")
        link = await link_for(ada, next=query_of(location)["next"])

        assert "Sign in as" in (await (await new_browser(hosted)).send("GET", link, CROSS_SITE)).text
        assert (await browser.send("GET", link, CROSS_SITE)).headers["location"] == hosted.url + path
        assert "location" not in (await browser.send("GET", path)).headers
    assert (await (await new_browser(hosted)).send("GET", "/sign-in")).status_code == 200


async def test_a_host_that_sends_the_browser_back_unsigned_causes_no_loop(hosted, new_browser):
    browser, path = await new_browser(hosted), "/connect"
    for _ in range(3):
        path = query_of((await browser.send("GET", path, CROSS_SITE)).headers["location"])["next"]

    page = await browser.send("GET", path, CROSS_SITE)

    assert (page.status_code, button(page)) == (401, f"{hosted.url}/connect")
    assert (await browser.send("GET", button(page))).status_code == 303


async def test_the_link_to_reconnect_a_key_leads_to_its_form(service, user, stranger, new_browser):
    browser, other = await new_browser(), await new_browser()
    async with Vendor(auth=RequireHeaders({"authorization": "Bearer old"})) as vendor:
        made = await user.connect(vendor.url, auth={"type": "bearer", "token": "old"})
        await user.allow("notes.*")
        vendor.auth.headers = {"authorization": "Bearer new"}
        await user.call("notes.read_note", {"key": "a"})
    await browser.send("GET", await link_for(user))
    await other.send("GET", await link_for(stranger))

    reply, refused = [await each.send("GET", f"/connect/{made['id']}") for each in (browser, other)]

    assert reply.headers["location"] == f"{service.url}/connect?connection={made['id']}"
    assert (refused.status_code, stranger.name in refused.text) == (404, True)


async def test_the_servers_pages_carry_the_brand_as_text(hosted, new_browser):
    browser, client = await new_browser(hosted), OAuthClient(hosted)
    await client.register()
    await browser.send("GET", await link_for(hosted.admin.as_user()))

    for path in (client.authorize_url(), "/oauth/callback/a?state=b", "/login?token=a"):
        page = await browser.send("GET", path)
        assert '<img src="https://cdn.example.com/a&quot;b.svg" alt="">&lt;b&gt;Acme&lt;/b&gt;' in page.text
        assert "--color-solid:light-dark(#00aa55,#00aa55)" in page.text
        policy = set(page.headers["content-security-policy"].split("; "))
        assert {"img-src https://cdn.example.com", "frame-ancestors 'none'"} <= policy


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("APP_COLOR", "red;}body{display:none"),
        ("APP_COLOR", "#12345"),
        ("APP_URL", "javascript:alert(1)"),
        ("APP_LOGO_URL", "javascript:alert(1)"),
        ("APP_LOGO_URL", "https://a; script-src */logo.png"),
        ("SIGN_IN_URL", "app.example.com/sign-in"),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(SetupError, match=f"DEPUTIZE_{name}: must"):
        Settings.load({f"DEPUTIZE_{name}": value})
