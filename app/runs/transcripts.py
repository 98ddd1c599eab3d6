"""A session's append-only transcript, and the messages that wait to join it."""

from collections.abc import Sequence
from itertools import pairwise

from sqlmodel import Session, col, select

from app.agent.reminders import EARLY_ENDINGS
from app.agent.results import to_content
from app.agent.transcript import ENTRY, AssistantEntry, Image, Text, ToolCall, ToolEntry, TranscriptEntry, UserEntry
from app.agent.turns import OpenCall, unanswered_calls
from app.calls.models import CallData
from app.core import jsontext
from app.core.db.sizes import row_bytes
from app.core.db.statements import table_of
from app.core.db.transaction import Changes, UserTransaction
from app.core.ids import new_id
from app.runs import store
from app.runs.event_schemas import RunSteered
from app.runs.models import Run, RunData, UnreadMessage
from app.work import events, leases


def append(tx: UserTransaction, run: RunData, entry: TranscriptEntry) -> None:
    store.append_message(tx, run, entry.model_dump(exclude_none=True))


def add_at(run: RunData, position: int, entry: TranscriptEntry, changes: Changes) -> None:
    """For the holder of the run's lease, who knows the transcript's length."""
    store.add_message(changes, run, position, entry.model_dump(exclude_none=True))


def stopped_turn(model: str, text: str) -> AssistantEntry | None:
    """Keeps only the text: a provider refuses unsigned thinking, and half a tool call must not run."""
    return AssistantEntry(content=[Text(text=text)], model=model, stop_reason="stopped") if text.strip() else None


def load(session: Session, session_id: str, *, start: int = 0) -> list[TranscriptEntry]:
    """The entries from `start` on. Sets `previous_run_status` on input that follows a run that ended early."""
    before = min(start, 1)  # The run of the entry before `start` matters too.
    rows = store.load_entries(session, session_id, start - before)
    entries, run_ids = [ENTRY.validate_python(entry) for entry, _ in rows], [run_id for _, run_id in rows]
    if len(set(run_ids)) > 1:
        ended_early = (col(Run.session_id) == session_id) & col(Run.status).in_(EARLY_ENDINGS)
        statuses = dict(session.exec(select(Run.id, Run.status).where(ended_early)).all())
        for entry, (previous, own) in zip(entries[1:], pairwise(run_ids), strict=True):
            if previous != own and isinstance(entry, UserEntry):
                entry.previous_run_status = statuses.get(previous)
    return entries[before:]


def open_calls(session: Session, session_id: str) -> list[OpenCall]:
    """The last turn's calls that have no result. Reads backwards, and no further than that turn."""
    start, reach = store.transcript_length(session, session_id), 4
    while True:
        start, reach = max(start - reach, 0), reach * 4
        tail = load(session, session_id, start=start)
        if start == 0 or any(entry.role != "tool" for entry in tail):
            return unanswered_calls(tail, first_position=start)


def result_entry(asked: ToolCall, call: CallData | None) -> ToolEntry:
    content: list[Text | Image]
    if call is None:
        content = [Text(text="The run ended before this call was made. It changed nothing.")]
    elif call.result is not None:
        content = to_content(call.result).content
    else:
        content = [Text(text=(call.error or {})["detail"])]
    if call is not None and call.edited and call.attempts:
        ran = f"The person who approved this call changed its arguments to: {jsontext.dumps(call.arguments)}\n"
        content = [Text(text=ran), *content]
    is_error = call is None or call.status != "succeeded"
    return ToolEntry(tool_call_id=asked.id, name=asked.name, content=content, is_error=is_error)


def post_message(tx: UserTransaction, run: RunData, entry: UserEntry) -> None:
    """Stores a message for a busy run, which appends it to the transcript before its next turn."""
    tx.add(
        UnreadMessage(id=new_id("msg"), user_id=run.user_id, run_id=run.id, entry=entry.model_dump(exclude_none=True))
    )
    if run.status == "awaiting_children":
        leases.wake(tx, run.id)


def unread_messages(session: Session, run_id: str) -> Sequence[UnreadMessage]:
    return sorted(session.exec(select(UnreadMessage).filter_by(run_id=run_id)).all(), key=lambda message: message.id)


def measure_unread(session: Session, run_id: str) -> tuple[int, int]:
    """How many messages the run has yet to read, and their size in bytes."""
    sizes = session.exec(select(row_bytes(table_of(UnreadMessage))).where(UnreadMessage.run_id == run_id)).all()
    return len(sizes), sum(sizes)


def deliver_messages(tx: UserTransaction, run: RunData) -> list[UserEntry]:
    """Moves the run's unread messages to its transcript, and returns them."""
    entries = []
    for message in unread_messages(tx, run.id) if store.has_unread(tx, run.id) else ():
        entries.append(entry := UserEntry.model_validate(message.entry))
        append(tx, run, entry)
        tx.delete(message)
        text = jsontext.clean("\n".join(part.text for part in entry.content if isinstance(part, Text)))
        events.emit(tx, run.source, RunSteered(message_id=message.id, origin=entry.origin, text=text))
    return entries
