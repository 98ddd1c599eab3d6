"""The prebuilt Core statements of every run. The ORM would cost up to ten times as much."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Integer, String, bindparam, select, true, update
from sqlmodel import Session

from app.calls.models import Call
from app.core.db import precompiled
from app.core.db.row_writes import Condition, Expected, RowInsert, RowUpdate
from app.core.db.statements import table_of
from app.core.db.transaction import Changes, UserTransaction
from app.core.ids import new_id, now
from app.runs.models import (
    Conversation,
    ConversationData,
    DetachedConversation,
    DetachedRun,
    Run,
    RunData,
    SessionMessage,
    UnreadMessage,
)
from app.usage.amounts import IS_SETTLED, RECORD_SUMS, RECORDS, Amounts
from app.work.leases import LeaseLost, WorkLease

_RUNS, _SESSIONS, _UNREAD = table_of(Run), table_of(Conversation), table_of(UnreadMessage)
_MESSAGES, _CALLS = table_of(SessionMessage), table_of(Call)
_THE_SESSION = _SESSIONS.c.id == bindparam("session")
_THE_RUN = _RUNS.c.id == bindparam("run")

_RUN, _UPDATE_RUN = select(_RUNS).where(_THE_RUN), update(_RUNS).where(_THE_RUN)
_SESSION = select(_SESSIONS).where(_THE_SESSION)
_USERS_SESSION = _SESSION.where(_SESSIONS.c.user_id == bindparam("user"))
_ACTIVITY = ("activity_id", "unindexed_change")
_PUT_SESSION = RowInsert(Conversation, on_conflict=("title", "length", "active_run_id", "latest_run_id", *_ACTIVITY))
_ADD_RUN = RowInsert(Run)
_RUN_COLUMNS, _SESSION_COLUMNS = _RUNS.c.keys(), _SESSIONS.c.keys()
_RUN_ID = select(_RUNS.c.id).where(_THE_RUN)
_SAVE_PROGRESS = update(_RUNS).where(_THE_RUN, _RUNS.c.epoch == bindparam("at_epoch")).returning(_RUNS.c.id)
_INCREMENT_LENGTH = (
    update(_SESSIONS).where(_THE_SESSION).values(length=_SESSIONS.c.length + 1).returning(_SESSIONS.c.length)
)
_ADD_MESSAGE = RowInsert(SessionMessage)
_SET_PROGRESS = RowUpdate(Run, "turns", "seconds_worked")
_SET_STATE, _SET_STATE_AND_LENGTH = RowUpdate(Conversation, "state"), RowUpdate(Conversation, "state", "length")
_LENGTH = select(_SESSIONS.c.length).where(_THE_SESSION)
_UPDATE_SESSION = update(_SESSIONS).where(_THE_SESSION)
_ENTRIES = (
    select(_MESSAGES.c.entry, _MESSAGES.c.run_id)
    .where(_MESSAGES.c.session_id == bindparam("session"), _MESSAGES.c.position >= bindparam("start"))
    .order_by(_MESSAGES.c.position)
)
_UNKNOWN_CALLS = select(_CALLS.c.run_id, _CALLS.c.id, _CALLS.c.tool).where(_CALLS.c.status == "unknown")
_UNKNOWN_CALLS_OF_RUN = _UNKNOWN_CALLS.where(_CALLS.c.run_id == bindparam("run"))
_SUMS_OF_RUN = select(*RECORD_SUMS).where(RECORDS.run_id == bindparam("run"), IS_SETTLED).subquery()
_RUN_WITH_SUMS = (
    select(_RUNS, _UNKNOWN_CALLS_OF_RUN.exists(), _SUMS_OF_RUN).join_from(_RUNS, _SUMS_OF_RUN, true()).where(_THE_RUN)
)
_FIRST_UNREAD = select(_UNREAD.c.id).where(_UNREAD.c.run_id == bindparam("run")).limit(1)

_END_RUN = RowUpdate(
    Run, "status", "epoch", "holder", "parked_until", "finished_at", "output", "turns", "seconds_worked"
)
_RELEASE_SESSION = RowUpdate(Conversation, "state", "length", "active_run_id", *_ACTIVITY)
_RUN_IS_NEW = Condition("(SELECT 1 FROM runs WHERE id = r.id) IS NULL", id=String())
_HAS_NO_UNREAD = Condition("NOT EXISTS (SELECT 1 FROM unread_messages WHERE run_id = r.id)", id=String())
_SESSION_IS_UNCHANGED = Condition(
    """(SELECT length = r.length AND coalesce(title, '') = r.title AND coalesce(latest_run_id, '') = r.latest_run_id
        FROM sessions WHERE id = r.id {lock})""",
    id=String(),
    length=Integer(),
    title=String(),
    latest_run_id=String(),
)


def add_run(changes: Changes, run: DetachedRun) -> None:
    _ADD_RUN.write(changes, dict(run.column_values))


def run_is_new(user_id: str, id: str) -> Expected:
    return _RUN_IS_NEW.of(user_id, id=id)


def load_run(session: Session, id: str) -> DetachedRun | None:
    session.flush()
    rows = precompiled.execute(session, _RUN, {"run": id})
    return DetachedRun.of(dict(zip(_RUN_COLUMNS, rows[0], strict=True))) if rows else None


def load_run_with_sums(session: Session, id: str) -> tuple[DetachedRun, bool, Amounts] | None:
    """The run, whether any of its own calls has an unknown outcome, and its own usage."""
    if not (rows := precompiled.execute(session, _RUN_WITH_SUMS, {"run": id})):
        return None
    has_unknown_calls, *sums = rows[0][len(_RUN_COLUMNS) :]
    return DetachedRun.of(dict(zip(_RUN_COLUMNS, rows[0], strict=False))), has_unknown_calls, Amounts.of(sums)


@contextmanager
def editing(tx: UserTransaction, run: DetachedRun) -> Iterator[None]:
    """Stores the fields that were assigned in the block. Until then, queries see the run as it was."""
    before = dict(run.column_values)
    yield
    if changed := [name for name, value in run.column_values.items() if value is not before[name]]:
        save(tx, run, *changed)


def save(tx: UserTransaction, run: RunData, *fields: str) -> None:
    """Stores those fields now, and refreshes any copy of the run that the session has loaded."""
    tx.flush()
    precompiled.execute(tx, _UPDATE_RUN, {"run": run.id} | {name: getattr(run, name) for name in fields})
    for stale in [row for row in tx.identity_map.values() if isinstance(row, Run) and row.id == run.id]:
        tx.refresh(stale)


def put_session(tx: Changes, conversation: ConversationData, **changes: str | int | None) -> None:
    """Adds the session. If it exists, only its title, its length, its runs' ids and its last activity change."""
    values = {name: getattr(conversation, name) for name in _SESSION_COLUMNS}
    _PUT_SESSION.write(tx, values | changes | _activity())


def _activity() -> dict[str, str]:
    """Marks the session as just used, and as needing to be indexed for search."""
    return dict.fromkeys(_ACTIVITY, new_id("act"))


def load_session(session: Session, id: str) -> DetachedConversation:
    [row] = precompiled.execute(session, _SESSION, {"session": id})
    return DetachedConversation.of(dict(zip(_SESSION_COLUMNS, row, strict=True)))


def find_session(id: str | None, user_id: str, session: Session) -> DetachedConversation | None:
    rows = precompiled.execute(session, _USERS_SESSION, {"session": id, "user": user_id})
    return DetachedConversation.of(dict(zip(_SESSION_COLUMNS, rows[0], strict=True))) if rows else None


def session_is_unchanged(idle: ConversationData) -> Expected:
    seen = {"length": idle.length, "title": idle.title or "", "latest_run_id": idle.latest_run_id or ""}
    return _SESSION_IS_UNCHANGED.of(idle.user_id, id=idle.id, **seen)


def save_progress(tx: UserTransaction, lease: WorkLease[Run], *, turns: int, seconds_worked: float) -> None:
    """Raises LeaseLost if the run has been cancelled or given to another worker."""
    values = {"run": lease.id, "at_epoch": lease.epoch, "turns": turns, "seconds_worked": seconds_worked}
    if not precompiled.execute(tx, _SAVE_PROGRESS, values):
        raise LeaseLost(lease.id)


def stage_progress(changes: Changes, lease: WorkLease[Run], *, turns: int, seconds_worked: float) -> None:
    """For a conditional write, which checks the lease."""
    _SET_PROGRESS.write(
        changes, {"id": lease.id, "user_id": lease.user_id, "turns": turns, "seconds_worked": seconds_worked}
    )


def stage_end(changes: Changes, ended: RunData, state: dict[str, Any], *, length: int) -> None:
    """For a conditional write: a completed run, and its session."""
    _END_RUN.write(changes, vars(ended))
    row = {"id": ended.session_id, "user_id": ended.user_id, "state": state, "length": length, "active_run_id": None}
    _RELEASE_SESSION.write(changes, row | _activity())


def has_no_unread(run: RunData) -> Expected:
    """The condition that no message waits for the run.

    It cannot see a message that is committed after the statement's snapshot. The next turn reads that one.
    The run's end also checks the ledger's head, which a person's message moves.
    """
    return _HAS_NO_UNREAD.of(run.user_id, id=run.id)


def append_message(tx: UserTransaction, run: RunData, entry: dict[str, Any]) -> None:
    """A `Conversation` that is already loaded keeps its old `length`."""
    tx.flush()
    [(length,)] = precompiled.execute(tx, _INCREMENT_LENGTH, {"session": run.session_id})
    add_message(tx, run, length - 1, entry)


def add_message(changes: Changes, run: RunData, position: int, entry: dict[str, Any]) -> None:
    """The caller also stores the session's new length."""
    place = {"user_id": run.user_id, "session_id": run.session_id, "position": position, "run_id": run.id}
    _ADD_MESSAGE.write(changes, place | {"id": new_id("msg"), "created_at": now(), "entry": entry})


def save_session(changes: Changes, run: RunData, state: dict[str, Any], *, length: int | None = None) -> None:
    row = {"id": run.session_id, "user_id": run.user_id, "state": state, "length": length}
    (_SET_STATE if length is None else _SET_STATE_AND_LENGTH).write(changes, row)


def load_entries(session: Session, session_id: str, start: int) -> Sequence[Sequence[Any]]:
    """Each entry from `start` on, with its run's id."""
    return precompiled.execute(session, _ENTRIES, {"session": session_id, "start": start})


def transcript_length(session: Session, session_id: str) -> int:
    length: int = session.execute(_LENGTH, {"session": session_id}).scalar_one()
    return length


def clear_active_run(tx: UserTransaction, run: RunData) -> None:
    tx.flush()
    precompiled.execute(tx, _UPDATE_SESSION, {"session": run.session_id, "active_run_id": None} | _activity())


def run_exists(session: Session, id: str) -> bool:
    return bool(precompiled.execute(session, _RUN_ID, {"run": id}))


def has_unread(session: Session, run_id: str) -> bool:
    session.flush()
    return bool(precompiled.execute(session, _FIRST_UNREAD, {"run": run_id}))


def unknown_calls(session: Session, run_ids: Sequence[str]) -> Sequence[Sequence[str]]:
    """The run id, id and tool of each call whose outcome is unknown."""
    session.flush()
    if len(run_ids) == 1:
        return precompiled.execute(session, _UNKNOWN_CALLS_OF_RUN, {"run": run_ids[0]})
    return session.execute(_UNKNOWN_CALLS.where(_CALLS.c.run_id.in_(run_ids))).all() if run_ids else []
