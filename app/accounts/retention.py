"""Drops old events and call results, a page at a time, and never what unfinished work still needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from time import monotonic
from typing import Any

from sqlalchemy import ColumnElement, delete, exists, null, update
from sqlalchemy.orm import aliased
from sqlmodel import col, select

from app.calls.models import Call
from app.calls.schemas import ToolResult
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.ids import now
from app.core.runtime import Runtime
from app.runs.models import Conversation, Run
from app.work.models import Event

PAGE = 500

_TURN_SECONDS = 10
_REST_SECONDS = 3600
"""Between passes, since each also walks past the old rows that stay."""
_LOCK = "retention"


@dataclass
class _Pass:
    """A walk through a table from its oldest row. Ids sort by age."""

    table: type[Event] | type[Call]
    days: float | None
    expire: Callable[[Sequence[str], datetime, Tx], None]
    after: str = ""
    rest_until: float = 0


class Retention:
    def __init__(self, rt: Runtime) -> None:
        self._rt = rt
        events, results = rt.settings.event_retention_days, rt.settings.result_retention_days
        self._passes = [
            _Pass(Event, events, _delete_events),
            _Pass(Call, results, _blank_calls),
            _Pass(Event, results, _blank_events),
        ]

    async def take_turn(self) -> None:
        for walk in self._passes:
            if walk.days is not None and monotonic() >= walk.rest_until:
                await self._go_on(walk, now() - timedelta(days=walk.days))

    async def _go_on(self, walk: _Pass, before: datetime) -> None:
        deadline = monotonic() + _TURN_SECONDS
        while monotonic() < deadline:
            ids = await self._rt.db.scan(partial(_next_old, walk, before))
            if not ids:
                walk.after, walk.rest_until = "", monotonic() + _REST_SECONDS
                return
            await self._rt.db.write(partial(walk.expire, ids, before), lock=_LOCK)
            walk.after = ids[-1]


def _next_old(walk: _Pass, before: datetime, session: Session) -> list[str]:
    id = col(walk.table.id)
    page = session.exec(select(id, walk.table.created_at).where(id > walk.after).order_by(id).limit(PAGE))
    return [found for found, created_at in page if created_at < before]


def _delete_events(ids: Sequence[str], before: datetime, tx: Tx) -> None:
    """Steps are numbered from the highest that is stored, so the last event of each user and each run stays."""
    later = aliased(Event)
    user_has_later = exists().where(col(later.user_id) == Event.user_id, col(later.user_step) > Event.user_step)
    run_has_later = exists().where(col(later.run_id) == Event.run_id, col(later.run_step) > col(Event.run_step))
    expired = (user_has_later, col(Event.run_id).is_(None) | run_has_later, _run_is_over(Event.run_id, before))
    tx.execute(delete(Event).where(col(Event.id).in_(ids), *expired))


def _blank_calls(ids: Sequence[str], before: datetime, tx: Tx) -> None:
    # A run may read the result of any earlier call in its session.
    in_use = exists().where(col(Conversation.id) == Call.session_id, col(Conversation.active_run_id).is_not(None))
    expired = (col(Call.result).is_not(None), col(Call.finished_at) < before, ~in_use)
    blank = update(Call).where(col(Call.id).in_(ids), _run_is_over(Call.run_id, before), *expired).values(result=null())
    tx.execute(blank)


def _blank_events(ids: Sequence[str], before: datetime, tx: Tx) -> None:
    results = select(Event).where(col(Event.id).in_(ids), Event.type == ToolResult.type)
    for event in tx.exec(results.where(_run_is_over(Event.run_id, before))).all():
        if event.data.get("result") is not None:
            event.data = event.data | {"result": None}


def _run_is_over(run_id: Any, before: datetime) -> ColumnElement[bool]:
    """True for a row that is in no run."""
    finished_at = col(Run.finished_at)
    return ~exists().where(col(Run.id) == run_id, finished_at.is_(None) | (finished_at >= before))
