"""The vendor and the model. Each can hold a request until a fault has been injected into the process that sent it."""

import asyncio
from dataclasses import dataclass, field
from functools import partial

from starlette.responses import JSONResponse

from tests.chaos.cluster import TIMEOUT
from tests.providers import Call, ModelServer, Say
from tests.support.waiting import until
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth

_PORTS = "x-ports"


class _RecordsClientPorts:
    async def __call__(self, scope, receive, send):
        scope["headers"].append((_PORTS.encode(), f"{scope['client'][1]} {scope['server'][1]}".encode()))
        await super().__call__(scope, receive, send)


class _Vendor(_RecordsClientPorts, Vendor): ...


class _Model(_RecordsClientPorts, ModelServer): ...


def _due_in(seconds, fields, status):
    """A token is good for longer than it says, since a busy machine may take longer than that to use it."""
    return JSONResponse(fields | {"expires_in": seconds}, status)


@dataclass(eq=False)
class Held:
    key: str
    link: tuple
    release: asyncio.Event = field(default_factory=asyncio.Event)


class Upstreams:
    """A run's input is its key. It reads, asks to `write_note`, and ends. `pin_note` is for calls outside a run."""

    def __init__(self, token_seconds):
        self.vendor, self.model = _Vendor(auth=OAuth(reply=partial(_due_in, token_seconds))), _Model()
        self.approved, self.unapproved_writes = set(), []
        self.held, self._holding = [], None
        self.vendor.add_tool("write_note", self._write)
        self.vendor.add_tool("pin_note", self._pin)
        self.model.respond = self._respond

    def hold(self, what):
        """From now, holds each `write`, `pin` or `turn`."""
        self._holding = what

    async def holding(self, count):
        await until(lambda: len(self.held) >= count, TIMEOUT)

    def release(self):
        for held in self.held:
            held.release.set()
        self.held, self._holding = [], None

    def _arrived(self, what, key, headers):
        held = Held(key, tuple(map(int, headers[_PORTS].split())))
        if what == self._holding:
            self.held.append(held)
        else:
            held.release.set()
        return held.release

    def _respond(self, request):
        key = request.messages[0].text
        match len(request.tool_results):
            case 0:
                return Call("notes__read_note", {"key": key})
            case 1:
                return Call("notes__write_note", {"key": key}, hold=self._arrived("turn", key, request.headers))
        return Say(request.tool_results[-1])

    async def _write(self, arguments, ctx):
        if arguments["key"] not in self.approved:
            self.unapproved_writes.append(arguments["key"])
        await self._arrived("write", arguments["key"], ctx.headers).wait()
        return "Saved."

    async def _pin(self, arguments, ctx):
        await self._arrived("pin", arguments["key"], ctx.headers).wait()
        return "Pinned."
