"""A run's or a user's events: stored ones from SQL, with live text between them."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from time import monotonic
from typing import Any

from app.auth.principal import Principal
from app.auth.service import is_still_valid
from app.core.ids import new_id, now
from app.core.queue.bus import Message
from app.core.runtime import Runtime
from app.runs.models import Run
from app.runs.schemas import MessageCompleted, Retry, RunFinished, TextSnapshot
from app.work import events, jobs
from app.work.events import Stream

_LOOK_AGAIN_SECONDS = 3
_ENDS_AN_ATTEMPT = (MessageCompleted.type, Retry.type)
_REMEMBERED_ATTEMPTS = 2000


@dataclass(frozen=True)
class Item:
    step: int | None
    """None for live text, which cannot be replayed."""
    envelope: dict[str, Any]


class _LiveText:
    """Passes on a turn's deltas only while none is missing, and asks for a snapshot otherwise."""

    def __init__(self, rt: Runtime) -> None:
        self._rt = rt
        self._next: dict[str, int | None] = {}
        """By attempt, the index that it goes on with. None once it has ended."""
        self._asked_at: dict[str, float] = {}

    def ask_for_snapshot(self, run_id: str) -> None:
        if monotonic() > self._asked_at.get(run_id, -1) + 0.5:
            _remember(self._asked_at, run_id, monotonic())
            self._rt.bus.publish(jobs.WORKERS, {"snapshot": run_id})

    def end(self, attempt_id: str) -> None:
        _remember(self._next, attempt_id, None)

    def admit(self, message: Message) -> Item | None:
        live, index = message["live"], message["index"]
        attempt_id = live["data"]["attempt_id"]
        expected = self._next.get(attempt_id, 0)
        if expected is None or index < expected:
            return None
        if index > expected and live["type"] != TextSnapshot.type:
            self.ask_for_snapshot(live["run_id"])
            return None
        _remember(self._next, attempt_id, index + 1)
        return Item(None, {"id": new_id("evt"), "created_at": events.timestamp(now()), **live})


async def follow(
    rt: Runtime, principal: Principal, stream: Stream, id: str, *, after: int
) -> AsyncGenerator[Item | None, None]:
    """Yields None when nothing has happened for a while. A run's stream ends with the run."""
    live = _LiveText(rt)
    async with rt.bus.inbox(id) as inbox:
        if stream == "run":
            live.ask_for_snapshot(id)
        message: Message | None = None
        look_at = 0.0
        while not rt.stopping.is_set():
            if message and "live" in message and (item := live.admit(message)):
                yield item
            is_due = monotonic() >= look_at
            if is_due or (message and message.get("step", 0) > after):
                has_ended = is_due and stream == "run" and await _has_ended(rt, id)
                # Reading no further than we were told keeps stored events in order with the text behind them.
                up_to = message["step"] if message and not is_due else None
                while page := await events.after(rt, stream, id, after, up_to=up_to):
                    for event in page:
                        after = (event.run_step or 0) if stream == "run" else event.user_step
                        if event.type in _ENDS_AN_ATTEMPT:
                            live.end(event.data["attempt_id"])
                        has_ended |= stream == "run" and event.type == RunFinished.type
                        yield Item(after, events.envelope(event))
                    if after == up_to:
                        break
                if has_ended:
                    return
            if is_due:
                if not await is_still_valid(rt, principal):
                    return
                look_at = monotonic() + _LOOK_AGAIN_SECONDS
                yield None
            message = await inbox.next(look_at - monotonic())


async def _has_ended(rt: Runtime, run_id: str) -> bool:
    run = await rt.db.get(Run, run_id)
    return run is None or run.finished_at is not None


def _remember(recent: dict[str, Any], key: str, value: Any) -> None:
    recent[key] = value
    if len(recent) > _REMEMBERED_ATTEMPTS:
        del recent[next(iter(recent))]
