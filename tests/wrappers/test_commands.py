"""The `codegen`, `check`, `probe` and `merge` commands, and the download of a generated module."""

import asyncio
import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.client import ADMIN_KEY
from tests.support.deployment import COMMAND, clean_environ
from tests.vendor import stdio
from tests.vendor.tasks import TaskVendor
from tests.wrappers.helpers import RecordingCaller, deputize, load_module, object_schema

pytestmark = pytest.mark.one_database


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DEPUTIZE_DATA_DIR", str(tmp_path / "data"))


@pytest.fixture
def user_env(service, user):
    return {"DEPUTIZE_URL": service.url, "DEPUTIZE_API_KEY": ADMIN_KEY, "DEPUTIZE_USER": user.name}


def read_file(name):
    return Path(name).read_text()


def write_file(name, text):
    Path(name).write_text(text)


async def test_codegen_through_the_service_or_a_url_matches_the_download(user, notes, user_env):
    (connection,) = await user.list("/v1/connections")
    download = await user.send("GET", f"/v1/connections/{connection['id']}/wrappers.py")

    assert await deputize("codegen", "notes", env=user_env) == (0, download.text)
    assert await deputize("codegen", "notes", "--url", notes.url) == (0, download.text)
    assert download.headers["content-disposition"] == 'attachment; filename="notes_tools.py"'
    assert "async def write_note(" in download.text


async def test_downloading_needs_the_owner_and_the_right_scope(user, stranger, notes):
    (connection,) = await user.list("/v1/connections")
    path = f"/v1/connections/{connection['id']}/wrappers.py"
    await stranger.get(path, expect=404)
    token = await user.post("/v1/tokens", {"scopes": ["usage"]})
    await user.with_key(token["token"]).get(path, expect=403)


async def test_check_compares_with_the_live_server(notes, user_env):
    check = ("check", "notes", "--against", "notes.py")
    await deputize("codegen", "notes", "--out", "notes.py", env=user_env)
    assert await deputize(*check, env=user_env) == (0, "notes.py matches the server.\n")

    notes.tools["read_note"]["description"] = "Reworded."
    status, output = await deputize(*check, env=user_env)
    assert (status, output.split()[:2]) == (0, ["advisory", "read_note:"])

    notes.remove_tool("write_note")
    status, output = await deputize(*check, "--json", env=user_env)
    assert status == 1
    assert json.loads(output) == {
        "clean": False,
        "added": [],
        "removed": ["write_note"],
        "changed": {},
        "reworded": ["read_note"],
    }


async def test_check_exits_2_when_the_server_cannot_start(vendor):
    await deputize("codegen", "notes", "--url", vendor.url, "--out", "notes.py")
    server = shlex.join([sys.executable, stdio.__file__])
    command = [COMMAND, "check", "notes", "--against", "notes.py", "--stdio", server, "--variable", "QUIRK=broken"]
    done = await asyncio.to_thread(subprocess.run, command, env=clean_environ(), capture_output=True, text=True)
    assert done.returncode == 2
    assert "could not log in" in done.stderr


async def test_probes_become_return_types(user, notes, user_env):
    for number, value in enumerate([{"data": {"id": 1}}, {"data": {"id": 2, "note": "private"}}]):
        notes.notes["k"] = json.dumps(value)
        probe = ("probe", "notes", "read_note", "--args", '{"key": "k"}', "--out", f"{number}.json")
        assert await deputize(*probe, env=user_env) == (0, "")
    await deputize("merge", "0.json", "1.json", "--out", "shapes.json")
    module = load_module((await deputize("codegen", "notes", "--shapes", "shapes.json", env=user_env))[1])

    assert "private" not in read_file("1.json")
    assert len(await user.list("/v1/calls")) == 2
    assert module.ReadNoteResult.__optional_keys__ == {"note"}
    assert await module.read_note(RecordingCaller({"data": {"id": 3}}), key="k") == {"id": 3}


async def test_probe_calls_a_writing_tool_only_with_allow_write(vendor):
    probe = ("probe", "notes", "write_note", "--url", vendor.url, "--args", '{"key": "k", "text": "t"}')
    status, output = await deputize(*probe)
    assert (status, vendor.calls) == (2, [])
    assert "--allow-write" in output

    status, output = await deputize(*probe, "--allow-write")
    assert (status, json.loads(output)["returns"], vendor.notes) == (0, {"type": "string"}, {"k": "t"})


async def test_a_probe_that_needs_approval_is_cancelled(user, notes, user_env):
    probe = ("probe", "notes", "write_note", "--args", '{"key": "k", "text": "t"}', "--allow-write")
    assert (await deputize(*probe, env=user_env))[0] == 2
    assert [call["status"] for call in await user.list("/v1/calls")] == ["cancelled"]
    assert notes.calls == []


async def test_probe_fails_when_the_tool_returns_an_error(vendor):
    failure = {"isError": True, "content": [{"type": "text", "text": "No access."}]}
    vendor.add_tool("fails", lambda *_: failure, input_schema=object_schema(), annotations={"readOnlyHint": True})
    status, output = await deputize("probe", "notes", "fails", "--url", vendor.url)
    assert status == 1
    assert "No access." in output


@pytest.mark.parametrize("generation", ["modern", "legacy"])
async def test_probe_follows_a_task_directly_and_through_the_service(user, user_env, generation):
    async def work(job):
        job.finish("7")

    async with TaskVendor(generation=generation) as server:
        server.add_task_tool("count", work, annotations={"readOnlyHint": True})
        await user.connect(server.url, "ci")
        direct = await deputize("probe", "ci", "count", "--url", server.url)

        assert await deputize("probe", "ci", "count", env=user_env) == direct
        assert (direct[0], json.loads(direct[1])["blocks"], len(server.jobs)) == (0, 1, 2)


async def test_merge_keeps_edits_and_other_tools():
    write_file("probe.json", json.dumps({"server": "notes", "tool": "a", "blocks": 1, "returns": {"type": "string"}}))
    write_file("shapes.json", edited := json.dumps({"tools": {"a": {"unwrap": ["x"]}, "b": {"unwrap": ["y"]}}}))
    assert (await deputize("merge", "probe.json", "--out", "shapes.json"))[0] == 2
    assert read_file("shapes.json") == edited

    await deputize("merge", "probe.json", "--out", "shapes.json", "--replace")
    assert json.loads(read_file("shapes.json"))["tools"] == {
        "a": {"returns": {"type": "string"}},
        "b": {"unwrap": ["y"]},
    }


async def test_credentials_reach_the_server_and_not_the_module(vendor):
    options = ("--url", vendor.url, "--bearer", "env:TOKEN", "--header", "X-Team: core")
    status, source = await deputize("codegen", "notes", *options, env={"TOKEN": "t0ps3cret"})
    headers = vendor.received("tools/list")[0].headers
    assert (status, headers["authorization"], headers["x-team"]) == (0, "Bearer t0ps3cret", "core")
    assert "t0ps3cret" not in source
    assert vendor.url not in source


@pytest.mark.parametrize(
    ("command_line", "expected_error"),
    [
        ("codegen notes --out mine.py", "--force"),
        ("codegen notes --shapes mine.py", "not a shapes file"),
        ("codegen notes --out mine.py/x.py", "Cannot write"),
        ("codegen notes --stdio server", "not both"),
        ("codegen a.b", "NAME is"),
        ("check notes --against mine.py", "not written by"),
        ("check notes --against missing.py", "Cannot read"),
        ("probe notes nothing", "no tool `nothing`"),
        ("probe notes read_note", "does not fit"),
        ("probe notes read_note --out mine.py", "not a probe file"),
        ("""probe notes read_note --args '{"key": "k"}' --by kind""", "--by must name"),
    ],
)
async def test_bad_input_is_explained_and_changes_no_file_and_calls_no_tool(vendor, command_line, expected_error):
    write_file("mine.py", "print(1)\n")
    status, output = await deputize(*shlex.split(command_line), "--url", vendor.url)
    assert (status, read_file("mine.py"), vendor.calls) == (2, "print(1)\n", [])
    assert expected_error in output
