import json

import pytest

from app.cli.discovery import ConfigFile, read_servers
from tests.vendor import Vendor
from tests.vendor.auth import RequireHeaders

URL = "https://mcp.example.com/v1/mcp"
SECRET = "Zx81kQp0Wm4vTT"
JSON_WITH_COMMENTS = f"""// Mine
{{
  "servers": {{
    /* the wiki */ "café": {{ "url": "{URL}", }}, // a "quote" here
  }},
}}
"""


def save(path, settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(settings))
    return path


def server_entry(name):
    return {name: {"url": URL}}


async def test_every_applications_files_are_found_on_every_system(offline, monkeypatch):
    home, project = offline.home, offline.project
    save(
        home / ".claude.json",
        {"mcpServers": server_entry("a"), "projects": {"/src/x": {"mcpServers": server_entry("b")}, "/y": {}}},
    )
    save(project / ".mcp.json", {"mcpServers": server_entry("c")})
    save(home / ".cursor/mcp.json", {"mcpServers": server_entry("d")})
    save(project / ".cursor/mcp.json", {"mcpServers": server_entry("e")})
    save(project / ".vscode/mcp.json", {"servers": server_entry("f")})
    for name, folder in zip("ghi", (".config", "Library/Application Support", "AppData/Roaming"), strict=True):
        save(home / folder / "Claude/claude_desktop_config.json", {"mcpServers": server_entry(f"{name}1")})
        save(home / folder / "Code/User/mcp.json", {"servers": server_entry(f"{name}2")})
    save(home / ".config/Code/User/settings.json", {"mcp": {"servers": server_entry("j")}})
    (project / "src").mkdir()
    monkeypatch.chdir(project / "src")

    found = {}
    for server in (await offline("discover", "--json")).json["data"]:
        found.setdefault(server["application"], []).append(server["name"])
    assert {application: sorted(names) for application, names in found.items()} == {
        "Claude Code": ["a", "b", "c"],
        "Cursor": ["d", "e"],
        "Claude Desktop": ["g1", "h1", "i1"],
        "VS Code": ["f", "g2", "h2", "i2", "j"],
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_file_is_read_as_an_editor_saved_it(offline, encoding):
    (offline.project / "mine.json").write_bytes(JSON_WITH_COMMENTS.replace("\n", "\r\n").encode(encoding))
    [server] = (await offline("discover", "mine.json", "--json")).json["data"]
    assert (server["name"], server["url"]) == ("café", URL)


async def test_a_file_in_another_encoding_is_reported_with_the_byte(offline):
    (offline.project / "ansi.json").write_bytes(JSON_WITH_COMMENTS.encode("cp1252"))
    save(offline.project / "good.json", {"mcpServers": server_entry("a")})
    result = await offline("discover", "ansi.json", "good.json", expect=1)
    assert result.err.startswith("ansi.json: It is not UTF-8 text: it has the byte 0xE9")
    assert URL in result.out


async def test_a_broken_file_is_reported_and_the_others_are_still_read(offline):
    save(offline.project / "good.json", {"mcpServers": server_entry("a") | {"odd": 7}})
    (offline.project / "bad.json").write_text(f'{{\n"servers": {{"a": {SECRET}}}}}')
    (offline.project / "empty.json").write_text("// nothing yet\n")
    result = await offline("discover", "bad.json", "missing.json", "empty.json", "good.json", expect=1)
    assert [line.partition(":")[0] for line in result.err.splitlines()[:2]] == ["bad.json", "missing.json"]
    assert "line 2" in result.err
    assert SECRET not in result.err
    assert URL in result.out


@pytest.mark.parametrize(
    "entry",
    [
        {"url": URL, "headers": {"X-Anything": SECRET, f"Bearer {SECRET}": ""}},
        {"url": f"https://me:{SECRET}@example.com/mcp"},
        {"url": f"https://me:{SECRET}/x@example.com/mcp"},
        {"url": f"https://example.com/mcp?x={SECRET}&{SECRET}&{SECRET}==#{SECRET}"},
        {"url": f"https://example.com/api/{SECRET}/mcp"},
        {"url": SECRET},
        {"url": URL, "auth": {"CLIENT_SECRET": SECRET}},
        {"command": "npx", "args": ["-y", "pkg", SECRET, f"--key={SECRET}", f"-p{SECRET}"], "env": {"A": SECRET}},
        {"command": "docker", "args": ["run", "-e", f"T={SECRET}", f"postgres://u:{SECRET}@h/db", {"k": SECRET}]},
        {"command": f"KEY={SECRET} npx pkg --token {SECRET}"},
        {"command": f"npx pkg --token a/{SECRET}", "args": ["x"]},
        {"command": "npx", "args": ["mcp-remote", f"{URL}?k={SECRET}", "--header", f"Authorization: Bearer {SECRET}"]},
    ],
)
async def test_a_secret_is_masked_in_every_field(offline, entry):
    file = save(offline.project / "mcp.json", {"mcpServers": {"mine": entry}})
    for options in ([], ["--json"]):
        result = await offline("discover", file, *options)
        assert "mine" in result.out
        assert SECRET not in result.out + result.err


async def test_import_connects_remote_servers_once_and_explains_the_rest(deputize, user, vendor):
    deputize.export(TOKEN=SECRET)
    async with Vendor(auth=RequireHeaders({"x-key": SECRET})) as keyed:
        servers = {
            "My Notes!": {"url": f" {vendor.url}?k={SECRET} "},
            "twin": {"url": f"{vendor.url}?k={SECRET}"},
            "my notes": {
                "command": "npx",
                "args": ["-y", "mcp-remote@latest", keyed.url, "--header", f"X-Key:{SECRET}"],
            },
            "wrong": {"url": f"{keyed.url}?k={SECRET}", "headers": {"X-Key": f"not-{SECRET}"}},
            "variable": {"url": vendor.url, "headers": {"X-Variable": "${TOKEN}"}},
            "local": {"command": "touch", "args": ["started"]},
            "off": {"url": vendor.url, "disabled": True},
        }
        file = save(deputize.project / "mcp.json", {"mcpServers": servers})
        first = await deputize("discover", file, "--import", "--json", expect=1)
        second = await deputize("discover", file, "--import", expect=1)

    assert [(each["outcome"], each["connection"]) for each in first.json["data"]] == [
        ("imported", "my-notes"),
        ("exists", "my-notes"),
        ("imported", "my-notes-2"),
        ("failed", None),
        *[("skipped", None)] * 3,
    ]
    assert second.out.count("Already there") == 3
    assert "never expanded" in second.out
    assert SECRET not in first.out + first.err + second.out + second.err
    assert [each["status"] for each in await user.list("/v1/connections")] == ["connected"] * 2
    assert not any("x-variable" in seen.headers for seen in vendor.requests)
    assert not (deputize.project / "started").exists()


async def test_servers_with_no_wrapper_are_found_and_other_files_are_not_taken_for_them(offline):
    save(offline.project / ".mcp.json", {"$schema": "x", "wiki": {"type": "http", "url": URL}, "mcp": {"command": "x"}})
    assert [each["name"] for each in (await offline("discover", "--json")).json["data"]] == ["wiki", "mcp"]
    save(offline.project / "package.json", {"name": "app", "bugs": {"url": URL}})
    assert (await offline("discover", "package.json", "--json")).json["data"] == []


@pytest.mark.parametrize(
    ("entry", "auth", "left_out"),
    [
        (
            {"url": URL, "oauth": {"clientId": "ours", "scopes": "a b", "callbackPort": 8080}},
            {"type": "oauth", "client_id": "ours", "scopes": "a b"},
            ["oauth.callbackPort"],
        ),
        (
            {"url": URL, "auth": {"CLIENT_ID": "ours", "CLIENT_SECRET": SECRET, "scopes": ["a"]}},
            {"type": "oauth", "client_id": "ours", "client_secret": SECRET, "scopes": ["a"]},
            [],
        ),
        (
            {"url": URL, "headers": {"X-Key": SECRET}, "oauth": {"clientId": "ours"}},
            {"type": "headers", "headers": {"X-Key": SECRET}},
            ["oauth.clientId"],
        ),
        (
            {"url": URL, "headersHelper": SECRET, "disabledTools": ["a"], "autoApprove": []},
            None,
            ["headersHelper", "disabledTools"],
        ),
        ({"command": "npx", "args": ["mcp-remote", URL, "--debug", "--ignore-tool", "a"]}, None, ["ignore-tool"]),
    ],
)
async def test_each_setting_is_carried_over_or_named_as_left_out(offline, entry, auth, left_out):
    file = save(offline.project / ".mcp.json", {"mcpServers": {"wiki": entry}})
    [server] = read_servers(ConfigFile("File", file))
    assert server.connection_body() == {"url": URL, "auth": auth}
    [shown] = (await offline("discover", "--json")).json["data"]
    assert (shown["left_out"], SECRET in repr(shown)) == (left_out, False)
