"""MCP over a child process's standard streams: one message on each line."""

import asyncio
from collections.abc import Callable

from app.upstream.call import Call
from app.upstream.exchange import Json, Lost, NotSent, Outcome, Process, Target
from app.upstream.messages import decode, encode, too_large
from app.upstream.redaction import redact
from app.upstream.wires.base import Wire
from app.upstream.wires.child import Child

# Far more is kept than shown, so that a secret cut in two at the start of what is kept never shows.
_STDERR_KEPT = 64 * 1024
_STDERR_SHOWN = 1000


class _Pipe(asyncio.Protocol):
    def __init__(self, on_data: Callable[[bytes], None]) -> None:
        self._on_data = on_data
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def data_received(self, data: bytes) -> None:
        self._on_data(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)


class StdioWire(Wire):
    name = "stdio"
    _child: Child | None = None
    _stdin: asyncio.WriteTransport | None = None
    _attaching: asyncio.Task[None] | None = None

    async def connect(self) -> Outcome | None:
        process = self.target.address
        assert isinstance(process, Process)
        self._line, self._stderr = bytearray(), bytearray()
        self._outputs: list[asyncio.ReadTransport] = []
        try:
            self._child = Child(process)
        except (OSError, ValueError, IndexError) as error:
            why = error.strerror if isinstance(error, OSError) else "its arguments or environment are not valid"
            fix = "Check its command and folder in the operator's server list."
            return NotSent("process_failed", f"Could not start {''.join(process.command[:1])!r}: {why}. {fix}")
        # Shielded, so that every pipe has an owner to close it.
        self._attaching = self.spawn(self._attach(self._child))
        await asyncio.shield(self._attaching)
        return None

    def adopt(self, target: Target) -> bool:
        return self._child is not None and self._child.process.returncode is None and super().adopt(target)

    async def deliver(self, call: Call) -> None:
        if self._stdin is not None and not self._stdin.is_closing():
            call.sending()
            self._stdin.write(call.body + b"\n")

    async def post(self, message: Json) -> Outcome | None:
        if self._stdin is not None and not self._stdin.is_closing():
            self._stdin.write(encode(message) + b"\n")
        return None

    async def release(self) -> None:
        if self._child is None or self._attaching is None:
            return
        await asyncio.wait([self._attaching])
        if self._stdin is not None:
            self._stdin.close()
        await self._child.stop()
        for output in self._outputs:
            output.close()

    def last_words(self) -> str:
        tail = redact(self._stderr.decode(errors="replace"), self.target).replace("\0", "").strip()[-_STDERR_SHOWN:]
        return f" Its error output ends: {tail}" if tail else ""

    async def _attach(self, child: Child) -> None:
        loop = asyncio.get_running_loop()
        stdout, stderr = _Pipe(self._read), _Pipe(self._keep_stderr)
        self._stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, child.process.stdin)
        self._outputs.append((await loop.connect_read_pipe(lambda: stdout, child.process.stdout))[0])
        self._outputs.append((await loop.connect_read_pipe(lambda: stderr, child.process.stderr))[0])
        self.spawn(self._report_exit(child, stdout, stderr))

    async def _report_exit(self, child: Child, stdout: _Pipe, stderr: _Pipe) -> None:
        # Either can come alone: a grandchild may hold the pipes, and a server may close them and linger.
        exited = self.spawn(child.wait())
        await asyncio.wait([exited, stdout.closed], return_when=asyncio.FIRST_COMPLETED)
        await asyncio.wait([exited, stdout.closed, stderr.closed], timeout=0.5)
        self._read(b"\n")
        code = child.process.returncode
        how = "closed its output" if code is None else f"exited with code {code}"
        self.end(Lost("disconnected", f"The server's process {how}.{self.last_words()}"))

    def _read(self, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            self._extend_line(end)
            # A banner or a log line is no message, and decodes to none.
            for message in decode(bytes(self._line)):
                self.inbox.receive(message)
            self._line.clear()
        self._extend_line(rest)

    def _extend_line(self, data: bytes) -> None:
        self._line += data
        if len(self._line) > self.max_reply_bytes:
            self._line.clear()
            self.end(too_large(self.max_reply_bytes))

    def _keep_stderr(self, data: bytes) -> None:
        self._stderr += data
        del self._stderr[:-_STDERR_KEPT]
