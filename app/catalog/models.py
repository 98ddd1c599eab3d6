from datetime import datetime
from typing import Any

from sqlmodel import Field, SQLModel

from app.core.db.columns import JsonText, Sealed
from app.core.db.models import Row


class ToolListing(SQLModel, table=True):
    """When a connection's tools were last listed, and who is listing them now."""

    __tablename__ = "tool_listings"

    connection_id: str = Field(primary_key=True, foreign_key="connections.id", ondelete="CASCADE")
    version: int = 0
    """Incremented whenever one of the connection's tools is added, changed, accepted or withdrawn."""
    listed_at: datetime | None = None
    begun: int = 0
    """Counts attempts, so that a process can tell whether a listing began after it asked for one."""
    stored: int = 0
    """The attempt that the tools come from."""
    holder: str | None = None
    set_aside: list[dict[str, str]] = Field(default_factory=list, sa_type=JsonText)
    has_forgotten: bool = False
    """Whether pins were dropped for lack of room, after which a tool that looks new may be an old one, changed."""


class Tool(SQLModel, table=True):
    """A tool and its pin. The row stays when the server withdraws the tool, so that it cannot return changed."""

    __tablename__ = "tools"

    connection_id: str = Field(primary_key=True, foreign_key="connections.id", ondelete="CASCADE")
    name: str = Field(primary_key=True)
    offered: bool = True
    digest: str
    definition: dict[str, Any] = Field(sa_type=JsonText)
    accepted_digest: str | None
    accepted: dict[str, Any] | None = Field(None, sa_type=JsonText)
    """The accepted definition, while it differs from the present one."""
    unpinned: dict[str, Any] | None = Field(None, sa_type=JsonText)
    """The fields that the digest does not cover."""


class KeptPins(Row, table=True):
    """The pins of a user's deleted connections to one address, which bind later connections to that server."""

    __tablename__ = "kept_pins"

    user_id: str = Field(index=True)
    server: str
    url: str | None = Field(default=None, sa_type=Sealed)
    """The `url` of an `Address`."""
    digests: dict[str, str | None] = Field(sa_type=JsonText)
    """The accepted digest of each tool, or None if no definition of it was accepted."""
