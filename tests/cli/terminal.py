"""Runs `deputize` in the test's process, which is quick, or as a subprocess that can be watched and signalled."""

import asyncio
import json
import os
import re
import signal
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from uuid import uuid4

import pytest

from app.cli.main import main
from tests.support.deployment import COMMAND
from tests.support.waiting import until


@dataclass
class CommandResult:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Terminal:
    def __init__(self, folder, monkeypatch, capsys):
        self.home, self.project, self.data = folder / "home", folder / "project", folder / "data"
        self._folder, self._monkeypatch, self._capsys = folder, monkeypatch, capsys

    def export(self, **variables):
        for name, value in variables.items():
            self._monkeypatch.setenv(name, str(value))

    async def __call__(self, *arguments, stdin="", expect=0):
        answers = self._folder / "stdin"
        answers.write_text(stdin)
        self._capsys.readouterr()
        with answers.open() as file, pytest.MonkeyPatch.context() as patch:
            patch.setattr("sys.argv", ["deputize", *map(str, arguments)])
            patch.setattr("sys.stdin", file)
            result = CommandResult(await asyncio.to_thread(_exit_code), *self._capsys.readouterr())
        assert result.code == expect, result
        return result

    def process(self, *arguments, tty=False):
        return self.program(COMMAND, *arguments, tty=tty)

    @asynccontextmanager
    async def program(self, *command, tty=False):
        """Starts any program. Its stdout and stderr are captured together, as a terminal shows them."""
        writer, stdin = os.openpty() if tty else reversed(os.pipe())
        log = self._folder / f"screen-{uuid4()}"
        with log.open("wb") as output:
            process = await asyncio.create_subprocess_exec(
                *command, stdin=stdin, stdout=output, stderr=output, process_group=0
            )
        os.close(stdin)
        screen = RunningCommand(process, log, writer)
        try:
            yield screen
        finally:
            await screen.kill()
            os.close(writer)


class RunningCommand:
    def __init__(self, process, log, stdin_fd):
        self.process, self._log, self._stdin_fd = process, log, stdin_fd

    @property
    def text(self):
        return self._log.read_text(errors="replace")

    async def wait_for_output(self, pattern):
        with suppress(TimeoutError):
            await until(lambda: re.search(pattern, self.text) or self.process.returncode is not None, timeout=90)
        found = re.search(pattern, self.text)
        assert found, self.text
        return found[0]

    async def kill(self):
        """Kills its children too, since `make` starts some."""
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        await self.process.wait()

    def type(self, line):
        os.write(self._stdin_fd, f"{line}\n".encode())

    async def wait_for_exit(self, code=0):
        with suppress(TimeoutError):
            await asyncio.wait_for(self.process.wait(), 60)
        assert self.process.returncode == code, self.text
        return self.text


def _exit_code():
    try:
        main()
    except SystemExit as end:
        return end.code or 0
    return 0
