import base64

import pytest

from tests.rest_apis.api import list_api, notes_api
from tests.support.client import http_client
from tests.vendor import Vendor
from tests.vendor.auth import RequireHeaders
from tests.vendor.oauth import OAuth

pytestmark = pytest.mark.one_database

LINK = r"http://\S+(?=\n)"
SECRET = "s3cret-of-the-vendor"


@pytest.fixture
async def oauth_vendor():
    async with Vendor(auth=OAuth()) as vendor:
        yield vendor


async def browse(link, account="ada"):
    async with http_client(follow_redirects=True) as browser:
        return await browser.get(link, headers={"x-account": account})


async def test_connect_list_and_disconnect(deputize, user, vendor):
    assert "Connected notes" in (await deputize("connect", "notes", f"  {vendor.url} ")).out
    again = await deputize("connect", "notes", vendor.url, "--json")
    assert [again.json["id"]] == [each["id"] for each in await user.list("/v1/connections")]
    assert "disconnect notes" in (await deputize("connect", "notes", f"{vendor.url}/other", expect=2)).err
    assert (await deputize("connections")).out.splitlines()[1].split()[:2] == ["notes", "connected"]

    await deputize("disconnect", "notes")
    assert await user.list("/v1/connections") == []
    assert "no connection `notes`" in (await deputize("disconnect", "notes", expect=2)).err


async def test_an_admin_cannot_disconnect_someones_connection_by_its_name(deputize, user, notes):
    deputize.export(DEPUTIZE_USER="")
    assert "DEPUTIZE_USER" in (await deputize("disconnect", "notes", expect=2)).err
    assert len(await user.list("/v1/connections")) == 1


async def test_a_team_admin_reaches_the_teams_connection_by_name_and_no_members(deputize, admin, user, vendor):
    await admin.post("/v1/users", {"user": user.name, "team": f"of-{user.name}", "role": "team_admin"})
    member = admin.as_user(team=f"of-{user.name}")
    await member.connect(vendor.url)

    assert (await deputize("connect", "team-bot", vendor.url, "--json")).json["shared"]
    assert "no connection `notes`" in (await deputize("disconnect", "notes", expect=2)).err
    await deputize("disconnect", "team-bot")
    assert [each["name"] for each in await member.list("/v1/connections")] == ["notes"]


async def test_secrets_come_from_a_variable_a_file_or_stdin(deputize):
    async with Vendor(auth=RequireHeaders({"authorization": f"Bearer {SECRET}", "x-org": "a:b"})) as vendor:
        deputize.export(TOKEN=SECRET)
        (deputize.project / "token").write_bytes(f"{SECRET}\r\n".encode("utf-16"))
        for name, source in [("a", "env:TOKEN"), ("b", "@token"), ("c", "-")]:
            options = ("--bearer", source, "--header", "X-Org: a:b", "--json")
            result = await deputize("connect", name, vendor.url, *options, stdin=f"{SECRET}\n")
            assert result.json["status"] == "connected"
            assert SECRET not in result.out + result.err
        assert "env:UNSET" in (await deputize("connect", "d", vendor.url, "--bearer", "env:UNSET", expect=2)).err
        assert SECRET not in (await deputize("connect", "d", vendor.url, "--header", SECRET, expect=2)).err

        vendor.auth.headers = {"authorization": "Bearer the-new-key"}
        await deputize("connect", "a", "--bearer", "the-new-key")
        await deputize("call", "a.read_note", "--args", '{"key": "k"}')


async def test_a_listed_server_is_connected_by_name(deputize, deployment, vendor):
    running = await deployment.start(config=f'[servers.wiki]\nurl = "{vendor.url}"')
    deputize.export(DEPUTIZE_URL=running.url)
    assert (await deputize("connect", "wiki", "--json")).json["server"] == "wiki"
    assert (await deputize("connect", "second", "wiki", "--json")).json["server"] == "wiki"
    assert "listed servers: wiki" in (await deputize("connect", "wikki", expect=2)).err


async def test_a_refusal_is_reported_and_connecting_again_works(deputize, oauth_vendor):
    async with deputize.process("connect", "notes", oauth_vendor.url) as screen:
        await browse(await screen.wait_for_output(LINK), account="")
        assert "access_denied" in await screen.wait_for_exit(1)
    for account in ("ada", "grace"):
        async with deputize.process("connect", "notes", oauth_vendor.url) as screen:
            await browse(await screen.wait_for_output(LINK), account)
            assert "Connected notes" in await screen.wait_for_exit()
        await deputize("call", "notes.read_note", "--args", '{"key": "k"}')
        assert oauth_vendor.auth.account_of(oauth_vendor.calls[-1].headers) == account


async def test_a_users_own_key_connects_without_a_login_link(deputize, user, oauth_vendor):
    deputize.export(DEPUTIZE_API_KEY=(await user.post("/v1/keys"))["key"], DEPUTIZE_USER="")
    async with deputize.process("connect", "notes", oauth_vendor.url) as screen:
        assert "close this page" in (await browse(await screen.wait_for_output(LINK))).text
        assert "Connected notes" in await screen.wait_for_exit()


async def test_a_call_on_a_revoked_grant_continues_after_reconnecting(deputize, oauth_vendor):
    await browse((await deputize("connect", "notes", oauth_vendor.url, "--no-wait", expect=3)).out.strip())
    await deputize("tools")
    oauth_vendor.auth.revoke_grants()
    oauth_vendor.auth.expire_tokens()
    async with deputize.process("call", "notes.read_note", "--args", '{"key": "k"}') as screen:
        await screen.wait_for_output("Connect it now")
        screen.type("y")
        await browse(await screen.wait_for_output(LINK))
        assert "No such note." in await screen.wait_for_exit()


async def test_reconnecting_compares_the_secret_in_a_url_without_printing_it(deputize):
    async with Vendor(path="/s/Zk3vQ9xT7bLm/mcp") as hosted:
        result = [await deputize("connect", "hosted", hosted.url) for _ in range(2)]
        deputize.export(DEPUTIZE_ALLOW_HOSTS="127.0.0.1")
        result += [await deputize("doctor", hosted.url, "--json"), await deputize("connections")]
        result.append(await deputize("connect", "hosted", hosted.url.replace("Zk3v", "Ab12"), expect=2))
    assert "name_taken" in result[-1].err
    assert not any("Q9xT7bLm" in each.out + each.err for each in result)


async def test_basic_takes_a_password_or_a_key_alone(deputize, admin, user):
    deputize.export(PASSWORD="p:w é", PAIR="bob:a:b", KEY="sk_test")
    cases = {"ada:env:PASSWORD": "ada:p:w é", "env:PAIR": "bob:a:b", "sk_live:": "sk_live:", "env:KEY": "sk_test:"}
    async with notes_api() as api:
        api.secure(login={"type": "http", "scheme": "basic"})
        name = (await list_api(admin, api))["name"]
        assert "--basic USER:-" in (await deputize("connect", "notes", name, expect=2)).err
        assert "USER:SECRET" in (await deputize("connect", "notes", name, "--basic", "ada", expect=2)).err
        for given, pair in cases.items():
            await deputize("connect", "notes", name, "--basic", given)
            await user.call("notes.whoami")
            assert api.requests[-1].headers["authorization"] == f"Basic {base64.b64encode(pair.encode()).decode()}"
