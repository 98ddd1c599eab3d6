from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Index
from sqlmodel import Field

from app.core.db.columns import FreeText, JsonText
from app.core.db.models import Owned, Row
from app.work.events import Source
from app.work.models import Work, work_indexes

ENTRY_FORMAT = 1


class Conversation(Owned, table=True):
    """A session, by a name that SQLModel has not taken."""

    __tablename__ = "sessions"
    __table_args__ = tuple(Index(None, column, "id") for column in ("user_id", "user", "team"))

    title: str | None = Field(default=None, sa_type=FreeText)
    meta: dict[str, str] = Field(sa_type=JSON)
    length: int = 0
    active_run_id: str | None = None


class Message(Row, table=True):
    """One transcript entry. Rows are only ever added."""

    __tablename__ = "messages"
    __table_args__ = (Index(None, "session_id", "position", unique=True),)

    user_id: str
    session_id: str
    position: int
    run_id: str
    format: int = ENTRY_FORMAT
    entry: dict[str, Any] = Field(sa_type=JsonText)


class Run(Work, table=True):
    __tablename__ = "runs"
    __table_args__ = (*work_indexes("runs"), Index(None, "session_id", "id"))

    session_id: str
    agent: str | None = None
    plan: dict[str, Any] = Field(sa_type=JsonText)
    """A `Plan`, fixed when the run is accepted."""
    turns: int = 0
    seconds_worked: float = 0
    skipped_connections: list[str] = Field(default_factory=list, sa_type=JsonText)
    warnings: list[dict[str, str]] = Field(default_factory=list, sa_type=JsonText)
    output: Any = Field(default=None, sa_type=JsonText, nullable=True)
    error: dict[str, str] | None = Field(default=None, sa_type=JsonText)
    started_at: datetime | None = None

    @property
    def source(self) -> Source:
        return Source(self.owner, self.id, self.session_id, self.meta)
