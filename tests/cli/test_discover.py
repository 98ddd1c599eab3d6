import json

import pytest

from tests.vendor import Vendor
from tests.vendor.auth import RequireHeaders

URL = "https://mcp.example.com/v1/mcp"
SECRET = "Zx81kQp0Wm4vTT"
AS_SAVED = f"""// Mine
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


def one(name):
    return {name: {"url": URL}}


async def test_every_applications_files_are_found_on_every_system(offline, monkeypatch):
    home, project = offline.home, offline.project
    save(home / ".claude.json", {"mcpServers": one("a"), "projects": {"/src/x": {"mcpServers": one("b")}, "/y": {}}})
    save(project / ".mcp.json", {"mcpServers": one("c")})
    save(home / ".cursor/mcp.json", {"mcpServers": one("d")})
    save(project / ".cursor/mcp.json", {"mcpServers": one("e")})
    save(project / ".vscode/mcp.json", {"servers": one("f")})
    for name, folder in zip("ghi", (".config", "Library/Application Support", "AppData/Roaming"), strict=True):
        save(home / folder / "Claude/claude_desktop_config.json", {"mcpServers": one(f"{name}1")})
        save(home / folder / "Code/User/mcp.json", {"servers": one(f"{name}2")})
    save(home / ".config/Code/User/settings.json", {"mcp": {"servers": one("j")}})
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
async def test_a_file_is_read_as_an_editor_saved_it(offline, encoding):
    (offline.project / "mine.json").write_bytes(AS_SAVED.replace("\n", "\r\n").encode(encoding))
    [server] = (await offline("discover", "mine.json", "--json")).json["data"]
    assert (server["name"], server["url"]) == ("café", URL)


async def test_a_broken_file_is_named_and_hides_no_other(offline):
    save(offline.project / "good.json", {"mcpServers": one("a") | {"odd": 7}})
    (offline.project / "bad.json").write_text(f'{{\n"servers": {{"a": {SECRET}}}}}')
    (offline.project / "empty.json").write_text("// nothing yet\n")
    ended = await offline("discover", "bad.json", "missing.json", "empty.json", "good.json", expect=1)
    assert [line.partition(":")[0] for line in ended.err.splitlines()[:2]] == ["bad.json", "missing.json"]
    assert "line 2" in ended.err
    assert SECRET not in ended.err
    assert URL in ended.out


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
async def test_a_secret_is_hidden_wherever_it_sits(offline, entry):
    file = save(offline.project / "mcp.json", {"mcpServers": {"mine": entry}})
    for options in ([], ["--json"]):
        ended = await offline("discover", file, *options)
        assert "mine" in ended.out
        assert SECRET not in ended.out + ended.err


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
