"""Gathers what the ledger has on one call. It needs no index on the call's id, which every call would pay for."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, select

from app.calls.models import Call
from app.core.db.database import Database
from app.core.errors import NotFound
from app.core.ids import first_id_at, time_of
from app.ledger import entries
from app.ledger.actor_names import has_field
from app.ledger.entries import LedgerScope
from app.ledger.models import LedgerEntry
from app.ledger.schemas import CallTrail, EntryPublic, RuleInTrail

_MAX_ENTRIES = 1000
_CLOCK_SKEW = timedelta(minutes=1)
_MAX_DELAY = timedelta(hours=25)
"""An idempotency key can hold an id for a day before it is used, and a late reply comes much sooner than that."""


async def get(db: Database, readable: LedgerScope, id: str) -> CallTrail:
    return await db.scan(partial(_read, readable, id))


def _read(readable: LedgerScope, id: str, session: Session) -> CallTrail:
    if not id.startswith("call_") or (made_at := time_of(id)) is None:
        raise NotFound.of("call")
    where = [*readable.covers(LedgerEntry), _since(made_at), has_field("call_id", id)]
    if call := session.exec(select(Call.user_id, Call.finished_at).where(Call.id == id)).first():
        user_id, finished_at = call
        where += [col(LedgerEntry.user_id) == user_id, *([_until(finished_at)] if finished_at else [])]
    elif first := _oldest(session, *where, _until(made_at), limit=1):  # The call was erased.
        where += [col(LedgerEntry.user_id) == first[0].user_id, col(LedgerEntry.run_id) == first[0].run_id]
    else:
        raise NotFound.of("call")
    if not (shown := entries.show_all(readable, session, _oldest(session, *where, limit=_MAX_ENTRIES))):
        raise NotFound.of("call")
    shown.sort(key=lambda entry: (entry.time, entry.step))
    rule_ids = dict.fromkeys(filter(None, (entry.payload["facts"].get("rule_id") for entry in shown)))
    rules = [rule for rule_id in rule_ids if (rule := _rule(session, readable, rule_id))]
    return CallTrail(call_id=id, entries=shown, rules=rules)


def _rule(session: Session, readable: LedgerScope, id: str) -> RuleInTrail | None:
    """From the ledger, since the rule may have been deleted. Whoever it bound may know its level and effect."""
    if (made_at := time_of(id)) is None:
        return None
    where = [col(LedgerEntry.kind) == "rule.created", _since(made_at), _until(made_at), has_field("rule_id", id)]
    if not (found := _oldest(session, *where, limit=1)):
        return None
    created: EntryPublic = entries.show_all(readable, session, found)[0]
    facts = {name: created.payload["facts"][name] for name in ("level", "effect", "approver", "remembered")}
    return RuleInTrail(id=id, created=created if readable.includes(found[0]) else None, **facts)


def _oldest(session: Session, *where: ColumnElement[bool], limit: int) -> Sequence[LedgerEntry]:
    return session.exec(select(LedgerEntry).where(*where).order_by(col(LedgerEntry.id)).limit(limit)).all()


def _since(moment: datetime) -> ColumnElement[bool]:
    return col(LedgerEntry.id) >= first_id_at("led", (moment - _CLOCK_SKEW).timestamp())


def _until(moment: datetime) -> ColumnElement[bool]:
    return col(LedgerEntry.id) < first_id_at("led", (moment + _MAX_DELAY).timestamp())
