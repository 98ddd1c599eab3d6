import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

from app.upstream.messages import Lost, NotSent, StdioCommand, UpstreamTarget
from tests.support.waiting import until
from tests.upstream.helpers import open_pool, text, tool

ROOT = Path(__file__).parents[2]
COMMAND = (sys.executable, "-S", "-P", str(ROOT / "tests/vendor/stdio.py"))


def server(dialect=None, **env):
    return UpstreamTarget("connection", StdioCommand(COMMAND, env), dialect=dialect)


async def value(pool, target, name, **options):
    return json.loads(text(await pool.send(target, tool(name, **options))))


def is_gone(pid):
    """An orphan stays a zombie where nothing reaps it, as in many containers."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


async def test_a_banner_string_ids_and_pings_are_tolerated(pool):
    assert (await pool.open(server(), timeout=30)).dialect == "stdio/2025-06-18"
    pid = await value(pool, server(), "pid")
    assert await value(pool, server(), "pid") == pid
    assert not is_gone(pid)


async def test_a_server_that_dies_on_the_probe_is_started_again(pool):
    assert (await pool.open(server(QUIRK="strict"), timeout=30)).name == "stdio-vendor"


async def test_a_server_that_ignores_the_probe_is_still_initialized(pool):
    assert (await pool.open(server(QUIRK="deaf"), timeout=4)).name == "stdio-vendor"


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can set another process's limits.")
def test_a_server_keeps_the_file_limit_that_we_were_started_with():
    program = """
import asyncio, resource
resource.setrlimit(resource.RLIMIT_NOFILE, (100, 200))
from app.core import file_limit
from app.upstream.messages import StdioCommand
from app.upstream.transports.stdio import ChildProcess

async def main():
    file_limit.raise_soft_limit()
    child = ChildProcess(StdioCommand(("cat",), {}))
    print([resource.prlimit(pid, resource.RLIMIT_NOFILE)[0] for pid in (0, child.process.pid)])
    child.process.stdin.close()
    await child.stop()

asyncio.run(main())
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT) == b"[200, 100]\n"


async def test_the_environment_is_minimal(pool, monkeypatch):
    monkeypatch.setenv("DEPUTIZE_ENCRYPTION_KEYS", "ours")
    env = await value(pool, server(TOKEN="${HOME}"), "env")
    assert env["TOKEN"] == "${HOME}"
    assert "PATH" in env
    assert "DEPUTIZE_ENCRYPTION_KEYS" not in env


async def test_new_credentials_start_a_new_process(pool):
    old = await value(pool, server(TOKEN="first"), "pid")
    assert (await value(pool, server(TOKEN="second"), "env"))["TOKEN"] == "second"
    await until(lambda: is_gone(old))


async def test_a_crash_is_reported_with_stderr_and_the_next_call_restarts(pool):
    target = server(TOKEN="s3cret-token")
    helper = await value(pool, target, "start_helper")
    outcome = await pool.send(target, tool("die"))
    assert (type(outcome), outcome.code) == (Lost, "disconnected")
    assert "exited with code 1" in outcome.reason
    assert outcome.reason.endswith("could not log in with [redacted]")
    assert await value(pool, target, "pid")
    await until(lambda: is_gone(helper))


async def test_a_server_that_cannot_start_says_why(pool, tmp_path):
    for target, said in [
        (server(QUIRK="broken", TOKEN="s3cret-token"), "could not log in with [redacted]"),
        (UpstreamTarget("connection", StdioCommand((str(tmp_path / "missing"),))), "No such file"),
        (server(TOKEN="null\0byte"), "not valid"),
    ]:
        outcome = await pool.send(target, tool("pid"))
        assert (type(outcome), outcome.code) == (NotSent, "process_failed")
        assert said in outcome.reason


async def test_a_line_over_the_limit_is_not_kept():
    async with open_pool(max_reply_bytes=100_000) as pool:
        assert (await pool.send(server(), tool("flood"))).code == "reply_too_large"
        assert await value(pool, server(), "pid")


async def test_a_question_reaches_the_running_call(pool):
    async def decline(params):
        return {"action": "decline"}

    assert await value(pool, server(), "ask", on_input=decline) == {"action": "decline"}


async def test_an_idle_server_is_stopped_even_if_it_ignores_sigterm():
    async with open_pool(idle_seconds=0.2) as pool:
        pids = await asyncio.gather(*(value(pool, server(QUIRK="stubborn"), name) for name in ("pid", "start_helper")))
        await until(lambda: all(map(is_gone, pids)))


OWNER = f"""
import json, sys, asyncio
from app.upstream.messages import StdioCommand
from app.upstream.transports.stdio import ChildProcess

async def main():
    child = ChildProcess(StdioCommand({COMMAND!r}, {{"QUIRK": "stubborn"}})).process
    child.stdin.write(b'{{"id": 1, "method": "tools/call", "params": {{"name": "start_helper"}}}}\\n')
    reply = next(line for line in child.stdout if b"result" in line)
    print(child.pid, json.loads(reply)["result"]["content"][0]["text"], flush=True)
    sys.stdin.read()

asyncio.run(main())
"""


async def test_a_server_and_its_children_do_not_outlive_a_killed_owner():
    owner = await asyncio.create_subprocess_exec(
        sys.executable, "-c", OWNER, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    pids = [int(pid) for pid in (await owner.stdout.readline()).split()]
    assert [is_gone(pid) for pid in pids] == [False, False]
    owner.kill()
    await owner.communicate()
    await until(lambda: all(map(is_gone, pids)))


def server_of(user, key):
    return UpstreamTarget(key, StdioCommand(COMMAND, {}), user_id=user)


async def test_at_a_users_limit_their_longest_idle_server_makes_room():
    async with open_pool(max_processes=2) as pool:
        owners = {"theirs": "bob", "oldest": "ada", "newer": "ada", "newest": "ada"}
        pids = {key: await value(pool, server_of(user, key), "pid") for key, user in owners.items()}

        await until(lambda: is_gone(pids["oldest"]))
        assert [key for key, pid in pids.items() if is_gone(pid)] == ["oldest"]


async def test_a_user_whose_servers_are_all_at_work_starts_no_more():
    async with open_pool(max_processes=1) as pool:
        targets = [server_of("ada", "first"), server_of("ada", "second"), server_of("bob", "theirs")]
        first, second, theirs = await asyncio.gather(*(pool.open(each, timeout=30) for each in targets))

    assert (first.name, second.code, theirs.name) == ("stdio-vendor", "blocked", "stdio-vendor")
    assert "DEPUTIZE_MAX_STDIO_PROCESSES" in second.reason
