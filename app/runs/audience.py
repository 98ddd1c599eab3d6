"""Who can use a saved agent or a skill: one user, one team, or everyone. Admins move it between them."""

from dataclasses import dataclass
from typing import Any

from sqlmodel import Session

from app.auth import teams, users
from app.auth.models import User
from app.auth.principal import Principal, TeamRef
from app.core.db.models import Owner
from app.core.db.transaction import Transaction
from app.core.errors import Conflict, Invalid, NotFound
from app.ledger import service as ledger
from app.runs.models import Agent, Skill
from app.runs.schemas import Sharing, SharingUpdate


@dataclass(frozen=True)
class Audience:
    """A user if `user_id` is set, or else a team, or else everyone. Each can also use what the wider ones can."""

    user_id: str | None = None
    team_id: str | None = None
    user: str | None = None
    team: str | None = None

    @classmethod
    def of(cls, owned: Owner | Agent | Skill) -> "Audience":
        return cls(owned.user_id, owned.team_id, owned.user, owned.team)

    @classmethod
    def of_team(cls, team: TeamRef | None) -> "Audience":
        return cls(team_id=team.id, team=team.name) if team else cls()

    @classmethod
    def of_caller(cls, principal: Principal) -> "Audience":
        return cls.of(principal.owner) if principal.owner else cls.of_team(principal.team)

    @property
    def id(self) -> str | None:
        """The user's or the team's."""
        return self.user_id or self.team_id

    @property
    def owner(self) -> Owner | None:
        return Owner(self.user_id, self.team_id, self.user, self.team) if self.user_id and self.user else None

    @property
    def columns(self) -> dict[str, Any]:
        return dict(vars(self))

    @property
    def lock(self) -> str:
        return self.user_id or teams.DIRECTORY_LOCK

    def scopes(self, everyone: str) -> list[str]:
        """The scopes that it can use, in the order in which a name is looked up. The first is its own."""
        return [*filter(None, (self.user_id, self.team_id)), everyone]

    def includes(self, other: "Audience") -> bool:
        return self.id is None or self.id in (other.user_id, other.team_id)

    def record(self, tx: Transaction, kind: str, principal: Principal, **payload: Any) -> None:
        """Appends to its chain of the ledger."""
        team = (self.team_id, self.team) if self.team_id and self.team else None
        ledger.record(tx, kind, actor=principal.actor, owner=self.owner, team=team, **payload)

    def record_move(self, tx: Transaction, noun: str, principal: Principal, to: "Audience", **facts: Any) -> None:
        """On both chains. Neither entry names the other side, which may be another team."""
        kind = f"{noun}.unshared" if to.user_id else f"{noun}.shared"
        for each in (self, to):
            each.record(tx, kind, principal, facts=facts | {"from": self._level, "to": to._level})

    @property
    def _level(self) -> str:
        return "user" if self.user_id else "team" if self.team_id else "deployment"


def for_new(session: Session, principal: Principal, body: Sharing) -> Audience:
    if body.team and not body.shared and "shared" in body.model_fields_set:
        raise _contradiction()
    if not (body.shared or body.team):
        return Audience.of(principal.acting())
    principal.require_any_admin()
    if (name := principal.team_named(body.team)) is None:
        return Audience()
    team = teams.find(session, principal, name)
    return Audience(team_id=team.id, team=team.name)


def after_change(session: Session, principal: Principal, row: Agent | Skill, body: SharingUpdate) -> Audience:
    """Checks that the caller may change the row, and returns whose it is to be."""
    current = Audience.of(row)
    require_manager(principal, current)
    if body.user and (body.shared is not False or current.user_id):
        raise Invalid("invalid_sharing", "`user` says who gets what is unshared. Send it only with `shared: false`.")
    if body.shared is False:
        if body.team:
            raise _contradiction()
        return current if current.user_id else _next_owner(session, principal, row, body.user)
    names_team = "team" in body.model_fields_set
    if body.team or (body.shared and (names_team or current.user_id)):
        return for_new(session, principal, Sharing(shared=True, team=body.team))
    if names_team and current.user_id is None and current.team_id:
        detail = "`team: null` is unclear alone. Add `shared: true` for everyone, or `shared: false` for one user."
        raise Invalid("invalid_sharing", detail)
    return current


def require_manager(principal: Principal, audience: Audience) -> None:
    """For a row that the caller can see, so a team's is their own team's unless they are the operator's admin."""
    if audience.id is None:
        principal.require_admin()
    elif audience.user_id is None:
        principal.require_any_admin()


def require_unchanged(locked: Audience, current: Audience) -> None:
    """A write's lock is chosen before the write, by whose the row then was."""
    if locked.id != current.id:
        raise changed_meanwhile()


def changed_meanwhile() -> Conflict:
    return Conflict("changed_meanwhile", "Someone else changed it during this request. Read it, and try again.")


def _next_owner(session: Session, principal: Principal, row: Agent | Skill, name: str | None) -> Audience:
    """The named user, or else the author, or else the caller. By default a team's row never leaves the team."""
    if name:
        user = users.find(session, name)
        if user is None or user.erasing or not (principal.is_admin or user.team_id == row.team_id):
            raise NotFound.of("user")
        return Audience.of(user.owner)
    for id in filter(None, (row.author_id, principal.owner and principal.owner.user_id)):
        if (user := session.get(User, id)) and not user.erasing and row.team_id in (None, user.team_id):
            return Audience.of(user.owner)
    raise Invalid("invalid_sharing", "Its author has left, or was a key. Say who gets it in `user`, or delete it.")


def _contradiction() -> Invalid:
    return Invalid("invalid_sharing", "`team` shares it with that team, so leave out `shared: false` or `team`.")
