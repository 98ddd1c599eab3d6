"""Who is calling, and what they may see and do."""

import math
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from time import monotonic
from typing import Any, Literal, NamedTuple, TypeVar, get_args

from cachetools import LRUCache
from sqlalchemy import ColumnElement, bindparam, false, true
from sqlmodel import Session, select
from sqlmodel.sql.expression import SelectOfScalar

from app.core.db.models import Actor, Owned, Owner, Row
from app.core.db.statements import table_of
from app.core.db.transaction import Transaction
from app.core.errors import BadRequest, Forbidden, NotFound
from app.core.ids import now
from app.core.schemas import SetBy

R = TypeVar("R", bound=Row)

Scope = Literal["tools", "runs", "runs:read", "connections", "usage", "approvals"]
UserRole = Literal["member", "approver", "auditor", "team_admin", "admin"]

ALL_SCOPES: frozenset[Scope] = frozenset(get_args(Scope))
DEFAULT_SCOPES: list[Scope] = ["tools", "runs", "connections", "usage"]


CACHE_SECONDS = 2.0
"""How long a principal is cached, and so the longest that another replica accepts a revoked key."""
PRINCIPALS_CHANGED = "callers_changed"
_MAX_CACHED = 20_000

_CacheKey = tuple[str, str | None, str | None]


class TeamRef(NamedTuple):
    id: str
    name: str


@dataclass(frozen=True)
class Principal:
    credential_id: str
    credential_kind: str
    role: str
    """`admin`, `team_admin` or `auditor` for a service key alone; otherwise the user's role.

    A user is an `admin` only in a session that they signed in to themselves, and a `team_admin` only in a session
    or through Deputize-User. That caller also has an `owner`.
    """
    owner: Owner | None
    """The user whom the caller is, or acts as."""
    scopes: frozenset[str]
    agents: tuple[str, ...] | None = None
    expires_at: datetime | None = None
    key_id: str | None = None
    """The key that is, or that made, the credential."""
    client_name: str | None = None
    """The name of that key, or of the gateway client."""
    key_team: TeamRef | None = None
    """The team that the credential is confined to. See `Credential.confined_to`."""
    author_ids: tuple[str, ...] = ()
    """The team admins who made this credential, or a key that it comes from. They may be the ones using it."""

    @property
    def seconds_left(self) -> float:
        """Until the credential expires."""
        return math.inf if self.expires_at is None else max((self.expires_at - now()).total_seconds(), 0)

    @property
    def team(self) -> TeamRef | None:
        """The user's team, or the key's if it acts for nobody."""
        if self.owner is None:
            return self.key_team
        return TeamRef(self.owner.team_id, self.owner.team) if self.owner.team_id and self.owner.team else None

    @property
    def managed_team(self) -> TeamRef | None:
        """The team that the caller is an admin of. None for the operator's admins, who manage every team."""
        return self.team if self.role == "team_admin" else None

    @property
    def requester_columns(self) -> dict[str, Any]:
        """The columns that name the caller on the runs and calls that they start."""
        kind = "key" if self.key_id == self.credential_id else self.credential_kind
        client = {"id": self.key_id or self.credential_id, "kind": kind, "name": self.client_name or None}
        return {"credential_id": self.credential_id, "key_id": self.key_id, "client": client}

    @property
    def personal(self) -> "Principal":
        """The caller without admin rights over other users, for what is done in their own name."""
        return replace(self, role="member") if self.is_any_admin and self.owner else self

    @property
    def is_admin(self) -> bool:
        return self.role == "admin"

    @property
    def is_any_admin(self) -> bool:
        return self.is_admin or self.managed_team is not None

    @property
    def set_by(self) -> SetBy:
        """For what this admin sets."""
        return "team" if self.managed_team else "operator"

    @property
    def is_auditor(self) -> bool:
        return self.role == "auditor"

    @property
    def actor(self) -> Actor:
        id = self.owner.user_id if self.owner else self.credential_id
        return Actor(id, "admin" if self.is_any_admin else "auditor" if self.is_auditor else "user")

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

    def require_any_admin(self) -> None:
        """Lets a team's admin in too, so the operation must keep to `managed_team`."""
        if not self.is_any_admin:
            self.require_admin()

    def team_named(self, name: str | None) -> str | None:
        """The team for what an admin makes. A team admin's own is the default, and the only one that they may name."""
        if (team := self.managed_team) is None:
            return name
        if name not in (None, team.name):
            raise other_team()
        return team.name

    def require_may_act_for(self, row: Owned) -> None:
        """A team admin reads, stops and deletes what is their users'. Whatever would run as that user is refused."""
        if (team := self.managed_team) and row.user_id not in (team.id, self.owner and self.owner.user_id):
            raise Forbidden("owner_only", "This would act in another user's name. Ask them to do it.")

    def acting(self) -> Owner:
        if self.owner is None:
            raise BadRequest("user_required", "This is done for a user. Name one in the Deputize-User header.")
        return self.owner

    def owns(self, table: type[Row]) -> ColumnElement[bool]:
        """The condition that every read of users' rows carries."""
        if self.is_admin:
            return true()
        if team := self.managed_team:
            return _of_team(table, team)
        if self.owner is None:
            return false()
        own = table_of(table).c.user_id == self.owner.user_id
        # What the user did in an earlier team is not for this team's credentials.
        return own & (table_of(table).c.team_id == self.key_team.id) if self.key_team else own

    def audits(self, table: type[Row]) -> ColumnElement[bool]:
        """As `owns`, for the ledger and usage. An auditor reads their team's rows, or everyone's if in no team."""
        if not self.is_auditor:
            return self.owns(table)
        return _of_team(table, team) if (team := self.team) else true()

    def find(self, session: Session, table: type[R], id: str) -> R:
        """The row, if the caller `owns` it."""
        team = self.managed_team or self.key_team
        owners = {} if self.is_any_admin else {"user_id": self.owner and self.owner.user_id}  # NULL equals nothing.
        owners |= {"team_id": team.id} if team else {}
        row: R | None = session.exec(_by_id(table, *owners), params={"id": id, **owners}).first()
        if row is None:
            raise NotFound.of(table_of(table).name.removesuffix("s"))
        return row


def set_by_operator(noun: str) -> Forbidden:
    return Forbidden("set_by_operator", f"The operator set this {noun}. Ask them to change it, or add a stricter one.")


def other_team() -> Forbidden:
    """The same whether or not that team exists."""
    return Forbidden("other_team", "You manage one team, and this names another. Name your own, or leave it out.")


def _of_team(table: type[Row], team: TeamRef) -> ColumnElement[bool]:
    """The id decides. The name selects nothing more, and lets the indexes for the `team` filter serve."""
    columns = table_of(table).c
    return (columns.team_id == team.id) & (columns.team == team.name if "team" in columns else true())


@cache
def _by_id(table: type[Row], *owner_columns: str) -> SelectOfScalar[Any]:
    return select(table).where(*(table_of(table).c[name] == bindparam(name) for name in ("id", *owner_columns)))


class PrincipalCache:
    """Principals that were authenticated a moment ago, so that a busy caller costs no query on each request."""

    def __init__(self) -> None:
        self._principals: LRUCache[_CacheKey, tuple[Principal, float]] = LRUCache(_MAX_CACHED)
        self._cleared_at = 0.0

    def get(self, key: _CacheKey) -> Principal | None:
        principal, good_until = self._principals.get(key, (None, 0.0))
        return principal if monotonic() < good_until else None

    def put(self, key: _CacheKey, principal: Principal, *, read_at: float, expires_in: float | None) -> None:
        if read_at > self._cleared_at:
            self._principals[key] = (
                principal,
                read_at + min(CACHE_SECONDS, CACHE_SECONDS if expires_in is None else expires_in),
            )

    def is_current(self, read_at: float) -> bool:
        """Whether a principal that was read then would still be served from here."""
        return self._cleared_at < read_at and monotonic() < read_at + CACHE_SECONDS

    def clear(self, _: object) -> None:
        self._principals.clear()
        self._cleared_at = monotonic()


def invalidate_principals(tx: Transaction) -> None:
    tx.publish(PRINCIPALS_CHANGED)
