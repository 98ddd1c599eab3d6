from datetime import datetime

from sqlalchemy import Index
from sqlmodel import Field

from app.core.db.columns import Sealed
from app.core.db.models import Row
from app.core.ids import now


class ModelKey(Row, table=True):
    """A team's own key for one provider."""

    __tablename__ = "model_keys"
    __table_args__ = (Index(None, "team_id", "provider", unique=True),)

    team_id: str
    team: str
    provider: str
    secret: str = Field(default="", sa_type=Sealed)
    """A `TeamKey` as JSON. The address is sealed with the key, so that an edit to the row cannot redirect it."""
    hint: str = ""
    base_url: str = ""
    """With `***` in place of any key."""
    region: str | None = None
    updated_at: datetime = Field(default_factory=now)
