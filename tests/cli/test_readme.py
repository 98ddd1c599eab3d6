"""Runs the README's commands and its Python as they are written there."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.clients.examples import python_blocks
from tests.demo.helpers import browser, csrf_token

ROOT = Path(__file__).parents[2]
BLOCKS = re.findall(r"^```sh\n(.*?)^```", (ROOT / "README.md").read_text(), re.DOTALL | re.MULTILINE)
COMMANDS = [words for block in BLOCKS for line in block.splitlines() if (words := shlex.split(line, comments=True))]
MAKE_COMMANDS = [words for words in COMMANDS if words[0] == "make"]
# Other tests are serving the console, so it must not be built again under them.
START = [*MAKE_COMMANDS[0], "--assume-old=console", "ARGS=--port=0"]


async def allow(link):
    async with browser() as person:
        page = await person.get(link, follow_redirects=True)
        await person.post(page.url, data={"csrf_token": csrf_token(page), "decision": "allow"}, follow_redirects=True)


@pytest.mark.parametrize("command", MAKE_COMMANDS, ids=" ".join)
def test_each_make_target_has_a_recipe(checkout, command):
    dry = [*command, "--dry-run", "--no-print-directory"]
    planned = subprocess.run(dry, capture_output=True, text=True, check=True).stdout
    assert ".venv/bin/" in planned.splitlines()[-1]


async def test_the_quick_start_works_across_a_restart_of_the_demo(checkout):
    connect, run, usage = (words for words in COMMANDS if words[0] == ".venv/bin/deputize")

    async with checkout.program(*START) as demo:
        tracker = await demo.wait_for_output(r"(?<=connect tracker )\S+(?=\n)")
        connect = [tracker if word == "TRACKER_URL" else word for word in connect]
        async with checkout.program(*connect) as screen:
            await allow(await screen.wait_for_output(r"http://\S+(?=\n)"))
            await screen.wait_for_exit()

        async with checkout.program(*run, tty=True) as screen:
            await screen.wait_for_output(r"(?s)✓ tracker.list_issues.*tracker.create_issue needs approval.*Approve\?")
            await demo.kill()
            screen.type("y")
            await screen.wait_for_output("Waiting for it to come back")
            async with checkout.program(*START):
                await screen.wait_for_output("The service is back")
                seen = await screen.wait_for_exit()
                issues = (await checkout("call", "tracker.list_issues")).out
                async with checkout.program(*usage) as screen:
                    report = await screen.wait_for_exit()

    assert seen.count("✓ tracker.list_issues") == seen.count("✓ tracker.create_issue") == 1
    assert issues.count("slow search") == 1
    assert float(cost := seen.rpartition("$")[2]) > 0
    assert report.endswith(f"${cost}")


async def test_the_ten_lines_connect_run_and_approve_on_the_demo(checkout):
    [lines] = python_blocks("README.md")
    [client] = (words[2] for words in COMMANDS if words[:2] == ["pip", "install"])
    assert len([line for line in lines.splitlines() if line]) == 10
    checkout.export(PYTHONPATH=client)  # tests/clients/test_package.py builds and installs it.

    async with checkout.program(*START) as demo:
        printed = {
            "URL": await demo.wait_for_output(r"(?<=is running at )\S+(?=\n)"),
            "KEY": await demo.wait_for_output(r"(?<=only this once:\n  )\S+(?=\n)"),
            "TRACKER_URL": await demo.wait_for_output(r"(?<=connect tracker )\S+(?=\n)"),
        }
        async with checkout.program(sys.executable, "-c", f"globals().update({printed!r})\n{lines}") as screen:
            await allow(await screen.wait_for_output(r"http://\S+(?= to connect)"))
            screen.type("")
            await screen.wait_for_output(r"Allow tracker.create_issue with .*slow search")
            screen.type("y")
            assert re.search(r'Done: I created issue #\d+, "slow search"', await screen.wait_for_exit())
