"""The event log. An event commits with the change that it reports, and is numbered in order.

The numbers have no gaps, except that after a restore they jump to its time in milliseconds. The original database may
have used the numbers that come next, and a reader who holds one of those would skip the new events.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, Literal

from pydantic import BaseModel
from sqlalchemy import bindparam, column, func, insert, table
from sqlmodel import Session, col, select

from app.core.db import precompiled
from app.core.db.database import Database
from app.core.db.models import Owner
from app.core.db.statements import table_of
from app.core.db.transaction import Changes, Transaction
from app.core.ids import new_id, now
from app.webhooks import outbox
from app.work import restores
from app.work.models import Event, Restore

Stream = Literal["user", "run"]


class EventData(BaseModel):
    """Subclass it for each type of event. OpenAPI lists every subclass."""

    type: ClassVar[str]


@dataclass(frozen=True)
class Source:
    owner: Owner
    run_id: str | None = None
    session_id: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    origin: Mapping[str, str | None] | None = None
    """For a sub-agent: its root run, its parent, and the call that started it."""


@dataclass(frozen=True)
class NewEvent:
    row: dict[str, Any]
    """Its columns, less the step numbers."""


def emit(tx: Changes, source: Source, data: EventData) -> None:
    tx.require_lock(source.owner.user_id)  # It keeps a user's events in the order that they commit.
    ids = {"run_id": source.run_id, "session_id": source.session_id, "run_step": None}
    context = {"meta": dict(source.metadata), "origin": source.origin and dict(source.origin)}
    tx.stage(NewEvent(_row(data) | ids | context | source.owner.columns))


def ownerless(data: EventData, *, team: str | None) -> dict[str, Any]:
    """The envelope of an event about a team or the deployment. It is in no user's log, and goes only to webhooks."""
    return _envelope(_row(data) | {"user": None, "team": team, "run_id": None, "session_id": None, "meta": {}})


def envelope(event: Event) -> dict[str, Any]:
    """The one shape of an event, in a stream and in a webhook."""
    return _envelope(event.model_dump())


def _row(data: EventData) -> dict[str, Any]:
    return {"id": new_id("evt"), "created_at": now(), "type": data.type, "data": data.model_dump(mode="json")}


def _envelope(row: Mapping[str, Any]) -> dict[str, Any]:
    fields = {name: row[name] for name in ("id", "type", "user", "team", "run_id", "session_id")}
    context = {"metadata": row["meta"], "origin": row.get("origin")}
    return fields | context | {"created_at": timestamp(row["created_at"]), "data": row["data"]}


def timestamp(time: datetime) -> str:
    return time.isoformat().replace("+00:00", "Z")


async def after(db: Database, stream: Stream, id: str, step: int, *, up_to: int | None = None) -> Sequence[Event]:
    """The next page of a user's or a run's events."""
    key, steps = _COLUMNS[stream]
    later = select(Event).where(key == id, steps > step).order_by(steps).limit(100)
    return await db.all(later if up_to is None else later.where(steps <= up_to))


async def last_step(db: Database, stream: Stream, id: str) -> int:
    return await db.read(lambda session: session.scalar(_LAST_STEP[stream], {"id": id}) or 0)


_COLUMNS: dict[Stream, tuple[Any, Any]] = {
    "user": (col(Event.user_id), col(Event.user_step)),
    "run": (col(Event.run_id), col(Event.run_step)),
}
_RUNS = table("runs", column("id"), column("restored_at", table_of(Restore).c.created_at.type))
_RESTORED_AT: dict[Stream, Any] = {
    "user": restores.LATEST.scalar_subquery(),
    "run": select(_RUNS.c.restored_at).where(_RUNS.c.id == bindparam("id")).scalar_subquery(),
}
_LAST_STEP = {
    name: (select(select(func.max(steps)).where(key == bindparam("id")).scalar_subquery(), _RESTORED_AT[name]))
    for name, (key, steps) in _COLUMNS.items()
}
_ADD = insert(table_of(Event))


def _previous_step(session: Session, stream: Stream, id: str) -> int:
    [(last, restored_at)] = precompiled.execute(session, _LAST_STEP[stream], {"id": id})
    return max(last or 0, restores.milliseconds(restored_at))


def append(tx: Transaction, events: list[NewEvent]) -> None:
    rows = [dict(event.row) for event in events]
    steps: dict[str, int] = {}
    for row in rows:
        for stream in _LAST_STEP:
            if id := row[f"{stream}_id"]:
                if id not in steps:
                    steps[id] = _previous_step(tx, stream, id)
                row[f"{stream}_step"] = steps[id] = steps[id] + 1
    precompiled.execute_many(tx, _ADD, rows)
    outbox.post(tx, [(row["user_id"], _envelope(row)) for row in rows if row["type"] in outbox.TYPES])
    for id, step in steps.items():
        tx.publish(id, {"step": step})
