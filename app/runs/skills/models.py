from datetime import datetime

from sqlalchemy import Index, LargeBinary
from sqlmodel import Field

from app.core.db.columns import FreeText, JsonText
from app.core.db.models import Row

EVERYONE = "everyone"


class Skill(Row, table=True):
    """A user's own, or one that an admin shares with all."""

    __tablename__ = "skills"
    __table_args__ = (Index(None, "shelf", "name", unique=True),)

    shelf: str
    """The user's id, or EVERYONE. Unlike a null, that can be part of a unique index."""
    user_id: str | None = Field(default=None, index=True)
    user: str | None = None
    team: str | None = None
    name: str
    description: str = Field(sa_type=FreeText)
    files: list[str] = Field(sa_type=JsonText)
    version: int = 1
    updated_at: datetime


class SkillFile(Row, table=True):
    """Those of earlier versions are kept a while, for the runs that started with them."""

    __tablename__ = "skill_files"
    __table_args__ = (Index(None, "skill_id", "version", "path", unique=True),)

    user_id: str | None = Field(default=None, index=True)
    skill_id: str
    version: int
    path: str
    content: bytes = Field(sa_type=LargeBinary)
