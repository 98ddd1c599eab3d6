"""The event log. An event commits with the change that it reports, and is numbered without gaps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any, ClassVar, Literal

from pydantic import BaseModel
from sqlalchemy import bindparam, func, insert
from sqlmodel import col, select

from app.core.db.models import Owner
from app.core.db.prepared import Prepared
from app.core.db.session import Session
from app.core.db.statements import table_of
from app.core.db.transaction import Finisher, Tx
from app.core.ids import new_id, now
from app.core.runtime import Runtime
from app.webhooks import outbox
from app.work.models import Event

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
    """Where in a family of runs a sub-agent stands."""


def emit(tx: Tx, source: Source, data: EventData) -> None:
    """Needs the owner's lock, which keeps their events in the order that they commit."""
    ids = {"run_id": source.run_id, "session_id": source.session_id, "run_step": None}
    context = {"meta": dict(source.metadata), "origin": source.origin and dict(source.origin)}
    tx.stage(_APPEND, _row(data) | ids | context | source.owner.columns)


def ownerless(data: EventData, *, team: str | None) -> dict[str, Any]:
    """The envelope of news about a team or the deployment. It is in no user's log, and goes only to webhooks."""
    return _envelope(_row(data) | {"user": None, "team": team, "run_id": None, "session_id": None, "meta": {}})


def envelope(event: Event) -> dict[str, Any]:
    """The one shape of an event, in a stream and in a webhook."""
    return _envelope(vars(event))


def _row(data: EventData) -> dict[str, Any]:
    return {"id": new_id("evt"), "created_at": now(), "type": data.type, "data": data.model_dump(mode="json")}


def _envelope(row: Mapping[str, Any]) -> dict[str, Any]:
    fields = {name: row[name] for name in ("id", "type", "user", "team", "run_id", "session_id")}
    context = {"metadata": row["meta"], "origin": row.get("origin")}
    return fields | context | {"created_at": timestamp(row["created_at"]), "data": row["data"]}


def timestamp(time: datetime) -> str:
    return time.isoformat().replace("+00:00", "Z")


async def after(rt: Runtime, stream: Stream, id: str, step: int, *, up_to: int | None = None) -> Sequence[Event]:
    """The next page of a user's or a run's events."""
    key, steps = _COLUMNS[stream]
    later = select(Event).where(key == id, steps > step).order_by(steps).limit(100)
    return await rt.db.all(later if up_to is None else later.where(steps <= up_to))


async def last_step(rt: Runtime, stream: Stream, id: str) -> int:
    return await rt.db.read(lambda session: _last_step(session, stream, id))


_COLUMNS: dict[Stream, tuple[Any, Any]] = {
    "user": (col(Event.user_id), col(Event.user_step)),
    "run": (col(Event.run_id), col(Event.run_step)),
}
_LAST_STEP = {
    name: Prepared(select(func.max(steps)).where(key == bindparam("id"))) for name, (key, steps) in _COLUMNS.items()
}
_ADD = Prepared(insert(table_of(Event)))


def _last_step(session: Session, stream: Stream, id: str) -> int:
    return session.run(_LAST_STEP[stream], {"id": id})[0][0] or 0


def _append(tx: Tx, rows: list[dict[str, Any]]) -> None:
    steps: dict[str, int] = {}
    for row in rows:
        for stream in _LAST_STEP:
            if id := row[f"{stream}_id"]:
                if id not in steps:
                    steps[id] = _last_step(tx, stream, id)
                row[f"{stream}_step"] = steps[id] = steps[id] + 1
    tx.run(_ADD, rows)
    outbox.post(tx, [(row["user_id"], _envelope(row)) for row in rows if row["type"] in outbox.TYPES])
    for id, step in steps.items():
        tx.after_commit(partial(tx.rt.bus.publish, id, {"step": step}))


_APPEND = Finisher(10, _append)
