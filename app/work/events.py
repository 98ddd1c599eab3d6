"""The event log. An event commits with the change that it reports, and is numbered in order.

The numbers have no gaps, except that after a restore they jump to its time in milliseconds. The original database may
have used the numbers that come next, and a reader who holds one of those would skip the new events.

A team's log holds the events of the approvals that its approvers decide. Its numbers are times in microseconds, so
none is used again after a member's events are erased.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, Literal

from msgspec import Struct
from pydantic import BaseModel
from sqlalchemy import BigInteger, bindparam, column, func, table
from sqlmodel import Session, col, select

from app.core import jsontext
from app.core.db import precompiled
from app.core.db.columns import Unparsed
from app.core.db.database import Database
from app.core.db.models import Owner
from app.core.db.row_writes import RowInsert
from app.core.db.sizes import StoredBytes
from app.core.db.statements import table_of
from app.core.db.transaction import Changes, Transaction
from app.core.ids import new_id, now
from app.core.watcher import STREAM_ROUNDS, WatchedValue
from app.webhooks import outbox
from app.work import restores
from app.work.models import Event, Restore

Stream = Literal["user", "run", "team"]

_PAGE_EVENTS, _PAGE_BYTES = 100, 256 * 1024
_ENVELOPE_BYTES = 1000
"""About what an event takes in memory besides its data and metadata."""
_NO_END = 2**62


class EventData(BaseModel):
    """Subclass it for each type of event. OpenAPI lists every subclass."""

    type: ClassVar[str]


class Source(Struct, frozen=True):
    owner: Owner
    run_id: str | None = None
    session_id: str | None = None
    metadata: Mapping[str, str] = {}
    origin: Mapping[str, str | None] | None = None
    """For a sub-agent: its root run, its parent, and the call that started it."""


@dataclass(frozen=True)
class NewEvent:
    row: dict[str, Any]
    """Its columns, less the step numbers."""
    to_webhooks: bool = True


def emit(
    tx: Changes, source: Source, data: EventData, *, approver_team_id: str | None = None, to_webhooks: bool = True
) -> None:
    tx.require_lock(source.owner.user_id)  # It keeps a user's events in the order that they commit.
    ids = {"run_id": source.run_id, "session_id": source.session_id, "run_step": None}
    ids |= {"approver_team_id": approver_team_id, "team_step": None}
    context = {"meta": dict(source.metadata), "origin": source.origin and dict(source.origin)}
    tx.stage(NewEvent(_row(data) | ids | context | source.owner.columns, to_webhooks))


@dataclass(frozen=True)
class WebhookEvent:
    user_id: str
    envelope: dict[str, Any]


def emit_to_webhooks(tx: Changes, source: Source, data: EventData) -> None:
    """For a user's event that is in no log."""
    context = {"run_id": source.run_id, "session_id": source.session_id, "meta": dict(source.metadata)}
    tx.stage(WebhookEvent(source.owner.user_id, _envelope(_row(data) | context | source.owner.columns)))


def post(tx: Transaction, events: list[WebhookEvent]) -> None:
    outbox.post(tx, [(event.user_id, event.envelope) for event in events])


def ownerless(data: EventData, *, team: str | None) -> dict[str, Any]:
    """The envelope of an event about a team or the deployment. It is in no user's log, and goes only to webhooks."""
    return _envelope(_row(data) | {"user": None, "team": team, "run_id": None, "session_id": None, "meta": {}})


def _row(data: EventData) -> dict[str, Any]:
    return {"id": new_id("evt"), "created_at": now(), "type": data.type, "data": data.model_dump(mode="json")}


def _envelope(row: Mapping[Any, Any]) -> dict[str, Any]:
    """The one shape of an event, in a stream and in a webhook."""
    fields = {name: row[name] for name in ("id", "type", "user", "team", "run_id", "session_id")}
    context = {"metadata": row["meta"], "origin": row.get("origin")}
    return fields | context | {"created_at": timestamp(row["created_at"]), "data": row["data"]}


def timestamp(time: datetime) -> str:
    return time.isoformat().replace("+00:00", "Z")


@dataclass(frozen=True)
class NextPage:
    last_step: int
    size: int
    is_full: bool


async def next_page(db: Database, stream: Stream, id: str, step: int, *, up_to: int | None = None) -> NextPage | None:
    """Measures the next page of a log, and loads none. It has at least one, however large."""

    def measure(session: Session) -> NextPage | None:
        last, total, count = step, 0, 0
        # SQLite reads a value to measure it, so no more rows are fetched than are needed.
        with session.connection().execute(_SIZES[stream], {"id": id, "after": step, "up_to": up_to or _NO_END}) as rows:
            while total < _PAGE_BYTES and (row := rows.fetchone()):
                last, total, count = row[0], total + row[1] + _ENVELOPE_BYTES, count + 1
        return NextPage(last, total, is_full=total >= _PAGE_BYTES or count == _PAGE_EVENTS) if count else None

    return await db.read(measure)


async def after(db: Database, stream: Stream, id: str, step: int, page: NextPage) -> list[tuple[int, dict[str, Any]]]:
    """The page's steps and envelopes. `data` is left as JSON, since parsing can make it thirty times as large."""
    bounds = {"id": id, "after": step, "up_to": page.last_step}
    rows = await db.read(lambda session: session.connection().execute(_PAGE[stream], bounds).mappings().all())
    return [(row[f"{stream}_step"], _envelope(row)) for row in rows]


async def last_step(db: Database, stream: Stream, id: str) -> int:
    return await db.read(lambda session: session.scalar(_LAST_STEP[stream], {"id": id}) or 0)


async def last_step_outside_team(db: Database, user_id: str, team_id: str, *, after: int) -> int:
    """The step of the user's last event that is not that team's, or `after` if there is none since."""
    outside = Event.user_id == user_id, Event.user_step > after, col(Event.team_id).is_distinct_from(team_id)
    return await db.scan(lambda session: session.scalar(select(func.max(Event.user_step)).where(*outside))) or after


_COLUMNS: dict[Stream, tuple[Any, Any]] = {
    "user": (col(Event.user_id), col(Event.user_step)),
    "run": (col(Event.run_id), col(Event.run_step)),
    "team": (col(Event.approver_team_id), col(Event.team_step)),
}
_RUNS = table("runs", column("id"), column("restored_at", table_of(Restore).c.created_at.type))
_RESTORED_AT: dict[Stream, Any] = {
    "user": restores.LATEST.scalar_subquery(),
    "run": select(_RUNS.c.restored_at).where(_RUNS.c.id == bindparam("id")).scalar_subquery(),
    "team": restores.LATEST.scalar_subquery(),
}
_LAST_STEP = {
    name: (select(select(func.max(steps)).where(key == bindparam("id")).scalar_subquery(), _RESTORED_AT[name]))
    for name, (key, steps) in _COLUMNS.items()
}
_EVENTS = table_of(Event)
_IN_RANGE = {
    name: (
        key == bindparam("id"),
        steps > bindparam("after", type_=BigInteger),
        steps <= bindparam("up_to", type_=BigInteger),
    )
    for name, (key, steps) in _COLUMNS.items()
}
_SIZES = {
    name: select(steps, StoredBytes(_EVENTS.c.data, _EVENTS.c.meta))
    .where(*_IN_RANGE[name])
    .order_by(steps)
    .limit(_PAGE_EVENTS)
    for name, (_, steps) in _COLUMNS.items()
}
_PAGE = {
    name: _EVENTS.select()
    .with_only_columns(*(each for each in _EVENTS.c if each.name != "data"), Unparsed(_EVENTS.c.data).label("data"))
    .where(*_IN_RANGE[name])
    .order_by(steps)
    for name, (_, steps) in _COLUMNS.items()
}
LAST_STEPS: dict[Stream, WatchedValue] = {
    "user": WatchedValue(lambda id: select(func.max(Event.user_step)).where(Event.user_id == id), STREAM_ROUNDS),
    "team": WatchedValue(
        lambda id: select(func.max(Event.team_step)).where(Event.approver_team_id == id), STREAM_ROUNDS
    ),
    "run": WatchedValue(
        lambda id: (
            select(
                func.coalesce(select(func.max(Event.run_step)).where(Event.run_id == _RUNS.c.id).scalar_subquery(), 0)
            )
            .select_from(_RUNS)
            .where(_RUNS.c.id == id)
        ),
        STREAM_ROUNDS,
    ),
}
"""A run's is empty only if the run is gone."""


def topic(stream: Stream, id: str) -> str:
    """Where the bus announces a log's new events."""
    return f"{id}/approvals" if stream == "team" else id


def _previous_step(session: Session, stream: Stream, id: str) -> int:
    [(last, restored_at)] = precompiled.execute(session, _LAST_STEP[stream], {"id": id})
    floor = int(now().timestamp() * 1e6) if stream == "team" else restores.milliseconds(restored_at)
    return max(last or 0, floor)


def append(tx: Transaction, events: list[NewEvent]) -> None:
    rows = [dict(event.row) for event in events]
    # A team's events come from many users, so only this lock keeps them in the order that they commit.
    tx.lock(*(topic("team", id) for row in rows if (id := row["approver_team_id"])))
    steps: dict[str, int] = {}
    for row in rows:
        for stream, (key, _) in _COLUMNS.items():
            if id := row[key.key]:
                if (log := topic(stream, id)) not in steps:
                    steps[log] = _previous_step(tx, stream, id)
                row[f"{stream}_step"] = steps[log] = steps[log] + 1
    ADD_NUMBERED.execute(tx, rows)
    posted = [event.row for event in events if event.to_webhooks and event.row["type"] in outbox.TYPES]
    outbox.post(tx, [(row["user_id"], _envelope(row)) for row in posted])
    announce(tx, steps.items())


def announce(changes: Changes, last_steps: Iterable[Sequence[Any]]) -> None:
    """Takes each log's topic and last step."""
    for log, step in last_steps:
        changes.publish(log, {"step": step})


class _AddNumbered(RowInsert):
    """As `append`, in a conditional write. That takes only a run's events, and none that a webhook or a team gets."""

    def sql(self, parameter: str, where: str, *, on_postgres: bool) -> str:
        greatest, milliseconds = ("greatest", _MS_ON_POSTGRES) if on_postgres else ("max", _MS_ON_SQLITE)
        floors = {
            "user": f"SELECT {milliseconds.format('max(created_at)')} FROM restores",
            "run": f"SELECT {milliseconds.format('restored_at')} FROM runs WHERE id = r.run_id",
        }
        steps = ", ".join(
            f"""row_number() OVER (PARTITION BY {log}_id ORDER BY id) + {greatest}(
                coalesce((SELECT max({log}_step) FROM events WHERE {log}_id = r.{log}_id), 0),
                coalesce(({floor}), 0))"""
            for log, floor in floors.items()
        )
        names = ", ".join(f'"{name}"' for name in self.columns if not name.endswith("_step"))
        sql = f"""INSERT INTO events ({names}, user_step, run_step)
        SELECT {names}, {steps} FROM {self.source(parameter, on_postgres=on_postgres)} WHERE {where}"""
        return f"{sql} RETURNING user_id, user_step, run_id, run_step" if on_postgres else sql


_MS_ON_POSTGRES = "ceil(extract(epoch FROM {0}) * 1000)"
_MS_ON_SQLITE = "strftime('%s', substr({0}, 1, 19)) * 1000 + (substr({0}, 21) + 999) / 1000"
ADD_NUMBERED = _AddNumbered(Event)
_LAST_STEPS_ON_SQLITE = """
    SELECT value, coalesce(
        (SELECT max(user_step) FROM events WHERE user_id = value),
        (SELECT max(run_step) FROM events WHERE run_id = value))
    FROM json_each(?)"""


def last_steps_on_sqlite(rows: Sequence[Mapping[str, Any]]) -> tuple[str, str]:
    """A query and its argument, for the logs of these events. A procedure cannot return their steps."""
    return _LAST_STEPS_ON_SQLITE, jsontext.dumps([*{row[key] for row in rows for key in ("user_id", "run_id")}])
