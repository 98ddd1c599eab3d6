"""A listed server often answers beneath its URL too, and over another transport."""

import pytest

from tests.support.deployment import new_deployment
from tests.vendor import Vendor

pytestmark = pytest.mark.one_database

CONFIG = """
    policy.distrust_read_only = ["crm"]
    servers.crm.url = "{origin}/crm/mcp"
    servers.lite.url = "{origin}/crm/mcp/lite"
"""


@pytest.fixture(scope="module")
async def host():
    """One server behind every path."""

    class Everywhere(Vendor):
        async def __call__(self, scope, receive, send):
            if scope["type"] == "http" and ".well-known" not in scope["path"]:
                scope["path"] = self.path
            await super().__call__(scope, receive, send)

    async with Everywhere() as vendor:
        yield vendor


@pytest.fixture(scope="module")
async def admin(tmp_path_factory, host):
    async with new_deployment(tmp_path_factory.mktemp("addresses")) as deployment:
        yield (await deployment.start(config=CONFIG.format(origin=host.origin), worker=False)).admin


@pytest.mark.parametrize(
    ("where", "is_bound"),
    [("/crm/mcp/x/all", True), ("/crm/sse", True), ("/crm", True), ("/crm/mcp/lite", False), ("/wiki/mcp", False)],
)
async def test_a_listed_servers_limits_hold_at_its_other_addresses(
    admin, team, team_rule, connect, host, where, is_bound
):
    await team_rule("write_note", "deny", server="crm")
    notes = await connect(admin.as_user(team=team), url=host.origin + where)
    await notes.rule("notes.write_note", "allow")

    assert (await notes.write())["status"] == ("denied" if is_bound else "succeeded")
    assert (await notes.tool("write_note"))["effect"] == ("deny" if is_bound else "allow")
    assert await notes.effect("read_note") == ("ask" if is_bound else "allow")


async def test_what_a_listed_server_is_allowed_does_not_spread_to_them(admin, team, team_rule, connect, host):
    await team_rule("*", "deny")
    await team_rule("write_note", "allow", server="crm")
    user = admin.as_user(team=team)
    listed = await connect(user, "listed", f"{host.origin}/crm/mcp")
    beneath = await connect(user, "beneath", f"{host.origin}/crm/mcp/x")

    assert (await listed.effect(), await beneath.effect()) == ("allow", "deny")
    assert (await beneath.tool("write_note"))["effect"] == "deny"
