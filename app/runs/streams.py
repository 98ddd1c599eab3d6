"""Event streams: stored events from SQL, with live text from the bus between them.

Live text is stored only if the run is stopped in mid-turn.
"""

from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic
from typing import Any

from cachetools import LRUCache

from app.agent.prompt import Delta
from app.auth.principal import Principal
from app.auth.service import is_still_valid
from app.core import jsontext
from app.core.db.database import Database
from app.core.deps import CoreServices
from app.core.ids import new_id, now
from app.core.queue.bus import Bus, Message
from app.runs.event_schemas import (
    MessageCompleted,
    Retry,
    RunFinished,
    TextDelta,
    TextSnapshot,
    ThinkingDelta,
    ToolCallDelta,
)
from app.runs.models import Run
from app.usage import meter
from app.work import events, jobs
from app.work.events import EventData, Stream

_WAIT_FOR_TEXT_SECONDS = 1
_POLL_SECONDS = 3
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

    def __init__(self, bus: Bus, run: Run, attempt_id: str, *, shown: bool) -> None:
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
        message = {"index": index, "live": {"type": data.type, **self._envelope, "data": data.model_dump()}}
        self._bus.publish(self._run.id, message)
        self._bus.publish(self._run.user_id, message)


class LiveTurns:
    """The turns that stream in this process, by run."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._turns: dict[str, LiveTurn] = {}

    @contextmanager
    def streaming(self, run: Run, attempt_id: str, *, shown: bool) -> Iterator[LiveTurn]:
        turn = self._turns[run.id] = LiveTurn(self._bus, run, attempt_id, shown=shown)
        try:
            yield turn
        finally:
            if self._turns.get(run.id) is turn:
                del self._turns[run.id]

    def publish_snapshot(self, run_id: str) -> None:
        if turn := self._turns.get(run_id):
            turn.publish_snapshot()


async def fetch_partial_text(services: CoreServices, run: Run) -> PartialText | None:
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


async def follow(
    services: CoreServices, principal: Principal, stream: Stream, id: str, *, after: int
) -> AsyncGenerator[StreamItem | None, None]:
    """Yields None when nothing has happened for a while. A run's stream ends with the run."""
    live = _LiveText(services)
    async with services.bus.inbox(id) as inbox:
        if stream == "run":
            live.ask_for_snapshot(id)
        message: Message | None = None
        poll_at = 0.0
        while not services.tasks.stopping.is_set():
            if message and "live" in message and (item := live.admit(message)):
                yield item
            is_due = monotonic() >= poll_at
            if is_due or (message and message.get("step", 0) > after):
                has_ended = is_due and stream == "run" and await _has_ended(services.db, id)
                # Reading only up to the announced step keeps stored events in order with the live text.
                up_to = message["step"] if message and not is_due else None
                while page := await events.after(services.db, stream, id, after, up_to=up_to):
                    for event in page:
                        after = (event.run_step or 0) if stream == "run" else event.user_step
                        if event.type in _ATTEMPT_END_EVENTS:
                            live.end(event.data["attempt_id"])
                        has_ended |= stream == "run" and event.type == RunFinished.type
                        yield StreamItem(after, events.envelope(event))
                    if after == up_to:
                        break
                if has_ended:
                    return
            if is_due:
                if not await is_still_valid(services.db, principal):
                    return
                poll_at = monotonic() + _POLL_SECONDS
                yield None
            message = await inbox.next(poll_at - monotonic())


async def _has_ended(db: Database, run_id: str) -> bool:
    run = await db.get(Run, run_id)
    return run is None or run.finished_at is not None
