"""Servers for some teams only, and teams' own servers."""

from app.connections.models import StoredServer
from app.core.db.models import DEPLOYMENT_ROW, Deployment
from tests.connections.helpers import path
from tests.servers.helpers import KEY, add, blocked, names, new_team, outcome, pick
from tests.support.waiting import until
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth


async def test_another_team_learns_nothing_of_a_server_and_gets_none_of_its_keys(admin, user, acme, globex, name, bot):
    made = await add(admin, name, bot.url, headers=KEY, teams=[acme.name])
    assert (made["teams"], made["warnings"]) == ([acme.name], [])
    for outsider in (globex.member, user):
        assert name not in await names(outsider)
        await outsider.get(f"/v1/servers/{name}", expect=404)
        assert (await pick(outsider, name, expect=422))["code"] == "unknown_server"
        typed = await outsider.post("/v1/connections", {"name": "a", "url": bot.url}, expect=422)
        report = await outsider.post("/v1/servers/inspect", {"url": bot.url})
        refused = await outsider.post("/v1/policies", {"server": "nothing", "tool": "*", "effect": "deny"}, expect=422)
        assert name not in repr([typed, report, refused])
    await globex.admin.patch(f"/v1/servers/{name}", {"title": "x"}, expect=404)
    await globex.admin.get("/v1/servers", team=acme.name, expect=403)
    assert [each for each in bot.requests if "x-key" in each.headers] == []

    own_key = await globex.member.connect(bot.url, auth={"type": "headers", "headers": KEY})
    assert own_key["server"] == bot.origin
    await add(globex.admin, name, "https://example.com/mcp")

    assert (await acme.admin.get(f"/v1/servers/{name}"))["teams"] is None
    await acme.admin.patch(f"/v1/servers/{name}", {"title": "x"}, expect=403)
    await acme.admin.delete(f"/v1/servers/{name}", expect=403)
    await add(acme.admin, name, bot.url, expect=409)
    await add(acme.member, "other", bot.url, expect=403)


async def test_a_server_that_takes_no_credentials_is_closed_to_other_teams(admin, acme, globex, name, vendor):
    await add(admin, name, vendor.url, teams=[acme.name])
    for url in (vendor.url, f"{vendor.url}?a=1", f"{vendor.origin}/sse", f"{vendor.url}/x"):
        problem = await globex.member.post("/v1/connections", {"name": "a", "url": url}, expect=403)
        assert (problem["code"], name in problem["detail"]) == ("server_not_listed", False)
    await add(globex.admin, "mine", vendor.url)
    await pick(globex.member, "mine", expect=403)
    assert vendor.requests == []
    await pick(acme.member, name)


async def test_two_teams_each_have_a_crm(service, admin, acme, globex, vendor):
    db = service.services.db
    before = (await db.get(Deployment, DEPLOYMENT_ROW)).access_version
    for team in (acme, globex):
        await add(team.admin, "crm", vendor.url, headers={"X-Key": team.name})
    assert (await db.get(Deployment, DEPLOYMENT_ROW)).access_version == before
    for team in (acme, globex):
        assert (await pick(team.member, "crm"))["server"] == "crm"
        assert await outcome(team.member) == "succeeded"
    assert [each.headers["x-key"] for each in vendor.received("tools/call")] == [acme.name, globex.name]

    await admin.get("/v1/servers/crm", expect=404)
    assert (await admin.patch(f"/v1/servers/crm?team={acme.name}", {"title": "Theirs"}))["team"] == acme.name
    assert [(await each.member.get("/v1/servers/crm"))["title"] for each in (acme, globex)] == ["Theirs", None]
    assert [each["kind"] for each in await globex.admin.list("/v1/ledger", kind="server.created")] == ["server.created"]


async def test_a_team_admin_gets_none_of_the_operators_trust(acme, globex):
    for fields, status in [
        ({"teams": [globex.name]}, 403),
        ({"team": globex.name}, 403),
        ({"resource": "https://example.org/mcp"}, 403),
        ({"issuer": "https://example.org", "client_id": "a", "token_endpoint": "https://example.com/token"}, 403),
    ]:
        await add(acme.admin, "crm", "https://example.com/mcp", expect=status, **fields)
    assert "crm" not in await names(acme.admin)


async def test_guessing_a_servers_name_shows_none_of_its_rules(admin, acme, globex, name, bot):
    await add(admin, name, bot.url, headers=KEY, teams=[acme.name])
    rule = await admin.post("/v1/policies", {"level": "deployment", "server": name, "tool": "*", "effect": "allow"})
    await add(globex.admin, name, bot.url, headers=KEY)
    for team, status in ((acme, 200), (globex, 404)):
        await pick(team.member, name)
        await team.admin.get(f"/v1/policies/{rule['id']}", expect=status)


async def test_a_team_that_is_named_too_early_is_reported(admin, name):
    made = await add(admin, name, "https://example.com/mcp", teams=[name])
    assert [each["code"] for each in made["warnings"]] == ["unknown_team"]


async def take_team_off(admin, team):
    await admin.patch("/v1/servers/crm", {"teams": []})


async def move_user(admin, team):
    await admin.patch(f"/v1/users/{team.member.name}", {"team": "other"})


async def delete_server(admin, team):
    await admin.delete("/v1/servers/crm?force=true")


async def test_a_change_stops_a_warm_connection_in_another_process(deployment, bot):
    """With SQLite the two processes share no Redis, so only the database can tell the second."""
    admin = (await deployment.start(worker=False)).admin
    other = (await deployment.spawn("serve", "--no-worker")).admin
    await add(admin, "crm", bot.url, headers=KEY)
    await add(admin, "crm-of-other", bot.url, headers=KEY, teams=["other"])
    for change in (take_team_off, move_user, delete_server):
        team = await new_team(admin)
        await admin.patch("/v1/servers/crm", {"teams": [team.name]})
        await team.member.get("/v1/me")
        caller = other.as_user(team.member.name)
        await pick(caller, "crm")
        assert [await outcome(caller), await outcome(caller)] == ["succeeded"] * 2
        await change(admin, team)
        bot.calls.clear()
        assert (await outcome(caller), bot.calls, await blocked(caller)) == ("blocked", [], ["notes"])

    team = await new_team(admin)
    await add(team.admin, "own", bot.url, headers=KEY)
    await team.member.get("/v1/me")
    await pick(caller := other.as_user(team.member.name), "own")
    assert [await outcome(caller), await outcome(caller)] == ["succeeded"] * 2
    await team.admin.delete("/v1/servers/own?force=true")
    assert (await outcome(caller), await blocked(caller)) == ("blocked", ["notes"])


async def test_a_token_of_the_teams_client_is_not_used_after_its_user_leaves_and_is_revoked(admin, acme, globex):
    async with Vendor(auth=OAuth(clients={"bot": {"secret": "hunter2"}})) as vendor:
        await add(acme.admin, "crm", vendor.url, auth="client_credentials", client_id="bot", client_secret="hunter2")
        connection = await pick(acme.member, "crm")
        assert await outcome(acme.member) == "succeeded"
        await admin.patch(f"/v1/users/{acme.member.name}", {"team": globex.name})
        moved = admin.as_user(acme.member.name)
        assert (await outcome(moved), await blocked(moved)) == ("blocked", ["notes"])
        await moved.delete(path(connection))
        assert len(vendor.auth.revocations) == 1


async def test_the_file_names_teams_by_name(deployment, bot):
    config = f'[servers.crm]\nurl = "{bot.url}"\nheaders = {{ X-Key = "hunter2" }}\nteams = ["acme"]'
    admin = (await deployment.start(worker=False, config=config)).admin
    ada, bob = admin.as_user(team="acme"), admin.as_user(team="globex")
    assert (await names(ada), await names(bob), (await admin.get("/v1/servers/crm"))["teams"]) == (
        ["crm"],
        [],
        ["acme"],
    )
    await pick(bob, "crm", expect=422)
    await pick(ada, "crm")
    assert await outcome(ada) == "succeeded"
    await admin.patch(f"/v1/users/{ada.name}", {"team": "globex"})
    assert await outcome(admin.as_user(ada.name)) == "blocked"


async def test_a_team_cannot_leave_the_operators_list(deployment, vendor, bot):
    acme = await new_team((await deployment.start(worker=False)).admin)
    await add(acme.admin, "earlier", vendor.url)
    await pick(acme.member, "earlier")
    assert await outcome(acme.member) == "succeeded"

    admin = (await deployment.start(worker=False, listed_servers_only=True)).admin
    member = admin.as_user(acme.member.name)
    assert await outcome(member) == "blocked"
    assert (await add(admin, "new", bot.url, team=acme.name, expect=403))["code"] == "server_not_listed"
    await add(admin, "wiki", bot.url, auth="headers")
    await add(admin, "new", bot.url, team=acme.name, headers=KEY)
    await pick(member, "new", name="new")
    assert await outcome(member, "new.read_note") == "succeeded"


async def test_an_erased_teams_servers_go_and_a_new_team_of_that_name_inherits_nothing(service, admin, name, bot):
    await admin.post("/v1/teams", {"team": name})
    await add(admin, name, bot.url, headers=KEY, teams=[name])
    own = await add(admin, "crm", bot.url, headers=KEY, team=name)
    await admin.delete(f"/v1/teams/{name}")

    async def is_erased():
        return (await admin.send("GET", f"/v1/teams/{name}")).status_code == 410

    await until(is_erased)
    await add(admin, "crm", bot.url, team=name, expect=410)
    again = await new_team(admin, name)
    assert {name, "crm"}.isdisjoint(await names(again.member))
    assert (await admin.get(f"/v1/servers/{name}"))["teams"] == []
    assert await service.services.db.get(StoredServer, own["id"]) is None
