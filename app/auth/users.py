"""Creates, finds and changes users."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import delete
from sqlmodel import Session, col, or_, select

from app.auth import credentials, teams
from app.auth.models import CONSOLE, HOST, ErasedName, User
from app.auth.principal import Principal, invalidate_principals
from app.auth.schemas import UserCreate, UserPublic, UserUpdate
from app.core.db.database import Database
from app.core.db.lists import ListQuery, page
from app.core.db.models import Actor
from app.core.db.transaction import Transaction, UserTransaction
from app.core.errors import Conflict, DeputizeError, Forbidden, Gone, Invalid, NotFound
from app.core.ids import new_id
from app.core.schemas import Page, SetBy
from app.ledger import service as ledger

DIRECTORY_LOCK = teams.DIRECTORY_LOCK

_EDITABLE = {"team", "role", "disabled", "display_name", "email"}
_RESERVED_NAMES = re.compile(rf"{CONSOLE}:.*|usr_[0-9a-f]{{30}}", re.IGNORECASE)


@dataclass(frozen=True)
class MembershipChange:
    """Staged when a user's team, role or `disabled` may have changed. See accounts/membership.py."""

    user_id: str
    former_team_id: str | None
    actor: Actor


async def ensure(db: Database, *, name: str, team: str | None, actor: Actor, require_team: bool = False) -> User:
    """Finds the host application's user by name, and creates them on first use. A user with no team joins `team`."""
    require_unreserved(name)

    def look_up(session: Session) -> User | None:
        if (user := find_by_name(session, name)) is None and team is None:
            require_not_erased(session, name)
            if require_team:
                raise no_team()
        elif team and not (user and user.team) and (named := teams.find_by_name(session, team)):
            teams.require_active(named)
        return user

    # Refusals come from the read where they can, since a write that fails makes the others in its commit run again.
    user = await db.read(look_up) or await db.write(
        lambda tx: look_up(tx) or add(tx, UserCreate(user=name, team=team), actor), lock=DIRECTORY_LOCK
    )
    if team is not None and user.team is None:
        user = await db.write_for(user.id, partial(_join, user.id, team, actor), also_lock=[DIRECTORY_LOCK])
    if team is not None and team != user.team:
        raise Conflict(
            "team_conflict",
            "Deputize-Team differs from this user's team. Leave it out, or move the user with PATCH /v1/users/{id}.",
        )
    return user


def _join(user_id: str, team: str, actor: Actor, tx: UserTransaction) -> User:
    user = tx.get(User, user_id)
    if user is None or user.erasing:
        raise being_erased()
    if user.team is None:
        apply_update(tx, user, UserUpdate(team=team), actor)
    return user


def being_erased() -> Conflict:
    return Conflict("user_erased", "This user is being erased, which cannot be undone.")


def require_not_erased(session: Session, name: str) -> None:
    """Call before making a user with no team unasked. One of an erased team would come back with no rules."""
    if former := session.get(ErasedName, teams.erased_user_key(session, name)):
        detail = "This user was erased with their team. To make them again, name a team or POST /v1/users."
        raise Gone("team_erased", detail, team_id=former.team_id)


def no_team() -> Forbidden:
    return Forbidden(
        "team_required", "Every user here must be in a team (DEPUTIZE_REQUIRE_TEAM). Name one, as in Deputize-Team."
    )


def needs_team(role: str | None) -> bool:
    """Under DEPUTIZE_REQUIRE_TEAM. The operator's own admins and auditors are no customer's."""
    return role not in ("admin", "auditor")


async def get(db: Database, id: str) -> User:
    user = await db.read(lambda session: find(session, id))
    if user is None:
        raise NotFound.of("user")
    return user


async def list_all(db: Database, principal: Principal, list_query: ListQuery) -> Page[UserPublic]:
    principal.require_any_admin()
    return await page(db, User, list_query, principal.owns(User), show=UserPublic.model_validate)


def apply_update(
    tx: UserTransaction, user: User, body: UserUpdate, actor: Actor, *, set_by: SetBy = "operator"
) -> None:
    tx.require_lock(DIRECTORY_LOCK)
    tx.stage(MembershipChange(user.id, user.team_id, actor))
    managed_before, team_before = user.managed_team_id, user.team_id
    before = {name: getattr(user, name) for name in _EDITABLE}
    if "team" in body.model_fields_set and body.team != user.team:
        user.team, user.team_id = body.team, _id_of_active_team(tx, body.team, actor)
        user.team_status, user.role_set_by = "active", set_by
        if user.role == "team_admin":
            user.role = "member"  # The role was given for the old team.
    if body.role:
        user.role_set_by = set_by
    user.sqlmodel_update(body.model_dump(include={"role", "disabled"}, exclude_none=True))
    require_team_for_role(user.role, user.team)
    if "display_name" in body.model_fields_set:
        user.display_name = body.display_name
    if "email" in body.model_fields_set:
        user.email, user.email_set_by = body.email, set_by
    elif user.email_set_by == "team" and (user.team_id != team_before or user.role == "admin"):
        user.email = user.email_set_by = None
    if managed_before not in (None, user.managed_team_id):
        credentials.revoke_team_keys_of(tx, user.id, actor)
    if user.disabled != before["disabled"]:  # On enabling too, since version 1 kept a disabled user's sessions.
        tx.lock(credentials.LOCK)
        credentials.end_sessions(tx, user.id, actor)
    # The entry is the new team's to read, and their role in the old one is not.
    with_values = ("role", "disabled") if team_before in (None, user.team_id) else ()
    _record(tx, "user.changed", user, actor, **ledger.changes(before, user.model_dump(), with_values=with_values))
    invalidate_principals(tx)


def require_team_for_role(role: str | None, team: str | None) -> None:
    if role == "team_admin" and team is None:
        raise Invalid("invalid_role", "A `team_admin` is the admin of one team. Give `team` too.")


def require_unreserved(name: str) -> None:
    """Refuses a name that could be mistaken for a console account's or for one of our ids."""
    if _RESERVED_NAMES.fullmatch(name):
        raise Invalid(
            "reserved_user", f"Ids that start with `{CONSOLE}:`, or look like our `usr_` ids, are ours. Use your own."
        )


def team_id(tx: Transaction, name: str) -> str:
    """Our id for the host's team, which is created on first use. Raises Gone for an erased team."""
    return teams.ensure(tx, name).id


def refusal(user: User | None, *, require_team: bool = False) -> DeputizeError | None:
    """Why nothing may be done as this user."""
    if user and (error := teams.refusal(user.team_status, user.team_id)):
        return error
    if user is None or user.disabled:
        return Forbidden("user_disabled", "This user is disabled. An admin can enable them with PATCH /v1/users/{id}.")
    return no_team() if require_team and user.team is None and needs_team(user.role) else None


def require_active(user: User | None, *, require_team: bool = False) -> User:
    if error := refusal(user, require_team=require_team):
        raise error
    assert user is not None
    return user


def find(session: Session, id: str) -> User | None:
    """By our id or by the host's."""
    return session.exec(select(User).where(or_(User.id == id, User.user == id))).first()


def find_by_name(session: Session, name: str) -> User | None:
    return session.exec(select(User).where(User.user == name)).first()


def add(tx: Transaction, body: UserCreate, actor: Actor, *, set_by: SetBy = "operator") -> User:
    tx.require_lock(DIRECTORY_LOCK)
    require_team_for_role(body.role, body.team)
    namespace = CONSOLE if body.user.startswith(f"{CONSOLE}:") else HOST
    team = _id_of_active_team(tx, body.team, actor)
    user = User(id=new_id("usr"), namespace=namespace, team_id=team, role_set_by=set_by, **body.model_dump())
    user.email_set_by = set_by
    tx.add(user)
    tx.exec(delete(ErasedName).where(col(ErasedName.id) == teams.erased_user_key(tx, user.user)))
    _record(tx, "user.created", user, actor)
    return user


def _id_of_active_team(tx: Transaction, name: str | None, actor: Actor) -> str | None:
    return name and teams.require_active(teams.ensure(tx, name, actor)).id


def _record(tx: Transaction, kind: str, user: User, actor: Actor, **changes: Any) -> None:
    facts, content = {"role": user.role, "disabled": user.disabled}, {"email": user.email} if user.email else {}
    ledger.record(tx, kind, actor=actor, owner=user.owner, facts=facts | changes, content=content)
