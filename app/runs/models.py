from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Index
from sqlmodel import Field

from app.calls.models import UNFINISHED
from app.core.db.columns import FreeText, JsonText
from app.core.db.models import Owned, Row, where_set
from app.work.events import Source
from app.work.models import Work, work_indexes

ENTRY_FORMAT = 1
UNFINISHED_RUN = (*UNFINISHED, "awaiting_children")


class Conversation(Owned, table=True):
    """A session, by a name that SQLModel has not taken."""

    __tablename__ = "sessions"
    __table_args__ = tuple(Index(None, column, "id") for column in ("user_id", "user", "team"))

    title: str | None = Field(default=None, sa_type=FreeText)
    meta: dict[str, str] = Field(sa_type=JSON)
    length: int = 0
    active_run_id: str | None = None
    latest_run_id: str | None = None
    parent_run_id: str | None = None
    """Set on a sub-agent's session."""
    context_start: int = 0
    """The position from which the transcript is loaded. What lies before it has been summarised."""
    state: dict[str, Any] = Field(default_factory=dict, sa_type=JsonText)
    """Small things that features keep for the session, each under its own key."""


class Message(Row, table=True):
    """One transcript entry. Rows are only ever added."""

    __tablename__ = "messages"
    __table_args__ = (Index(None, "session_id", "position", unique=True),)

    user_id: str = Field(index=True)
    session_id: str
    position: int
    run_id: str
    format: int = ENTRY_FORMAT
    entry: dict[str, Any] = Field(sa_type=JsonText)


class Unread(Row, table=True):
    """A message for a busy run. It is deleted in the transaction that appends it to the transcript."""

    __tablename__ = "unread_messages"

    user_id: str = Field(index=True)
    run_id: str = Field(index=True)
    entry: dict[str, Any] = Field(sa_type=JsonText)


class Run(Work, table=True):
    __tablename__ = "runs"
    __table_args__ = (
        *work_indexes("runs"),
        *(Index(None, column, "id") for column in ("session_id", "agent", "model")),
        Index(None, "agent", "status", "id"),
        where_set("runs", "parent_run_id"),
        where_set("runs", "root_run_id"),
    )

    session_id: str
    agent: str | None = None
    agent_version: int | None = None
    model: str
    parent_run_id: str | None = None
    parent_call_id: str | None = None
    root_run_id: str | None = None
    """Set on every sub-agent's run, however deep."""
    in_background: bool = False
    has_children: bool = False
    plan: dict[str, Any] = Field(sa_type=JsonText)
    """A `Plan`, fixed when the run is accepted."""
    turns: int = 0
    repairs: int = 0
    seconds_worked: float = 0
    skipped_connections: list[str] = Field(default_factory=list, sa_type=JsonText)
    warnings: list[dict[str, str]] = Field(default_factory=list, sa_type=JsonText)
    output: Any = Field(default=None, sa_type=JsonText, nullable=True)
    error: dict[str, str] | None = Field(default=None, sa_type=JsonText)
    started_at: datetime | None = None

    @property
    def origin(self) -> dict[str, str | None] | None:
        if self.parent_run_id is None:
            return None
        return {name: getattr(self, name) for name in ("root_run_id", "parent_run_id", "parent_call_id", "agent")}

    @property
    def source(self) -> Source:
        return Source(self.owner, self.id, self.session_id, self.meta, self.origin)
