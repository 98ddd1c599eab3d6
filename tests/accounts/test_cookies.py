import html
import re

import pytest

from tests.accounts.helpers import accept, new_email, sign_in

FOREIGN = [{"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}, {"Origin": "null"}, {"Origin": "//["}]


@pytest.mark.parametrize("headers", FOREIGN)
async def test_another_sites_page_can_neither_sign_a_browser_in_nor_use_its_session(admin, user, new_browser, headers):
    browser = await new_browser()
    invitation = await admin.post("/v1/invitations", {"email": new_email()})
    await accept(browser, invitation, headers=headers, expect=403)
    await sign_in(browser, new_email(), headers=headers, expect=403)

    await browser.send("GET", (await user.post("/v1/login-links"))["url"])
    assert (await browser.post("/v1/keys", headers=headers, expect=403))["code"] == "cross_site_request"
    await browser.post("/v1/keys", headers={"Sec-Fetch-Site": "same-origin"})


async def test_a_login_link_that_another_site_opens_asks_first(user, new_browser):
    browser, link = await new_browser(), (await user.post("/v1/login-links"))["url"]

    page = await browser.send("GET", f"{link}&sure=1", {"Sec-Fetch-Site": "cross-site"})

    assert f"Sign in as {user.name}?" in page.text
    await browser.get("/v1/me", expect=401)
    button = html.unescape(re.search(r'href="([^"]+)"', page.text)[1])
    await browser.send("GET", button, {"Sec-Fetch-Site": "same-origin"})
    assert (await browser.get("/v1/me"))["user"] == user.name


async def test_a_login_link_asks_before_it_replaces_someone(user, stranger, new_browser):
    browser = await new_browser()
    for maker, status in ((user, 303), (user, 303), (stranger, 200)):
        assert (await browser.send("GET", (await maker.post("/v1/login-links"))["url"])).status_code == status
    assert (await browser.get("/v1/me"))["user"] == user.name


async def test_behind_https_the_cookie_is_one_that_a_sibling_domain_cannot_set(deployment):
    service = await deployment.start(worker=False, public_url="https://deputize.example:443")
    link = (await service.admin.as_user().post("/v1/login-links"))["url"]
    http = service.admin.http

    cookie, *attributes = (await http.get(f"/login?{link.partition('?')[2]}")).headers["set-cookie"].split("; ")

    assert {"HttpOnly", "Secure", "SameSite=lax", "Path=/"} <= set(attributes)
    assert (await http.get("/v1/me", headers={"Cookie": cookie.removeprefix("__Host-")})).status_code == 401
    ours = {"Cookie": cookie, "Origin": "https://deputize.example"}
    assert (await http.post("/v1/logout", headers=ours)).status_code == 204
