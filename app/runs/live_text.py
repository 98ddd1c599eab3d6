"""The text of turns in progress: how a worker publishes it on the bus, and how a reader keeps it in order.

It is stored only if the run is stopped in mid-turn.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from time import monotonic

from cachetools import LRUCache

from app.agent.prompt import Delta
from app.core import jsontext
from app.core.deps import CoreServices
from app.core.ids import new_id, now
from app.core.jsontext import Json
from app.core.queue.bus import Bus, Message, RemoteListeners
from app.runs.event_schemas import TextDelta, TextSnapshot, ThinkingDelta, ToolCallDelta
from app.runs.models import RunData
from app.usage import meter
from app.work import events, jobs

_WAIT_FOR_TEXT_SECONDS = 1
_ASK_AGAIN_SECONDS = 0.5
_MAX_TRACKED_ATTEMPTS = 2000
_TYPES = {"text": TextDelta.type, "thinking": ThinkingDelta.type, "tool_call": ToolCallDelta.type}
_KIND_AND_TOOL = attrgetter("kind", "tool_name")


def topic(id: str) -> str:
    """Of a run's or a user's text. It is apart from their other news, so that a long poll is sent none."""
    return f"{id}/text"


class LiveTurn:
    """Publishes a turn's deltas, as one if they came together (llm/sdk/batching.py makes them do so).

    They are numbered, so a reader who misses one can ask for a snapshot.
    """

    def __init__(self, bus: Bus, run: RunData, attempt_id: str, *, shown: bool) -> None:
        self._bus, self._run, self._attempt_id, self._shown = bus, run, attempt_id, shown
        self._texts: dict[str, list[str]] = {}
        self._pending: list[Delta] = []
        self._count = 0
        self._topics: dict[str, RemoteListeners] = {}
        self.expect_readers()

    def add(self, delta: Delta) -> None:
        self._texts.setdefault(delta.kind, []).append(delta.text)
        if self._shown:
            if not self._pending:
                asyncio.get_running_loop().call_soon(self.flush)
            self._pending.append(delta)

    def text(self, kind: str) -> str:
        return jsontext.clean("".join(self._texts.get(kind, ())))

    def flush(self) -> None:
        pending, self._pending = self._pending, []
        for (kind, tool_name), deltas in groupby(pending, _KIND_AND_TOOL):
            data = {"text": "".join([delta.text for delta in deltas])}
            self._count += 1
            self._publish(_TYPES[kind], data | {"tool_name": tool_name} if kind == "tool_call" else data)

    def expect_readers(self) -> None:
        """Forgets that no other process was listening."""
        self._topics = {topic(id): RemoteListeners() for id in (self._run.id, self._run.user_id)}

    def publish_snapshot(self) -> None:
        self.expect_readers()
        self.flush()
        if self._count:
            self._publish(TextSnapshot.type, {"text": self.text("text"), "thinking": self.text("thinking")})
        else:
            self._bus.publish(topic(self._run.id), {"no_text": self._attempt_id})

    def _publish(self, type: str, data: Json) -> None:
        bus, run = self._bus, self._run
        if not (heard := [(name, remote) for name, remote in self._topics.items() if bus.may_be_heard(name, remote)]):
            return
        event = {
            "id": new_id("evt"),
            "created_at": events.timestamp(now()),
            "type": type,
            "user": run.user,
            "team": run.team,
            "run_id": run.id,
            "session_id": run.session_id,
            "metadata": run.meta,
            "origin": run.origin,
            "data": {"attempt_id": self._attempt_id, **data},
        }
        message = {
            "live": (encoded := jsontext.dumps(event)),
            "size": len(encoded),
            "type": type,
            "run_id": run.id,
            "attempt_id": self._attempt_id,
            "index": self._count - 1,
        }
        for name, remote in heard:
            bus.publish(name, message, remote=remote)


class LiveTurns:
    """The turns that stream in this process."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._by_run: dict[str, LiveTurn] = {}
        self._by_user: dict[str, set[LiveTurn]] = {}

    @contextmanager
    def streaming(self, run: RunData, attempt_id: str, *, shown: bool) -> Iterator[LiveTurn]:
        turn = self._by_run[run.id] = LiveTurn(self._bus, run, attempt_id, shown=shown)
        (users_turns := self._by_user.setdefault(run.user_id, set())).add(turn)
        try:
            yield turn
        finally:
            if self._by_run.get(run.id) is turn:
                del self._by_run[run.id]
            users_turns.remove(turn)
            if not users_turns:
                del self._by_user[run.user_id]
            turn.flush()

    def publish_snapshot(self, run_id: str) -> None:
        if turn := self._by_run.get(run_id):
            turn.publish_snapshot()

    def expect_readers(self, user_id: str) -> None:
        for turn in self._by_user.get(user_id, ()):
            turn.expect_readers()


@dataclass(frozen=True)
class PartialText:
    """What an attempt had written when its run was stopped."""

    attempt_id: str
    model: str
    text: str
    thinking: str


async def fetch_partial_text(services: CoreServices, run: RunData) -> PartialText | None:
    """Asks the run's worker, in whichever process, for the text of the turn that is streaming."""
    if run.status != "running":
        return None
    async with services.bus.inbox(topic(run.id)) as inbox:
        if (attempt := await services.db.read(lambda session: meter.unsettled_attempt(session, run.id))) is None:
            return None
        attempt_id, model = attempt
        services.bus.publish(jobs.WORKERS, {"snapshot": run.id})
        deadline = monotonic() + _WAIT_FOR_TEXT_SECONDS
        while (left := deadline - monotonic()) > 0:
            match await inbox.next(left):
                case {"type": TextSnapshot.type, "attempt_id": id, "live": event} if id == attempt_id:
                    data = jsontext.loads(event)["data"]
                    return PartialText(attempt_id, model, data["text"], data["thinking"])
                case {"no_text": _}:
                    break
    return None


@dataclass(slots=True)
class _Progress:
    next_index: int | None = 0
    """None once the attempt has ended."""


class TextOrder:
    """Lets one reader have each turn's deltas in order. When one is missing, asks the worker for a snapshot."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._attempts: LRUCache[str, _Progress] = LRUCache(_MAX_TRACKED_ATTEMPTS)
        self._asked_at: LRUCache[str, float] = LRUCache(_MAX_TRACKED_ATTEMPTS)

    def ask_for_snapshot(self, run_id: str) -> None:
        if monotonic() > self._asked_at.get(run_id, -1) + _ASK_AGAIN_SECONDS:
            self._asked_at[run_id] = monotonic()
            self._bus.publish(jobs.WORKERS, {"snapshot": run_id})

    def ask_for_users_text(self, user_id: str) -> None:
        """A turn that has found no reader in another process has stopped publishing to Redis."""
        self._bus.publish(jobs.WORKERS, {"reader": user_id})

    def end(self, attempt_id: str) -> None:
        self._attempts[attempt_id] = _Progress(None)

    def admit(self, message: Message) -> bool:
        progress, index = self._attempts.setdefault(message["attempt_id"], _Progress()), message["index"]
        if progress.next_index is None or index < progress.next_index:
            return False
        if index > progress.next_index and message["type"] != TextSnapshot.type:
            self.ask_for_snapshot(message["run_id"])
            return False
        progress.next_index = index + 1
        return True
