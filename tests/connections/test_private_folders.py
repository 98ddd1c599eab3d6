"""Each stdio connection has a folder of its own, which lasts as long as the connection."""

import asyncio
import json
import shutil
import sys
from pathlib import Path

import pytest

from app.connections.stdio_folders import erase_orphans
from app.core.errors import SetupError
from tests.connections.helpers import path, successful_text
from tests.connections.test_listed_servers import loaded, pick
from tests.interop.processes import NODE, NODE_MODULES, installed
from tests.support.waiting import until
from tests.vendor import stdio

pytestmark = pytest.mark.one_database

MEMORY = NODE_MODULES / "@modelcontextprotocol" / "server-memory"


def entry(command=(sys.executable, "-S", stdio.__file__), more=""):
    return f"[servers.local]\ncommand = {json.dumps(command)}\nvariables.QUIRK.required = false\n{more}"


async def ask(running, connection, tool):
    return json.loads(await successful_text(running, connection, tool))


async def home_of(running, connection):
    home = Path((await ask(running, connection, "env"))["HOME"])
    assert home.name == connection["id"]
    return home


def is_within(folder, path):
    return Path(path).resolve().is_relative_to(folder)


def homes(deployment):
    return list(deployment.folder.glob("*/*/conn_*"))


@pytest.mark.parametrize("env", ["", 'env.MEMORY_FILE_PATH = "{home}/notes.jsonl"'])
async def test_two_users_notes_in_server_memory_stay_apart(deployment, env):
    # A copy, since the server's own default is a file beside its code.
    package = shutil.copytree(installed(MEMORY), deployment.folder / "server-memory")
    (package / "node_modules").symlink_to(NODE_MODULES)
    config = entry((*NODE, str(package / "dist" / "index.js")), env)
    async with deployment.running(worker=False, config=config) as running:
        for name in ("ada", "bob"):
            await pick(user := running.admin.as_user(name), "local")
            await user.allow("local.*")
            note = {"name": f"{name}-diary", "entityType": "note", "observations": []}
            assert (await user.call("local.create_entities", {"entities": [note]}))["status"] == "succeeded"
    restarted = await deployment.start(worker=False, config=config)
    for name in ("ada", "bob"):
        graph = (await restarted.admin.as_user(name).call("local.read_graph"))["result"]["structuredContent"]
        assert [each["name"] for each in graph["entities"]] == [f"{name}-diary"]


async def test_the_folder_is_the_home_and_the_working_and_temporary_folder(deployment, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", "/srv/shared")
    monkeypatch.setenv("CLOUD_SECRET", "hunter2")
    more = 'args = ["--db={home}/a"]\nenv.DB = "{home}/b"'
    running = await deployment.start(worker=False, config=entry(more=more))
    made = await pick(running.admin.as_user(), "local", variables={"QUIRK": "{home}"})
    env, home = await ask(running, made, "env"), await home_of(running, made)

    assert home.stat().st_mode & 0o777 == 0o700
    assert not home.is_relative_to(running.services.settings.data_dir)
    assert await ask(running, made, "started_as") == {"cwd": str(home), "args": [f"--db={home}/a"]}
    assert (env["DB"], env["QUIRK"], "CLOUD_SECRET" in env) == (f"{home}/b", "{home}", False)
    for name in ("TMPDIR", "TMP", "TEMP", "XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR"):
        assert is_within(home, env[name])
    assert len(env["TMPDIR"]) <= 60, "Chromium's socket would not fit"
    assert home != await home_of(running, await pick(running.admin.as_user(), "local"))


@pytest.mark.parametrize("name", ["HOME", "TMPDIR", "XDG_DATA_HOME", "PATH", "LD_PRELOAD", "npm_config_cache"])
def test_a_user_cannot_be_given_a_variable_that_moves_the_folder_or_picks_the_program(tmp_path, name):
    with pytest.raises(SetupError, match=f"{name} cannot be"):
        loaded(tmp_path, entry(more=f"variables.{name} = {{}}"))


async def test_a_relative_program_and_script_are_found_but_data_stays_private(deployment, monkeypatch):
    monkeypatch.chdir(deployment.folder)
    (deployment.folder / "python").symlink_to(sys.executable)
    (deployment.folder / "notes.db").touch()
    shutil.copy(stdio.__file__, "server.py")
    config = entry(("./python", "-S", "server.py", "notes.db", "."), 'cwd = "{home}/work"')
    running = await deployment.start(worker=False, config=config)
    made = await pick(running.admin.as_user(), "local")
    expected = {"cwd": f"{await home_of(running, made)}/work", "args": ["notes.db", "."]}
    assert await ask(running, made, "started_as") == expected


async def test_a_launcher_keeps_the_accounts_registry_but_not_its_cache(deployment, monkeypatch):
    monkeypatch.setenv("HOME", str(deployment.folder))
    (deployment.folder / ".npmrc").write_text("registry=http://127.0.0.1:9/\ncache=/srv/shared\nupdate-notifier=false")
    script = f"npm config get registry cache > seen; exec {sys.executable} -S {stdio.__file__}"
    running = await deployment.start(worker=False, config=entry(("npx", "--offline", "-c", script)))
    home = await home_of(running, await pick(running.admin.as_user(), "local"))
    assert (home / "seen").read_text().split() == ["registry=http://127.0.0.1:9/", f"cache={home}/.npm"]


async def test_the_folder_goes_with_its_connection_and_links_are_not_followed(deployment):
    running = await deployment.start(worker=False, config=entry())
    user = running.admin.as_user()
    await user.post("/v1/connections", {"name": "a", "server": "local", "variables": {"QUIRK": "broken"}}, expect=424)
    assert homes(deployment) == []
    made = await pick(user, "local")
    home, outside = await home_of(running, made), deployment.folder / "outside"
    outside.mkdir(mode=0o755)
    (outside / "kept").touch()
    (home / "locked").mkdir()
    (home / "locked" / "link").symlink_to(outside)
    (home / "locked").chmod(0o500)

    await user.patch(path(made), {"variables": {"QUIRK": "broken"}}, expect=424)
    await user.patch(path(made), {"disabled": True})
    assert (home / "locked").exists()
    await user.delete(path(made))
    assert homes(deployment) == []
    assert ((outside / "kept").exists(), outside.stat().st_mode & 0o777) == (True, 0o755)


async def test_every_replica_erases_its_folder_of_an_erased_user(deployment):
    settings = {"worker": False, "config": entry(), "lease_seconds": 2}
    here, there, down = ({"stdio_dir": deployment.folder / name} | settings for name in ("here", "there", "down"))
    first, second = await deployment.start(**here), await deployment.start(**there)
    made, kept = [await pick(first.admin.as_user(name), "local") for name in ("ada", "bob")]
    async with deployment.running(**down) as third:
        folders = [await home_of(replica, made) for replica in (first, second, third)]
        others = await home_of(third, kept)

    await first.admin.delete("/v1/users/ada", expect=204)
    assert not folders[0].exists()
    await until(lambda: not folders[1].exists())
    assert folders[2].exists()
    await deployment.start(**down)
    await until(lambda: not folders[2].exists())
    assert others.exists()


async def test_a_probes_folder_is_kept_while_it_runs_and_erased_after_a_crash(deployment):
    config = entry(("sh", "-c", "touch started; exec sleep 100"))
    doomed, other = await deployment.spawn(config=config), await deployment.start(worker=False, config=config)
    trial = asyncio.create_task(pick(doomed.admin.as_user(), "local"))
    await until(lambda: any((home / "started").exists() for home in homes(deployment)))
    await erase_orphans(other.services)
    assert len(homes(deployment)) == 1

    await doomed.kill()
    await asyncio.gather(trial, return_exceptions=True)
    await deployment.start(worker=False, config=config)
    await until(lambda: not homes(deployment))
