"""A session's append-only transcript."""

from sqlalchemy import bindparam
from sqlmodel import col, select

from app.agent.pairing import OpenCall, unanswered
from app.agent.transcript import ENTRY, Entry
from app.core.db.prepared import Prepared
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.ids import new_id
from app.runs.models import Conversation, Message, Run

_IN_ORDER = Prepared(
    select(Message.entry)
    .where(Message.session_id == bindparam("id"), col(Message.position) >= bindparam("start"))
    .order_by(col(Message.position))
)


def append(tx: Tx, run: Run, entry: Entry) -> None:
    conversation = tx.get_one(Conversation, run.session_id)
    message = Message(
        id=new_id("msg"),
        user_id=run.user_id,
        session_id=conversation.id,
        position=conversation.length,
        run_id=run.id,
        entry=entry.model_dump(exclude_none=True),
    )
    tx.add(message)
    conversation.length += 1


def load(session: Session, session_id: str, *, start: int = 0) -> list[Entry]:
    return [ENTRY.validate_python(entry) for [entry] in session.run(_IN_ORDER, {"id": session_id, "start": start})]


def open_calls(session: Session, session_id: str) -> list[OpenCall]:
    """Reads back only as far as the last turn."""
    start, reach = session.get_one(Conversation, session_id).length, 4
    while True:
        start, reach = max(start - reach, 0), reach * 4
        tail = load(session, session_id, start=start)
        if start == 0 or any(entry.role != "tool" for entry in tail):
            return unanswered(tail, first_position=start)
