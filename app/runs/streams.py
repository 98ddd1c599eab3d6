"""Event streams: stored events from SQL, with live text from the bus between them.

Live text is stored only if the run is stopped in mid-turn.
"""

from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any, Protocol

import msgspec
from cachetools import LRUCache

from app.agent.prompt import Delta
from app.auth.principal import Principal
from app.auth.service import ending_when_invalid, is_still_valid
from app.core import jsontext
from app.core.deps import CoreServices
from app.core.ids import new_id, now
from app.core.queue.bus import Bus, Message
from app.core.streams import OpenStream
from app.runs.event_schemas import (
    MessageCompleted,
    Retry,
    RunFinished,
    TextDelta,
    TextSnapshot,
    ThinkingDelta,
    ToolCallDelta,
)
from app.runs.models import Run, RunData
from app.usage import meter
from app.work import events, jobs
from app.work.events import EventData, Stream

_WAIT_FOR_TEXT_SECONDS = 1
_ATTEMPT_END_EVENTS = (MessageCompleted.type, Retry.type)
_MAX_TRACKED_ATTEMPTS = 2000


@dataclass(frozen=True)
class PartialText:
    """What an attempt had written when its run was stopped."""

    attempt_id: str
    model: str
    text: str
    thinking: str


class LiveTurn:
    """Publishes a turn's deltas on the bus. They are numbered, so a reader who misses one can ask for a snapshot."""

    def __init__(self, bus: Bus, run: RunData, attempt_id: str, *, shown: bool) -> None:
        self._bus = bus
        self._shown = shown
        self._run = run
        self._attempt_id = attempt_id
        self._deltas: list[Delta] = []
        self._envelope = {
            "user": run.user,
            "team": run.team,
            "run_id": run.id,
            "session_id": run.session_id,
            "metadata": run.meta,
            "origin": run.origin,
        }
        self._envelope_size = len(jsontext.encode(self._envelope))

    def add(self, delta: Delta) -> None:
        text, index = jsontext.clean(delta.text), len(self._deltas)
        self._deltas.append(Delta(delta.kind, text))
        if delta.kind == "tool_call":
            self._publish(ToolCallDelta(attempt_id=self._attempt_id, text=text, tool_name=delta.tool_name), index)
        else:
            shape = TextDelta if delta.kind == "text" else ThinkingDelta
            self._publish(shape(attempt_id=self._attempt_id, text=text), index)

    def text(self, kind: str) -> str:
        return "".join(delta.text for delta in self._deltas if delta.kind == kind)

    def publish_snapshot(self) -> None:
        if self._deltas and self._shown:
            snapshot = TextSnapshot(attempt_id=self._attempt_id, text=self.text("text"), thinking=self.text("thinking"))
            self._publish(snapshot, len(self._deltas) - 1)
        else:
            self._bus.publish(self._run.id, {"no_text": self._attempt_id})

    def _publish(self, data: EventData, index: int) -> None:
        if not self._shown:
            return
        fields = data.model_dump()
        size = self._envelope_size + len(fields["text"]) + len(fields.get("thinking", ""))
        message = {"index": index, "size": size, "live": {"type": data.type, **self._envelope, "data": fields}}
        self._bus.publish(self._run.id, message)
        self._bus.publish(self._run.user_id, message)


class LiveTurns:
    """The turns that stream in this process, by run."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._turns: dict[str, LiveTurn] = {}

    @contextmanager
    def streaming(self, run: RunData, attempt_id: str, *, shown: bool) -> Iterator[LiveTurn]:
        turn = self._turns[run.id] = LiveTurn(self._bus, run, attempt_id, shown=shown)
        try:
            yield turn
        finally:
            if self._turns.get(run.id) is turn:
                del self._turns[run.id]

    def publish_snapshot(self, run_id: str) -> None:
        if turn := self._turns.get(run_id):
            turn.publish_snapshot()


async def fetch_partial_text(services: CoreServices, run: RunData) -> PartialText | None:
    """Asks the run's worker, in whichever process, for the text of the turn that is streaming."""
    if run.status != "running":
        return None
    async with services.bus.inbox(run.id) as inbox:
        if (attempt := await services.db.read(lambda session: meter.unsettled_attempt(session, run.id))) is None:
            return None
        attempt_id, model = attempt
        services.bus.publish(jobs.WORKERS, {"snapshot": run.id})
        deadline = monotonic() + _WAIT_FOR_TEXT_SECONDS
        while (left := deadline - monotonic()) > 0:
            match await inbox.next(left):
                case {"live": {"type": TextSnapshot.type, "data": data}} if data["attempt_id"] == attempt_id:
                    return PartialText(attempt_id, model, data["text"], data["thinking"])
                case {"no_text": _}:
                    break
    return None


@dataclass(frozen=True)
class StreamItem:
    step: int | None
    """None for live text, which cannot be replayed."""
    envelope: dict[str, Any]
    """The `data` of a stored event is still JSON."""

    def parse_data(self) -> dict[str, Any]:
        data = self.envelope["data"]
        parsed: dict[str, Any] = data if self.step is None else msgspec.json.decode(data)
        return parsed


class EventReader(Protocol):
    """It is called, and not given a generator, whose variables would keep the last event while the stream is idle."""

    async def send(self, item: StreamItem) -> None: ...

    async def caught_up(self) -> None:
        """Every stored event that is known has been sent."""

    async def keep_alive(self) -> None: ...


class _AttemptEnd(msgspec.Struct):
    attempt_id: str


class _LiveText:
    """Forwards a turn's deltas in order. When one is missing, asks the worker for a snapshot."""

    def __init__(self, services: CoreServices) -> None:
        self._services = services
        self._next: LRUCache[str, int | None] = LRUCache(_MAX_TRACKED_ATTEMPTS)
        """The next expected index of each attempt. None once it has ended."""
        self._asked_at: LRUCache[str, float] = LRUCache(_MAX_TRACKED_ATTEMPTS)

    def ask_for_snapshot(self, run_id: str) -> None:
        if monotonic() > self._asked_at.get(run_id, -1) + 0.5:
            self._asked_at[run_id] = monotonic()
            self._services.bus.publish(jobs.WORKERS, {"snapshot": run_id})

    def end(self, attempt_id: str) -> None:
        self._next[attempt_id] = None

    def admit(self, message: Message) -> StreamItem | None:
        live, index = message["live"], message["index"]
        attempt_id = live["data"]["attempt_id"]
        expected = self._next.get(attempt_id, 0)
        if expected is None or index < expected:
            return None
        if index > expected and live["type"] != TextSnapshot.type:
            self.ask_for_snapshot(live["run_id"])
            return None
        self._next[attempt_id] = index + 1
        return StreamItem(None, {"id": new_id("evt"), "created_at": events.timestamp(now()), **live})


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
        self._live = _LiveText(services)

    async def follow(self) -> None:
        services, stream = self._services, self._stream
        async with AsyncExitStack() as stack:
            for kind, position in self._positions.items():
                on_message, on_last_step = partial(self._on_message, position), partial(self._on_last_step, position)
                await stack.enter_async_context(services.bus.listening(events.topic(kind, position.id), on_message))
                stack.enter_context(services.watcher.watching(events.LAST_STEPS[kind], position.id, on_last_step))
            stack.enter_context(ending_when_invalid(services.watcher, self._principal, stream))
            stack.enter_context(services.streams.keeping_alive(stream.inbox.wake))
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
        elif "live" in message:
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
        if "live" in message and (item := self._live.admit(message)):
            await self._stream.take_turn()
            await self._reader.send(item)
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
            await self._reader.send(StreamItem(step, envelope))
            if position.kind == "run" and envelope["type"] == RunFinished.type:
                self._has_ended = True
        position.step = page.last_step

    async def _has_run_ended(self, id: str) -> bool:
        run = await self._services.db.get(Run, id)
        return run is None or run.finished_at is not None
