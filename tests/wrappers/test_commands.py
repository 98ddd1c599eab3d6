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
from tests.wrappers.modules import Recorder, deputize, load, record


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DEPUTIZE_DATA_DIR", str(tmp_path / "data"))


@pytest.fixture
def as_user(service, user):
    return {"DEPUTIZE_URL": service.url, "DEPUTIZE_API_KEY": ADMIN_KEY, "DEPUTIZE_USER": user.name}


def contents(name):
    return Path(name).read_text()


def put(name, text):
    Path(name).write_text(text)


async def test_the_service_the_download_and_the_url_give_one_module(user, notes, as_user):
    (connection,) = await user.list("/v1/connections")
    download = await user.send("GET", f"/v1/connections/{connection['id']}/wrappers.py")

    assert await deputize("codegen", "notes", env=as_user) == (0, download.text)
    assert await deputize("codegen", "notes", "--url", notes.url) == (0, download.text)
    assert download.headers["content-disposition"] == 'attachment; filename="notes_tools.py"'
    assert "async def write_note(" in download.text


async def test_only_the_owner_downloads(user, stranger, notes):
    (connection,) = await user.list("/v1/connections")
    path = f"/v1/connections/{connection['id']}/wrappers.py"
    await stranger.get(path, expect=404)
    token = await user.post("/v1/tokens", {"scopes": ["usage"]})
    await user.with_key(token["token"]).get(path, expect=403)


async def test_check_asks_the_live_server(notes, as_user):
    check = ("check", "notes", "--against", "notes.py")
    await deputize("codegen", "notes", "--out", "notes.py", env=as_user)
    assert await deputize(*check, env=as_user) == (0, "notes.py matches the server.\n")

    notes.tools["read_note"]["description"] = "Reworded."
    status, said = await deputize(*check, env=as_user)
    assert (status, said.split()[:2]) == (0, ["advisory", "read_note:"])

    notes.remove_tool("write_note")
    status, said = await deputize(*check, "--json", env=as_user)
    assert status == 1
    assert json.loads(said) == {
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


async def test_probes_become_return_types(user, notes, as_user):
    for number, value in enumerate([{"data": {"id": 1}}, {"data": {"id": 2, "note": "private"}}]):
        notes.notes["k"] = json.dumps(value)
        probe = ("probe", "notes", "read_note", "--args", '{"key": "k"}', "--out", f"{number}.json")
        assert await deputize(*probe, env=as_user) == (0, "")
    await deputize("merge", "0.json", "1.json", "--out", "shapes.json")
    module = load((await deputize("codegen", "notes", "--shapes", "shapes.json", env=as_user))[1])

    assert "private" not in contents("1.json")
    assert len(await user.list("/v1/calls")) == 2
    assert module.ReadNoteResult.__optional_keys__ == {"note"}
    assert await module.read_note(Recorder({"data": {"id": 3}}), key="k") == {"id": 3}


async def test_probe_calls_a_writing_tool_only_when_told(vendor):
    probe = ("probe", "notes", "write_note", "--url", vendor.url, "--args", '{"key": "k", "text": "t"}')
    status, said = await deputize(*probe)
    assert (status, vendor.calls) == (2, [])
    assert "--allow-write" in said

    status, said = await deputize(*probe, "--allow-write")
    assert (status, json.loads(said)["returns"], vendor.notes) == (0, {"type": "string"}, {"k": "t"})


async def test_a_probe_that_nobody_approves_is_not_left_waiting(user, notes, as_user):
    probe = ("probe", "notes", "write_note", "--args", '{"key": "k", "text": "t"}', "--allow-write")
    assert (await deputize(*probe, env=as_user))[0] == 2
    assert [call["status"] for call in await user.list("/v1/calls")] == ["cancelled"]
    assert notes.calls == []


async def test_a_tools_error_is_not_a_shape(vendor):
    failure = {"isError": True, "content": [{"type": "text", "text": "No access."}]}
    vendor.add_tool("fails", lambda *_: failure, input_schema=record(), annotations={"readOnlyHint": True})
    status, said = await deputize("probe", "notes", "fails", "--url", vendor.url)
    assert status == 1
    assert "No access." in said


async def test_merge_keeps_edits_and_other_tools():
    put("probe.json", json.dumps({"server": "notes", "tool": "a", "blocks": 1, "returns": {"type": "string"}}))
    put("shapes.json", edited := json.dumps({"tools": {"a": {"unwrap": ["x"]}, "b": {"unwrap": ["y"]}}}))
    assert (await deputize("merge", "probe.json", "--out", "shapes.json"))[0] == 2
    assert contents("shapes.json") == edited

    await deputize("merge", "probe.json", "--out", "shapes.json", "--replace")
    assert json.loads(contents("shapes.json"))["tools"] == {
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
    ("words", "complaint"),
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
async def test_bad_input_is_explained_and_costs_nothing(vendor, words, complaint):
    put("mine.py", "print(1)\n")
    status, said = await deputize(*shlex.split(words), "--url", vendor.url)
    assert (status, contents("mine.py"), vendor.calls) == (2, "print(1)\n", [])
    assert complaint in said
