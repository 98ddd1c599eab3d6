"""Messages for a run that is busy. Each joins the transcript once, between two turns."""

from collections.abc import Sequence

from app.agent.transcript import Text, UserEntry
from app.core import jsontext
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.ids import new_id
from app.runs import transcripts
from app.runs.models import Run, Unread
from app.runs.schemas import RunSteered
from app.work import events, leases


def post(tx: Tx, run: Run, entry: UserEntry) -> None:
    tx.add(Unread(id=new_id("msg"), user_id=run.user_id, run_id=run.id, entry=entry.model_dump(exclude_none=True)))
    if run.status == "awaiting_children":
        leases.wake(tx, run.id)


def unread(session: Session, run_id: str) -> Sequence[Unread]:
    return sorted(session.where(Unread, run_id=run_id), key=lambda message: message.id)


def deliver(tx: Tx, run: Run) -> list[UserEntry]:
    entries = []
    for message in unread(tx, run.id):
        entries.append(entry := UserEntry.model_validate(message.entry))
        transcripts.append(tx, run, entry)
        tx.delete(message)
        text = jsontext.clean("\n".join(part.text for part in entry.content if isinstance(part, Text)))
        events.emit(tx, run.source, RunSteered(message_id=message.id, origin=entry.origin, text=text))
    return entries
