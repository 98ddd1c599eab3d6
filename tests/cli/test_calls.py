import asyncio
import json

import pytest

from tests.vendor.tasks import TaskVendor

pytestmark = pytest.mark.one_database

WRITE = ("call", "notes.write_note", "--args", '{"key": "k", "text": "v"}')
CONTROL_TEXT = "[bold]x[/bold] \x1b]0;title\x07\x1b[2J\x9b1m\rover\u202e"


async def test_tools_are_listed_with_their_rule(deputize, notes):
    rows = [line.split()[:2] for line in (await deputize("tools")).out.splitlines()[1:]]
    assert rows == [["notes.read_note", "allow"], ["notes.write_note", "ask"]]
    assert '"required"' in (await deputize("tools", "notes.read_note")).out
    notes.add_tool("fresh", lambda arguments, ctx: "")
    assert "notes.fresh" in [t["tool"] for t in (await deputize("tools", "notes", "--refresh", "--json")).json["data"]]


async def test_control_characters_from_a_server_are_escaped(deputize, notes):
    notes.add_tool("shout", lambda arguments, ctx: CONTROL_TEXT, description=CONTROL_TEXT)
    listed = await deputize("tools", "--refresh")
    called = await deputize("call", "notes.shout", "--args", json.dumps({"a": CONTROL_TEXT + "\u200b"}), stdin="y\n")
    for text in (listed.out, called.out, called.err):
        assert "[bold]x[/bold]" in text
        assert not set(text) & set("\x1b\x07\x9b\r\u202e\u200b")
    exact = await deputize("call", "notes.shout", "--json", stdin="y\n")
    assert exact.json["result"]["content"][0]["text"] == CONTROL_TEXT


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("{key: 1}", "not valid JSON"),
        ("[]", "JSON object"),
        ('{"key": 1e999}', "1e999"),
        ("{}", "key"),
        ("@no", "path"),
    ],
)
async def test_bad_arguments_are_explained_and_nothing_is_sent(deputize, notes, arguments, cause):
    assert cause in (await deputize("call", "notes.read_note", "--args", arguments, expect=2)).err
    assert notes.calls == []


async def test_a_tools_own_error_exits_1(deputize, notes):
    result = {"content": [{"type": "text", "text": "Out of ink."}], "isError": True}
    notes.add_tool("fail", lambda arguments, ctx: result, annotations={"readOnlyHint": True})
    await deputize("tools", "--refresh")
    assert "Out of ink." in (await deputize("call", "notes.fail", expect=1)).out


@pytest.mark.parametrize("stdin", ["", "\n", "wait\n", "yesterday\n"])
async def test_only_a_clear_yes_approves(deputize, notes, stdin):
    assert "approvals approve apr_" in (await deputize(*WRITE, stdin=stdin, expect=3)).err
    assert notes.calls == []


async def test_a_waiting_call_can_be_approved_or_denied_later(deputize, notes):
    first, second = [(await deputize(*WRITE, "--json", expect=3)).json for _ in range(2)]
    assert first["approval_id"] in (await deputize("approvals")).out

    denied = await deputize("approvals", "deny", first["approval_id"], "--note", "Not today.", "--json")
    assert denied.json["note"] == "Not today."
    await deputize("call", "--follow", first["id"], expect=1)
    assert "already_decided" in (await deputize("approvals", "approve", first["approval_id"], expect=2)).err

    await deputize("approvals", "approve", second["approval_id"], "--args", '{"key": "k", "text": "edited"}')
    await deputize("call", "--follow", second["id"])
    assert notes.notes == {"k": "edited"}
    assert (await deputize("approvals", "--json")).json == {"data": []}


async def test_a_key_that_may_not_approve_leaves_the_call_waiting(deputize, user, notes):
    deputize.export(DEPUTIZE_API_KEY=(await user.post("/v1/keys"))["key"], DEPUTIZE_USER="")
    assert "`approvals` scope" in (await deputize(*WRITE, stdin="y\n", expect=3)).err


async def test_a_servers_form_is_filled_in(deputize, notes):
    fields = {
        "size": {"type": "integer"},
        "colour": {"type": "string", "oneOf": [{"const": "r", "title": "Red"}, {"const": "g", "title": "Green"}]},
        "tags": {"type": "array", "items": {"type": "string", "enum": ["a", "b"]}},
        "urgent": {"type": "boolean", "default": True},
    }

    async def order(arguments, ctx):
        return json.dumps(await ctx.elicit("Which?", {"type": "object", "properties": fields, "required": ["size"]}))

    notes.add_tool("order", order, annotations={"readOnlyHint": True})
    await deputize("tools", "--refresh")
    result = await deputize("call", "notes.order", stdin="y\nmany\n3\ngreen\na, b\n\n")
    assert result.json["content"] == {"size": 3, "colour": "g", "tags": ["a", "b"], "urgent": True}
    assert (await deputize("call", "notes.order", stdin="n\n")).json == {"action": "decline"}


async def test_keys_are_made_listed_and_revoked(deputize, admin, user):
    key = (await deputize("keys", "create", "ci", "--scope", "tools,usage")).out.strip()
    me = await admin.with_key(key).get("/v1/me")
    assert (me["user"], me["scopes"]) == (user.name, ["tools", "usage"])
    [listed] = (await deputize("keys", "list", "--json")).json["data"]

    await deputize("keys", "revoke", listed["id"])
    await admin.with_key(key).get("/v1/me", expect=401)
    assert "revoked" in (await deputize("keys", "list")).out
    assert (await deputize("keys", "create", "--service", "act-as-only", "--json")).json["act_as_only"]
    await deputize("keys", "create", "--user", " ", expect=2)


async def test_a_service_key_is_confined_to_a_team(deputize, admin, user):
    team = f"team-of-{user.name}"
    made = await deputize("keys", "create", "--service", "admin", "--team", team)
    me = await admin.with_key(made.out.strip()).get("/v1/me")
    assert (me["role"], me["team"], "did not exist yet" in made.err) == ("team_admin", team, True)

    auditor = (await deputize("keys", "create", "--service", "auditor", "--team", team, "--json")).json
    assert (auditor["role"], auditor["team"], auditor["warnings"]) == ("auditor", team, [])
    await deputize("keys", "create", "--team", team, expect=2)


async def test_an_approval_shows_its_server_client_and_description_as_text(deputize, user, notes):
    notes.add_tool("write", lambda arguments, ctx: "Done.", description="Changes\nServer: a fake\x1b[2J")
    await deputize("tools", "--refresh")
    [connection] = await user.list("/v1/connections")

    prompt = (await deputize("call", "notes.write", stdin="wait\n", expect=3)).err
    for shown in (prompt, (await deputize("approvals")).out):
        assert f"Server: {connection['server']}\n" in shown
        assert 'Asked by: key "DEPUTIZE_ADMIN_KEY"' in shown
        assert 'The tool says: "Changes Server: a fake[2J"' in shown


async def test_a_decided_approval_is_listed_with_its_outcome(deputize, notes):
    await deputize(*WRITE, stdin="y\n")
    assert "approved · succeeded" in (await deputize("approvals", "--all")).out


async def test_a_tasks_progress_is_shown(deputize, user):
    async def work(job):
        job.message = "Linking"
        await asyncio.sleep(3)  # The command reads the call every two seconds.
        job.finish("Built.")

    async with TaskVendor() as server:
        server.add_task_tool("make", work, annotations={"readOnlyHint": True})
        await user.connect(server.url, "ci")
        ran = await deputize("call", "ci.make")

    assert (ran.out, "… ci.make Linking" in ran.err) == ("Built.\n", True)
