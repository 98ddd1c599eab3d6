from datetime import datetime
from typing import Any

from sqlalchemy import Index, text
from sqlmodel import Field

from app.core.db.columns import FreeText, JsonText, Sealed
from app.core.db.models import Row

_IS_PENDING = text("due_at IS NOT NULL")


class Webhook(Row, table=True):
    """It and its deliveries change under the lock of its id."""

    __tablename__ = "webhooks"

    url: str
    description: str = Field(default="", sa_type=FreeText)
    types: list[str] | None = Field(default=None, sa_type=JsonText)
    team: str | None = None
    disabled: bool = False
    disabled_reason: str | None = None
    secret: str | None = Field(default=None, sa_type=Sealed)
    old_secret: str | None = Field(default=None, sa_type=Sealed)
    old_secret_expires_at: datetime | None = None


class Delivery(Row, table=True):
    """One event for one webhook: an outbox entry while it is pending, and the log afterwards."""

    __tablename__ = "webhook_deliveries"
    __table_args__ = (
        Index(None, "webhook_id", "id"),
        Index(None, "created_at"),
        Index(None, "webhook_id", "due_at", sqlite_where=_IS_PENDING, postgresql_where=_IS_PENDING),
    )

    webhook_id: str
    event_id: str
    type: str
    user_id: str | None = Field(default=None, index=True)
    user: str | None = None
    team: str | None = None
    event: dict[str, Any] = Field(sa_type=JsonText)
    status: str = "pending"
    due_at: datetime | None = None
    """Set exactly while it is pending."""
    failures: int = 0
    """Since it was last queued."""
    attempts: list[dict[str, Any]] = Field(default_factory=list, sa_type=JsonText)
    holder: str | None = None
    """The process that is sending it."""
    claim: str | None = None
    """Which of the holder's senders that is."""
