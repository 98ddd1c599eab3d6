"""MCP servers that we did not write."""

import os
import shutil
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from tests.interop.notes import ProtectedNotes, protected_notes
from tests.interop.processes import FASTMCP_PYTHON, NODE, NODE_MODULES, PROGRAMS, installed, running

__all__ = [
    "EVERYTHING_STDIO",
    "ProtectedNotes",
    "everything",
    "find_chromium",
    "playwright_command",
    "protected_notes",
    "reference_command",
]

# One of its tools fetches from the internet, so call only tools that you name.
_EVERYTHING = NODE_MODULES / "@modelcontextprotocol" / "server-everything" / "dist" / "index.js"
EVERYTHING_STDIO = (*NODE, str(_EVERYTHING), "stdio")


@asynccontextmanager
async def everything(transport):
    """Yields the URL of the protocol's reference server, on "streamableHttp" or "sse"."""
    path = {"streamableHttp": "/mcp", "sse": "/sse"}[transport]
    env = {"PORT": "0", "ANNOUNCE_LISTENERS": "1"}
    async with running(*NODE, installed(_EVERYTHING), transport, env=env) as origin:
        yield origin + path


def reference_command(name, *arguments):
    """The argv of the reference server `filesystem`, `memory` or `git`, on stdio."""
    if name == "git":
        return (installed(FASTMCP_PYTHON), "-m", "mcp_server_git", *map(str, arguments))
    program = NODE_MODULES / "@modelcontextprotocol" / f"server-{name}" / "dist" / "index.js"
    return (*NODE, installed(program), *map(str, arguments))


def find_chromium():
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


def playwright_command(output_dir=None):
    """The argv of Playwright's MCP server on stdio. Its browser resolves no name but localhost."""
    chromium = find_chromium()
    if chromium is None:
        raise RuntimeError("Playwright's MCP server needs Chromium on PATH.")
    # Left alone, it writes its page snapshots into the working directory.
    output_dir = output_dir or Path(tempfile.gettempdir(), f"deputize-playwright-{os.geteuid()}")
    return (
        *NODE,
        installed(NODE_MODULES / "@playwright" / "mcp" / "cli.js"),
        "--headless",
        "--isolated",
        f"--executable-path={chromium}",
        f"--config={PROGRAMS / 'playwright.json'}",
        f"--output-dir={output_dir}",
        # Chromium refuses to start its sandbox as root.
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    )
