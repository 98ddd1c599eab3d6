"""Makes, finds and suspends teams, and refuses those that are suspended or erased."""

import re
from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import delete, update
from sqlmodel import Session, col, func, or_, select

from app.auth.models import ErasedName, Team, TeamStatus, User
from app.auth.principal import Principal, invalidate_principals
from app.auth.schemas import TeamPublic
from app.core.db.database import Database, keyed_digest
from app.core.db.lists import ListQuery, View, equal
from app.core.db.models import SYSTEM, Actor
from app.core.db.statements import table_of
from app.core.db.transaction import Transaction
from app.core.errors import Conflict, Forbidden, Gone, Invalid, NotFound
from app.core.ids import new_id
from app.core.schemas import Page, UnknownName
from app.ledger import service as ledger

DIRECTORY_LOCK = "directory"
"""Held to create a user or a team, to move a user, and to change a team's status."""
STATUS_CHANGED = "team_status_changed"

_USERS = table_of(User)
_RESERVED_NAMES = re.compile(r"team_[0-9a-f]{30}", re.IGNORECASE)


def refusal(status: str, team_id: str | None) -> Forbidden | Gone | None:
    """Why nothing may be done for a team with this status."""
    if status == "suspended":
        return Forbidden("team_disabled", "This team is suspended. An admin can undo that with PATCH /v1/teams/{team}.")
    return None if status == "active" else erased(team_id)


def erased(team_id: str | None) -> Gone:
    return Gone("team_erased", "This team was erased. To use its name again, POST /v1/teams.", team_id=team_id)


def require_active(team: Team) -> Team:
    if error := refusal(team.status, team.id):
        raise error
    return team


def erased_team_key(session: Session, name: str) -> str:
    return keyed_digest(session, f"team\0{name}")


def erased_user_key(session: Session, name: str) -> str:
    return keyed_digest(session, f"user\0{name}")


def unknown_warning(name: str) -> UnknownName:
    detail = f"The team `{name}` did not exist yet, so it has no users. Check the spelling."
    return UnknownName(code="unknown_team", detail=detail)


def find_by_name(session: Session, name: str) -> Team | None:
    """The team that has this name, which may be suspended. Raises Gone if the name is an erased team's."""
    team = find_even_if_erased(session, name)
    if team and team.is_erased:
        raise erased(team.id)
    return team


def find_even_if_erased(session: Session, name: str) -> Team | None:
    if team := session.exec(select(Team).where(Team.name == name)).first():
        return team
    former = session.get(ErasedName, erased_team_key(session, name))
    return session.get(Team, former.team_id) if former else None


def ids_named(session: Session, name: str) -> list[str]:
    """For a filter on usage, where an erased team is still found by its name or our id, so that it can be billed."""
    team = find_even_if_erased(session, name) or session.get(Team, name)
    return [team.id] if team else []


def find(session: Session, principal: Principal, name: str) -> Team:
    """A team that the caller manages, by the host's name or our id. It may be suspended, and is not erased.

    A write that adds a row to the team must call this under DIRECTORY_LOCK, or an erasure could miss the row.
    """
    team = find_for_admin(session, principal, name)
    if team.is_erased:
        raise erased(team.id)
    return team


def find_for_admin(session: Session, principal: Principal, name: str) -> Team:
    """As `find`, but the team may be erased."""
    principal.require_any_admin()
    if (own := principal.managed_team) is not None:
        team = session.get(Team, own.id) if name in own else None
    else:
        team = find_even_if_erased(session, name) or session.get(Team, name)
    if team is None:
        raise NotFound("not_found", "No such team. GET /v1/teams lists them.")
    return team


def ensure(tx: Transaction, name: str, actor: Actor = SYSTEM) -> Team:
    """The team with this name, which is created on first use. It may be suspended."""
    tx.require_lock(DIRECTORY_LOCK)
    return find_by_name(tx, name) or _add(tx, name, actor)


async def create(db: Database, principal: Principal, name: str) -> TeamPublic:
    """An erased team's name may be used again, for a team that has nothing of the old one's."""
    principal.require_admin()

    def add_new(tx: Transaction) -> TeamPublic:
        if taken := tx.exec(select(Team).where(or_(Team.name == name, Team.id == name))).first():
            if taken.status == "erasing":
                raise Conflict("team_erasing", "That team is still being erased. Try again when its GET answers 410.")
            raise Conflict("name_taken", "That team exists. Change it with PATCH /v1/teams/{team}.")
        tx.exec(delete(ErasedName).where(col(ErasedName.id) == erased_team_key(tx, name)))
        return _show(_add(tx, name, principal.actor), 0)

    return await db.write(add_new, lock=DIRECTORY_LOCK)


async def get(db: Database, principal: Principal, name: str) -> TeamPublic:
    def read(session: Session) -> TeamPublic:
        team = find_for_admin(session, principal, name)
        if team.status == "erased":
            raise erased(team.id)
        return _show_all(session, [team])[0]

    return await db.scan(read)


async def list_all(db: Database, principal: Principal, list_query: ListQuery) -> Page[TeamPublic]:
    principal.require_any_admin()
    own = principal.managed_team
    wanted = [col(Team.status) != "erased", *equal(Team, name=list_query.team, id=own and own.id)]
    if list_query.user is not None:
        wanted.append(col(Team.id).in_(select(User.team_id).where(User.user == list_query.user)))
    return await View(Team, _show_all).page(db, replace(list_query, user=None, team=None), *wanted)


async def set_suspended(db: Database, principal: Principal, name: str, *, is_suspended: bool) -> None:
    principal.require_admin()

    def apply(tx: Transaction) -> None:
        team = find(tx, principal, name)
        if is_suspended:
            require_not_own(principal, team)
        if is_suspended != (team.status == "suspended"):
            set_status(tx, team, "suspended" if is_suspended else "active")
            record(tx, "team.suspended" if is_suspended else "team.resumed", team, principal.actor)

    await db.write(apply, lock=DIRECTORY_LOCK, is_long=True)


def require_not_own(principal: Principal, team: Team) -> None:
    if principal.team and principal.team.id == team.id:
        raise Conflict("own_team", "You are in this team, so this would shut you out. Leave the team first.")


def set_status(tx: Transaction, team: Team, status: TeamStatus) -> None:
    """From this commit on, no call is claimed on what a process had cached of the team's users."""
    tx.require_lock(DIRECTORY_LOCK)
    team.status = status
    members = update(_USERS).where(_USERS.c.team_id == team.id)
    # On the bare connection, so that other teams' caches stay valid.
    tx.connection().execute(members.values(team_status=status, access_version=new_id("access")))
    invalidate_principals(tx)
    tx.publish(STATUS_CHANGED, {"owner_id": team.id})


def record(tx: Transaction, kind: str, team: Team, actor: Actor) -> None:
    ledger.record(tx, kind, actor=actor, team=(team.id, team.name))


def _add(tx: Transaction, name: str, actor: Actor) -> Team:
    if _RESERVED_NAMES.fullmatch(name):
        raise Invalid("reserved_team", "Names that look like our `team_` ids are ours. Use your own.")
    if "model-keys" in name.split("/")[1:]:
        raise Invalid("reserved_team", "A name with `/model-keys` in it would read as another team's path. Change it.")
    tx.add(team := Team(id=new_id("team"), name=name))
    record(tx, "team.created", team, actor)
    return team


def _show_all(session: Session, teams: Sequence[Team]) -> list[TeamPublic]:
    of_these = col(User.team_id).in_([team.id for team in teams])
    members = dict(session.exec(select(User.team_id, func.count()).where(of_these).group_by(col(User.team_id))).all())
    return [_show(team, members.get(team.id, 0)) for team in teams]


def _show(team: Team, members: int) -> TeamPublic:
    return TeamPublic(
        id=team.id,
        user=None,
        team=team.name,
        created_at=team.created_at,
        members=members,
        disabled=team.status != "active",
        erasing=team.status == "erasing",
    )
