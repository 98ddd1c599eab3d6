"""Helpers for building schemas, and for loading and calling generated modules."""

import asyncio
import subprocess
import sys
import types
from pathlib import Path

from structlog.testing import capture_logs
from typer.testing import CliRunner

from app.cli.main import build
from app.core.errors import SetupError
from app.wrappers.codegen import generate
from app.wrappers.definitions import ToolDefinition

STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def object_schema(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def load_module(source):
    module = types.ModuleType("generated")
    exec(compile(source, "generated.py", "exec"), vars(module))
    return module


def module_of(*tools, shapes=None):
    return load_module(generate("notes", tools, shapes))


def vendor_module(vendor):
    return module_of(*map(ToolDefinition.of, vendor.tools.values()))


class RecordingCaller:
    """A `Caller` that records each call and returns a fixed result."""

    def __init__(self, result=None):
        self.result, self.calls = result, []

    async def call(self, server, tool, arguments):
        self.calls.append((server, tool, arguments))
        return self.result


def text_result(*texts):
    return {"content": [{"type": "text", "text": text} for text in texts]}


def run_program(name, *arguments, cwd):
    """Runs a program from the virtual environment, and asserts that it succeeds."""
    command = [str(Path(sys.executable).with_name(name)), *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, (done.stdout + done.stderr)[:6000]


async def deputize(*words, env=None):
    """Runs the CLI, and returns its exit status and output. It runs in this process, since a new one takes a second."""
    with capture_logs():  # Otherwise the service's log would be mixed into the output.
        done = await asyncio.to_thread(CliRunner().invoke, build(), list(map(str, words)), env=env)
    if isinstance(done.exception, SetupError):
        return 2, done.output + str(done.exception)
    if done.exception and not isinstance(done.exception, SystemExit):
        raise done.exception
    return done.exit_code, done.output
