import json
import secrets
from types import SimpleNamespace

KEY = {"X-Key": "hunter2"}


async def new_team(operator, name=None):
    name = name or f"customer-{secrets.token_hex(4)}"
    await operator.post("/v1/teams", {"team": name})
    key = await operator.post("/v1/keys", {"name": name, "team": name})
    return SimpleNamespace(name=name, admin=operator.with_key(key["key"]), member=operator.as_user(team=name))


async def add(admin, name, url, expect=201, **fields):
    return await admin.post("/v1/servers", {"name": name, "url": url, **fields}, expect=expect)


async def pick(user, server, name="notes", expect=201, **fields):
    return await user.post("/v1/connections", {"name": name, "server": server, **fields}, expect=expect)


async def outcome(user, tool="notes.read_note"):
    """The error's code, or else the call's status."""
    reply = (await user.send("POST", "/v1/calls", json={"tool": tool, "arguments": {"key": "k", "text": "t"}})).json()
    return reply.get("code") or (reply["error"] or {}).get("code") or reply["status"]


async def blocked(client, **filters):
    return [each["name"] for each in await client.list("/v1/connections", status="blocked", **filters)]


async def names(client, **filters):
    return [each["name"] for each in await client.list("/v1/servers", **filters)]


def directory_file(deployment, **entries):
    """A file for DEPUTIZE_DIRECTORY. An entry's title is its name with a capital."""

    def toml(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key} = {toml(each)}" for key, each in value.items()) + "}"
        return json.dumps(value)

    usual = {"description": "Keeps notes.", "docs_url": "http://127.0.0.1/docs"}
    lines = [f"{name} = {toml(usual | {'title': name.title()} | fields)}" for name, fields in entries.items()]
    file = deployment.folder / "directory.toml"
    file.write_text("\n".join(lines))
    return file
