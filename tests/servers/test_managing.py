"""Adding, changing and deleting listed servers through the API."""

import pytest
from sqlmodel import select

from app.connections import deleted_servers, revocations
from app.connections.models import DeletedServer, Revocation
from app.core.config import RemoteServer
from app.servers.schemas import ServerCreate, ServerUpdate
from tests.connections.helpers import everything_stored, path
from tests.gateway.helpers import Mcp
from tests.providers import Say
from tests.servers.helpers import KEY, add, blocked, names, new_team, outcome, pick
from tests.vendor import Vendor
from tests.vendor.oauth import RETURN_URL, OAuth, finish


def test_the_api_takes_the_fields_of_the_file():
    assert ServerUpdate.model_fields.keys() == {*RemoteServer.model_fields, "expected"}
    assert ServerCreate.model_fields.keys() == {*RemoteServer.model_fields, "name", "team", "directory"}


async def test_secrets_serve_calls_and_show_nowhere(service, admin, user, name, bot):
    secret = {"client_id": "ours", "client_secret": "hunter3", "token_params": {"key": "hunter4"}}
    made = await add(admin, name, f"{bot.url}?key=hunter5", headers=KEY, auth="headers", title="CRM", **secret)
    assert (made["url"], made["auth"], made["teams"]) == (f"{bot.url}?key=***", "none", None)
    assert made["secrets"] == ["client_secret", "token_params", "headers.X-Key"]
    assert made["settings"] == {"client_id": "ours", "auth": "headers"}
    connection = await pick(user, name)
    assert await outcome(user) == "succeeded"

    changed = await admin.patch(f"/v1/servers/{name}", {"title": None, "url": made["url"], "headers": {"X-To": "b"}})
    assert (changed["id"], changed["title"]) == (made["id"], None)
    assert changed["secrets"] == [*made["secrets"], "headers.X-To"]
    assert await outcome(user) == "succeeded"

    seen = await user.get(f"/v1/servers/{name}")
    assert (seen["editable"], seen["settings"], seen["secrets"]) == (False, None, None)
    entries = [each for each in await admin.list("/v1/ledger") if each["kind"].startswith("server.")]
    assert [each["kind"] for each in entries[:2]] == ["server.changed", "server.created"]
    assert "hunter" not in repr([made, changed, seen, connection, entries, await everything_stored(service)])


async def test_a_new_key_ends_the_sessions_of_the_old_one(admin, user, name, bot):
    await add(admin, name, bot.url, headers=KEY)
    await pick(user, name)
    assert await outcome(user) == "succeeded"
    bot.auth.headers = {"x-key": "rotated"}
    await admin.patch(f"/v1/servers/{name}", {"headers": {"x-key": "rotated"}})
    assert await outcome(user) == "succeeded"
    assert len({each.headers["mcp-session-id"] for each in bot.received("tools/call")}) == 2


async def test_nothing_from_the_api_is_expanded(deployment, vendor):
    deployment.environ["SECRET"] = "hunter2"
    admin = (await deployment.start(worker=False)).admin
    await add(admin, "crm", vendor.url, headers={"X-Key": "${SECRET} $${SECRET}"})
    await pick(admin.as_user(), "crm")
    assert {each.headers["x-key"] for each in vendor.requests} == {"${SECRET} $${SECRET}"}


@pytest.mark.parametrize(
    ("fields", "code", "said"),
    [
        ({"command": "sh"}, "invalid_request", "only the operator's file"),
        ({"env": {"A": "hunter2"}}, "invalid_request", "only the operator's file"),
        ({"name": "deputize"}, "invalid_request", "reserved"),
        ({"url": "mcp.example.com/hunter2"}, "invalid_url", "https://"),
        ({"url": "https://a:hunter2@example.com"}, "invalid_url", "password"),
        ({"url": "https://example.com/***/mcp"}, "invalid_url", "masked"),
        ({"url": "http://example.com/hunter2"}, "address_not_allowed", "not encrypted"),
        ({"issuer": "http://example.com"}, "address_not_allowed", "not encrypted"),
        ({"client_secret": "hunter2"}, "invalid_request", "needs a client_id"),
        ({"headers": {"X-Key": "hunter2\r\nX: y"}}, "invalid_server", "line break"),
        ({"headers": {"X-Key: hunter2": "x"}}, "invalid_server", "not a header's name"),
        ({"headers": {"Host": "x"}}, "invalid_server", "the transport sets"),
        ({"description": "x" * 40_000}, "invalid_server", "32,768 bytes"),
    ],
)
async def test_a_faulty_server_is_refused_and_not_stored(admin, name, fields, code, said):
    problem = await add(admin, **{"name": name, "url": "https://example.com/mcp"} | fields, expect=422)
    assert (problem["code"], said in problem["detail"], "hunter2" in repr(problem)) == (code, True, False)
    await admin.get(f"/v1/servers/{name}", expect=404)


async def test_a_faulty_change_changes_nothing(admin, name):
    made = await add(admin, name, "https://example.com/mcp", client_id="ours", client_secret="hunter2")
    for change in ({"client_id": None}, {"url": None}, {"command": "sh"}, {"name": "other"}, {"auth": "magic"}):
        assert "hunter2" not in repr(await admin.patch(f"/v1/servers/{name}", change, expect=422))
    assert await admin.get(f"/v1/servers/{name}") | {"warnings": []} == made
    assert (await add(admin, name, "https://example.org", expect=409))["code"] == "name_taken"


async def test_no_stored_secret_or_token_follows_a_server_to_another_address(admin, user, name, vendor):
    async with Vendor(auth=OAuth(clients={"ours": {"secret": "hunter3"}})) as first:
        fields = {"auth": "oauth", "client_id": "ours", "client_secret": "hunter3", "headers": KEY}
        await add(admin, name, first.url, **fields)
        connection = await finish(user, first, await pick(user, name, return_url=RETURN_URL))
        await user.get(path(connection, "tools"))
        assert (await user.post(path(connection, "refresh")))["status"] == "connected"

        for change, kept in [
            ({"url": vendor.url}, ["client_secret", "headers.X-Key"]),
            ({"url": vendor.url, "client_secret": "new", "headers": {"X-Other": "a"}}, ["headers.X-Key"]),
            ({"issuer": vendor.origin}, ["client_secret"]),
        ]:
            problem = await admin.patch(f"/v1/servers/{name}", change, expect=422)
            assert (problem["code"], problem["secrets"]) == ("secrets_required", kept)
        await admin.patch(f"/v1/servers/{name}", {"url": vendor.url, "client_secret": "new", "headers": None})

        first.auth.token_requests.clear()
        assert await outcome(user) == "blocked"
        await user.post(path(connection, "refresh"), expect=424)
        await user.post(path(connection, "authorize"), expect=403)
        assert (vendor.requests, first.auth.token_requests) == ([], [])


async def test_a_server_in_use_is_deleted_only_by_force(admin, user, name, vendor):
    await add(admin, name, f"{vendor.url}?key=hunter2")
    connection = await pick(user, name)
    assert await outcome(user) == "succeeded"
    problem = await admin.delete(f"/v1/servers/{name}", expect=409)
    assert (problem["code"], problem["connections"]) == ("server_in_use", 1)
    await admin.delete(f"/v1/servers/{name}?force=true", expect=204)
    assert await outcome(user) == "blocked"

    await add(admin, name, f"{vendor.url}?key=hunter2")
    assert await outcome(user) == "blocked"
    report = await user.post("/v1/servers/inspect", {"connection_id": connection["id"]})
    assert report["steps"][-1]["code"] == "server_not_listed"
    await admin.delete(f"/v1/servers/{name}", expect=204)


async def test_a_connection_shows_as_blocked_while_its_server_is_withdrawn(deployment, vendor, model):
    admin = (await deployment.start()).admin
    acme = await new_team(admin)
    await add(admin, "crm", vendor.url, teams=[acme.name])
    connection = await pick(acme.member, "crm")
    assert await outcome(acme.member) == "succeeded"

    async def listed_under():
        return [each for each in ("connected", "blocked") if await acme.member.list("/v1/connections", status=each)]

    await admin.patch("/v1/servers/crm", {"teams": ["another"]})
    shown = await acme.member.get(path(connection))
    assert (shown["status"], shown["last_error"]["code"]) == ("blocked", "server_not_listed")
    assert await listed_under() == ["blocked"]
    model.script(Say("Done."))
    assert [each["code"] for each in (await acme.member.run())["warnings"]] == ["blocked"]
    assert "notes__read_note" not in model.requests[-1].tools
    assert not await Mcp(acme.member).tool_names()

    await admin.patch("/v1/servers/crm", {"teams": [acme.name]})
    assert await listed_under() == ["connected"]
    assert "notes__read_note" in await Mcp(acme.member).tool_names()


async def test_allowed_connections_do_not_fill_a_page_of_blocked_ones(deployment, vendor, bot):
    config = f'[servers.wiki]\nurl = "{bot.url}"\nheaders = {{ X-Key = "hunter2" }}\nteams = ["acme"]'
    admin = (await deployment.start(worker=False, config=config)).admin
    acme = await new_team(admin, "acme")
    for lister, server, fields in ((admin, "gone", {}), (admin, "crm", {"teams": ["acme"]}), (acme.admin, "own", {})):
        await add(lister, server, bot.url, headers=KEY, **fields)
    for server in ("gone", "crm", "own", "wiki"):
        await pick(acme.member, server, server)
    await acme.member.connect(vendor.url, "typed")

    await admin.delete("/v1/servers/gone?force=true")
    assert await blocked(admin, limit=1) == ["gone"]
    await admin.patch(f"/v1/users/{acme.member.name}", {"team": (await new_team(admin)).name})
    await add(admin, "closed", vendor.url, teams=["acme"])
    assert await blocked(admin) == ["typed", "wiki", "own", "crm", "gone"]


@pytest.mark.parametrize("ending", ["deleted", "moved", "erased with its team"])
async def test_a_servers_grants_are_revoked_with_its_client_after_it_is_gone(service, admin, acme, name, ending):
    services, server = service.services, f"/v1/servers/{name}"
    async with Vendor(auth=OAuth(clients={"ours": {"secret": "hunter3"}})) as vendor:
        await add(acme.admin, name, vendor.url, auth="oauth", client_id="ours", client_secret="hunter3")
        for each in ("first", "second"):
            made = await finish(acme.member, vendor, await pick(acme.member, name, each, return_url=RETURN_URL))
        leaver = admin.as_user(acme.member.name)
        await admin.patch(f"/v1/users/{leaver.name}", {"team": None})
        if ending == "deleted":
            await acme.admin.delete(f"{server}?force=true")
        elif ending == "moved":
            await acme.admin.patch(server, {"url": f"{vendor.url}/new", "client_secret": "new"})
        else:
            await admin.delete(f"/v1/teams/{acme.name}")

        await leaver.delete(path(made))
        assert [grant.revoked for grant in vendor.auth.grants] == [False, True]

        await deleted_servers.revoke_grants(services)
        for revocation in await services.db.all(select(Revocation).filter_by(server=name)):
            await revocations.send(services, revocation)
        await deleted_servers.revoke_grants(services)

        assert [grant.revoked for grant in vendor.auth.grants] == [True, True]
        assert await services.db.all(select(DeletedServer).filter_by(id=revocation.server_id)) == []


async def test_the_files_entries_are_listed_first_and_cannot_be_changed(deployment, bot):
    config = f'[servers.wiki]\nurl = "{bot.url}"\nheaders = {{ X-Key = "hunter2" }}'
    admin = (await deployment.start(worker=False, config=config, max_servers=2, max_team_servers=1)).admin
    acme = await new_team(admin)
    await pick(acme.member, "wiki")
    for method, body in (("PATCH", {"title": "x"}), ("DELETE", None)):
        assert (await admin.request(method, "/v1/servers/wiki", body, expect=409))["code"] == "server_in_file"
    await add(admin, "wiki", bot.url, expect=409)

    for who, name in ((admin, "a"), (admin, "b"), (acme.admin, "c")):
        await add(who, name, "https://example.com")
    for who, setting in ((admin, "DEPUTIZE_MAX_SERVERS"), (acme.admin, "DEPUTIZE_MAX_TEAM_SERVERS")):
        assert setting in (await add(who, "d", "https://example.com", expect=422))["detail"]
    first = await admin.get("/v1/servers", limit=2)
    assert [(each["name"], each["source"]) for each in first["data"]] == [("wiki", "file"), ("c", "api"), ("b", "api")]
    assert await names(admin, cursor=first["next_cursor"]) == ["a"]
    assert await names(admin, team=acme.name) == await names(acme.member) == ["wiki", "a", "b", "c"]

    moved = (await deployment.start(worker=False, config="")).admin
    await moved.delete("/v1/servers/a")
    await add(moved, "wiki", bot.url, headers=KEY)
    assert await outcome(moved.as_user(acme.member.name)) == "succeeded"
    await moved.delete("/v1/servers/wiki", expect=409)
