from datetime import datetime

from sqlalchemy import Index
from sqlmodel import Field

from app.core.db.columns import FreeText, JsonText, Sealed
from app.core.db.models import Row, where_set

LOCK = "mail"
"""Guards every change to these tables, except adding a row."""


class Notice(Row, table=True):
    """Something has begun to wait for a person. If it still waits a little later, it is added to their next mail."""

    __tablename__ = "notices"

    user_id: str = Field(index=True)
    subject_id: str
    """An approval, a call that has a question, or a connection."""
    due_at: datetime = Field(index=True)


class Mail(Row, table=True):
    """An outbox entry while it is pending, and a log entry afterwards. Its text is written when it is sent."""

    __tablename__ = "mail"
    __table_args__ = (
        *(Index(None, column, "id") for column in ("user", "team", "status")),
        Index(None, "user_id", "status"),
        Index(None, "created_at"),
        where_set("mail", "due_at"),
    )

    user_id: str | None = None
    """The recipient. None for an invited person who is no user yet."""
    user: str
    team: str | None = None
    email: str
    subject_ids: list[str] = Field(sa_type=JsonText)
    """As on `Notice`, or one invitation."""
    invitation_url: str | None = Field(default=None, sa_type=Sealed)
    """Set only while an invitation's mail is pending."""
    status: str = "pending"
    due_at: datetime | None = None
    """Set exactly while it is pending."""
    attempts: int = 0
    error: str | None = Field(default=None, sa_type=FreeText)
    smtp_code: int | None = None
    """Set if the server's last answer refused this mail's recipient or content."""
    holder: str | None = None


class MailCount(Row, table=True):
    """Counts mail since `created_at`. The id is a digest of a team and an address, so an erasure resets no limit."""

    __tablename__ = "mail_counts"

    count: int = 0
