from typing import Any, ClassVar

from sqlalchemy import Index
from sqlmodel import Field

from app.core.db.columns import JsonText
from app.core.db.models import Owned
from app.core.db.stored import Stored

DEPLOYMENT = "deployment"


class Rule(Owned, table=True):
    """Never changed once stored. One with a `connection_id` is a remembered approval."""

    __tablename__ = "rules"
    __table_args__ = (Index(None, "scope", "connection_id"), Index(None, "connection_id", "digest"))
    follows_user: ClassVar[bool] = True

    # An admin's rule is no user's.
    user_id: str | None = Field(None, index=True)  # type: ignore[assignment]
    user: str | None = None  # type: ignore[assignment]
    scope: str
    """Whom it binds: a user's id, a team's id, or DEPLOYMENT."""
    level: str
    agent: str | None = None
    server: str | None = None
    tool: str
    effect: str
    approver: str = "user"
    arguments: dict[str, Any] | None = Field(None, sa_type=JsonText)
    when: dict[str, Any] | None = Field(None, sa_type=JsonText)

    connection_id: str | None = Field(None, foreign_key="connections.id", ondelete="CASCADE")
    digest: str | None = None
    session_id: str | None = None


class RuleSet(Stored, table=True):
    """Says whether a process's copy of a scope's rules is still good."""

    __tablename__ = "rule_sets"

    scope: str = Field(primary_key=True)
    user_id: str | None = Field(None, index=True)
    version: str
    """Never repeats, so a copy taken inside a transaction that rolled back is never used."""
