"""MCP over a child process's standard streams, and how that process is started and stopped."""

import asyncio
import os
import secrets
import signal
import subprocess
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from app.core import file_limit
from app.core.jsontext import Json
from app.upstream import jsonrpc, messages
from app.upstream.redaction import redact
from app.upstream.transports.base import PendingRequest, Transport

# Far more is kept than shown, so that a secret cut in two at the start of what is kept never shows.
_STDERR_KEPT = 64 * 1024
_STDERR_SHOWN = 1000

# Leads the process group, and reads a pipe that only we hold. When that closes, even in a crash, the group is killed.
_WATCHDOG = ("/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -s TERM 0; sleep 1; kill -s KILL 0")
_GRACE_SECONDS = 1

_INHERITED_VARIABLES = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "LANG", "LC_ALL", "TZ")
_HOME_VARIABLES = {
    "HOME": "",
    "XDG_CONFIG_HOME": ".config",
    "XDG_CACHE_HOME": ".cache",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
}
_TMPDIR_VARIABLES = ("TMPDIR", "TMP", "TEMP", "XDG_RUNTIME_DIR")
# A Unix socket's path has 107 bytes at most, and Chromium adds 46 to TMPDIR for its own.
_MAX_TMPDIR_BYTES = 60
_SCRIPT_SUFFIXES = (".js", ".mjs", ".cjs", ".ts", ".py", ".sh", ".rb", ".php", ".jar")
# Without the account's settings, a launcher would look for a private package's name in the public registry.
_NPM = ("NPM_CONFIG_USERCONFIG", ".npmrc", "NPM_CONFIG_CACHE", ".npm")
_UV = ("UV_CONFIG_FILE", ".config/uv/uv.toml", "UV_CACHE_DIR", ".cache/uv")
_PIP = ("PIP_CONFIG_FILE", ".config/pip/pip.conf", "PIP_CACHE_DIR", ".cache/pip")
_LAUNCHERS = {"npx": _NPM, "npm": _NPM, "pnpm": _NPM, "uvx": _UV, "uv": _UV, "pipx": _PIP}


class ChildProcess:
    """A process that ends when this one does, and so do its own children."""

    def __init__(self, process: messages.StdioCommand) -> None:
        """Raises `OSError` or `ValueError` if the command cannot be started."""
        self._cleanup = ExitStack()
        self._watchdog = subprocess.Popen(
            _WATCHDOG,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath},
            process_group=0,
        )
        try:
            process = self._cleanup.enter_context(_with_environment(process))
            self.process = subprocess.Popen(
                process.command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=process.env,
                cwd=process.cwd,
                process_group=self._watchdog.pid,
            )
        except BaseException:
            self._kill_group()
            raise
        file_limit.restore_for_child(self.process.pid)
        self._exited = asyncio.Event()
        threading.Thread(target=self._reap, args=[asyncio.get_running_loop()], daemon=True).start()

    async def wait(self) -> None:
        await self._exited.wait()

    async def stop(self) -> None:
        """Call after closing its input, which tells an MCP server to exit."""
        try:
            if not await self._exits_soon():
                self._signal(signal.SIGTERM)
                await self._exits_soon()
        finally:
            self._kill_group()
        self.process.kill()  # In case it left the group.
        await self._exits_soon()

    async def _exits_soon(self) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(_GRACE_SECONDS):
                await self.wait()
        return self._exited.is_set()

    def _reap(self, loop: asyncio.AbstractEventLoop) -> None:
        self.process.wait()
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(self._exited.set)

    def _signal(self, number: int) -> None:
        # The watchdog is not reaped until the very end, so the group's id cannot have been reused.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._watchdog.pid, number)

    def _kill_group(self) -> None:
        self._signal(signal.SIGKILL)
        self._watchdog.communicate()
        self._cleanup.close()


class _Pipe(asyncio.Protocol):
    def __init__(self, on_data: Callable[[bytes], None]) -> None:
        self._on_data = on_data
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def data_received(self, data: bytes) -> None:
        self._on_data(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)


class StdioTransport(Transport):
    name = "stdio"
    _child: ChildProcess | None = None
    _stdin: asyncio.WriteTransport | None = None
    _attaching: asyncio.Task[None] | None = None
    _receiving: asyncio.Task[None] | None = None

    async def connect(self) -> messages.RequestOutcome | None:
        process = self.target.address
        assert isinstance(process, messages.StdioCommand)
        self._line, self._stderr = bytearray(), bytearray()
        self._lines: deque[bytes] = deque()
        self._outputs: list[asyncio.ReadTransport] = []
        try:
            self._child = ChildProcess(process)
        except (OSError, ValueError, IndexError) as error:
            why = error.strerror if isinstance(error, OSError) else "its arguments or environment are not valid"
            fix = "Check its command and folder in the operator's server list."
            return messages.NotSent("process_failed", f"Could not start {''.join(process.command[:1])!r}: {why}. {fix}")
        # Shielded, so that every pipe has an owner to close it.
        self._attaching = self.spawn(self._attach(self._child))
        await asyncio.shield(self._attaching)
        return None

    def reuse_for(self, target: messages.UpstreamTarget) -> bool:
        return self._child is not None and self._child.process.returncode is None and super().reuse_for(target)

    async def deliver(self, call: PendingRequest) -> None:
        if self._stdin is not None and not self._stdin.is_closing():
            call.mark_sent()
            self._stdin.write(call.body + b"\n")

    async def post(self, message: Json) -> messages.RequestOutcome | None:
        if self._stdin is not None and not self._stdin.is_closing():
            self._stdin.write(jsonrpc.encode(message) + b"\n")
        return None

    async def disconnect(self) -> None:
        if self._child is None or self._attaching is None:
            return
        await asyncio.wait([self._attaching])
        if self._stdin is not None:
            self._stdin.close()
        await self._child.stop()
        for output in self._outputs:
            output.close()

    def stderr_tail(self) -> str:
        tail = redact(self._stderr.decode(errors="replace"), self.target).replace("\0", "").strip()[-_STDERR_SHOWN:]
        return f" Its error output ends: {tail}" if tail else ""

    async def _attach(self, child: ChildProcess) -> None:
        loop = asyncio.get_running_loop()
        stdout, stderr = _Pipe(self._read), _Pipe(self._keep_stderr)
        self._stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, child.process.stdin)
        self._outputs.append((await loop.connect_read_pipe(lambda: stdout, child.process.stdout))[0])
        self._outputs.append((await loop.connect_read_pipe(lambda: stderr, child.process.stderr))[0])
        self.spawn(self._report_exit(child, stdout, stderr))

    async def _report_exit(self, child: ChildProcess, stdout: _Pipe, stderr: _Pipe) -> None:
        # Either can come alone: a grandchild may hold the pipes, and a server may close them and keep running.
        exited = self.spawn(child.wait())
        await asyncio.wait([exited, stdout.closed], return_when=asyncio.FIRST_COMPLETED)
        await asyncio.wait([exited, stdout.closed, stderr.closed], timeout=0.5)
        while self._receiving:  # The pipe is not read meanwhile, and may hold more.
            await asyncio.wait([self._receiving])
            await asyncio.wait([stdout.closed], timeout=0.1)
        await self.receive(bytes(self._line))
        code = child.process.returncode
        how = "closed its output" if code is None else f"exited with code {code}"
        self.end(messages.Lost("disconnected", f"The server's process {how}.{self.stderr_tail()}"))

    def _read(self, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            self._extend_line(end)
            self._lines.append(bytes(self._line))
            self._line.clear()
        self._extend_line(rest)
        if self._lines and self._receiving is None:
            self._receiving = self.spawn(self._receive_lines())

    async def _receive_lines(self) -> None:
        """In order, with no more read meanwhile. A banner or a log line decodes to no messages."""
        stdout = self._outputs[0]
        stdout.pause_reading()
        try:
            while self._lines:
                await self.receive(self._lines.popleft())
        finally:
            self._receiving = None
            stdout.resume_reading()

    def _extend_line(self, data: bytes) -> None:
        self._line += data
        if len(self._line) > self.max_reply_bytes:
            self._line.clear()
            self.end(messages.too_large(self.max_reply_bytes))

    def _keep_stderr(self, data: bytes) -> None:
        self._stderr += data
        del self._stderr[:-_STDERR_KEPT]


@contextmanager
def _with_environment(process: messages.StdioCommand) -> Iterator[messages.StdioCommand]:
    """`process` with its whole environment, and its folders made. Leave the context when it has ended."""
    env = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    if (home := process.home) is None:
        yield replace(process, env=env | dict(process.env))
        return
    cwd = Path(process.cwd or home)
    for folder in (home.parent, home, home / "tmp", *([cwd] if cwd.is_relative_to(home) else [])):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    env |= {name: str(home / folder) for name, folder in _HOME_VARIABLES.items()} | _program_defaults(
        process.command, home
    )
    command = process.command
    if cwd.is_relative_to(home):
        command = _with_absolute_code(command)
        env["PATH"] = os.pathsep.join(str(Path(folder).absolute()) for folder in os.get_exec_path())
    with _short_path_to(home / "tmp") as temporary:
        env |= dict.fromkeys(_TMPDIR_VARIABLES, str(temporary))
        yield messages.StdioCommand(command, env | dict(process.env), str(cwd), home)


def _program_defaults(command: Sequence[str], home: Path) -> dict[str, str]:
    env = {}
    if launcher := _LAUNCHERS.get(Path(command[0]).name):
        config_variable, config_file, cache_variable, cache_folder = launcher
        env[cache_variable] = str(home / cache_folder)
        if os.access(config := Path.home() / config_file, os.R_OK):
            env[config_variable] = str(config)
    # The protocol's reference memory server ignores HOME, and keeps its file beside its own code.
    if any("server-memory" in word for word in command):
        env["MEMORY_FILE_PATH"] = str(home / "memory.jsonl")
    return env


def _with_absolute_code(command: Sequence[str]) -> tuple[str, ...]:
    """Finds the program and its scripts from the service's working folder. Any other path may be a user's data."""
    program, *args = command
    return (
        str(Path(program).absolute()) if os.sep in program else program,
        *(
            str(Path(arg).absolute()) if arg.endswith(_SCRIPT_SUFFIXES) and os.access(arg, os.R_OK) else arg
            for arg in args
        ),
    )


@contextmanager
def _short_path_to(folder: Path) -> Iterator[Path]:
    """The folder itself or, if its path is too long, a link to it. A link that a crash leaves holds no data."""
    if len(bytes(folder)) <= _MAX_TMPDIR_BYTES:
        yield folder
        return
    link = Path(tempfile.gettempdir(), f"deputize-{secrets.token_hex(8)}")
    link.symlink_to(folder)
    try:
        yield link
    finally:
        link.unlink(missing_ok=True)
