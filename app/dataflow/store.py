"""Stores and finds what a session has read, and the facts about its addresses. Every look-up goes by an index."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, column, delete, func, select, table
from sqlmodel import Session

from app.core.db import precompiled
from app.core.db.row_writes import RowInsert, StagedRow
from app.core.db.statements import build_upsert, table_of
from app.core.db.transaction import Changes, UserTransaction
from app.core.ids import now
from app.dataflow.addresses import Address, key_of
from app.dataflow.contents import PersonText
from app.dataflow.models import FlowAddress, FlowRead, FlowText, Kind

CREDENTIAL_WINDOW = timedelta(hours=1)
MAX_PERSON_TEXTS = 50
"""How many of a session's latest are searched for a value."""

_KEYS_PER_QUERY = 500
_FULL = 2**31 - 1

_READS, _ADDRESSES, _TEXTS = table_of(FlowRead).c, table_of(FlowAddress).c, table_of(FlowText).c
# Their models are in a package above this one.
_SESSIONS = table("sessions", column("id"), column("parent_run_id"), column("user_id"), column("team_id"))
_RUNS = table("runs", column("id"), column("session_id"))


def _renewing(insert: Any) -> Any:
    return insert.on_conflict_do_update(index_elements=["id"], set_={"last_at": insert.excluded.last_at})


_ADD_READ = RowInsert(FlowRead, on_conflict=())
_RENEW_READ = build_upsert(FlowRead, _renewing)
_ADD_ADDRESS = RowInsert(FlowAddress, on_conflict=())
_ADD_TEXT = RowInsert(FlowText, on_conflict=("last_at",))


class Read(NamedTuple):
    connection_id: str
    tool: str
    """CONNECTION.TOOL, with the name that the connection had then."""
    call_id: str | None = None


class Fact(NamedTuple):
    key: str
    kind: Kind
    call_id: str | None = None


Facts = dict[tuple[str, Kind], Fact]


@dataclass(frozen=True)
class FlowScope:
    """Whose past counts for a call: its session's, or outside any session its credential's."""

    user_id: str
    session_id: str | None = None
    """Of the session at the top. See `root_session`."""
    credential_id: str | None = None
    call_id: str | None = None
    """The call that is being decided. Its own earlier attempts do not count."""
    turn: str | None = None
    before: datetime | None = None
    """For a past call: only what was stored before this time counts."""


@dataclass
class SessionFlow:
    """What one execution of a run keeps, so that it stores each read once."""

    session_id: str
    stored_reads: set[tuple[str, str]] = field(default_factory=set)


def root_session(session: Session, session_id: str) -> str:
    """The session itself, or for a sub-agent's the one at the top."""
    above = select(_RUNS.c.session_id).where(_RUNS.c.id == _SESSIONS.c.parent_run_id)
    while parent := session.scalar(above.where(_SESSIONS.c.id == session_id)):
        session_id = parent
    return session_id


def has_session(user_id: str, team_id: str | None, session_id: str, session: Session) -> bool:
    """Whether it is the user's, and with `team_id` one that they began in that team."""
    whose = [_SESSIONS.c.user_id == user_id, *([_SESSIONS.c.team_id == team_id] if team_id else [])]
    return session.scalar(select(_SESSIONS.c.id).where(_SESSIONS.c.id == session_id, *whose)) is not None


def new_read(scope: FlowScope, read: Read) -> StagedRow:
    """For a session. Stage it, so that it can share a claim's statement."""
    whose, at = scope.session_id or f"{scope.user_id}/{scope.credential_id}", now()
    return StagedRow(
        _ADD_READ,
        {
            "id": key_of(whose, read.connection_id, read.tool),
            "user_id": scope.user_id,
            "session_id": scope.session_id,
            "credential_id": None if scope.session_id else scope.credential_id,
            "turn": scope.turn,
            "created_at": at,
            "last_at": at,
            **read._asdict(),
        },
    )


def renew_read(tx: UserTransaction, scope: FlowScope, read: Read) -> None:
    """For a credential. It also deletes the user's rows that have expired."""
    expired = _READS.credential_id.is_not(None), _READS.last_at < now() - CREDENTIAL_WINDOW
    tx.execute(delete(table_of(FlowRead)).where(_READS.user_id == scope.user_id, *expired))
    precompiled.execute(tx, _RENEW_READ(tx), new_read(scope, read).row)


def reads(session: Session, scope: FlowScope) -> list[Read]:
    """One for each tool, oldest first."""
    if scope.before and not scope.session_id:
        return []  # A credential's rows are renewed in place, so they say nothing of an earlier time.
    found = select(_READS.connection_id, _READS.tool, _READS.call_id).where(*_reads_in(scope))
    return [Read(*row) for row in session.execute(found.order_by(_READS.created_at))]


def first_read_before_turn(session: Session, scope: FlowScope) -> Read | None:
    """The first read whose result can have reached the model before it wrote this call."""
    found = select(_READS.connection_id, _READS.tool, _READS.call_id).where(*_reads_in(scope))
    if scope.turn:
        found = found.where(_READS.turn.is_distinct_from(scope.turn))
    row = session.execute(found.order_by(_READS.created_at).limit(1)).first()
    return Read(*row) if row else None


def _reads_in(scope: FlowScope) -> list[ColumnElement[bool]]:
    where = [_READS.user_id == scope.user_id, *_stored_before(_READS.created_at, scope)]
    if scope.call_id:
        where.append(_READS.call_id.is_distinct_from(scope.call_id))
    if scope.session_id:
        return [*where, _READS.session_id == scope.session_id]
    return [*where, _READS.credential_id == (scope.credential_id or ""), _READS.last_at >= now() - CREDENTIAL_WINDOW]


def _stored_before(created_at: ColumnElement[datetime], scope: FlowScope) -> list[ColumnElement[bool]]:
    return [created_at < scope.before] if scope.before else []


def facts(session: Session, scope: FlowScope, keys: Iterable[str]) -> Facts:
    where = [_ADDRESSES.session_id == scope.session_id, *_stored_before(_ADDRESSES.created_at, scope)]
    return _find_facts(session, scope.user_id, set(keys), where)


def _find_facts(session: Session, user_id: str, keys: Collection[str], where: Sequence[ColumnElement[bool]]) -> Facts:
    found: Facts = {}
    ordered, of_user = sorted(keys), select(*_ADDRESSES["key", "kind", "call_id"]).where(_ADDRESSES.user_id == user_id)
    for start in range(0, len(ordered), _KEYS_PER_QUERY):
        some = _ADDRESSES.key.in_(ordered[start : start + _KEYS_PER_QUERY])
        for key, kind, call_id in session.execute(of_user.where(some, *where)):
            found[key, kind] = Fact(key, kind, call_id)
    return found


def add_written(
    tx: UserTransaction,
    scope: FlowScope,
    addresses: Collection[Address],
    others: Sequence[Fact],
    *,
    is_kept: bool,
    limit: int,
) -> None:
    """Records the addresses that the model made up, before a tool gets them, so that no echo passes for a result.

    With `is_kept`, the tool may store them or hand them back changed.
    """
    known = facts(tx, scope, (key for address in addresses for key in address.link_keys))
    seen = {key for key, kind in known if kind in ("user", "result")}
    kinds: tuple[Kind, ...] = ("new", "stored") if is_kept else ("new",)
    added = list(others)
    for address in addresses:
        if address.key not in seen:
            added += (Fact(key, kind, scope.call_id) for key in address.link_keys - seen for kind in kinds)
            if is_kept and address.host and not address.is_bare_host:
                added.append(Fact(address.host_key, "written_host", scope.call_id))
    add_facts(tx, scope, [fact for fact in added if (fact.key, fact.kind) not in known], limit=limit)


def add_result(tx: UserTransaction, scope: FlowScope, host_keys: Mapping[str, str], *, limit: int) -> None:
    """Records what `contents.read_result` found, less what the model had written first."""
    known = facts(tx, scope, [*host_keys, *host_keys.values()])
    stored = _find_facts(tx, scope.user_id, host_keys, [_ADDRESSES.kind == "stored"])
    added = [
        Fact(key, "result", scope.call_id)
        for key, host_key in host_keys.items()
        if known.keys().isdisjoint([(key, "result"), (key, "new"), (host_key, "written_host")])
        and (key, "stored") not in stored
    ]
    add_facts(tx, scope, added, limit=limit)


def add_facts(tx: UserTransaction, scope: FlowScope, added: Sequence[Fact], *, limit: int) -> None:
    """Once one does not fit, none is added again. An address that is not recorded counts as made up."""
    if not added:
        return
    count = tx.scalar(select(func.max(_ADDRESSES.number)).where(_ADDRESSES.session_id == scope.session_id)) or 0
    if count + len(added := list(dict.fromkeys(added))) > limit:
        mark_incomplete(tx, scope)
    else:
        _insert_facts(tx, scope, enumerate(added, count + 1))


def mark_incomplete(tx: UserTransaction, scope: FlowScope) -> None:
    _insert_facts(tx, scope, [(_FULL, Fact("", "incomplete", scope.call_id))])


def add_person_texts(tx: Changes, scope: FlowScope, texts: Sequence[PersonText]) -> None:
    at, whose = now(), {"user_id": scope.user_id, "session_id": scope.session_id}
    by_id = {key_of(scope.session_id or "", each.text): each.text for each in texts if each.text}
    rows = [whose | {"id": id, "text": text, "created_at": at, "last_at": at} for id, text in by_id.items()]
    _ADD_TEXT.write(tx, *rows)
    add_person_addresses(tx, scope, [address for each in texts for address in each.addresses])


def add_person_addresses(tx: Changes, scope: FlowScope, addresses: Iterable[Address]) -> None:
    _insert_facts(tx, scope, ((0, fact) for fact in person_facts(addresses)))


def person_facts(addresses: Iterable[Address]) -> list[Fact]:
    """A web address also names its host. A mail address does not, since anyone may have a mailbox there."""
    keys = {key for each in addresses for key in ((each.key, each.host_key) if each.host else (each.key,))}
    return [Fact(key, "user") for key in sorted(keys)]


def person_texts(session: Session, scope: FlowScope) -> Sequence[str]:
    where = _TEXTS.session_id == scope.session_id, _TEXTS.user_id == scope.user_id
    latest = select(_TEXTS.text).where(*where, *_stored_before(_TEXTS.created_at, scope))
    return session.scalars(latest.order_by(_TEXTS.last_at.desc()).limit(MAX_PERSON_TEXTS)).all()


def _insert_facts(tx: Changes, scope: FlowScope, numbered: Iterable[tuple[int, Fact]]) -> None:
    whose = {"session_id": scope.session_id, "user_id": scope.user_id, "created_at": now()}
    rows = [whose | fact._asdict() | {"number": number} for number, fact in numbered]
    _ADD_ADDRESS.write(tx, *rows)
