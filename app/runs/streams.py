"""Event streams: stored events from SQL, with live text from the bus between them."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import msgspec

from app.auth.principal import Principal
from app.auth.service import ending_when_invalid, is_still_valid
from app.core import jsontext
from app.core.deps import CoreServices
from app.core.queue.bus import Message
from app.core.streams import OpenStream
from app.runs import live_text
from app.runs.event_schemas import MessageCompleted, Retry, RunFinished
from app.runs.models import Run
from app.work import events
from app.work.events import Stream

_ATTEMPT_END_EVENTS = (MessageCompleted.type, Retry.type)


@dataclass(slots=True)
class StreamItem:
    step: int | None
    """None for live text, which cannot be replayed."""
    type: str
    event: dict[str, Any] | str
    """A stored event, whose `data` is still JSON, or the JSON of a live one, which all of its readers share."""

    def encode(self) -> bytes:
        return self.event.encode() if isinstance(self.event, str) else jsontext.encode(self.event)

    def parse_data(self) -> dict[str, Any]:
        event = self.event
        data: jsontext.Json = jsontext.loads(event)["data"] if isinstance(event, str) else jsontext.loads(event["data"])
        return data


class EventReader(Protocol):
    """It is called, and not given a generator, whose variables would keep the last event while the stream is idle."""

    async def send(self, item: StreamItem) -> None: ...

    async def caught_up(self) -> None:
        """Every stored event that is known has been sent."""

    async def keep_alive(self) -> None: ...


class _AttemptEnd(msgspec.Struct):
    attempt_id: str


@dataclass(slots=True)
class Position:
    """How far a reader has come in the log of one user, run or team."""

    kind: Stream
    id: str
    step: int
    announced: int = 0
    """The last step that is known to exist."""


class Follower:
    """Sends a reader the events of some logs, each in its order, and moves their positions. A run ends its stream."""

    def __init__(
        self,
        services: CoreServices,
        principal: Principal,
        stream: OpenStream,
        positions: Sequence[Position],
        reader: EventReader,
    ) -> None:
        self._services, self._principal, self._stream = services, principal, stream
        self._positions, self._reader = {each.kind: each for each in positions}, reader
        self._has_ended = False
        self._live = live_text.TextOrder(services.bus)

    async def follow(self) -> None:
        services, stream = self._services, self._stream
        async with AsyncExitStack() as stack:
            for kind, position in self._positions.items():
                on_message, on_last_step = partial(self._on_message, position), partial(self._on_last_step, position)
                await stack.enter_async_context(services.bus.listening(events.topic(kind, position.id), on_message))
                if kind != "team":
                    await stack.enter_async_context(services.bus.listening(live_text.topic(position.id), self._on_text))
                stack.enter_context(services.watcher.watching(events.LAST_STEPS[kind], position.id, on_last_step))
            stack.enter_context(ending_when_invalid(services.watcher, self._principal, stream))
            stack.enter_context(services.streams.keeping_alive(stream.inbox.wake))
            if user := self._positions.get("user"):
                self._live.ask_for_users_text(user.id)
            if run := self._positions.get("run"):
                self._live.ask_for_snapshot(run.id)
                self._has_ended = await self._has_run_ended(run.id)
            for position in self._positions.values():
                await self._catch_up(position)
            if self._has_ended or stream.end_reason:
                return
            await self._reader.keep_alive()  # It also tells the reader that the replay is over.
            while not (self._has_ended or stream.end_reason):
                await self._handle(await stream.inbox.next())

    def _on_message(self, position: Position, message: Message) -> None:
        if (step := message.get("step", 0)) > max(position.announced, position.step):
            position.announced = step
            self._stream.inbox.put({"kind": position.kind, "step": step})

    def _on_text(self, message: Message) -> None:
        if "live" in message:
            self._stream.inbox.put(message)

    def _on_last_step(self, position: Position, step: str | None) -> None:
        if step:
            self._on_message(position, {"step": int(step)})
        elif step is not None and position.kind == "run":
            self._stream.end("done")

    async def _handle(self, message: Message | None) -> None:
        if message is None:
            return await self._reader.keep_alive()
        if self._stream.inbox.has_overflowed:
            self._stream.inbox.has_overflowed = False
            for position in self._positions.values():
                if position.announced > position.step:
                    await self._catch_up(position, up_to=position.announced)
                    message = {}
        if "live" in message and self._live.admit(message):
            await self._stream.take_turn()
            await self._reader.send(StreamItem(None, message["type"], message["live"]))
        elif "step" in message and message["step"] > (position := self._positions[message["kind"]]).step:
            # Reading only up to the announced step keeps stored events in order with the live text.
            await self._catch_up(position, up_to=message["step"])
        return None

    async def _catch_up(self, position: Position, *, up_to: int | None = None) -> None:
        stream = self._stream
        while not stream.end_reason:
            async with stream.reading():
                if stream.end_reason:  # Its turn may have been long in coming.
                    break
                page = await events.next_page(self._services.db, position.kind, position.id, position.step, up_to=up_to)
                await stream.rest_after(page.size if page else 0)  # SQLite may have read it all to measure it.
            if page:
                async with stream.holding(page.size):
                    await self._send_page(position, page)
            if not (page and page.is_full) and not stream.end_reason:
                return await self._reader.caught_up()
        return None

    async def _send_page(self, position: Position, page: events.NextPage) -> None:
        db, owner, is_of_team = self._services.db, self._principal.owner, position.kind == "team"
        if self._stream.end_reason:
            return
        async with self._stream.reading():
            # The watcher takes seconds to notice a lost role, and these are other people's events.
            if is_of_team and not await is_still_valid(db, self._principal):
                self._stream.end("not_allowed")
                return
            found = await events.after(db, position.kind, position.id, position.step, page)
        for step, envelope in found:
            position.step = step
            if is_of_team and owner and envelope["user"] == owner.user:
                continue  # Nobody decides their own, and their own log has it.
            if envelope["type"] in _ATTEMPT_END_EVENTS:
                self._live.end(msgspec.json.decode(envelope["data"], type=_AttemptEnd).attempt_id)
            await self._reader.send(StreamItem(step, envelope["type"], envelope))
            if position.kind == "run" and envelope["type"] == RunFinished.type:
                self._has_ended = True
        position.step = page.last_step

    async def _has_run_ended(self, id: str) -> bool:
        run = await self._services.db.get(Run, id)
        return run is None or run.finished_at is not None
