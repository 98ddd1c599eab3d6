import secrets

import pytest


class Notes:
    """A user with the vendor connected as `notes`."""

    def __init__(self, user, vendor, connection):
        self.user, self.vendor, self.connection = user, vendor, connection
        self.tools = f"/v1/connections/{connection['id']}/tools"

    async def rule(self, tool, effect, **fields):
        return await self.user.post("/v1/policies", {"tool": tool, "effect": effect, **fields}, expect=201)

    async def explain(self, tool="write_note", arguments=None, **fields):
        question = {"tool": f"{self.connection['name']}.{tool}", "arguments": arguments or {}, **fields}
        return await self.user.post("/v1/policies/explain", question)

    async def effect(self, tool="write_note", arguments=None, **fields):
        return (await self.explain(tool, arguments, **fields))["effect"]

    async def tool(self, name, **params):
        return next(tool for tool in await self.user.list(self.tools, **params) if tool["name"] == name)

    async def write(self, **arguments):
        return await self.user.call(f"{self.connection['name']}.write_note", {"key": "k", "text": "t"} | arguments)

    async def read(self):
        return await self.user.call(f"{self.connection['name']}.read_note", {"key": "k"})

    async def approve(self, call, **fields):
        """The call, once it has gone as far as the approval takes it."""
        await self.user.approve(call["approval_id"], **fields)
        return await self.user.settled(call)

    async def redefine(self, name, **fields):
        self.vendor.tools[name] |= fields
        return await self.tool(name, refresh=True)


@pytest.fixture
def team():
    return f"team-{secrets.token_hex(4)}"


@pytest.fixture
def connect(vendor):
    async def connect(user, name="notes", url=None):
        notes = Notes(user, vendor, await user.connect(url or vendor.url, name))
        await user.get(notes.tools, refresh=True)
        return notes

    return connect


@pytest.fixture
async def notes(admin, team, connect):
    return await connect(admin.as_user(team=team))


@pytest.fixture
def team_rule(admin, team):
    async def team_rule(tool, effect, **fields):
        rule = {"level": "team", "team": team, "server": "*", "tool": tool, "effect": effect} | fields
        return await admin.post("/v1/policies", rule, expect=201)

    return team_rule
