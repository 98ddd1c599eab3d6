import pytest

from app.auth import logins
from app.auth.service import is_still_valid
from tests.accounts.helpers import PASSWORD, accept, new_email, token_of


async def test_an_admins_session_sees_everyone_and_has_things_of_its_own(join, user, notes):
    boss = await join(role="admin")
    await boss.connect(notes.url, "mine")
    me = await boss.get("/v1/me")

    assert me["role"] == "admin"
    assert [found["name"] for found in await boss.list("/v1/connections", user=user.name)] == ["notes"]
    assert [found["name"] for found in await boss.list("/v1/connections", user=me["user"])] == ["mine"]
    assert (await boss.post("/v1/keys"))["user"] == me["user"]
    service_key = await boss.post("/v1/keys", {"kind": "service"})
    assert (service_key["user"], service_key["role"]) == (None, "admin")


async def test_nothing_that_acts_for_an_admin_is_an_admin(admin, join, user, new_browser):
    boss = await join(role="admin", user=user.name)
    once = {"Idempotency-Key": "k"}
    await boss.post("/v1/keys", {"kind": "service"}, headers=once)
    linked = []
    for maker in (user, boss):
        linked.append(await new_browser())
        await linked[-1].send("GET", (await maker.post("/v1/login-links"))["url"])
    key, token = (await boss.post("/v1/keys"))["key"], (await boss.post("/v1/tokens"))["token"]

    for caller in (user, user.with_key(key), user.with_key(token), *linked):
        me = await caller.get("/v1/me")
        assert (me["user"], me["role"]) == (user.name, "member")
        await caller.get("/v1/users", expect=403)
        await caller.post("/v1/keys", {"kind": "service"}, headers=once, expect=403)
        await caller.post("/v1/invitations", {"email": boss.name}, expect=403)
        await caller.delete(f"/v1/users/{user.name}", expect=403)
        await caller.post("/v1/account/password", {"current_password": PASSWORD, "new_password": "x" * 12}, expect=404)


async def test_only_an_admin_lists_teams_and_counts_their_members(admin, user):
    old, new = f"old-{user.name}", f"new-{user.name}"
    members = [admin.as_user(team=old) for _ in range(3)]
    for member in members:
        await member.get("/v1/teams", expect=403)
    await admin.patch(f"/v1/users/{members[0].name}", {"team": new})

    async def teams(**filters):
        return [(team["team"], team["members"]) for team in await admin.list("/v1/teams", **filters)]

    assert await teams(limit=2) == [(new, 1), (old, 2)]
    assert await teams(team=old) == await teams(user=members[1].name) == [(old, 2)]


async def test_an_admin_who_is_demoted_loses_the_rights_and_their_streams(service, admin, join):
    boss = await join(role="admin")
    streaming_as = await service.services.authenticator.authenticate(boss.http.cookies["deputize_session"])
    assert await is_still_valid(service.services.db, streaming_as)

    await admin.patch(f"/v1/users/console:{boss.name}", {"role": "member"})

    await boss.get("/v1/users", expect=403)
    assert not await is_still_valid(service.services.db, streaming_as)


async def test_the_operators_link_makes_a_user_an_admin_in_that_browser_only(service, user, new_browser):
    browser = await new_browser()
    await browser.send("GET", await logins.create_admin_link(service.services, user.name))
    assert [(await each.get("/v1/me"))["role"] for each in (browser, user)] == ["admin", "member"]


async def test_an_account_and_a_host_user_of_the_same_name_are_never_confused(admin, join, vendor):
    account = await join()
    namesake = admin.as_user(account.name)
    for caller in (account, namesake):
        await caller.connect(vendor.url)
        await caller.call("notes.read_note", {"key": "a"})

    for caller in (account, namesake):
        me = await caller.get("/v1/me")
        assert [call["user"] for call in await admin.list("/v1/calls", user=me["user"])] == [me["user"]]
        assert (await admin.get("/v1/usage", user=me["user"]))["total"]["tool_calls"] == 1
        assert {entry["user"] for entry in await admin.list("/v1/ledger", user=me["user"])} == {me["user"]}
        assert (await admin.get(f"/v1/users/{me['user']}"))["id"] == me["id"]


@pytest.mark.parametrize("name", ["console:ann@example.com", "usr_" + "0" * 30])
async def test_the_host_cannot_use_a_reserved_user_name(admin, name):
    assert (await admin.as_user(name).get("/v1/me", expect=422))["code"] == "reserved_user"
    await admin.post("/v1/users", {"user": name}, expect=422)
    await admin.post("/v1/invitations", {"email": new_email(), "user": name}, expect=422)


async def test_a_user_and_an_email_each_have_one_account(admin, join, user, stranger):
    account = await join(user=user.name)
    await admin.post("/v1/invitations", {"email": new_email(), "user": user.name}, expect=409)
    await admin.post("/v1/invitations", {"email": account.name, "user": stranger.name}, expect=409)
    assert [found["email"] for found in await admin.list("/v1/accounts", user=user.name)] == [account.name]


async def test_disabling_ends_sessions_and_links_for_good(admin, user, join, new_browser):
    browser, visitor = await join(user=user.name), await new_browser()
    link, key = await user.post("/v1/login-links"), await user.post("/v1/keys")
    await admin.patch(f"/v1/users/{user.name}", {"disabled": True})
    await browser.get("/v1/me", expect=401)
    await admin.patch(f"/v1/users/{user.name}", {"disabled": False})

    await browser.get("/v1/me", expect=401)
    await visitor.send("GET", link["url"])
    await visitor.get("/v1/me", expect=401)
    await user.with_key(key["key"]).get("/v1/me")
    await user.with_key(key["key"]).post("/v1/logout", expect=400)
    await browser.post("/v1/logout", expect=204)


async def test_the_last_admin_who_can_sign_in_stays_one(deployment, new_browser):
    service = await deployment.start(worker=False)
    first, second, email = await new_browser(service), await new_browser(service), new_email()
    await accept(first, await service.admin.post("/v1/invitations", {"email": email, "role": "admin"}))
    await first.post("/v1/users", {"user": "no-account", "role": "admin"})
    path = f"/v1/users/console:{email}"

    refusals = [
        await first.patch(path, {"role": "member"}, expect=409),
        await first.patch(path, {"disabled": True}, expect=409),
        await first.delete(path, expect=409),
        await first.post("/v1/invitations", {"email": email, "role": "member"}, expect=409),
    ]
    assert {each["code"] for each in refusals} == {"last_admin"}
    await first.patch(path, {"role": "admin", "display_name": "Ada"})

    await accept(second, await first.post("/v1/invitations", {"email": new_email(), "user": "no-account"}))
    await first.patch(path, {"role": "member"})
    await second.patch("/v1/users/no-account", {"role": "member"}, expect=409)
    await service.admin.patch("/v1/users/no-account", {"role": "member"})


@pytest.mark.parametrize(
    ("role", "given", "resulting"),
    [
        ("admin", {}, "admin"),
        ("member", {"role": "admin"}, "admin"),
        ("team_admin", {}, "team_admin"),
        ("team_admin", {"team": "somewhere-else"}, "member"),
    ],
)
async def test_an_invitation_shows_what_accepting_it_does(admin, user, join, role, given, resulting):
    browser = await join(user=user.name, team=user.name, role=role)
    made = await admin.post("/v1/invitations", {"email": browser.name, **given})
    [listed] = await admin.list("/v1/invitations", user=user.name)
    inspected = await browser.post("/v1/invitations/inspect", {"token": token_of(made)})
    await accept(browser, made)

    me = await browser.get("/v1/me")
    assert me["role"] == resulting
    for shown in (made, listed, inspected):
        assert (shown["current_role"], shown["resulting_role"], shown["resulting_team"]) == (
            role,
            resulting,
            me["team"],
        )
