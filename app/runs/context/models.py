from sqlalchemy import Index
from sqlmodel import Field

from app.core.db.columns import FreeText
from app.core.db.models import Owned


class Compaction(Owned, table=True):
    """Stands in for every entry before `position`, and for the summaries before it. Rows are only ever added."""

    __tablename__ = "compactions"
    __table_args__ = (Index(None, "session_id", "position", unique=True), Index(None, "user_id"))

    session_id: str
    run_id: str
    position: int
    turns: int
    """How many of the model's turns lie before `position`."""
    reason: str
    tokens_before: int
    tokens_after: int
    summary: str = Field(sa_type=FreeText)
