from datetime import datetime

from sqlalchemy import Index
from sqlmodel import Field

from app.core.db.models import Owned, Row


class Account(Owned, table=True):
    """How one user signs in to the console: with a password, or as one subject of one OpenID provider."""

    __tablename__ = "accounts"
    __table_args__ = (Index(None, "user_id", unique=True), Index(None, "issuer", "subject", unique=True))
    follows_user = True

    email: str = Field(unique=True)
    password_hash: str | None = None
    issuer: str | None = None
    subject: str | None = None

    @property
    def method(self) -> str:
        return "password" if self.password_hash else "openid"


class Invitation(Row, table=True):
    """Deleted when it is accepted. Only its hash is kept."""

    __tablename__ = "invitations"

    digest: str = Field(unique=True)
    email: str = Field(unique=True)
    user: str = Field(index=True)
    user_id: str | None = Field(default=None, index=True)
    """Set when that user exists already."""
    team: str | None = None
    role: str | None = None
    resets: bool
    expires_at: datetime


class Attempts(Row, table=True):
    """Tries at a password since `created_at`. The id is a digest of what is counted."""

    __tablename__ = "sign_in_attempts"

    count: int = 0


class Erasure(Row, table=True):
    """A user who is being erased, or was a short while ago. The id is theirs."""

    __tablename__ = "erasures"

    actor_id: str
    finished_at: datetime | None = None
