"""Runs the README's commands as they are written there."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from dotenv import dotenv_values

from tests.demo.helpers import browser, csrf_token

ROOT = Path(__file__).parents[2]
BLOCKS = re.findall(r"^```sh\n(.*?)^```", (ROOT / "README.md").read_text(), re.DOTALL | re.MULTILINE)
COMMANDS = [words for block in BLOCKS for line in block.splitlines() if (words := shlex.split(line, comments=True))]
MAKE_COMMANDS = [words for words in COMMANDS if words[0] == "make"]


@pytest.fixture
def checkout(offline, monkeypatch):
    """A terminal in the checkout, with the settings from `.env` and from any parent `make` cleared."""
    monkeypatch.chdir(ROOT)
    offline.export(
        **dict.fromkeys([*dotenv_values(ROOT / ".env"), "MAKEFLAGS"], "") | {"DEPUTIZE_DATA_DIR": offline.data}
    )
    return offline


@pytest.mark.parametrize("command", MAKE_COMMANDS, ids=" ".join)
def test_each_make_target_has_a_recipe(checkout, command):
    dry = [*command, "--dry-run", "--no-print-directory"]
    planned = subprocess.run(dry, capture_output=True, text=True, check=True).stdout
    assert ".venv/bin/" in planned.splitlines()[-1]


async def test_the_quick_start_works_across_a_restart_of_the_demo(checkout):
    # Other tests are serving the console, so it must not be built again under them.
    start = [*MAKE_COMMANDS[0], "--assume-old=console", "ARGS=--port=0"]
    connect, run, usage = (words for words in COMMANDS if words not in MAKE_COMMANDS)

    async with checkout.program(*start) as demo:
        tracker = await demo.wait_for_output(r"(?<=connect tracker )\S+(?=\n)")
        connect = [tracker if word == "URL" else word for word in connect]
        async with checkout.program(*connect) as screen, browser() as person:
            page = await person.get(await screen.wait_for_output(r"http://\S+(?=\n)"), follow_redirects=True)
            answer = {"csrf_token": csrf_token(page), "decision": "allow"}
            await person.post(page.url, data=answer, follow_redirects=True)
            await screen.wait_for_exit()

        async with checkout.program(*run, tty=True) as screen:
            await screen.wait_for_output(r"(?s)✓ tracker.list_issues.*tracker.create_issue needs approval.*Approve\?")
            await demo.kill()
            screen.type("y")
            await screen.wait_for_output("Waiting for it to come back")
            async with checkout.program(*start):
                await screen.wait_for_output("The service is back")
                seen = await screen.wait_for_exit()
                issues = (await checkout("call", "tracker.list_issues")).out
                async with checkout.program(*usage) as screen:
                    report = await screen.wait_for_exit()

    assert seen.count("✓ tracker.list_issues") == seen.count("✓ tracker.create_issue") == 1
    assert issues.count("slow search") == 1
    assert float(cost := seen.rpartition("$")[2]) > 0
    assert report.endswith(f"${cost}")
