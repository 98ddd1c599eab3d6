"""Creates, finds and changes users."""

import re

from sqlalchemy import update
from sqlmodel import Session, or_, select

from app.auth import credentials, teams
from app.auth.models import CONSOLE, HOST, User
from app.auth.principal import Principal, invalidate_principals
from app.auth.schemas import UserCreate, UserPublic, UserUpdate
from app.core.db.database import Database
from app.core.db.lists import ListQuery, page
from app.core.db.models import Actor
from app.core.db.statements import table_of
from app.core.db.transaction import Transaction, UserTransaction
from app.core.deps import CoreServices
from app.core.errors import Conflict, DeputizeError, Forbidden, Invalid, NotFound
from app.core.ids import new_id
from app.core.schemas import Page
from app.ledger import service as ledger

DIRECTORY_LOCK = teams.DIRECTORY_LOCK

_RESERVED_NAMES = re.compile(rf"{CONSOLE}:.*|usr_[0-9a-f]{{30}}", re.IGNORECASE)


async def ensure(db: Database, *, name: str, team: str | None, actor: Actor) -> User:
    """Finds the host application's user by name, and creates them on first use."""
    require_unreserved(name)
    user = await db.read(lambda session: find_by_name(session, name)) or await db.write(
        lambda tx: find_by_name(tx, name) or add(tx, UserCreate(user=name, team=team), actor), lock=DIRECTORY_LOCK
    )
    if team is not None and team != user.team:
        raise Conflict(
            "team_conflict",
            "Deputize-Team differs from this user's team. Leave it out, or move the user with PATCH /v1/users/{id}.",
        )
    return user


async def get(db: Database, id: str) -> User:
    """Finds a user by our id or by the host's."""
    user = await db.first(select(User).where(or_(User.id == id, User.user == id)))
    if user is None:
        raise NotFound.of("user")
    return user


async def list_all(db: Database, principal: Principal, list_query: ListQuery) -> Page[UserPublic]:
    principal.require_any_admin()
    return await page(db, User, list_query, principal.owns(User), show=UserPublic.model_validate)


def apply_update(services: CoreServices, tx: UserTransaction, user: User, body: UserUpdate, actor: Actor) -> None:
    tx.require_lock(DIRECTORY_LOCK)
    managed_before = user.managed_team_id
    if "team" in body.model_fields_set:
        if user.role == "team_admin" and body.team != user.team:
            user.role = "member"  # The role was given for the old team.
        _move(services, tx, user, body.team)
    user.sqlmodel_update(body.model_dump(include={"role", "disabled"}, exclude_none=True))
    require_team_for_role(user.role, user.team)
    if managed_before not in (None, user.managed_team_id):
        credentials.revoke_team_keys_of(tx, user.id, actor)
    _record(tx, "user.changed", user, actor)
    invalidate_principals(tx)


def require_team_for_role(role: str | None, team: str | None) -> None:
    if role == "team_admin" and team is None:
        raise Invalid("team_required", "A `team_admin` is the admin of one team. Give `team` too.")


def require_unreserved(name: str) -> None:
    """Refuses a name that could be mistaken for a console account's or for one of our ids."""
    if _RESERVED_NAMES.fullmatch(name):
        raise Invalid(
            "reserved_user", f"Ids that start with `{CONSOLE}:`, or look like our `usr_` ids, are ours. Use your own."
        )


def team_id(tx: Transaction, name: str) -> str:
    """Our id for the host's team, which is created on first use. Raises Gone for an erased team."""
    return teams.ensure(tx, name).id


def refusal(user: User | None) -> DeputizeError | None:
    """Why nothing may be done as this user."""
    if user and (error := teams.refusal(user.team_status, user.team_id)):
        return error
    if user is None or user.disabled:
        return Forbidden("user_disabled", "This user is disabled. An admin can enable them with PATCH /v1/users/{id}.")
    return None


def require_active(user: User | None) -> User:
    if error := refusal(user):
        raise error
    assert user is not None
    return user


def find_by_name(session: Session, name: str) -> User | None:
    return session.exec(select(User).where(User.user == name)).first()


def add(tx: Transaction, body: UserCreate, actor: Actor) -> User:
    tx.require_lock(DIRECTORY_LOCK)
    require_team_for_role(body.role, body.team)
    namespace = CONSOLE if body.user.startswith(f"{CONSOLE}:") else HOST
    team = body.team and teams.require_active(teams.ensure(tx, body.team, actor)).id
    user = User(id=new_id("usr"), namespace=namespace, team_id=team, **body.model_dump())
    tx.add(user)
    _record(tx, "user.created", user, actor)
    return user


def _move(services: CoreServices, tx: Transaction, user: User, team: str | None) -> None:
    if team == user.team:
        return
    user.team, user.team_id = team, team and teams.require_active(teams.ensure(tx, team)).id
    user.team_status = "active"
    for table in map(table_of, services.tables.moved_with_user):
        tx.exec(update(table).where(table.c.user_id == user.id).values(team=user.team, team_id=user.team_id))


def _record(tx: Transaction, kind: str, user: User, actor: Actor) -> None:
    ledger.record(tx, kind, actor=actor, owner=user.owner, facts={"role": user.role, "disabled": user.disabled})
