from datetime import datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, Index, text
from sqlmodel import Field

from app.core.db.columns import JsonText
from app.core.db.models import Owned, where_set
from app.core.db.stored import Stored


class Holder(Stored, table=True):
    """A live process. Renewing this one row renews every lease that it holds."""

    __tablename__ = "holders"

    id: str = Field(primary_key=True)
    expires_at: float
    sealing_key: str | None = None
    """The id of the key that it seals with, which key rotation waits for."""


class Work(Owned):
    """A run or a call. It is queued, held by one process, parked on a key, or ended."""

    status: str
    meta: dict[str, str] = Field(default_factory=dict, sa_type=JSON)
    epoch: int = 0
    holder: str | None = None
    queued_at: datetime | None = None
    """Set while a worker should take it."""
    parked_on: str | None = None
    parked_until: datetime | None = None
    """Outlives the parking only when the wait ran out."""
    finished_at: datetime | None = None
    traceparent: str | None = None

    @property
    def driver(self) -> str | None:
        """The work that carries this out, if it has no lease of its own."""
        return None


def work_indexes(table: str) -> tuple[Index, ...]:
    let_in = text("holder IS NOT NULL OR queued_at IS NOT NULL")
    return (
        *(where_set(table, column) for column in ("holder", "queued_at", "parked_on", "parked_until")),
        *(Index(None, column, "id") for column in ("user_id", "user", "status")),
        *(Index(None, column, "status", "id") for column in ("user_id", "user")),
        where_set(table, "team", "id"),
        where_set(table, "team", "status", "id"),
        Index(f"ix_{table}_let_in", "user_id", sqlite_where=let_in, postgresql_where=let_in),
    )


class Event(Owned, table=True):
    __tablename__ = "events"
    __table_args__ = (Index(None, "user_id", "user_step", unique=True), Index(None, "run_id", "run_step", unique=True))

    type: str
    run_id: str | None = None
    session_id: str | None = None
    meta: dict[str, str] = Field(sa_type=JSON)
    data: dict[str, Any] = Field(sa_type=JsonText)
    origin: dict[str, str | None] | None = Field(default=None, sa_type=JsonText)
    user_step: int = Field(sa_type=BigInteger)
    run_step: int | None = None
