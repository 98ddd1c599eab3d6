"""What a program's calls have done, read from their rows without loading every argument and result."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import func
from sqlmodel import col, select

from app.calls.models import Call
from app.core.db.session import Session

_MOST_SURPRISES = 10


@dataclass(frozen=True)
class History:
    calls: int
    writes: Counter[str]
    """Those that succeeded, by tool."""
    surprises: int
    """Calls that may have run, or that ran with arguments that an approver changed."""
    first_surprises: Sequence[Call]


def history_of(session: Session, program: Call) -> History:
    its = (col(Call.run_id) == program.run_id) & (col(Call.parent_call_id) == program.id)
    surprising = its & ((col(Call.status) == "unknown") | (col(Call.edited) & (col(Call.attempts) > 0)))
    calls = session.exec(select(Call.tool, Call.status, Call.read_only).where(its).order_by(col(Call.id))).all()
    return History(
        len(calls),
        Counter(tool for tool, status, read_only in calls if status == "succeeded" and not read_only),
        session.exec(select(func.count()).where(surprising)).one(),
        session.exec(select(Call).where(surprising).order_by(col(Call.id)).limit(_MOST_SURPRISES)).all(),
    )
