"""Who is calling, and what they may see and do."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, TypeVar, get_args

from sqlalchemy import ColumnElement, false, true

from app.core.db.models import Actor, Owner, Row
from app.core.db.session import Session
from app.core.db.statements import table_of
from app.core.errors import BadRequest, Forbidden, NotFound

R = TypeVar("R", bound=Row)

Scope = Literal["tools", "runs", "runs:read", "connections", "usage", "approvals"]
UserRole = Literal["member", "approver", "auditor", "admin"]

ALL_SCOPES: frozenset[Scope] = frozenset(get_args(Scope))
DEFAULT_SCOPES: list[Scope] = ["tools", "runs", "connections", "usage"]


@dataclass(frozen=True)
class Principal:
    credential_id: str
    credential_kind: str
    role: str
    """`admin` or `auditor` for a service key alone; otherwise the user's role.

    A user is an admin only in a session that they signed in to themselves. That caller also has an `owner`.
    """
    owner: Owner | None
    """The user whom the caller is, or acts as."""
    scopes: frozenset[str]
    agents: tuple[str, ...] | None = None
    expires_at: datetime | None = None

    @property
    def personal(self) -> "Principal":
        """The caller without an admin's reach, for what is done in their own name."""
        return replace(self, role="member") if self.is_admin and self.owner else self

    @property
    def is_admin(self) -> bool:
        return self.role == "admin"

    @property
    def is_auditor(self) -> bool:
        return self.role == "auditor"

    @property
    def actor(self) -> Actor:
        id = self.owner.user_id if self.owner else self.credential_id
        return Actor(id, "admin" if self.is_admin else "auditor" if self.is_auditor else "user")

    def require(self, *any_of: Scope) -> None:
        if self.scopes.isdisjoint(any_of):
            if self.is_auditor:
                raise Forbidden("read_only", "An auditor reads the ledger and usage, and nothing else.")
            raise Forbidden(
                "missing_scope", f"This needs the `{any_of[0]}` scope. Use a credential that was made with it."
            )

    def require_admin(self) -> None:
        if not self.is_admin:
            raise Forbidden("admin_only", "This needs an admin: a service key with no Deputize-User, or their session.")

    def acting(self) -> Owner:
        if self.owner is None:
            raise BadRequest("user_required", "This is done for a user. Name one in the Deputize-User header.")
        return self.owner

    def owns(self, table: type[Row]) -> ColumnElement[bool]:
        """The condition that every read of users' rows carries."""
        if self.is_admin:
            return true()
        return table_of(table).c.user_id == self.owner.user_id if self.owner else false()

    def audits(self, table: type[Row]) -> ColumnElement[bool]:
        """As `owns`, for the ledger and usage. An auditor reads their team's rows, or everyone's if in no team."""
        if not self.is_auditor:
            return self.owns(table)
        return table_of(table).c.team_id == self.owner.team_id if self.owner and self.owner.team_id else true()

    def find(self, session: Session, table: type[R], id: str) -> R:
        owned = {} if self.is_admin else {"user_id": self.owner and self.owner.user_id}  # NULL equals nothing.
        row = session.where(table, id=id, **owned).first()
        if row is None:
            raise NotFound.of(table_of(table).name.removesuffix("s"))
        return row
