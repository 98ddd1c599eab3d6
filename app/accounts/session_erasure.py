"""Erases a session, with its sub-agents' sessions and every copy of their content. Usage and the ledger stay.

The first write ends the work and deletes the sessions' own rows, so that nothing more can be added. The rest goes in
small writes that can be repeated, so another process can resume after a crash.
"""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

import structlog
from sqlalchemy import delete, exists, func, select
from sqlmodel import Session, col

from app.accounts import erasure
from app.accounts.models import Erasure
from app.accounts.schemas import SessionErased
from app.auth import idempotency
from app.auth.principal import Principal
from app.core.db.models import SYSTEM, Actor
from app.core.db.sizes import BATCH_BYTES, measure, row_bytes
from app.core.db.statements import table_of, upsert
from app.core.db.transaction import Transaction, UserTransaction, is_postgres
from app.core.deps import CoreServices
from app.core.errors import Conflict, Unavailable
from app.core.ids import first_id_at, now
from app.ledger import service as ledger
from app.runs import lifecycle, sessions
from app.runs.models import Conversation, ErasedSession, File, Run
from app.work import events

log = structlog.get_logger()

_BATCH_ROWS = 500
_PURGE_PREFIX = "content_"
_REASON = "The session was deleted."


async def erase(services: CoreServices, principal: Principal, id: str) -> bool:
    """Returns whether the erasure has finished. If not, it continues in the background."""
    principal.require("runs")
    found = await sessions.get(services.db, principal, id)
    if found.parent_run_id:
        detail = "This is a sub-agent's session, and the run above it has read from it. Delete that run's session."
        raise Conflict("session_of_sub_agent", detail, parent_run_id=found.parent_run_id)

    def begin(tx: UserTransaction) -> list[str]:
        conversation = principal.find(tx, Conversation, id)
        return _begin(tx, conversation, _with_descendants(tx, id), principal.actor)

    ids = await services.db.write_for(found.user_id, begin, is_long=True)

    async def finish() -> bool:
        await _delete_rows(services, found.user_id, ids)
        return await _purge(services)

    return await erasure.wait_briefly(services, finish())


async def expire(services: CoreServices, id: str, user_id: str, idle_since: datetime) -> None:
    """Erases the session, unless it or a sub-agent's has had a run or a changed file since then."""

    def begin(tx: UserTransaction) -> list[str]:
        if (conversation := tx.get(Conversation, id)) is None:
            return []
        ids = _with_descendants(tx, id)
        is_recent = col(Conversation.activity_id) >= first_id_at("act", idle_since.timestamp())
        has_run = exists().where(
            col(Conversation.id).in_(ids), is_recent | col(Conversation.active_run_id).is_not(None)
        )
        has_file = exists().where(col(File.session_id).in_(ids), col(File.updated_at) >= idle_since)
        return [] if tx.scalar(select(has_run | has_file)) else _begin(tx, conversation, ids, SYSTEM)

    await _delete_rows(services, user_id, await services.db.write_for(user_id, begin, is_long=True))


async def resume(services: CoreServices) -> None:
    unfinished = select(col(ErasedSession.user_id), col(ErasedSession.id)).limit(_BATCH_ROWS)
    while found := await services.db.scan(lambda session: session.execute(unfinished).all()):
        for user_id, id in found:
            await _delete_rows(services, user_id, [id])
    await _purge(services)


def request_purge(tx: Transaction) -> None:
    """Notes that SQLite's files hold erased content. Each hour has its own row, or a busy one would never be due."""
    if not is_postgres(tx):
        state = {"finished_at": now(), "purged_at": None}
        add = upsert(tx, Erasure).values(
            id=f"{_PURGE_PREFIX}{now():%Y%m%d%H}", created_at=now(), actor_id=SYSTEM.id, **state
        )
        tx.exec(add.on_conflict_do_update(index_elements=["id"], set_=state))


async def _purge(services: CoreServices) -> bool:
    """Returns whether the erased bytes have left the database's files."""
    db, is_request = services.db, col(Erasure.id).startswith(_PURGE_PREFIX, autoescape=True)
    if (
        latest := await db.read(lambda session: session.scalar(select(func.max(Erasure.id)).where(is_request)))
    ) is None:
        return True
    try:
        is_purged = await erasure.purge(services, of=latest)
    except Unavailable as error:
        log.warning("erasure put off", erasure_of="sessions", code=error.code, detail=error.detail)
        return False
    await db.write(lambda tx: tx.exec(delete(Erasure).where(is_request, col(Erasure.purged_at).is_not(None))), lock=())
    return is_purged


def _with_descendants(session: Session, id: str) -> list[str]:
    """The ids of the session and of its sub-agents', from the top down."""
    ids, level = [id], [id]
    while level:
        parents = select(col(Run.id)).where(col(Run.session_id).in_(level), col(Run.has_children)).correlate(None)
        below = session.scalars(select(col(Run.session_id)).where(col(Run.parent_run_id).in_(parents)))
        level = sorted(set(below) - set(ids))
        ids += level
    return ids


def _begin(tx: UserTransaction, top: Conversation, ids: list[str], actor: Actor) -> list[str]:
    these = col(Conversation.id).in_(ids)
    active = select(col(Conversation.active_run_id)).where(these, col(Conversation.active_run_id).is_not(None))
    for run_id in tx.scalars(active.order_by(col(Conversation.id))).all():
        lifecycle.cancel(tx, tx.get_one(Run, run_id), actor, _REASON)
    ledger.record(tx, SessionErased.type, actor=actor, owner=top.owner, session_id=top.id, facts={"sessions": len(ids)})
    # Steps are numbered from the user's last event, so this one also keeps the deleted steps from being used again.
    events.emit(tx, events.Source(top.owner, session_id=top.id), SessionErased())
    tx.add_all(ErasedSession(id=id, user_id=top.user_id) for id in ids)
    tx.exec(delete(Conversation).where(these))
    return ids


async def _delete_rows(services: CoreServices, user_id: str, ids: Sequence[str]) -> None:
    for id in ids:
        while not await services.db.write_for(user_id, partial(_delete_batch, services, id, user_id)):
            pass


def _delete_batch(services: CoreServices, id: str, user_id: str, tx: UserTransaction) -> bool:
    """Returns whether nothing is left."""
    if (pending := tx.get(ErasedSession, id)) is None:
        return True
    rows_left, bytes_left = _BATCH_ROWS, BATCH_BYTES
    for model, condition in services.tables.erased_with_session.items():
        table, keys = table_of(model), list[str]()
        found = select(table.c.id).where(condition).limit(rows_left).params(erased_session=id, session_owner=user_id)
        with measure(tx, found, row_bytes(table)) as rows:
            for key, size in rows:
                keys.append(key)
                if (bytes_left := bytes_left - size) <= 0:
                    break
        if keys:
            idempotency.erase_replies(tx, keys)
            tx.exec(delete(table).where(table.c.id.in_(keys)))
        if (rows_left := rows_left - len(keys)) == 0 or bytes_left <= 0:
            return False
    idempotency.erase_replies(tx, [id])
    tx.delete(pending)
    request_purge(tx)
    return True
