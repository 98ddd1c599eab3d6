from datetime import datetime
from typing import Any

from sqlalchemy import Index
from sqlmodel import Field

from app.core.db.columns import FreeText, JsonText
from app.core.db.models import Owned, Row, where_set


class UncollectedCall(Row, table=True):
    """A call that had to wait, until its client has the outcome. The id is a digest of the caller and the request."""

    __tablename__ = "gateway_uncollected"

    user_id: str = Field(index=True)
    call_id: str


class GatewayTask(Row, table=True):
    """A call that a client was given as a task. The id is the call's."""

    __tablename__ = "gateway_tasks"
    __table_args__ = (Index(None, "user_id", "credential_id", "id"),)

    user_id: str
    credential_id: str
    is_repeat: bool
    """Whether its request joined a call that an earlier one had made."""
    is_cancelled: bool = False
    """A cancelled task stays so, even if a late reply settles its call."""
    link_shown: str | None = None
    """The key of the last link to our own pages that the client has shown."""


class ClientRegistration(Row, table=True):
    """A client that registered itself, or our copy of the metadata document that its id points to."""

    __tablename__ = "gateway_clients"

    secret_digest: str | None = None
    document: dict[str, Any] = Field(sa_type=JsonText)
    forget_at: datetime | None = Field(default=None, index=True)
    """When it is deleted. None once a user has authorized it."""


class GatewayGrant(Owned, table=True):
    """A user's consent to one client."""

    __tablename__ = "gateway_grants"
    __table_args__ = (Index(None, "user_id", "id"), where_set("gateway_grants", "team_id", "id"))

    client_id: str
    client_name: str = Field(sa_type=FreeText)
    redirect_uri: str = Field(sa_type=FreeText)
    resource: str = Field(sa_type=FreeText)
    """The audience of its tokens."""
    connection_ids: list[str] = Field(sa_type=JsonText)
    later_connections: bool
    confined_to: str | None = None
    """As on the session that consented. See `Credential.confined_to`."""
    refreshed_at: datetime | None = None
    """When it was last given tokens. None until its code is exchanged."""
    expires_at: datetime = Field(index=True)


class GatewayToken(Row, table=True):
    """A code, an access token or a refresh token. The id is its digest."""

    __tablename__ = "gateway_tokens"

    kind: str
    user_id: str = Field(index=True)
    grant_id: str = Field(foreign_key="gateway_grants.id", ondelete="CASCADE", index=True)
    expires_at: datetime = Field(index=True)
    spent: bool = False
    """A used code or refresh token is kept until it expires, so that a replay can be recognised."""
    predecessor_id: str | None = None
    """The refresh token that this one was given for."""
    superseded_at: datetime | None = None
    """When a refresh token that was given for this one was first used."""
    code_challenge: str | None = None
