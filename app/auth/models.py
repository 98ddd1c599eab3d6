from datetime import datetime
from typing import Any, Literal

from sqlalchemy import Index, false
from sqlmodel import Field

from app.core.db.columns import JsonText, Sealed
from app.core.db.models import Actor, Owner, Row, where_set

HOST = "host"
"""The namespace of the host application's own user ids."""
CONSOLE = "console"
"""The namespace of console accounts, and the prefix of their `user`, which no id of the host's may have."""
SELF_SIGNED_IN = "own"
"""The `role` of a session that its user signed in to themselves, and not through a key that acts for them."""

TeamStatus = Literal["active", "suspended", "erasing", "erased"]


class Team(Row, table=True):
    """One of the host's customers. An erased team keeps its row for billing, with its id as its name."""

    __tablename__ = "teams"

    name: str = Field(unique=True)
    access_version: str = Field(default="", sa_column_kwargs={"server_default": ""})
    """See calls/access.py."""
    status: str = Field(default="active", sa_column_kwargs={"server_default": "active"})
    """A `TeamStatus`."""

    @property
    def is_erased(self) -> bool:
        return self.status in ("erasing", "erased")


class ErasedName(Row, table=True):
    """Refuses late requests for an erased team or one of its users. The id is the name's `keyed_digest`."""

    __tablename__ = "erased_names"

    team_id: str


class User(Row, table=True):
    __tablename__ = "users"
    __table_args__ = (
        Index(None, "user", "namespace", unique=True),
        where_set("users", "team_id", "id"),
        Index(None, "role", "team_id"),
    )

    namespace: str = HOST
    user: str
    display_name: str | None = None
    team_id: str | None = None
    team: str | None = None
    team_status: str = Field(default="active", sa_column_kwargs={"server_default": "active"})
    """A copy of the team's status, so that checking a user takes one row."""
    role: str = "member"
    role_set_by: str = Field(default="operator", sa_column_kwargs={"server_default": "operator"})
    """A `SetBy`: whose admin gave them that role in their present team."""
    email: str | None = None
    email_set_by: str | None = None
    """A `SetBy`. An address that a team's admin gave may be their own, so it goes when the user leaves their reach."""
    disabled: bool = False
    erasing: bool = False
    access_version: str = Field(default="", sa_column_kwargs={"server_default": ""})
    """See calls/access.py."""
    joined_names_version: int = Field(default=0, sa_column_kwargs={"server_default": "0"})
    """The version of their connection names at which they last changed teams. See connections/names.py."""

    @property
    def user_id(self) -> str:
        return self.id

    @property
    def team_disabled(self) -> bool:
        return self.team_status != "active"

    @property
    def is_operators(self) -> bool:
        """Whether they are one of the operator's own admins or auditors, who are out of a team's reach."""
        return self.role == "admin" or (self.role == "auditor" and self.role_set_by == "operator")

    @property
    def managed_team_id(self) -> str | None:
        return self.team_id if self.role == "team_admin" and not self.disabled else None

    @property
    def owner(self) -> Owner:
        return Owner(self.id, self.team_id, self.user, self.team)


class Credential(Row, table=True):
    """A service key, user key, token, login link or console session. Only its hash is kept."""

    __tablename__ = "credentials"
    __table_args__ = (where_set("credentials", "team_id", "kind", "id"), where_set("credentials", "maker_user_id"))

    kind: str
    digest: str = Field(unique=True)
    hint: str = ""
    name: str = ""
    user_id: str | None = Field(default=None, index=True)
    user: str | None = None
    team_id: str | None = None
    team: str | None = None
    role: str | None = None
    """A service key's rights when it acts for nobody, if it has any. For a session, see SELF_SIGNED_IN."""
    scopes: list[str] = Field(default_factory=list, sa_type=JsonText)
    agents: list[str] | None = Field(default=None, sa_type=JsonText)
    maker_id: str | None = Field(default=None, index=True)
    """The credential that issued this one. Revoking that one revokes this one too."""
    maker_user_id: str | None = None
    """The team admin who made this key for their team. It is revoked when they stop being that."""
    confined_to: str | None = None
    """A team's id, on its service keys and on all that they, or its admins' invitations, lead to.

    The team's admins may hold such a secret. So it works only while its user is in that team, and never as an `admin`.
    """
    author_ids: list[str] | None = Field(default=None, sa_type=JsonText)
    """See `Principal.author_ids`."""
    expires_at: datetime | None = Field(default=None, index=True)
    revoked_at: datetime | None = None


class Withdrawal(Row, table=True):
    """A revoked key, token or gateway grant, by its id, until its unfinished runs and calls are cancelled."""

    __tablename__ = "withdrawals"

    revoked_by: dict[str, Any] = Field(sa_type=JsonText)

    @property
    def actor(self) -> Actor:
        return Actor(**self.revoked_by)


class IdempotencyRecord(Row, table=True):
    """The id is a digest of the caller, the route and their key."""

    __tablename__ = "idempotency_records"
    __table_args__ = (Index(None, "is_of_call", "created_at"),)

    user_id: str | None = Field(default=None, index=True)
    request_digest: str
    """Empty once the object has been erased."""
    caller_digest: str | None = None
    """A digest of the key and rights that the request was made with. None on a record of version 1."""
    object_id: str = Field(index=True)
    is_of_call: bool = Field(default=False, sa_column_kwargs={"server_default": false()})
    """A call's record is kept for longer."""
    holder: str | None = None
    reply: str | None = Field(default=None, sa_type=Sealed)
