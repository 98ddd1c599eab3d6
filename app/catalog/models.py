from datetime import datetime
from typing import Any

from sqlmodel import Field

from app.core.db.columns import JsonText
from app.core.db.stored import Stored


class ToolListing(Stored, table=True):
    """When a connection's tools were last listed, and who is listing them now."""

    __tablename__ = "tool_listings"

    connection_id: str = Field(primary_key=True, foreign_key="connections.id", ondelete="CASCADE")
    version: int = 0
    """Rises whenever one of the connection's tools does not read as it did."""
    listed_at: datetime | None = None
    begun: int = 0
    """Counts attempts, so that a process can tell whether a listing began after it asked for one."""
    stored: int = 0
    """The attempt that the tools come from."""
    holder: str | None = None
    set_aside: list[dict[str, str]] = Field(default_factory=list, sa_type=JsonText)
    has_forgotten: bool = False
    """Whether pins were dropped for lack of room, after which a tool that looks new may be an old one, changed."""


class Tool(Stored, table=True):
    """The row outlives the server's offer, so that a tool cannot shed its pin by vanishing."""

    __tablename__ = "tools"

    connection_id: str = Field(primary_key=True, foreign_key="connections.id", ondelete="CASCADE")
    name: str = Field(primary_key=True)
    offered: bool = True
    digest: str
    definition: dict[str, Any] = Field(sa_type=JsonText)
    accepted_digest: str | None
    accepted: dict[str, Any] | None = Field(None, sa_type=JsonText)
    """The accepted definition, while it differs from the present one."""
