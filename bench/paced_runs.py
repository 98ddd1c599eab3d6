"""Runs whose model streams numbered tokens at a set rate, each with one reader."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol, cast

import httptools
import msgspec

from bench.client import BenchClient
from bench.load import WrongReply, expect, run_for_each
from bench.operations import output_of
from bench.testbed import RunningService, Testbed
from bench.tokens import TokenReader

_RUNS_PER_USER = 50
_TIMEOUT_SECONDS = 120


class PacedStreams(Protocol):
    async def start(self, count: int) -> None:
        """Opens streams until there are `count`. Their model is silent until `pace`."""

    async def finish(self) -> list[list[float]]:
        """Ends and checks them. Returns how late each token of each stream was, in milliseconds."""


async def pace(testbed: Testbed, streams: int, rate: int = 0) -> int:
    """Has that many of the open streams get `rate` tokens a second. Returns the tokens of all open streams so far."""
    return int((await testbed.fake_servers.post("/pace", {"streams": streams, "rate": rate}))["tokens"])


async def until(condition: Callable[[], Awaitable[bool]]) -> None:
    async with asyncio.timeout(_TIMEOUT_SECONDS):
        while not await condition():  # noqa: ASYNC110 - What it asks about is in another process.
            await asyncio.sleep(0.02)


async def until_model_has(testbed: Testbed, count: int) -> None:
    async def has_all() -> bool:
        return await testbed.request_count("pacing") == count

    await until(has_all)


class _Text(msgspec.Struct):
    text: str


class _LiveEvent(msgspec.Struct):
    data: _Text


class RunReader(asyncio.Protocol):
    """Reads one run's event stream."""

    _decode = msgspec.json.Decoder(_LiveEvent).decode

    def __init__(self, user: BenchClient, run_id: str) -> None:
        self.user, self.run_id, self.tokens = user, run_id, TokenReader()
        self.is_live, self.has_ended = asyncio.Event(), asyncio.Event()
        self.error: WrongReply | None = None
        self._parser, self._unfinished = httptools.HttpResponseParser(self), b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.write(self.user.encode("GET", f"/v1/runs/{self.run_id}/events"))

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, body: bytes) -> None:
        *events, self._unfinished = (self._unfinished + body).split(b"\n\n")
        for event in events:
            if event.startswith(b"event: text."):
                text = self._decode(event.partition(b"\ndata: ")[2]).data.text
                try:
                    self.tokens.add(text.removeprefix(self.tokens.text) if b"snapshot" in event[:20] else text)
                except WrongReply as error:
                    self.error = self.error or error
            elif event.startswith(b":"):  # The first keep-alive ends the replay.
                self.is_live.set()

    def on_message_complete(self) -> None:
        self._transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_live.set()
        self.has_ended.set()


class OurStreams:
    def __init__(self, testbed: Testbed, service: RunningService) -> None:
        self._testbed, self._service = testbed, service
        self._users: list[BenchClient] = []
        self.readers: list[RunReader] = []

    async def start(self, count: int) -> None:
        while len(self._users) * _RUNS_PER_USER < count:
            self._users.append(await self._service.new_user(f"reader-{len(self._users)}"))

        async def start_one(number: int) -> None:
            user = self._users[number // _RUNS_PER_USER]
            reader = RunReader(user, (await user.post("/v1/runs", {"input": f"paced:n{number}"}))["id"])
            self.readers.append(reader)
            await asyncio.get_running_loop().create_connection(lambda: reader, "127.0.0.1", user.port)
            await reader.is_live.wait()

        async with asyncio.timeout(_TIMEOUT_SECONDS):
            await run_for_each(start_one, range(len(self.readers), count))
        await until_model_has(self._testbed, len(self.readers))

    def tokens_read(self) -> int:
        for reader in self.readers:
            if reader.error:
                raise reader.error
        return sum(reader.tokens.count for reader in self.readers)

    async def finish(self) -> list[list[float]]:
        readers: Sequence[RunReader] = self.readers

        async def check(number: int) -> None:
            await (reader := readers[number]).has_ended.wait()
            output = output_of(await reader.user.get(f"/v1/runs/{reader.run_id}"))
            expect(reader.tokens.text.strip(), output.strip(), "The text that a run streamed")

        async with asyncio.timeout(_TIMEOUT_SECONDS):
            await self._testbed.fake_servers.post("/release", {})
            await run_for_each(check, range(len(readers)))
        self.tokens_read()
        self.readers = []
        return [reader.tokens.late_ms for reader in readers]
