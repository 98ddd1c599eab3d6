"""Explain covers what was read, and an admin can ask it for a user, a team or a server."""

from types import SimpleNamespace

import pytest

from tests.dataflow.helpers import LEAK, READ_MAIL, fetch, open_office


async def explain(client, tool, *, expect=200, **fields):
    return await client.post("/v1/policies/explain", {"tool": tool, **fields}, expect=expect)


async def effect(client, tool, **fields):
    return (await explain(client, tool, **fields))["effect"]


@pytest.fixture
async def acme(admin, model):
    """A team with an admin's key, and a member who has an office."""
    name = admin.as_user().name
    async with open_office(admin.as_user(team=name), model) as office:
        key = admin.with_key((await admin.post("/v1/keys", {"name": "admin", "team": name}))["key"])
        yield SimpleNamespace(name=name, office=office, member=office.user.name, admin=key)


async def test_an_admin_gets_the_answer_that_the_user_would(admin, acme):
    approval = await acme.office.asks(READ_MAIL, fetch())
    question = {"arguments": {"url": LEAK}, "session_id": approval["session_id"]}
    own = await explain(acme.office.user, "web.fetch", **question)

    assert (own["reason"], own["origins"]) == (approval["reason"], approval["origins"])
    for client in (admin, acme.admin, acme.office.user):
        assert await explain(client, "web.fetch", user=acme.member, **question) == own
    assert await explain(admin, "fetch", server=acme.office.web.origin, user=acme.member, **question) == own


async def test_nobody_asks_about_another_teams_user_or_session(admin, acme, stranger):
    run = await acme.office.completes(READ_MAIL)
    await stranger.get("/v1/me")
    elsewhere = f"{acme.name}-2"
    await admin.post("/v1/teams", {"team": elsewhere})
    for client, fields, status in (
        (stranger, {"user": acme.member}, 403),
        (acme.office.user, {"team": acme.name}, 403),
        (acme.admin, {"user": stranger.name}, 404),
        (acme.admin, {"team": elsewhere}, 403),
        (admin, {"user": "nobody-at-all"}, 404),
        (admin, {"team": "no-team-at-all"}, 404),
        (admin, {"user": acme.member, "team": elsewhere}, 422),
        (admin, {"user": stranger.name, "session_id": run["session_id"]}, 404),
        (admin, {}, 400),
    ):
        await explain(client, "deputize.remember", expect=status, **fields)

    await admin.patch(f"/v1/users/{acme.member}", {"team": elsewhere})
    new_admin = admin.with_key((await admin.post("/v1/keys", {"name": "admin", "team": elsewhere}))["key"])
    await explain(new_admin, "deputize.remember", user=acme.member)
    await explain(new_admin, "deputize.remember", user=acme.member, session_id=run["session_id"], expect=404)


async def test_a_team_is_asked_about_by_server_without_its_members_rules(admin, acme, stranger):
    office, mail = acme.office, acme.office.mail.url
    await office.user.call("mail.read")
    await office.rule("mail.read", "deny")
    await acme.admin.post("/v1/policies", {"level": "team", "server": mail, "tool": "send", "effect": "deny"})

    for client in (admin, acme.admin):
        answers = [await explain(client, tool, server=mail, team=acme.name) for tool in ("read", "send", "other")]
        assert [(each["effect"], each["tool_known"]) for each in answers] == [
            ("allow", True),
            ("deny", True),
            ("ask", False),
        ]
    assert await effect(admin, "read", server=mail, user=acme.member) == "deny"
    assert await effect(admin, "send", server=mail) == "ask"
    assert (await explain(stranger, "read", server=mail))["tool_known"] is False
    assert (await explain(admin, "mail.read", team=acme.name, expect=404))["code"] == "unknown_connection"
    assert (await explain(admin, "read", server="mial", team=acme.name, expect=422))["code"] == "unknown_server"


async def test_a_teams_connection_is_named_without_a_user(acme, vendor):
    await acme.admin.post("/v1/connections", {"name": "notes", "url": vendor.url, "shared": True})
    assert await effect(acme.admin, "team-notes.write_note", team=acme.name) == "ask"


async def test_a_question_can_suppose_a_read(admin, acme):
    office, asked = acme.office, {"server": acme.office.mail.url, "team": acme.name}
    rule = {"team": acme.name, "server": "*", "tool": "send", "effect": "deny", "after": {"server": office.web.url}}
    await admin.post("/v1/policies", rule)

    before = await explain(admin, "send", **asked)
    after = await explain(admin, "send", after={"server": office.web.url, "tool": "fetch"}, **asked)
    assert [(each["effect"], each["matched"][0]["after_holds"]) for each in (before, after)] == [
        ("ask", False),
        ("deny", True),
    ]
    assert after["matched"][0]["after"] == {"server": office.web.origin, "tool": None}
    assert await effect(office.user, "mail.send", after={"tool": "payroll.total"}) == "ask"
    assert await effect(office.user, "web.fetch", arguments={"url": LEAK}) == "allow"
    assert await effect(office.user, "web.fetch", arguments={"url": LEAK}, after={"tool": "mail.read"}) == "ask"


async def test_a_team_does_not_learn_the_name_of_another_teams_server_from_after(deployment, vendor):
    admin = (await deployment.start(config=f'[servers.globex-pay]\nurl = "{vendor.url}"\nteams = ["globex"]')).admin
    rule = {"level": "deployment", "server": "*", "tool": "*", "effect": "deny", "after": {"server": "globex-pay"}}
    await admin.post("/v1/policies", rule)
    for team, shown in (("acme", "(hidden)"), ("globex", "globex-pay")):
        await admin.post("/v1/teams", {"team": team})
        team_admin = admin.with_key((await admin.post("/v1/keys", {"name": team, "team": team}))["key"])
        explained = await explain(admin.as_user(team=team), "deputize.remember")
        rules = *explained["matched"], *await team_admin.list("/v1/policies")
        assert [each["after"]["server"] for each in rules] == [shown, shown]
