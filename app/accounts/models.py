from datetime import datetime

from sqlalchemy import Index
from sqlmodel import Field

from app.core.db.models import Owned, Row, where_set


class Account(Owned, table=True):
    """How one user signs in to the console: with a password, or as one subject of one OpenID provider."""

    __tablename__ = "accounts"
    __table_args__ = (
        Index(None, "user_id", unique=True),
        Index(None, "issuer", "subject", unique=True),
        where_set("accounts", "team_id", "id"),
    )

    email: str = Field(unique=True)
    password_hash: str | None = None
    issuer: str | None = None
    subject: str | None = None
    confined_to: str | None = None
    """As on the invitation that last set how it signs in."""

    @property
    def method(self) -> str:
        return "password" if self.password_hash else "openid"


class Invitation(Row, table=True):
    """Deleted when it is accepted. Only its hash is kept."""

    __tablename__ = "invitations"
    __table_args__ = (where_set("invitations", "confined_to", "id"),)

    digest: str = Field(unique=True)
    email: str = Field(unique=True)
    user: str = Field(index=True)
    user_id: str | None = Field(default=None, index=True)
    """Set when that user exists already."""
    team: str | None = None
    role: str | None = None
    confined_to: str | None = None
    """The id of the team whose admin made it. See `Credential.confined_to`."""
    maker_key_id: str | None = None
    """The team's key that made it, directly or through a session. Revoking that key closes it."""
    maker_user_id: str | None = None
    """The team admin who made it. It is withdrawn when they stop being that."""
    resets: bool
    expires_at: datetime


class SignInAttempts(Row, table=True):
    """Counts password attempts since `created_at`. The id is a digest of the email, the address, or both."""

    __tablename__ = "sign_in_attempts"

    count: int = 0


class Erasure(Row, table=True):
    """A user or a team that is being erased, or was a short while ago. The id is theirs.

    An id that starts with `content_` stands for the sessions and calls that were erased in one hour, until the purge.
    """

    __tablename__ = "erasures"

    actor_id: str
    finished_at: datetime | None = None
    purged_at: datetime | None = None
    """When the deleted rows' bytes left the database's files. None while that is still to be done."""
