"""Finds the request that led to a run's call, which its approval shows without opening the session."""

from sqlmodel import Session, col, func, select

from app.agent.transcript import Text, UserEntry
from app.calls.schemas import RunRequestSummary, ScheduleRef
from app.runs.event_schemas import RunSteered
from app.runs.models import Run, RunData, Schedule, SessionMessage
from app.work.models import Event

MAX_CHARS = 2000
MAX_FOLLOW_UPS = 3


def summarize(run: RunData, session: Session) -> RunRequestSummary:
    root = session.get_one(Run, run.root_run_id) if run.root_run_id else run
    return RunRequestSummary(
        text=_input_of(session, root),
        follow_ups=_follow_ups(session, root),
        agent=root.agent,
        schedule=_schedule_of(session, root),
        sub_agent=run.agent if run.root_run_id else None,
        task=_input_of(session, run) if run.root_run_id else None,
    )


def _input_of(session: Session, run: RunData) -> str:
    in_session = SessionMessage.session_id == run.session_id
    first = session.exec(select(func.min(SessionMessage.position)).where(in_session, SessionMessage.run_id == run.id))
    entry = session.exec(select(SessionMessage.entry).where(in_session, SessionMessage.position == first.one())).one()
    parts = UserEntry.model_validate(entry).content
    return _shorten("\n".join(part.text if isinstance(part, Text) else "[An image]" for part in parts))


def _follow_ups(session: Session, run: RunData) -> list[str]:
    """From the events, since the transcript's messages cannot be told apart without loading every tool's result."""
    steered = select(Event.id).where(Event.run_id == run.id, Event.type == RunSteered.type)
    texts: list[str] = []
    for id in session.exec(steered.order_by(col(Event.run_step).desc())).all():
        data = session.exec(select(Event.data).where(Event.id == id)).one()
        if data["origin"] == "steer":
            texts.insert(0, _shorten(data["text"]))
        if len(texts) == MAX_FOLLOW_UPS:
            break
    return texts


def _schedule_of(session: Session, run: RunData) -> ScheduleRef | None:
    """Any caller can put a `schedule_id` in a run's metadata, but only a schedule's run has no credential."""
    if run.credential_id or (id := run.meta.get("schedule_id")) is None:
        return None
    return ScheduleRef(id=id, name=session.scalar(select(Schedule.name).filter_by(id=id, user_id=run.user_id)))


def _shorten(text: str) -> str:
    """Keeps both ends, since people put what they want before or after what they paste."""
    if len(text) <= MAX_CHARS:
        return text
    half = MAX_CHARS // 2
    return f"{text[:half]}\n[{len(text) - MAX_CHARS:,} characters are left out.]\n{text[-half:]}"
