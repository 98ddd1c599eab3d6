"""Takes an erased user's name off the approvals that they decided for other people. Their opaque id stands in."""

from functools import partial

from sqlalchemy import Text, func, type_coerce, update
from sqlmodel import col, select

from app.calls.models import Approval
from app.calls.schemas import ApprovalDecided
from app.core import jsontext
from app.core.db.session import Session
from app.core.db.statements import table_of
from app.core.db.transaction import Tx
from app.core.runtime import Runtime
from app.webhooks.models import Delivery
from app.work.models import Event

_AT_ONCE = 500


async def unname_decisions(rt: Runtime, user_id: str) -> None:
    while first := await rt.db.scan(partial(_first_named, user_id)):
        await rt.db.write(partial(_unname, user_id, first), lock=first.user_id)


def _first_named(user_id: str, session: Session) -> Approval | None:
    named = select(Approval).where(Approval.decider_id == user_id, Approval.decided_by != user_id)
    return session.exec(named.limit(1)).first()


def _unname(user_id: str, sample: Approval, tx: Tx) -> None:
    """One batch of one owner's rows. The approvals come last, since they are how the rest is found."""
    name, opaque = (jsontext.dumps({"decided_by": who})[1:-1] for who in (sample.decided_by, user_id))
    for table, field in ((table_of(Event), "data"), (table_of(Delivery), "event")):
        text = type_coerce(table.c[field], Text)
        unnamed = func.replace(text, name, opaque)
        copies = select(table.c.id).where(
            table.c.user_id == sample.user_id, table.c.type == ApprovalDecided.type, unnamed != text
        )
        if tx.exec(update(table).where(table.c.id.in_(copies.limit(_AT_ONCE))).values({field: unnamed})).rowcount:
            return
    decided = select(Approval.id).where(
        Approval.user_id == sample.user_id, Approval.decider_id == user_id, Approval.decided_by != user_id
    )
    tx.exec(update(Approval).where(col(Approval.id).in_(decided.limit(_AT_ONCE))).values(decided_by=user_id))
