import httpx
import pytest

from tests.accounts.helpers import accept, new_email, sign_in, token_of
from tests.interop.notes import ProtectedNotes
from tests.interop.processes import NODE, NODE_MODULES, PROGRAMS, installed, running
from tests.support.deployment import new_deployment
from tests.support.egress_proxies import LOOPBACK_TOO, ImitatedProxy

CONFIG = """
[sign_in]
passwords = false

[sign_in.openid.staff]
title = "Staff"
issuer = "{issuer}"
client_id = "deputize"
client_secret = "a secret: with+marks"

[sign_in.openid.open]
issuer = "{issuer}/"
client_id = "deputize"
client_secret = "a secret: with+marks"
admit_domains = ["Example.com"]
team = "guests"

[sign_in.openid.mistyped]
issuer = "{issuer}/nowhere"
client_id = "deputize"
"""


@pytest.fixture(scope="module")
async def provider():
    installed(NODE_MODULES / "oidc-provider")
    async with running(*NODE, str(PROGRAMS / "sign_in_provider.mjs")) as issuer:
        yield ProtectedNotes("", issuer)


@pytest.fixture(scope="module")
async def service(provider, tmp_path_factory):
    async with new_deployment(tmp_path_factory.mktemp("openid")) as deployment:
        yield await deployment.start(worker=False, config=CONFIG.format(issuer=provider.issuer))


async def begin(browser, name="open", **params):
    started = await browser.send("GET", f"/openid/{name}", params=params)
    assert started.status_code == 303, started.text
    return httpx.URL(started.headers["location"])


async def complete_sign_in(browser, provider, login, name="open", **params):
    return await browser.send("GET", await provider.consent(await begin(browser, name, **params), login))


async def assert_shut_out(browser, page, status):
    assert page.status_code == status, page.text
    await browser.get("/v1/me", expect=401)


async def test_sign_in_methods_are_listed_and_passwords_can_be_turned_off(service, admin, new_browser):
    browser = await new_browser()
    methods = await browser.get("/v1/sign-in")
    assert methods["passwords"] is False
    assert methods["providers"][0] == {"name": "staff", "title": "Staff", "url": f"{service.url}/openid/staff"}
    assert (await sign_in(browser, new_email(), expect=403))["code"] == "passwords_off"
    await accept(browser, await admin.post("/v1/invitations", {"email": new_email()}), expect=403)


async def test_a_subject_gets_in_only_with_an_invitation_and_from_then_on(admin, provider, new_browser):
    browser, later, email = await new_browser(), await new_browser(), new_email()
    invitation = await admin.post("/v1/invitations", {"email": email, "role": "admin"})
    await assert_shut_out(browser, await complete_sign_in(browser, provider, email, "staff"), 403)
    pushed = {"Sec-Fetch-Site": "cross-site"}
    page = await browser.send("GET", "/openid/staff", pushed, params={"invitation": token_of(invitation)})
    await assert_shut_out(browser, page, 403)

    await complete_sign_in(browser, provider, email, "staff", invitation=token_of(invitation))
    await complete_sign_in(later, provider, email, "staff")

    me = await later.get("/v1/me")
    assert (me["user"], me["role"]) == (f"console:{email}", "admin")
    assert await browser.get("/v1/me") == me
    assert (await later.get("/v1/account"))["method"] == "openid"


async def test_the_operator_may_admit_a_domains_verified_emails(admin, provider, new_browser):
    browser, email = await new_browser(), new_email()
    for login in (f"unverified{email}", "ann@notexample.com", "ann@example.com.example"):
        await assert_shut_out(browser, await complete_sign_in(browser, provider, login), 403)

    await complete_sign_in(browser, provider, email)

    me = await browser.get("/v1/me")
    assert (me["user"], me["role"], me["team"]) == (f"console:{email}", "member", "guests")
    await admin.patch(f"/v1/users/{me['id']}", {"disabled": True})
    assert (await complete_sign_in(browser, provider, email)).status_code == 403


async def test_discovery_the_code_and_the_keys_go_through_the_egress_proxy(deployment, provider, new_browser):
    async with ImitatedProxy().running() as proxy:
        deployment.environ |= {"http_proxy": proxy.url} | LOOPBACK_TOO
        async with deployment.running(worker=False, config=CONFIG.format(issuer=provider.issuer)) as service:
            browser, email = await new_browser(service), new_email()
            await complete_sign_in(browser, provider, email)
            assert (await browser.get("/v1/me"))["user"] == f"console:{email}"

    asked = {line.replace(provider.issuer, "") for line in proxy.lines}
    assert {"GET /.well-known/openid-configuration", "POST /token", "GET /jwks"} <= asked


async def test_nobody_signs_in_to_a_suspended_or_erased_team(deployment, provider, new_browser):
    service = await deployment.start(worker=False, config=CONFIG.format(issuer=provider.issuer))
    member = new_email()

    async def statuses():
        pages = [await complete_sign_in(await new_browser(service), provider, each) for each in (member, new_email())]
        return [page.status_code for page in pages]

    assert await statuses() == [303, 303]
    await service.admin.patch("/v1/teams/guests", {"disabled": True})
    assert await statuses() == [403, 403]
    await service.admin.delete("/v1/teams/guests", expect=204)
    assert await statuses() == [410, 410]
    assert await service.admin.list("/v1/users") == []


async def test_an_equal_email_does_not_open_another_subjects_account(admin, provider, new_browser):
    owner, other, email = await new_browser(), await new_browser(), new_email()
    invitation = await admin.post("/v1/invitations", {"email": email, "role": "admin"})
    await complete_sign_in(owner, provider, f"subject-{email}", invitation=token_of(invitation))

    await assert_shut_out(other, await complete_sign_in(other, provider, email), 403)

    second = token_of(await admin.post("/v1/invitations", {"email": new_email()}))
    await assert_shut_out(other, await complete_sign_in(other, provider, f"subject-{email}", invitation=second), 409)


async def test_a_callback_works_only_in_the_browser_that_began_the_flow(provider, new_browser):
    asker, other = await new_browser(), await new_browser()
    answer = httpx.URL(await provider.consent(await begin(asker), new_email()))
    await assert_shut_out(other, await other.send("GET", answer), 400)

    own_state = (await begin(other)).params["state"]
    await assert_shut_out(other, await other.send("GET", answer), 400)
    await assert_shut_out(other, await other.send("GET", answer.copy_set_param("state", own_state)), 424)
    await assert_shut_out(asker, await asker.send("GET", answer.copy_set_param("iss", "https://other.example")), 424)


async def test_an_id_token_for_another_nonce_is_refused(provider, new_browser):
    browser = await new_browser()
    answer = await provider.consent((await begin(browser)).copy_set_param("nonce", "another"), new_email())
    await assert_shut_out(browser, await browser.send("GET", answer), 424)


async def test_a_refusal_or_a_broken_provider_gives_a_page_that_says_so(provider, new_browser):
    browser = await new_browser()
    refusal = await provider.consent(await begin(browser), new_email(), allow=False)
    await assert_shut_out(browser, await browser.send("GET", refusal), 403)
    await assert_shut_out(browser, await browser.send("GET", "/openid/mistyped"), 424)
    await assert_shut_out(browser, await browser.send("GET", "/openid/unlisted"), 404)


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [
        ("/oauth/authorize?uri=http://a/../b&c=%20", "/oauth/authorize?uri=http://a/../b&c=%20"),
        *((bad, "/") for bad in ("//other.example", "/\\other.example", "@other.example", "/a/%2E./b", "/a\r\nb")),
    ],
)
async def test_next_stays_among_our_own_paths(service, provider, new_browser, wanted, reached):
    done = await complete_sign_in(await new_browser(), provider, new_email(), next=wanted)
    assert done.headers["location"] == service.url + reached
