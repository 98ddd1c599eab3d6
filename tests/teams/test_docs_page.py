"""Runs the Python examples of docs/teams.md, in order. They are given `URL`, `KEY` and `MCP_URL`."""

import asyncio
import re
from pathlib import Path

import httpx

from tests.support.client import ADMIN_KEY

PAGE = (Path(__file__).parents[2] / "docs" / "teams.md").read_text(encoding="utf-8")


async def test_the_examples_run(deployment, vendor, model, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    service = await deployment.start()
    names = {"URL": service.url, "KEY": ADMIN_KEY, "MCP_URL": vendor.url}

    try:
        await asyncio.to_thread(exec, "\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), names)
    finally:
        for client in names.values():
            if isinstance(client, httpx.Client):
                client.close()

    assert [entry["kind"] for entry in await service.admin.list("/v1/ledger", kind="team.resumed")] == ["team.resumed"]
