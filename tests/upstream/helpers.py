"""Helpers for the tests of the MCP client."""

import asyncio
from contextlib import aclosing, asynccontextmanager

from app.core.outbound import Outbound
from app.upstream.messages import Replied, UpstreamRequest, UpstreamTarget
from app.upstream.pool import UpstreamPool

DIALECTS = {
    "modern-json": {"generation": "modern"},
    "modern-sse": {"generation": "modern", "replies": "sse"},
    "legacy-json": {"generation": "legacy"},
    "legacy-sse": {"generation": "legacy", "replies": "sse"},
    "legacy-stateless": {"generation": "legacy", "sessions": False},
    "old-sse": {"transport": "sse", "legacy_version": "2024-11-05"},
    "modern-websocket": {"transport": "websocket", "generation": "modern"},
    "legacy-websocket": {"transport": "websocket", "generation": "legacy"},
}


@asynccontextmanager
async def open_pool(allow_hosts=("127.0.0.1",), **options):
    async with aclosing(Outbound(allow_hosts)) as outbound, aclosing(UpstreamPool(outbound, **options)) as pool:
        yield pool


def target(vendor, key="connection", **options):
    return UpstreamTarget(key, vendor.url, **options)


def tool(name, arguments=None, *, timeout=30, **options):
    return UpstreamRequest("tools/call", {"name": name, "arguments": arguments or {}}, timeout, **options)


def write(text="hello", **options):
    return tool("write_note", {"key": "note", "text": text}, **options)


def text(outcome):
    assert isinstance(outcome, Replied), outcome
    return outcome.result["content"][0]["text"]


class BlockingTool:
    """A tool that runs until the test releases it."""

    def __init__(self, vendor):
        self.started, self.release = asyncio.Event(), asyncio.Event()
        vendor.add_tool("held", self._run)

    async def _run(self, arguments, ctx):
        self.started.set()
        await self.release.wait()
        return "released"
