"""Nobody in a team gets a credential or a role that is wider than their own, or keeps one that they should lose."""

import pytest

from app.auth.service import is_still_valid
from tests.accounts.helpers import accept, new_email, sign_in
from tests.gateway.helpers import Mcp, OAuthClient
from tests.teams.admins.conftest import new_customer


async def code(request):
    return (await request)["code"]


async def role_of(client):
    return (await client.get("/v1/me"))["role"]


async def test_a_team_key_is_the_teams_admin_and_its_new_users_join_the_team(acme):
    me = await acme.key.get("/v1/me")
    assert (me["role"], me["team"], me["user"]) == ("team_admin", acme.name, None)
    assert (await acme.key.as_user().get("/v1/me"))["team"] == acme.name
    assert await code(acme.key.as_user(team="another").get("/v1/me", expect=403)) == "other_team"


async def test_a_name_that_is_not_the_teams_always_gets_the_same_answer(admin, acme, rival, user):
    await user.get("/v1/me")
    await admin.patch(f"/v1/users/{rival.boss.name}", {"disabled": True})
    answers = []
    for name in (user.name, rival.member.name, rival.boss.name):
        quota = {"user": name, "metric": "tokens", "period": "day", "limit": 0}
        answers += [
            await acme.key.as_user(name).get("/v1/me", expect=409),
            await acme.key.post("/v1/users", {"user": name}, expect=409),
            await acme.key.post("/v1/invitations", {"email": new_email(), "user": name}, expect=409),
            await acme.key.post("/v1/quotas", quota, expect=409),
        ]
        for method, body in (("GET", None), ("PATCH", {"disabled": True}), ("DELETE", None)):
            await acme.boss.request(method, f"/v1/users/{name}", body, expect=404)
    assert len({(answer["code"], answer["detail"]) for answer in answers}) == 1
    assert (await user.get("/v1/me"))["team"] is None


async def test_a_team_admin_manages_their_own_users_and_gives_no_wider_role(acme, rival):
    made = await acme.boss.post("/v1/users", {"user": f"{acme.name}-new", "role": "approver"})
    path = f"/v1/users/{made['id']}"
    assert {each["user"] for each in await acme.key.list("/v1/users")} == {
        acme.boss.name,
        acme.member.name,
        made["user"],
    }
    assert await acme.key.list("/v1/users", team=rival.name) == []
    assert (await acme.boss.patch(path, {"role": "team_admin", "team": acme.name}))["role"] == "team_admin"
    for wider in ({"role": "admin"}, {"team": rival.name}, {"team": "no-such-team"}):
        await acme.boss.patch(path, wider, expect=403)
        await acme.boss.post("/v1/users", {"user": "x", **wider}, expect=403)
        await acme.boss.post("/v1/invitations", {"email": new_email(), **wider}, expect=403)
        await acme.boss.post("/v1/keys", wider, expect=403)
    await acme.boss.patch(path, {"role": "auditor", "team": None}, expect=403)
    await acme.boss.delete(path, expect=204)


@pytest.mark.parametrize("role", ["admin", "auditor"])
async def test_the_operators_own_people_in_a_team_are_out_of_its_reach(admin, acme, new_browser, role):
    operator, email = acme.member, new_email()
    pending = await acme.key.post("/v1/invitations", {"email": email, "user": operator.name})
    key = await operator.post("/v1/keys")
    await admin.patch(f"/v1/users/{operator.name}", {"role": role})

    assert await code(accept(await new_browser(), pending, expect=409)) == "invitation_outdated"
    await acme.key.as_user(operator.name).post("/v1/login-links", expect=403)
    await acme.key.patch(f"/v1/users/{operator.name}", {"role": "member"}, expect=403)
    await acme.key.patch(f"/v1/users/{operator.name}", {"disabled": True}, expect=403)
    await acme.key.delete(f"/v1/users/{operator.name}", expect=403)
    await acme.key.delete(f"/v1/keys/{key['id']}", expect=403)
    await acme.key.post("/v1/invitations", {"email": email, "user": operator.name}, expect=403)


async def test_a_team_manages_the_auditors_that_it_chose_until_the_operator_places_them(
    admin, acme, rival, new_browser
):
    await accept(
        await new_browser(),
        await acme.key.post("/v1/invitations", {"email": (email := new_email()), "role": "auditor"}),
    )
    await acme.key.post("/v1/users", {"user": f"{acme.name}-auditor", "role": "auditor"})
    await acme.key.patch(f"/v1/users/{acme.member.name}", {"role": "auditor"})
    for name in (f"console:{email}", f"{acme.name}-auditor", acme.member.name):
        assert (await acme.key.patch(f"/v1/users/{name}", {"disabled": True}))["role_set_by"] == "team"

    await admin.patch(f"/v1/users/{acme.member.name}", {"team": rival.name})

    await rival.key.patch(f"/v1/users/{acme.member.name}", {"role": "member"}, expect=403)


@pytest.mark.parametrize("change", [{"role": "member"}, {"disabled": True}, {"team": None}])
async def test_open_invitations_end_with_the_role_or_the_key_that_made_them(admin, acme, new_browser, change):
    their_key = admin.with_key((await acme.boss.post("/v1/keys", {"kind": "service"}))["key"])
    *theirs, kept = [
        await maker.post("/v1/invitations", {"email": new_email(), "role": "team_admin"})
        for maker in (acme.boss, their_key, acme.key)
    ]
    await admin.patch(f"/v1/users/{acme.boss.name}", {"role": "team_admin"})
    assert len(await acme.key.list("/v1/invitations")) == 3

    await admin.patch(f"/v1/users/{acme.boss.name}", change)
    await admin.patch(f"/v1/users/{acme.boss.name}", {"role": "team_admin", "team": acme.name, "disabled": False})

    assert [each["id"] for each in await acme.key.list("/v1/invitations")] == [kept["id"]]
    await admin.delete(f"/v1/keys/{acme.key_id}")
    for invitation in (*theirs, kept):
        assert await code(accept(await new_browser(), invitation, expect=404)) == "invitation_expired"


async def test_a_team_keys_rule_is_its_teams_by_default(acme):
    rule = await acme.key.post("/v1/policies", {"server": "*", "tool": "delete_*", "effect": "deny"})
    assert (rule["level"], rule["team"], rule["set_by"]) == ("team", acme.name, "team")


@pytest.mark.parametrize(("role", "in_team", "status"), [("admin", 1, 403), ("auditor", 1, 403), ("member", 0, 409)])
async def test_a_team_cannot_reset_the_operators_accounts(admin, acme, new_browser, role, in_team, status):
    email = new_email()
    invitation = await admin.post(
        "/v1/invitations", {"email": email, "role": role, "team": acme.name if in_team else None}
    )
    await acme.key.post("/v1/invitations", {"email": email}, expect=409)
    await acme.key.delete(f"/v1/invitations/{invitation['id']}", expect=404)
    assert await acme.key.list("/v1/invitations") == []
    await accept(await new_browser(), invitation)
    await acme.key.post("/v1/invitations", {"email": email}, expect=status)


async def test_a_password_from_a_teams_invitation_works_only_in_that_team(admin, acme, rival, new_browser):
    email, browser = new_email(), await new_browser()
    await accept(browser, await acme.boss.post("/v1/invitations", {"email": email, "role": "team_admin"}))
    assert [each["email"] for each in await browser.list("/v1/accounts")] == [email]

    await admin.patch(f"/v1/users/console:{email}", {"role": "admin"})
    assert await role_of(browser) == "member"
    await admin.patch(f"/v1/users/console:{email}", {"team": rival.name})
    await browser.get("/v1/me", expect=401)
    await sign_in(await new_browser(), email, expect=401)

    await accept(browser, await admin.post("/v1/invitations", {"email": email}))
    assert await role_of(browser) == "admin"


async def test_nothing_that_a_team_key_made_follows_a_user_to_another_team(service, admin, acme, rival, new_browser):
    ada, browser, client = acme.key.as_user(), await new_browser(), OAuthClient(service)
    await client.register()
    await browser.send("GET", (await ada.post("/v1/login-links"))["url"])
    made = [await ada.post("/v1/keys"), await browser.post("/v1/keys")]
    holders = [browser, *(ada.with_key(each["key"]) for each in made)]
    holders.append(ada.with_key((await ada.post("/v1/tokens"))["token"]))
    mcp, unused_link = Mcp(ada.with_key((await client.sign_in(ada))["access_token"])), await ada.post("/v1/login-links")
    for holder in holders:
        await holder.get("/v1/me")
    await mcp.tool_names()

    await admin.patch(f"/v1/users/{ada.name}", {"team": rival.name})

    for holder in holders:
        await holder.get("/v1/me", expect=401)
    assert (await mcp.post(mcp.message("tools/list"))).status_code == 401
    assert (await browser.send("GET", unused_link["url"])).status_code == 401


async def test_only_a_session_or_deputize_user_carries_the_role(acme, new_browser):
    everything = {"scopes": ["tools", "runs", "connections", "usage", "approvals"]}
    key, token = await acme.boss.post("/v1/keys", everything), await acme.boss.post("/v1/tokens", everything)
    limited = acme.key.with_key((await acme.key.post("/v1/keys", {"act_as_only": True}))["key"]).as_user(acme.boss.name)
    browser, limited_browser = await new_browser(), await new_browser()
    await browser.send("GET", (await acme.boss.post("/v1/login-links"))["url"])
    await limited_browser.send("GET", (await limited.post("/v1/login-links"))["url"])

    assert {await role_of(each) for each in (acme.boss, browser, acme.key.as_user(acme.boss.name))} == {"team_admin"}
    for narrow in (acme.boss.with_key(key["key"]), acme.boss.with_key(token["token"]), limited, limited_browser):
        assert await role_of(narrow) == "member"
        await narrow.get("/v1/users", expect=403)


async def test_a_teams_key_ends_with_the_key_that_made_it(admin, acme):
    made = await acme.key.post("/v1/keys")
    child = admin.with_key(made["key"])
    token = admin.with_key((await child.as_user().post("/v1/tokens"))["token"])
    assert (made["team"], made["role"]) == (acme.name, "team_admin")
    assert await code(child.post("/v1/keys", expect=403)) == "cannot_make_credentials"

    await admin.delete(f"/v1/keys/{acme.key_id}")

    for ended in (child, token):
        await ended.get("/v1/me", expect=401)
    assert len(await acme.boss.list("/v1/ledger", kind="key.revoked")) == 2


@pytest.mark.parametrize("change", [{"role": "member"}, {"disabled": True}, {"team": None}])
async def test_a_team_admin_who_loses_the_role_loses_their_team_keys_and_streams(service, admin, acme, change):
    made = admin.with_key((await acme.boss.post("/v1/keys", {"kind": "service"}))["key"])
    secret = admin.headers["Authorization"].removeprefix("Bearer ")
    streaming_as = await service.services.authenticator.authenticate(secret, user=acme.boss.name)
    assert await role_of(made) == "team_admin"

    await admin.patch(f"/v1/users/{acme.boss.name}", change)

    await made.get("/v1/me", expect=401)
    assert not await is_still_valid(service.services.db, streaming_as)
    await acme.key.get("/v1/me")


async def test_the_role_needs_a_team_and_does_not_move_to_another(admin, acme, rival):
    assert await code(admin.post("/v1/users", {"user": "x", "role": "team_admin"}, expect=422)) == "invalid_role"
    await admin.post("/v1/invitations", {"email": new_email(), "role": "team_admin"}, expect=422)
    once = {"Idempotency-Key": "k"}
    await acme.boss.post("/v1/keys", {"kind": "service"}, headers=once)

    assert (await admin.patch(f"/v1/users/{acme.boss.name}", {"team": rival.name}))["role"] == "member"

    await admin.patch(f"/v1/users/{acme.boss.name}", {"role": "team_admin"})
    assert (await acme.boss.post("/v1/keys", {"kind": "service"}, headers=once))["team"] == rival.name


async def test_a_teams_auditor_key_reads_that_team_alone(acme, rival):
    auditor = acme.key.with_key((await acme.key.post("/v1/keys", {"role": "auditor"}))["key"])
    assert {entry["team"] for entry in await auditor.list("/v1/ledger")} == {acme.name}
    await auditor.get("/v1/ledger/export", team=rival.name, expect=404)
    assert (await auditor.post("/v1/ledger/verify"))["intact"]
    await auditor.get("/v1/users", expect=403)


async def test_the_deployments_own_routes_stay_the_operators(acme):
    await acme.key.get("/metrics", expect=403)
    await acme.key.post("/v1/ledger/keys", expect=403)
    assert await code(acme.key.get("/v1/ledger/actors/actor_1", expect=400)) == "user_required"


async def test_a_team_has_limits_of_its_own(deployment):
    admin = (await deployment.start(max_team_users=2, max_keys=2)).admin
    full, other = await new_customer(admin), await new_customer(admin)
    assert await code(full.key.as_user().get("/v1/me", expect=422)) == "too_many_users"
    await full.key.post("/v1/users", {"user": "x"}, expect=422)
    await full.key.post("/v1/invitations", {"email": new_email()}, expect=422)
    await full.key.post("/v1/keys")
    assert await code(full.key.post("/v1/keys", expect=422)) == "too_many_keys"
    for _ in range(20):
        await full.key.post("/v1/webhooks", {"url": "http://127.0.0.1:1/", "types": ["tool.changed"]})
    assert await code(full.key.post("/v1/webhooks", {"url": "http://127.0.0.1:1/"}, expect=422)) == "too_many_webhooks"

    await other.key.post("/v1/keys")
    await admin.post("/v1/users", {"user": "x", "team": full.name})
