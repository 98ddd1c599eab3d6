"""Aids for trying generated modules."""

import asyncio
import subprocess
import sys
import types
from pathlib import Path

from structlog.testing import capture_logs
from typer.testing import CliRunner

from app.cli.main import build
from app.core.errors import SetupError
from app.wrappers.definitions import ToolDefinition
from app.wrappers.module import generate

STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def load(source):
    module = types.ModuleType("generated")
    exec(compile(source, "generated.py", "exec"), vars(module))
    return module


def module_of(*tools, shapes=None):
    return load(generate("notes", tools, shapes))


def vendor_module(vendor):
    return module_of(*map(ToolDefinition.of, vendor.tools.values()))


class Recorder:
    def __init__(self, result=None):
        self.result, self.calls = result, []

    async def call(self, server, tool, arguments):
        self.calls.append((server, tool, arguments))
        return self.result


def text_result(*texts):
    return {"content": [{"type": "text", "text": text} for text in texts]}


def run_tool(name, *arguments, cwd):
    command = [str(Path(sys.executable).with_name(name)), *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, (done.stdout + done.stderr)[:6000]


async def deputize(*words, env=None):
    """The exit status and the output. It runs in this process, since each start of the program costs a second."""
    with capture_logs():  # Or the service's log would be mixed into the output.
        done = await asyncio.to_thread(CliRunner().invoke, build(), list(map(str, words)), env=env)
    if isinstance(done.exception, SetupError):
        return 2, done.output + str(done.exception)
    if done.exception and not isinstance(done.exception, SystemExit):
        raise done.exception
    return done.exit_code, done.output
