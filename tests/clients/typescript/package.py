"""Packs the TypeScript client, installs it outside the checkout, and runs programs on it."""

import asyncio
import json
import re
import shutil
from contextlib import asynccontextmanager

from tests.clients.examples import ROOT
from tests.end_to_end.test_installed import shell
from tests.interop.processes import installed
from tests.support.deployment import clean_environ

SOURCE = ROOT / "clients/typescript"


async def pack(folder):
    """Builds in a copy, since several test processes may do it at once."""
    await asyncio.to_thread(shutil.copytree, SOURCE, folder, ignore=shutil.ignore_patterns("node_modules", "dist"))
    (folder / "node_modules").symlink_to(installed(SOURCE / "node_modules"))
    await shell("npm", "pack", cwd=folder)
    [tarball] = folder.glob("*.tgz")
    return tarball


async def install(folder, *packages):
    (folder / "package.json").write_text('{"type": "module"}')
    await shell("npm", "install", "--prefer-offline", "--no-audit", "--no-fund", *packages, cwd=folder)
    await asyncio.to_thread(shutil.copytree, SOURCE / "tests", folder, dirs_exist_ok=True)
    return folder


def examples(page, heading=None):
    text = (ROOT / page).read_text()
    if heading:
        text = text.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"```ts\n(.*?)```", text, re.DOTALL)


async def compile_strictly(folder, options=(), **programs):
    """Checks each against the installed types, and writes it as NAME.js."""
    for name, source in programs.items():
        (folder / f"{name}.ts").write_text(source)
    command = [SOURCE / "node_modules/.bin/tsc", "--strict", "--module", "nodenext", "--target", "es2023", *options]
    process = await asyncio.create_subprocess_exec(
        *command, *(f"{name}.ts" for name in programs), cwd=folder, stdout=asyncio.subprocess.PIPE
    )
    output, _ = await process.communicate()
    assert process.returncode == 0, output.decode()


class HostFailed(Exception):
    pass


@asynccontextmanager
async def running_host(folder, **environ):
    """Yields a function that runs JavaScript in clients/typescript/tests/host.mjs."""
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE, "limit": 2**24}
    process = await asyncio.create_subprocess_exec(
        shutil.which("node"), "host.mjs", cwd=folder, env=clean_environ() | environ, **pipes
    )

    async def run(code, **given):
        process.stdin.write(json.dumps({"code": code, "given": given}).encode() + b"\n")
        reply = json.loads(await process.stdout.readline())
        if "error" in reply:
            raise HostFailed(reply["error"])
        return reply["result"]

    try:
        yield run
    finally:
        process.kill()
        await process.communicate()
