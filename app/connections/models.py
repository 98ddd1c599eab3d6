from datetime import datetime
from typing import Any

from sqlalchemy import Index, LargeBinary
from sqlmodel import Field, SQLModel

from app.core.db.columns import FreeText, JsonText, Sealed
from app.core.db.models import Owned, Owner, Row, where_set

TEAM_PREFIX = "team-"
"""Starts the name of every team connection, and of no other."""


class Connection(Owned, table=True):
    """A user's or a team's. A team's has the team's id as its `user_id`, and so have the rows that belong to it."""

    __tablename__ = "connections"
    __table_args__ = (
        Index(None, "user_id", "name", unique=True),
        *(Index(None, column, "id") for column in ("user", "team", "status")),
        *(where_set("connections", column) for column in ("care_at", "breaker_until", "recheck_at", "server_id")),
    )

    name: str
    url: str | None = None
    """Masked, so two servers may look alike: `addresses.url_of` gives the real one. None for a stdio server."""
    server: str
    server_id: str | None = None
    """The `StoredServer` that it was made from, which may have been deleted since."""
    status: str
    enables_as: str | None = None
    """The status that a disabled connection goes back to."""
    version: int = 1
    """Incremented when the name, status, scopes or account changes, but not by a refresh."""
    auth_type: str = "none"
    access: str | None = Field(default=None, sa_type=Sealed)
    identity: str = ""
    """Changes with each consent and each new key, so that an MCP session never passes between two accounts."""
    dialect: str | None = None
    last_error: dict[str, str] | None = Field(default=None, sa_type=JsonText)

    grant: str | None = Field(default=None, sa_type=Sealed)
    serial: int = 0
    """Incremented whenever the tokens or keys are replaced, so that a writer can detect a stale copy."""
    scopes: list[str] = Field(default_factory=list, sa_type=JsonText)
    expires_at: datetime | None = None
    refreshable: bool = False
    refreshed_at: datetime | None = None
    refresh_holder: str | None = None
    refresh_failures: int = 0
    refresh_retry_at: datetime | None = None
    care_at: datetime | None = None
    """When to refresh the grant if nothing else has."""

    challenge: str | None = Field(default=None, sa_type=Sealed)
    """The server's last WWW-Authenticate header, which the next authorization starts from."""
    wanted_scopes: list[str] | None = Field(default=None, sa_type=JsonText)
    """Set while the server wants more than was granted. It need not say what."""
    step_ups: dict[str, int] = Field(default_factory=dict, sa_type=JsonText)
    """How many consents have been spent on each scope that the server wanted."""

    recheck_at: datetime | None = None
    """When to try again the credentials that the server rejected. None once the provider has refused the grant."""
    rechecks: int = 0
    recovered_at: datetime | None = None

    breaker_failures: int = 0
    breaker_until: datetime | None = None
    last_failure: dict[str, str] | None = Field(default=None, sa_type=JsonText)

    @property
    def shared(self) -> bool:
        return self.team_id is not None and self.user_id == self.team_id

    @property
    def ledger_chain(self) -> dict[str, Any]:
        """The arguments of `ledger.record` that choose its owner's chain."""
        return {"team": (self.team_id, self.team)} if self.shared else {"owner": self.owner}


class StoredServer(Row, table=True):
    """A server that was listed through the API. At another address it is another server, with a new id."""

    __tablename__ = "servers"
    __table_args__ = (Index(None, "team_id", "name", unique=True),)

    name: str
    team_id: str | None = None
    """The team whose own server it is. None for the operator's."""
    team: str | None = None
    team_ids: list[str] | None = Field(default=None, sa_type=JsonText)
    """The teams that may use a server of the operator's. None for everyone."""
    settings: str | None = Field(default=None, sa_type=Sealed)
    """A `RemoteServer` as JSON, without `teams`. Stored, so its fields may only be added to."""
    revision: str = ""
    """Changes with the row, and never repeats."""


class ServerDocument(SQLModel, table=True):
    """The OpenAPI document of a `StoredServer` that was given it whole, and not as a URL."""

    __tablename__ = "server_documents"

    id: str = Field(primary_key=True, foreign_key="servers.id", ondelete="CASCADE")
    content: bytes = Field(sa_type=LargeBinary)


class ApiDeclaration(Row, table=True):
    """The `Declared` of a REST API in the operator's file. Its id is a digest of the entry's name and `openapi`."""

    __tablename__ = "api_declarations"

    declared: dict[str, Any] = Field(sa_type=JsonText)


class DeletedServer(Row, table=True):
    """The id and settings of a `StoredServer` that is gone, until its grants have been revoked."""

    __tablename__ = "deleted_servers"

    settings: str | None = Field(default=None, sa_type=Sealed)


class NameChange(Row, table=True):
    """A connection took a name, or was deleted. A row with no connection marks where older changes were dropped."""

    __tablename__ = "connection_names"
    __table_args__ = (Index(None, "user_id", "version", "id"),)

    user_id: str
    version: int
    """Rises with each change of the user's or their team's. Connections that are older than this table have 0."""
    connection_id: str | None = None
    name: str | None = None
    """None for a deletion, which keeps the `server` and `url` of the connection's `Address`."""
    server: str | None = None
    url: str | None = Field(default=None, sa_type=Sealed)
    former_team_id: str | None = None
    """Set on the copy that a user keeps of a change in a team which they have left."""


class Flow(Row, table=True):
    """A connection's one authorization in progress: open, then answered, then done or failed."""

    __tablename__ = "oauth_flows"

    user_id: str
    connection_id: str = Field(foreign_key="connections.id", ondelete="CASCADE", unique=True)
    started_by: str | None = None
    """For a team's connection: the admin who began it. None if a key did, and then nobody can finish it."""
    stage: str = "open"
    state_digest: str = Field(unique=True)
    request: str | None = Field(default=None, sa_type=Sealed)
    return_url: str | None = Field(default=None, sa_type=FreeText)
    expires_at: datetime = Field(index=True)
    code: str | None = Field(default=None, sa_type=Sealed)
    ticket_digest: str | None = Field(default=None, unique=True)
    ticket_expires_at: datetime | None = None
    holder: str | None = None

    def is_for(self, person: Owner | None) -> bool:
        """Whether this is the one person who can finish it."""
        return person is not None and person.user_id == (self.started_by or self.user_id)


class Registration(Row, table=True):
    """A dynamic client, shared by the users of one issuer. It never changes, and each grant keeps its own copy."""

    __tablename__ = "oauth_registrations"

    key: str = Field(index=True)
    client: str | None = Field(default=None, sa_type=Sealed)


class Revocation(Row, table=True):
    """A discarded grant that has yet to be revoked at its provider."""

    __tablename__ = "oauth_revocations"

    user_id: str
    server: str
    server_id: str | None = None
    access: str | None = Field(default=None, sa_type=Sealed)
    grant: str | None = Field(default=None, sa_type=Sealed)
    due_at: datetime = Field(index=True)
