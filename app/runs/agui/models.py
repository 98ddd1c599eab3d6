from sqlalchemy import Index
from sqlmodel import Field

from app.core.db.columns import FreeText
from app.core.db.models import Row


class Thread(Row, table=True):
    """The session behind a frontend's own id for a conversation."""

    __tablename__ = "agui_threads"
    __table_args__ = (Index(None, "user_id", "name", unique=True),)

    user_id: str
    name: str
    session_id: str
    last_message_id: str | None = Field(default=None, sa_type=FreeText)
    """A frontend sends the whole conversation each time. This is the last of the user's messages that we took."""
