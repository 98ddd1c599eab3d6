from datetime import datetime
from typing import ClassVar

from sqlalchemy import Index
from sqlmodel import Field

from app.core.db.columns import FreeText
from app.core.db.models import Owned


class Memory(Owned, table=True):
    __tablename__ = "memories"
    __table_args__ = (Index(None, "user_id", "agent", unique=True),)
    follows_user: ClassVar[bool] = True

    agent: str
    """Empty for runs that name no saved agent."""
    text: str = Field(sa_type=FreeText)
    updated_at: datetime
