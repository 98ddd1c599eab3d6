"""What a parent is told of its children."""

from typing import ClassVar

from app.agent.transcript import Text, UserEntry
from app.core import jsontext
from app.core.db.transaction import Tx
from app.runs import inbox
from app.runs.models import Run
from app.work import events, leases
from app.work.events import EventData

_LONGEST_REPORT = 50_000


class ChildStarted(EventData):
    """The child's own events are in its own stream, and in the user's."""

    type: ClassVar[str] = "child.started"
    child_run_id: str
    call_id: str
    agent: str | None
    background: bool


class ChildFinished(EventData):
    type: ClassVar[str] = "child.finished"
    child_run_id: str
    status: str


def outcome_of(child: Run) -> str:
    if child.status != "completed":
        return f"The sub-agent ended as {child.status}. {(child.error or {}).get('detail', '')}"
    return child.output if isinstance(child.output, str) else jsontext.dumps(child.output)


def tell_parent(tx: Tx, child: Run, *, wanted: bool) -> None:
    """A parent that stopped the child itself has no use for a report."""
    parent = tx.get(Run, child.parent_run_id) if child.parent_run_id else None
    if parent is None:
        return
    events.emit(tx, parent.source, ChildFinished(child_run_id=child.id, status=child.status))
    if not wanted:
        return
    if child.in_background:
        text = f"[Report from the sub-agent {child.id}, not from the user.]\n{outcome_of(child)}"
        if len(text) > _LONGEST_REPORT:
            text = f"{text[:_LONGEST_REPORT]}\n[Truncated. `read_agent` gives the rest.]"
        inbox.post(tx, parent, UserEntry(content=[Text(text=text)], origin="child"))
    leases.wake(tx, parent.id)
