"""Deletes old events, call results and sessions, a page at a time, except those that unfinished work still needs."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from time import monotonic
from typing import Any

from sqlalchemy import ColumnElement, delete, exists, null, update
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select

from app.accounts import session_erasure
from app.accounts.schemas import CallErased
from app.auth import idempotency
from app.calls.models import Approval, Call
from app.calls.schemas import CallFinished, ToolResult
from app.core.db.sizes import StoredBytes, first_batch
from app.core.db.sqlite import Sqlite
from app.core.db.statements import table_of
from app.core.db.transaction import Transaction
from app.core.deps import CoreServices
from app.core.ids import first_id_at, now
from app.runs.models import Conversation, Run
from app.webhooks.models import Delivery
from app.work.models import Event

_MAX_RUN_SECONDS = 10
_PAUSE_SECONDS = 3600
"""The pause between passes over a table, since each pass also reads the old rows that are kept."""
_LOCK = "retention"
_SESSIONS_AT_ONCE = 8
_ERASED_DETAIL = "The details have been erased, since the call is older than the retention period."


@dataclass
class _Sweep:
    """A pass over a table from its oldest row. Ids sort by age."""

    table: type[Event] | type[Call]
    columns: Sequence[str]
    """The large ones, by whose size a batch is bounded."""
    days: float | None
    expire: Callable[[Sequence[str], datetime, Transaction], None]
    after: str = ""
    paused_until: float = 0


class Retention:
    def __init__(self, services: CoreServices, *, page_size: int = 500) -> None:
        self._services, self._db, self._page_size, settings = services, services.db, page_size, services.settings
        events, results = settings.event_retention_days, settings.result_retention_days
        self._passes = [
            _Sweep(Event, ["data"], events, _delete_events),
            _Sweep(Call, ["result"], results, _blank_calls),
            _Sweep(Event, ["data"], results, _blank_events),
            _Sweep(Call, ["arguments", "result"], settings.session_retention_days, _erase_direct_calls),
            _Sweep(Event, ["data"], settings.session_retention_days, _erase_direct_calls_events),
        ]
        self._last_idle_session = ""

    async def run_once(self) -> None:
        has_swept = False
        for sweep in self._passes:
            if sweep.days is not None and monotonic() >= sweep.paused_until:
                await self._continue(sweep, now() - timedelta(days=sweep.days))
                has_swept = True
        if (days := self._services.settings.session_retention_days) is not None:
            await self._erase_idle_sessions(now() - timedelta(days=days))
        if has_swept and isinstance(self._db.backend, Sqlite):
            await self._db.backend.truncate_log()

    async def _erase_idle_sessions(self, before: datetime) -> None:
        deadline, activity = monotonic() + 2 * _MAX_RUN_SECONDS, col(Conversation.activity_id)
        idle = select(Conversation.id, Conversation.user_id, activity).where(
            activity < first_id_at("act", before.timestamp()),
            col(Conversation.active_run_id).is_(None),
            col(Conversation.parent_run_id).is_(None),
        )
        while monotonic() < deadline:
            page = idle.where(activity > self._last_idle_session).order_by(activity).limit(_SESSIONS_AT_ONCE)
            found = await self._db.scan(partial(_all, page))
            self._last_idle_session = found[-1].activity_id if found else ""
            if not found:
                return
            await asyncio.gather(
                *(session_erasure.expire(self._services, each.id, each.user_id, before) for each in found)
            )

    async def _continue(self, sweep: _Sweep, before: datetime) -> None:
        deadline = monotonic() + _MAX_RUN_SECONDS
        while monotonic() < deadline:
            ids = await self._db.scan(partial(_next_expired_ids, sweep, before, self._page_size))
            if not ids:
                sweep.after, sweep.paused_until = "", monotonic() + _PAUSE_SECONDS
                return
            await self._db.write(partial(sweep.expire, ids, before), lock=_LOCK)
            sweep.after = ids[-1]


def _all(statement: Any, session: Session) -> Sequence[Any]:
    return session.execute(statement).all()


def _next_expired_ids(sweep: _Sweep, before: datetime, limit: int, session: Session) -> list[str]:
    columns = table_of(sweep.table).c
    oldest = select(columns.id, columns.created_at).where(columns.id > sweep.after).order_by(columns.id).limit(limit)
    page = first_batch(session, oldest, StoredBytes(*(columns[name] for name in sweep.columns)))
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


def _erase_direct_calls(ids: Sequence[str], before: datetime, tx: Transaction) -> None:
    """The row stays, so that its status can be read and its Idempotency-Key is not used for a second write."""
    expired = col(Call.run_id).is_(None), col(Call.erased_at).is_(None), col(Call.finished_at) < before
    calls = tx.exec(select(Call.id, Call.error).where(col(Call.id).in_(ids), *expired)).all()
    if not (erased := [id for id, _ in calls]):
        return
    blank = dict.fromkeys(("result", "refusal", "approval_details", "progress"), null())
    tx.execute(update(Call).where(col(Call.id).in_(erased)).values(arguments={}, erased_at=now(), **blank))
    for id, error in calls:
        if error:
            tx.execute(update(Call).where(col(Call.id) == id).values(error={**error, "detail": _ERASED_DETAIL}))
    tx.execute(delete(Approval).where(col(Approval.call_id).in_(erased)))
    deliveries = col(Delivery.subject_id).in_(erased)
    idempotency.erase_replies(tx, select(Delivery.id).where(deliveries))
    tx.execute(delete(Delivery).where(deliveries))
    session_erasure.request_purge(tx)


def _erase_direct_calls_events(ids: Sequence[str], before: datetime, tx: Transaction) -> None:
    """A user's last event is replaced, since steps are numbered from the highest that is stored."""
    of_calls = col(Event.type).startswith("approval.") | (col(Event.type) == CallFinished.type)
    for event in tx.exec(select(Event).where(col(Event.id).in_(ids), col(Event.run_id).is_(None), of_calls)).all():
        call_id = event.data["call_id"]
        if tx.scalar(select(exists().where(col(Call.id) == call_id, col(Call.erased_at).is_(None)))):
            continue
        if tx.scalar(
            select(exists().where(col(Event.user_id) == event.user_id, col(Event.user_step) > event.user_step))
        ):
            tx.delete(event)
        else:
            event.type, event.data = CallErased.type, CallErased(call_id=call_id).model_dump()
        session_erasure.request_purge(tx)


def _run_is_over(run_id: Any, before: datetime) -> ColumnElement[bool]:
    """True for a row that is in no run."""
    finished_at = col(Run.finished_at)
    return ~exists().where(col(Run.id) == run_id, finished_at.is_(None) | (finished_at >= before))
