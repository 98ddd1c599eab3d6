from typing import Any

from sqlalchemy import Index, false
from sqlmodel import Field, SQLModel

from app.core.db.columns import JsonText
from app.core.db.models import Owned, where_set

DEPLOYMENT = "deployment"


class Rule(Owned, table=True):
    """Never changed once stored. One with a `connection_id` is a remembered approval."""

    __tablename__ = "rules"
    __table_args__ = (
        Index(None, "scope", "connection_id"),
        Index(None, "connection_id", "digest"),
        where_set("rules", "team_id", "id"),
    )

    # An admin's rule is no user's.
    user_id: str | None = Field(None, index=True)  # type: ignore[assignment]
    user: str | None = None  # type: ignore[assignment]
    scope: str
    """Whom it binds: a user's id, a team's id, or DEPLOYMENT."""
    by_team: bool = Field(False, sa_column_kwargs={"server_default": false()})
    """Whether a team's admin made it for their team. Any other rule that is no user's is the operator's."""
    level: str
    agent: str | None = None
    agent_id: str | None = None
    """The agent that the name meant to the rule's author. None if it matched nothing."""
    server: str | None = None
    server_id: str | None = None
    """The stored server that the name meant to the rule's author. None for any other `server`."""
    server_url: str | None = None
    """Where that server was, masked, so that a restriction outlives it."""
    tool: str
    names_version: int = Field(0, sa_column_kwargs={"server_default": "0"})
    """The version of the user's connection names that `tool` was written in."""
    effect: str
    approver: str = "user"
    arguments: dict[str, Any] | None = Field(None, sa_type=JsonText)
    when: dict[str, Any] | None = Field(None, sa_type=JsonText)
    after: dict[str, Any] | None = Field(None, sa_type=JsonText)
    """`tool` and the server's columns, as a rule has them. If `tool` named a connection, `bound` has its server."""

    connection_id: str | None = Field(None, foreign_key="connections.id", ondelete="CASCADE")
    digest: str | None = None
    host: str | None = None
    """Set in place of `digest` where a host was remembered."""
    session_id: str | None = None


class RuleSet(SQLModel, table=True):
    """The version of a scope's rules, which tells a process whether its cached copy is current."""

    __tablename__ = "rule_sets"

    scope: str = Field(primary_key=True)
    user_id: str | None = Field(None, index=True)
    version: str
    """Never repeats, so a copy taken inside a transaction that rolled back is never used."""
