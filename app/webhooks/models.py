from datetime import datetime
from typing import Any

from sqlalchemy import Index, text
from sqlmodel import Field

from app.core.db.columns import FreeText, JsonText, Sealed
from app.core.db.models import Row, where_set
from app.core.schemas import SetBy

_IS_PENDING = text("due_at IS NOT NULL")


class Webhook(Row, table=True):
    """A write to a webhook or its deliveries takes the lock named by the webhook's id."""

    __tablename__ = "webhooks"
    __table_args__ = (Index(None, "team"), where_set("webhooks", "owner_team_id", "id"))

    url: str
    """With `***` in place of any key. The real one is in `sealed_url`."""
    sealed_url: str | None = Field(default=None, sa_type=Sealed)
    """None in a row from version 1, whose `url` is in the clear until the next start seals it."""
    description: str = Field(default="", sa_type=FreeText)
    format: str = Field(default="json", sa_column_kwargs={"server_default": "json"})
    types: list[str] | None = Field(default=None, sa_type=JsonText)
    team: str | None = None
    owner_team_id: str | None = None
    """Set if that team's admin made it, and then `team` never changes. Otherwise it is the operator's."""
    disabled: bool = False
    disabled_reason: str | None = None
    secret: str | None = Field(default=None, sa_type=Sealed)
    old_secret: str | None = Field(default=None, sa_type=Sealed)
    old_secret_expires_at: datetime | None = None

    @property
    def set_by(self) -> SetBy:
        return "team" if self.owner_team_id else "operator"


class Delivery(Row, table=True):
    """One event for one webhook. It is an outbox entry while it is pending, and a log entry afterwards."""

    __tablename__ = "webhook_deliveries"
    __table_args__ = (
        Index(None, "webhook_id", "id"),
        Index(None, "created_at"),
        where_set("webhook_deliveries", "subject_id"),
        Index(None, "webhook_id", "due_at", sqlite_where=_IS_PENDING, postgresql_where=_IS_PENDING),
    )

    webhook_id: str
    event_id: str
    type: str
    user_id: str | None = Field(default=None, index=True)
    user: str | None = None
    team: str | None = None
    subject_id: str | None = None
    """The session, or the call outside one, whose erasure deletes it."""
    event: dict[str, Any] = Field(sa_type=JsonText)
    status: str = "pending"
    due_at: datetime | None = None
    """Set exactly while it is pending."""
    failures: int = 0
    """Failed attempts since it was queued or last resent."""
    attempts: list[dict[str, Any]] = Field(default_factory=list, sa_type=JsonText)
    holder: str | None = None
    """The id of the process that is sending it, which a query can match with a heartbeat."""
    claim: str | None = None
    """The lease of the task that is sending it."""
