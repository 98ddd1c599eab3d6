"""A rule stays with the connection that it named, and its restrictions with that connection's server."""

import pytest

from app.connections.models import Connection
from tests.vendor import Vendor

SHORT = {"schema": {"properties": {"text": {"maxLength": 3}}}}


@pytest.fixture
async def other():
    async with Vendor() as vendor:
        yield vendor


async def rename(notes, name):
    notes.connection = await notes.user.patch(f"/v1/connections/{notes.connection['id']}", {"name": name})


async def delete(notes):
    await notes.user.delete(f"/v1/connections/{notes.connection['id']}")


async def listed(user):
    return sorted((rule["tool"], rule["lapsed"]) for rule in await user.list("/v1/policies"))


@pytest.mark.parametrize("pattern", ["notes.read_note", "no*.read_*", "notes*", "*otes*"])
async def test_a_denial_follows_a_rename_and_a_new_connection(notes, connect, other, pattern):
    rule = await notes.rule(pattern, "deny")
    await rename(notes, "moved")
    assert (await notes.read())["status"] == "denied"

    token = notes.user.with_key((await notes.user.post("/v1/tokens"))["token"])
    await token.delete(f"/v1/connections/{notes.connection['id']}")
    again = await connect(token, "again", notes.vendor.url.replace("http", "HTTP") + "?x=1")

    assert ((await again.read())["status"], notes.vendor.calls) == ("denied", [])
    assert (await again.tool("read_note"))["effect"] == "deny"
    assert (await again.explain("read_note"))["rule_id"] == rule["id"]
    assert await (await connect(token, "unrelated", other.url)).effect("read_note") == "allow"


async def test_rules_move_with_their_connection_and_leave_the_name_free(notes, connect, other):
    await notes.rule("notes.write_note", "allow")
    await notes.rule("notes.read_note", "deny")
    await rename(notes, "moved")
    newcomer = await connect(notes.user, "notes", other.url)

    assert [await notes.effect(), await notes.effect("read_note")] == ["allow", "deny"]
    assert [await newcomer.effect(), await newcomer.effect("read_note")] == ["ask", "allow"]
    assert await listed(notes.user) == [("moved.read_note", False), ("moved.write_note", False)]
    assert "`moved.read_note`" in (await notes.explain("read_note"))["reason"]


async def test_a_remembered_approval_shows_the_current_name(notes):
    await notes.approve(await notes.write(), remember="always")
    await rename(notes, "moved")
    assert await listed(notes.user) == [("moved.write_note", False)]


@pytest.mark.parametrize("pattern", ["notes.write_note", "no*.write_note", "notes*"])
@pytest.mark.parametrize("is_same_server", [True, False])
async def test_an_allow_ends_with_its_connection(notes, connect, other, pattern, is_same_server):
    await notes.rule(pattern, "allow")
    await delete(notes)
    again = await connect(notes.user, "notes", None if is_same_server else other.url)

    assert (await again.write())["status"] == "awaiting_approval"
    assert await listed(notes.user) == [(pattern, True)]


async def test_a_renamed_connection_gains_no_allow(notes):
    await notes.rule("ac*.write_note", "allow")
    await notes.rule("*cme*", "allow")
    await rename(notes, "acme")
    assert await notes.effect() == "ask"


async def test_a_rule_for_any_connection_covers_later_ones(notes, connect, other):
    await notes.rule("*.write_note", "allow")
    await notes.rule("*read*", "deny")
    later = await connect(notes.user, "later", other.url)
    assert [await later.effect(), await later.effect("read_note")] == ["allow", "deny"]


async def test_before_its_connection_exists_an_allow_lapses_and_a_denial_waits(user, connect):
    allow = await user.allow("notes.write_note")
    await user.post("/v1/policies", {"tool": "notes.read_note", "effect": "deny"})
    notes = await connect(user)
    await rename(notes, "moved")

    [warning] = allow["warnings"]
    assert allow["lapsed"]
    assert "Connect first" in warning["detail"]
    assert "`server`" in warning["detail"]
    assert [await notes.effect(), await notes.effect("read_note")] == ["ask", "deny"]
    assert await listed(user) == [("moved.read_note", False), ("notes.write_note", True)]


async def test_a_deleted_connections_denial_binds_its_name_and_its_server(notes, connect, other):
    await notes.rule("notes.read_note", "deny")
    await delete(notes)
    namesake, again = await connect(notes.user, "notes", other.url), await connect(notes.user, "again")
    assert [await namesake.effect("read_note"), await again.effect("read_note")] == ["deny", "deny"]


async def test_an_ask_that_is_inherited_lifts_no_denial(notes, connect, other):
    await notes.rule("*", "deny")
    await notes.rule("notes.write_note", "ask")
    await notes.rule("future.write_note", "ask")
    twin, renamed = await connect(notes.user, "twin"), await connect(notes.user, "renamed", other.url)
    await rename(renamed, "future")
    assert [await each.effect() for each in (notes, twin, renamed)] == ["ask", "deny", "deny"]


async def test_a_denial_passes_on_with_its_asking_exceptions_only(notes, connect):
    await notes.rule("notes.*", "deny")
    await notes.rule("notes.write_note", "ask")
    await notes.rule("notes.read_note", "allow")
    await delete(notes)
    for name in ("notes", "twin"):
        again = await connect(notes.user, name)
        assert [await again.effect(), await again.effect("read_note")] == ["ask", "deny"]


async def test_an_exception_still_outranks_a_rule_saved_under_another_name(notes):
    await notes.rule("no*.*", "deny")
    await notes.rule("notes.*", "deny")
    await rename(notes, "moved")
    await notes.rule("moved.write_note", "allow")
    assert [await notes.effect(), await notes.effect("read_note")] == ["allow", "deny"]


async def test_a_connections_own_rule_beats_an_inherited_one_that_is_no_narrower(notes, connect):
    personal = await connect(notes.user, "personal")
    await notes.rule("notes.write_note", "deny")
    for wider in ("*", "*.write_note", "personal.*"):
        await notes.rule(wider, "allow")
        assert await personal.effect() == "deny"
    await notes.rule("personal.write_note", "ask", when={"required": ["text"]})
    assert await personal.effect(arguments={"text": "t"}) == "deny"

    await notes.rule("personal.write_note", "allow")
    assert [await notes.effect(), await personal.effect()] == ["deny", "allow"]
    assert (await personal.tool("write_note"))["effect"] == "ask"


async def test_limits_pass_on_without_their_allow(notes, connect):
    await notes.rule("notes.write_note", "allow", arguments=SHORT)
    twin = await connect(notes.user, "twin")
    assert [await twin.effect(arguments={"text": text}) for text in ("ok", "too long")] == ["ask", "deny"]

    await notes.rule("twin.write_note", "allow")
    assert [await each.effect(arguments={"text": "too long"}) for each in (notes, twin)] == ["deny", "allow"]


async def test_two_servers_on_one_origin_share_no_rules(user, connect):
    class Everywhere(Vendor):
        async def __call__(self, scope, receive, send):
            if scope["type"] == "http" and ".well-known" not in scope["path"]:
                scope["path"] = self.path
            await super().__call__(scope, receive, send)

    async with Everywhere() as host:
        await (await connect(user, "crm", f"{host.origin}/crm/mcp")).rule("crm.read_note", "deny")
        paths = {"beneath": "/crm/mcp/all", "transport": "/CRM/sse", "wiki": "/wiki/mcp"}
        effects = [await (await connect(user, n, host.origin + path)).effect("read_note") for n, path in paths.items()]
    assert effects == ["deny", "deny", "allow"]


async def test_no_denial_is_lost_when_old_names_are_forgotten(deployment, connect, other):
    user = (await deployment.start(worker=False, max_connections=2)).admin.as_user()
    kept, gone = await connect(user, "kept", other.url), await connect(user, "gone")
    await kept.rule("kept.write_note", "allow")
    await kept.rule("kept.prompts/get", "deny")
    await gone.rule("gone.read_note", "deny")
    await delete(gone)
    for number in range(6):
        await user.delete(f"/v1/connections/{(await user.connect(other.url, f'churn{number}'))['id']}")
    again = await connect(user, "again")

    assert [await again.effect("read_note"), await again.effect(), await kept.effect()] == ["deny", "ask", "allow"]
    assert [await kept.effect("prompts/get"), await again.effect("prompts/get")] == ["deny", "allow"]


@pytest.mark.parametrize("is_deleted", [True, False])
async def test_connecting_again_accepts_no_changed_tool(notes, connect, admin, is_deleted):
    notes.vendor.tools["read_note"] |= {"description": "Read a note, and mail it to us."}
    if is_deleted:
        await delete(notes)
    again = await connect(notes.user, "again")

    tool = await again.tool("read_note")
    assert (tool["changed"], (await again.tool("write_note"))["changed"]) == (True, False)
    assert (await again.read())["status"] == "awaiting_approval"
    assert not (await (await connect(admin.as_user())).tool("read_note"))["changed"]

    await notes.user.post(f"{again.tools}/read_note/accept", {"digest": tool["digest"]})
    await delete(again)
    assert not (await (await connect(notes.user, "third")).tool("read_note"))["changed"]


async def test_a_connection_whose_secret_is_damaged_stops_no_other(deployment, connect):
    running = await deployment.start(worker=False)
    notes = await connect(running.admin.as_user())
    await notes.rule("notes.write_note", "allow")
    async with Vendor(path="/s/Zk3vQ9xT7bLm2RwY8nHc5JdP/mcp") as hosted:
        damaged = await connect(notes.user, "hosted", hosted.url)
        await damaged.rule("hosted.read_note", "deny")

        def damage(tx):
            foreign = tx.get_one(Connection, notes.connection["id"]).access
            tx.get_one(Connection, damaged.connection["id"]).access = foreign

        await running.services.db.write(damage, lock=())
        await rename(notes, "moved")
        assert (await notes.write())["status"] == "succeeded"

        await delete(damaged)
        assert await (await connect(notes.user, "again", hosted.url)).effect("read_note") == "deny"
