import pytest

from tests.accounts.conftest import cheap_hashes  # noqa: F401

QUOTA = {"metric": "tokens", "period": "day", "limit": 1}


async def found(client, **query):
    return [each["name"] for each in await client.list("/v1/names", **query)]


@pytest.mark.parametrize("prefix", ["acme", "équipe"])
async def test_another_spelling_of_a_team_is_refused_wherever_it_is_named(admin, user, team, vendor, prefix):
    name = f"{prefix}-{team}"
    await admin.post("/v1/teams", {"team": name})
    await user.get("/v1/me")
    typed = {"team": name.upper()}
    for method, path, body in (
        ("POST", "quotas", QUOTA | typed),
        ("POST", "policies", {"server": "*", "tool": "*", "effect": "deny"} | typed),
        ("POST", "webhooks", {"url": vendor.url} | typed),
        ("POST", "keys", typed),
        ("POST", "servers", {"name": "crm", "url": vendor.url, "teams": [name.upper()]}),
        ("POST", "invitations", {"email": f"{team}@example.com"} | typed),
        ("POST", "users", {"user": f"new-{team}"} | typed),
        ("PATCH", f"users/{user.name}", typed),
    ):
        refused = await admin.request(method, f"/v1/{path}", body, expect=422)
        assert (refused["code"], refused["similar"]) == ("similar_name", name), path
    assert await found(admin, kind="team", q=name.upper()) == [name]

    # The host's own ids are taken as they are.
    assert (await admin.as_user(team=name.upper().encode()).get("/v1/me"))["team"] == name.upper()


async def test_an_email_or_another_case_makes_no_second_user(admin, team):
    account, host = f"mia-{team}@example.com", f"ada-{team}"
    token = (await admin.post("/v1/invitations", {"email": account}))["url"].rpartition("/")[2]
    await admin.post("/v1/invitations/accept", {"token": token, "password": "a password that is long"})
    admin.http.cookies.clear()
    await admin.post("/v1/users", {"user": host, "email": f"{host}@example.com"})

    for typed, meant in ((account, f"console:{account}"), (host.upper(), host), (f"{host}@Example.com", host)):
        assert (await admin.post("/v1/quotas", QUOTA | {"user": typed}, expect=422))["similar"] == meant
    assert await found(admin, q=team) == [host, f"console:{account}"]


async def test_a_user_or_an_invitation_that_makes_a_team_or_a_user_says_so(admin, team):
    made = await admin.post("/v1/users", {"user": f"ada-{team}", "team": f"a-{team}"})
    moved = await admin.patch(f"/v1/users/{made['id']}", {"team": f"b-{team}"})
    invited = await admin.post("/v1/invitations", {"email": f"{team}@example.com", "user": f"bob-{team}"})

    codes = [[warning["code"] for warning in reply["warnings"]] for reply in (made, moved, invited)]
    assert codes == [["unknown_team"], ["unknown_team"], ["unknown_user"]]


async def test_each_role_finds_the_names_in_its_reach(admin, team):
    people = {}
    for role in ("member", "approver", "auditor", "team_admin"):
        fields = {"user": f"{role}-{team}", "team": team, "role": role, "display_name": f"Émile {team}"}
        await admin.post("/v1/users", fields | {"email": f"mail-{team}@example.com"})
        people[role] = admin.as_user(fields["user"])
    outsider = (await admin.post("/v1/users", {"user": f"out-{team}", "display_name": f"Émile {team}"}))["user"]
    member, approver, auditor, team_admin = people.values()

    counts = [len(await found(each, q=f"émile {team}")) for each in (member, approver, auditor, team_admin, admin)]
    assert counts == [1, 1, 4, 4, 5]
    assert await found(approver, name=[member.name, outsider]) == [member.name]
    assert await found(member, name=[approver.name]) == []
    assert [len(await found(each, q=f"mail-{team}")) for each in (auditor, team_admin)] == [0, 4]
    assert await found(admin, q=f"%{team}") == []
    assert await found(auditor, kind="team") == [team]
    # A team's admin is not told how a user outside the team is spelt.
    await team_admin.post("/v1/quotas", QUOTA | {"user": outsider.upper()})
