from datetime import datetime
from typing import Any, ClassVar

from sqlalchemy import Index
from sqlmodel import Field

from app.core.db.columns import FreeText, JsonText
from app.core.db.models import Owned, Row

SHARED = "shared"


class Agent(Owned, table=True):
    __tablename__ = "agents"
    __table_args__ = (Index(None, "scope", "name", unique=True),)
    follows_user: ClassVar[bool] = True

    # A shared agent is no user's.
    user_id: str | None = Field(default=None, index=True)  # type: ignore[assignment]
    user: str | None = None  # type: ignore[assignment]
    scope: str
    """Its user's id, or SHARED."""
    name: str
    description: str = Field(sa_type=FreeText)
    version: int = 1
    fields: dict[str, Any] = Field(sa_type=JsonText)
    """The agent fields that were given. The rest take their defaults when a run starts."""
    rules: list[dict[str, Any]] = Field(default_factory=list, sa_type=JsonText)
    rule_ids: list[str] = Field(default_factory=list, sa_type=JsonText)
    updated_at: datetime


class AgentVersion(Row, table=True):
    __tablename__ = "agent_versions"
    __table_args__ = (Index(None, "agent_id", "version", unique=True),)

    user_id: str | None = Field(default=None, index=True)
    agent_id: str
    version: int
    definition: dict[str, Any] = Field(sa_type=JsonText)
    """The agent's `description`, `fields` and `rules` as they then were."""
