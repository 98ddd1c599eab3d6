"""Runs a third-party server as a child process."""

import asyncio
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import asynccontextmanager, suppress
from functools import cache
from pathlib import Path

from tests.support.waiting import until

HERE = Path(__file__).resolve().parent
PROGRAMS = HERE / "programs"
NODE_MODULES = HERE / "node_modules"
FASTMCP_PYTHON = HERE.parents[1] / ".tools" / "fastmcp" / "bin" / "python"
LOOPBACK_PRELOAD = PROGRAMS / "loopback.cjs"
NODE = (shutil.which("node") or "node", "-r", str(LOOPBACK_PRELOAD))
_OUR_NODE = HERE.parents[1] / ".tools" / "node"
_MIN_NODE_VERSION = 22


def installed(path):
    if not path.exists():
        raise RuntimeError(f"{path} is missing. `make test` installs the third-party test servers.")
    return str(path)


@cache
def recent_node():
    """The path of a Node that is new enough for the conformance suite and the Inspector."""
    ours = str(_OUR_NODE / "bin" / "node")
    for candidate in filter(None, (shutil.which("node"), shutil.which(ours))):
        version = subprocess.run([candidate, "--version"], capture_output=True, text=True).stdout
        if (major := re.match(r"v(\d+)", version)) and int(major[1]) >= _MIN_NODE_VERSION:
            return candidate
    need = f"This test needs Node {_MIN_NODE_VERSION} or later."
    if not shutil.which("micromamba"):
        raise RuntimeError(f"{need} Put it on PATH, or put micromamba there, which installs it into {_OUR_NODE}.")
    install = ["micromamba", "create", "--yes", "--quiet", "--prefix", _OUR_NODE, "-c", "conda-forge", "nodejs=24"]
    attempt = subprocess.run(install, capture_output=True, text=True)
    if attempt.returncode:
        raise RuntimeError(f"{need} Put it on PATH, since micromamba could not install it:\n{attempt.stderr}")
    return ours


@asynccontextmanager
async def running(*argv, env=None, pass_fds=()):
    """Yields the URL that the child announces with a line "ready at URL"."""
    # A file never fills up and blocks the child, as an unread pipe would.
    with tempfile.TemporaryDirectory(prefix="deputize-interop-") as folder, tempfile.TemporaryFile() as sink:
        process = await asyncio.create_subprocess_exec(
            *argv,
            cwd=folder,
            # Not our own environment: one of server-everything's tools prints it.
            env={"PATH": os.environ["PATH"], "HOME": folder, **(env or {})},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=sink,
            stderr=sink,
            pass_fds=pass_fds,
        )

        def output():
            return os.pread(sink.fileno(), 65536, 0).decode(errors="replace")

        def announced():
            return re.search(r"ready at (\S+)\n", output())

        try:
            with suppress(TimeoutError):
                await until(lambda: announced() or process.returncode is not None, timeout=90)
            if not (ready := announced()):
                raise RuntimeError(f"{' '.join(argv)} did not start:\n{output()}")
            yield ready[1]
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
