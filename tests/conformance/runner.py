"""Runs the official MCP conformance suite, for either side of the protocol."""

import asyncio
import json
import os
import re
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.interop.processes import LOOPBACK_PRELOAD, NODE_MODULES, installed, recent_node

REVISIONS = ("2025-11-25", "2026-07-28")

_PACKAGE = NODE_MODULES / "@modelcontextprotocol" / "conformance"
_PRELOADS = ("-r", LOOPBACK_PRELOAD, "-r", Path(__file__).with_name("listen_at_once.cjs"))
_TIMEOUT_SECONDS = 150
"""After a scenario fails to start, the suite never exits."""


@dataclass(frozen=True)
class Results:
    checks: dict[str, list[dict]]
    """By scenario."""
    output: str

    def assert_passed(self, scenario, context=""):
        """Stricter than the suite's own score: a warning fails, and so does a scenario that checked nothing."""
        assert scenario in self.checks, f"{scenario} did not run:\n{self.output[-4000:]}"
        checks = self.checks[scenario]
        faults = [
            f"{check['status']} {check['id']}: {check.get('errorMessage') or check['description']}"
            for check in checks
            if check["status"] in ("FAILURE", "WARNING")
        ]
        assert not faults, "\n".join([*faults, context])
        assert any(check["status"] == "SUCCESS" for check in checks), f"No check ran.\n{context}"


def required(side, revision):
    """The scenarios that a revision requires of a "client" or a "server". Empty until the suite is installed."""
    listing = _PACKAGE / "requirements" / f"{revision}.yaml"
    return yaml.safe_load(listing.read_text())[side] if listing.exists() else []


def task_scenarios():
    """The suite runs them against a 2026-07-28 server, and does not require them."""
    return [each["scenario"] for each in required("not_scored", REVISIONS[-1]) if each["scenario"].startswith("tasks-")]


async def run_suite(side, revision, folder, *options):
    """`options` are the suite's own: `--command` for a client, `--url` for a server."""
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "output.log"
    with log.open("wb") as output:
        process = await asyncio.create_subprocess_exec(
            *(await asyncio.to_thread(recent_node), *_PRELOADS, installed(_PACKAGE / "dist" / "index.js")),
            *(side, "--requirements", revision, "--timeout", "120000", "--output-dir", folder, *options),
            env={"PATH": os.environ["PATH"]},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), _TIMEOUT_SECONDS)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
    return Results(_checks_in(folder, side), log.read_text())


def _checks_in(folder, side):
    """The suite saves each scenario under its name and the time, after `server-` on that side."""
    checks = {}
    for path in folder.rglob("checks.json"):
        name = re.sub(r"-\d{4}-\d\d-\d\dT[\d-]+Z$", "", path.parent.relative_to(folder).as_posix())
        checks[name.removeprefix("server-") if side == "server" else name] = json.loads(path.read_text())
    return checks
