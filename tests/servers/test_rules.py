"""Permissions follow a stored server's id. Restrictions also follow its name and its URL."""

import pytest
from starlette.requests import Request
from starlette.responses import Response

from tests.servers.helpers import KEY, add, names, new_team, outcome, pick
from tests.support.http import serving
from tests.vendor import Vendor

pytestmark = pytest.mark.one_database

WRITE = "notes.write_note"


async def rule(admin, server, effect, tool="*", **fields):
    fields = fields or {"level": "deployment"}
    return await admin.post("/v1/policies", {"server": server, "tool": tool, "effect": effect, **fields})


@pytest.mark.parametrize("spelling", ["{origin}/mcp", "{origin}/mcp/?a=1", "{origin}/messages"])
@pytest.mark.parametrize("is_offered", [True, False])
async def test_a_teams_server_keeps_the_operators_restrictions(admin, acme, name, spelling, is_offered):
    async with Vendor() as vendor:
        url = spelling.format(origin=vendor.origin)
        listed = vendor.origin if url.endswith("messages") else vendor.url
        await add(admin, name, listed, auth="bearer", teams=[acme.name] if is_offered else [])
        await rule(admin, name, "deny", "read_note")
        await add(acme.admin, "mine", url)
        await pick(acme.member, "mine")
        assert await outcome(acme.member) == "denied_by_policy"


async def test_a_teams_server_gains_no_allow_of_the_operators(admin, acme, name, vendor):
    await add(admin, name, vendor.url)
    await rule(admin, name, "allow")
    await add(acme.admin, "mine", vendor.url)
    await pick(acme.member, "mine")
    await pick(acme.member, name, name="theirs")
    assert await outcome(acme.member, WRITE) == "awaiting_approval"
    assert await outcome(acme.member, "theirs.write_note") == "succeeded"


async def test_an_allow_ends_with_its_server_and_a_deny_does_not(admin, acme, vendor):
    await add(acme.admin, "crm", vendor.url)
    allow = await rule(admin, "crm", "allow", "write_note", team=acme.name)
    await rule(admin, "crm", "deny", "read_note", team=acme.name)
    await pick(acme.member, "crm", name="first")
    assert await outcome(acme.member, "first.write_note") == "succeeded"

    async with Vendor() as other:
        await acme.admin.patch("/v1/servers/crm", {"url": other.url})
        await pick(acme.member, "crm")
        assert [await outcome(acme.member, WRITE), await outcome(acme.member)] == [
            "awaiting_approval",
            "denied_by_policy",
        ]
    assert (await admin.get(f"/v1/policies/{allow['id']}"))["lapsed"]

    await acme.admin.delete("/v1/servers/crm?force=true")
    await add(acme.admin, "renamed", vendor.url)
    await pick(acme.member, "renamed", name="again")
    assert await outcome(acme.member, "again.read_note") == "denied_by_policy"
    assert await outcome(acme.member, "again.write_note") == "awaiting_approval"


async def test_a_name_that_the_file_takes_later_is_the_operators(deployment, vendor, bot):
    acme = await new_team((await deployment.start(worker=False)).admin)
    await add(acme.admin, "crm", vendor.url)
    await pick(acme.member, "crm")
    hooked = []

    async def hook(scope, receive, send):
        hooked.append(await Request(scope, receive).json())
        await Response()(scope, receive, send)

    async with serving(hook) as hook_url:
        config = f"""
            [servers.crm]
            url = "{bot.url}"
            headers = {{ X-Key = "hunter2" }}
            [[hooks.before_tool]]
            url = "{hook_url}"
            secret = "c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0"
        """
        admin = (await deployment.start(worker=False, config=config)).admin
        member, team_admin = admin.as_user(acme.member.name), admin.with_key(acme.admin.headers["Authorization"][7:])
        await rule(admin, "crm", "allow")
        assert await names(member) == ["crm"]
        assert [(each["url"], each["shadowed"]) for each in await team_admin.list("/v1/servers")] == [
            (bot.url, False),
            (vendor.url, True),
        ]
        assert (await pick(member, "crm", name="new"))["url"] == bot.url
        assert [await outcome(member, "new.write_note"), await outcome(member, WRITE)] == [
            "succeeded",
            "awaiting_approval",
        ]
    assert [each["data"]["server"] for each in hooked] == ["crm", vendor.origin]
    assert [each for each in vendor.requests if "x-key" in each.headers] == []
    await team_admin.delete("/v1/servers/crm?force=true", expect=204)


async def test_the_operators_agent_does_not_take_a_teams_server_for_its_own(admin, acme, globex, name, vendor, bot):
    await add(admin, name, bot.url, headers=KEY, teams=[acme.name])
    await add(globex.admin, name, vendor.url)
    await admin.post("/v1/agents", {"name": name, "shared": True, "connections": [name]})
    for team, status in ((acme, 202), (globex, 422)):
        await pick(team.member, name)
        await team.member.post("/v1/runs", {"agent": name, "input": "Go."}, expect=status)

    await admin.patch(f"/v1/servers/{name}", {"url": vendor.url, "headers": None})
    await pick(acme.member, name, name="moved")
    await acme.member.post("/v1/runs", {"agent": name, "input": "Go."}, expect=422)
    await admin.patch(f"/v1/agents/{name}", {"connections": [name]})
    await acme.member.post("/v1/runs", {"agent": name, "input": "Go."}, expect=202)


async def test_a_stored_server_gains_no_allow_of_a_former_entry_of_the_file(deployment, vendor):
    await rule((await deployment.start(worker=False, config='[servers.crm]\ncommand = "crm"')).admin, "crm", "allow")
    admin = (await deployment.start(worker=False, config="")).admin
    await add(admin, "crm", vendor.url)
    for url in (vendor.url, f"{vendor.url}?a=1"):
        assert (await (user := admin.as_user()).connect(url))["server"] == "crm"
        assert await outcome(user, WRITE) == "awaiting_approval"
