"""When this database was restored. `app.accounts.backup` notices and records it."""

from datetime import datetime

from sqlmodel import Session, col, func, select

from app.work.models import Restore

LATEST = select(func.max(col(Restore.created_at)))


def latest(session: Session) -> datetime | None:
    restored_at: datetime | None = session.scalar(LATEST)
    return restored_at


def milliseconds(restored_at: datetime | None) -> int:
    """A number that differs for each restore, even of the same backup, and grows with time. Zero for none."""
    return round(restored_at.timestamp() * 1000) if restored_at else 0
