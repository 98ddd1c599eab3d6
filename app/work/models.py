from datetime import datetime
from typing import Any, ClassVar

from sqlalchemy import JSON, BigInteger, Index, Integer, text
from sqlmodel import Field

from app.core.db.columns import JsonText
from app.core.db.models import Owned, Row, where_set


class Work(Owned):
    """A run or a call. It is queued, held by one process, parked on a key, or ended."""

    has_fair_share: ClassVar[bool] = False
    """Whether one user may have only so many running at once. See fairness.py."""

    status: str
    meta: dict[str, str] = Field(default_factory=dict, sa_type=JSON)
    epoch: int = 0
    """Rises whenever the work is queued, leased, parked or ended."""
    holder: str | None = None
    """The id of the process that has its lease."""
    queued_at: datetime | None = None
    """Set while a worker should take it."""
    parked_on: str | None = None
    """The key that `leases.wake` wakes it by."""
    parked_until: datetime | None = None
    """Stays set after the work is woken only if the wait timed out."""
    finished_at: datetime | None = None
    traceparent: str | None = None
    restored_at: datetime | None = None
    """Set if the original of a restored database may already have done this work. Its writes then need approval."""

    credential_id: str | None = None
    """The credential or gateway grant that asked for it. None for a schedule's."""
    key_id: str | None = None
    """The key that is, or that made, that credential. It stays known after an expired token is deleted."""
    client: dict[str, str | None] | None = Field(default=None, sa_type=JsonText)
    """Who asked, as an approval shows it."""

    @property
    def requester_columns(self) -> dict[str, Any]:
        return {"credential_id": self.credential_id, "key_id": self.key_id, "client": self.client}

    @property
    def owning_run_id(self) -> str | None:
        """The id of the run that executes this work, if it has no lease of its own."""
        return None


def work_indexes(table: str) -> tuple[Index, ...]:
    return (
        *(where_set(table, column) for column in ("holder", "queued_at", "parked_on", "parked_until")),
        *(Index(None, column, "id") for column in ("user_id", "user", "status")),
        *(Index(None, column, "status", "id") for column in ("user_id", "user")),
        where_set(table, "team", "id"),
        where_set(table, "team", "status", "id"),
    )


def fair_share_index(table: str) -> Index:
    admitted = text("holder IS NOT NULL OR queued_at IS NOT NULL")
    return Index(f"ix_{table}_let_in", "user_id", sqlite_where=admitted, postgresql_where=admitted)


class Event(Owned, table=True):
    __tablename__ = "events"
    __table_args__ = (
        Index(None, "user_id", "user_step", unique=True),
        Index(None, "run_id", "run_step", unique=True),
        where_set("events", "approver_team_id", "team_step", unique=True),
    )

    type: str
    run_id: str | None = None
    session_id: str | None = None
    meta: dict[str, str] = Field(sa_type=JSON)
    data: dict[str, Any] = Field(sa_type=JsonText)
    origin: dict[str, str | None] | None = Field(default=None, sa_type=JsonText)
    user_step: int = Field(sa_type=BigInteger)
    run_step: int | None = Field(default=None, sa_type=BigInteger().with_variant(Integer, "sqlite"))
    approver_team_id: str | None = None
    """Set if the event is also in that team's log, which its approvers read."""
    team_step: int | None = Field(default=None, sa_type=BigInteger)


class Restore(Row, table=True):
    """A time when the service found that its database was a restored copy."""

    __tablename__ = "restores"

    feed_position: int = Field(sa_type=BigInteger)
    """The billing feed's last position in that copy."""
