"""Deletes old events and call results, a page at a time, except those that unfinished work still needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from time import monotonic
from typing import Any

from sqlalchemy import ColumnElement, delete, exists, null, update
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select

from app.calls.models import Call
from app.calls.schemas import ToolResult
from app.core.db.database import Database
from app.core.db.sizes import StoredBytes, first_batch
from app.core.db.sqlite import Sqlite
from app.core.db.statements import table_of
from app.core.db.transaction import Transaction
from app.core.ids import now
from app.core.settings import Settings
from app.runs.models import Conversation, Run
from app.work.models import Event

_MAX_RUN_SECONDS = 10
_PAUSE_SECONDS = 3600
"""The pause between passes over a table, since each pass also reads the old rows that are kept."""
_LOCK = "retention"


@dataclass
class _Sweep:
    """A pass over a table from its oldest row. Ids sort by age."""

    table: type[Event] | type[Call]
    column: str
    """The large one, by whose size a batch is bounded."""
    days: float | None
    expire: Callable[[Sequence[str], datetime, Transaction], None]
    after: str = ""
    paused_until: float = 0


class Retention:
    def __init__(self, db: Database, settings: Settings, *, page_size: int = 500) -> None:
        self._db, self._page_size = db, page_size
        events, results = settings.event_retention_days, settings.result_retention_days
        self._passes = [
            _Sweep(Event, "data", events, _delete_events),
            _Sweep(Call, "result", results, _blank_calls),
            _Sweep(Event, "data", results, _blank_events),
        ]

    async def run_once(self) -> None:
        has_swept = False
        for sweep in self._passes:
            if sweep.days is not None and monotonic() >= sweep.paused_until:
                await self._continue(sweep, now() - timedelta(days=sweep.days))
                has_swept = True
        if has_swept and isinstance(self._db.backend, Sqlite):
            await self._db.backend.truncate_log()

    async def _continue(self, sweep: _Sweep, before: datetime) -> None:
        deadline = monotonic() + _MAX_RUN_SECONDS
        while monotonic() < deadline:
            ids = await self._db.scan(partial(_next_expired_ids, sweep, before, self._page_size))
            if not ids:
                sweep.after, sweep.paused_until = "", monotonic() + _PAUSE_SECONDS
                return
            await self._db.write(partial(sweep.expire, ids, before), lock=_LOCK)
            sweep.after = ids[-1]


def _next_expired_ids(sweep: _Sweep, before: datetime, limit: int, session: Session) -> list[str]:
    columns = table_of(sweep.table).c
    oldest = select(columns.id, columns.created_at).where(columns.id > sweep.after).order_by(columns.id).limit(limit)
    page = first_batch(session, oldest, StoredBytes(columns[sweep.column]))
    return [found for found, created_at in page if created_at < before]


def _delete_events(ids: Sequence[str], before: datetime, tx: Transaction) -> None:
    """Steps are numbered from the highest that is stored, so the last event of each user and each run stays."""
    later = aliased(Event)
    user_has_later = exists().where(col(later.user_id) == Event.user_id, col(later.user_step) > Event.user_step)
    run_has_later = exists().where(col(later.run_id) == Event.run_id, col(later.run_step) > col(Event.run_step))
    expired = (user_has_later, col(Event.run_id).is_(None) | run_has_later, _run_is_over(Event.run_id, before))
    tx.execute(delete(Event).where(col(Event.id).in_(ids), *expired))


def _blank_calls(ids: Sequence[str], before: datetime, tx: Transaction) -> None:
    # A run may read the result of any earlier call in its session.
    in_use = exists().where(col(Conversation.id) == Call.session_id, col(Conversation.active_run_id).is_not(None))
    expired = (col(Call.result).is_not(None), col(Call.finished_at) < before, ~in_use)
    blank = update(Call).where(col(Call.id).in_(ids), _run_is_over(Call.run_id, before), *expired).values(result=null())
    tx.execute(blank)


def _blank_events(ids: Sequence[str], before: datetime, tx: Transaction) -> None:
    results = select(Event).where(col(Event.id).in_(ids), Event.type == ToolResult.type)
    for event in tx.exec(results.where(_run_is_over(Event.run_id, before))).all():
        if event.data.get("result") is not None:
            event.data = event.data | {"result": None}


def _run_is_over(run_id: Any, before: datetime) -> ColumnElement[bool]:
    """True for a row that is in no run."""
    finished_at = col(Run.finished_at)
    return ~exists().where(col(Run.id) == run_id, finished_at.is_(None) | (finished_at >= before))
