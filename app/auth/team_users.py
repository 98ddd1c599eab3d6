"""The admins' operations on users. A team's admins and keys reach that team's users alone."""

from sqlalchemy import sql
from sqlmodel import Session, col, func, select

from app.auth import credentials, users
from app.auth.models import User
from app.auth.principal import Principal, TeamRef, other_team
from app.auth.schemas import UserCreate, UserPublic, UserUpdate
from app.core.db.database import Database
from app.core.db.models import Actor
from app.core.db.transaction import Transaction, UserTransaction
from app.core.deps import CoreServices
from app.core.errors import Conflict, Forbidden, Invalid, NotFound
from app.core.settings import Settings
from app.ledger.models import Chain

_ACCOUNTS = sql.table("accounts", sql.column("user_id"), sql.column("confined_to"))  # Its model is in a package above.


def name_taken() -> Conflict:
    """Names are unique in a deployment, so a team learns that one is in use. It learns nothing of who has it."""
    return Conflict("name_taken", "That name is not available to your team. Use another.")


async def ensure(services: CoreServices, team: TeamRef, name: str, actor: Actor) -> User:
    """Finds the team's user, and creates them on first use. A user with no team is not the team's to take."""
    users.require_unreserved(name)

    def find_or_add(tx: Transaction) -> User:
        if found := users.find_by_name(tx, name):
            return found
        require_room(services.settings, tx, team)
        return users.add(tx, UserCreate(user=name, team=team.name), actor, set_by="team")

    user = await services.db.read(lambda session: users.find_by_name(session, name))
    user = user or await services.db.write(find_or_add, lock=users.DIRECTORY_LOCK)
    if user.team_id != team.id:
        raise name_taken()
    return user


async def create(services: CoreServices, principal: Principal, body: UserCreate) -> User:
    users.require_unreserved(body.user)
    require_may_give(principal, body.role)
    team, body = principal.managed_team, body.model_copy(update={"team": principal.team_named(body.team)})
    if services.settings.require_team and body.team is None and users.needs_team(body.role):
        raise users.no_team()

    def add(tx: Transaction) -> User:
        if found := users.find_by_name(tx, body.user):
            if team and found.team_id != team.id:
                raise name_taken()
            raise Conflict("name_taken", "That user exists. Change them with PATCH /v1/users/{id}.")
        if team:
            require_room(services.settings, tx, team)
        return users.add(tx, body, principal.actor, set_by=principal.set_by)

    return await services.db.write(add, lock=users.DIRECTORY_LOCK)


async def get(db: Database, principal: Principal, id: str) -> User:
    """Finds a user whom an admin manages, by our id or by the host's."""
    return await db.read(lambda session: _find(session, principal, id))


async def change(services: CoreServices, principal: Principal, id: str, body: UserUpdate) -> User:
    require_may_give(principal, body.role)
    if (team := principal.managed_team) and "team" in body.model_fields_set and body.team != team.name:
        raise other_team()
    user_id = (await get(services.db, principal, id)).id

    def apply(tx: UserTransaction) -> User:
        user = _find(tx, principal, user_id)
        if user.erasing:
            raise users.being_erased()
        if team:
            require_not_operator(user)
        body.require_expected(UserPublic.model_validate(user))
        if body.disabled or body.role not in (None, user.role):
            require_another_admin(tx, principal, user)
        users.apply_update(tx, user, body, principal.actor, set_by=principal.set_by)
        return user

    locks = [users.DIRECTORY_LOCK, credentials.LOCK]
    return await services.db.write_for(user_id, apply, also_lock=locks, is_long=True)


def require_may_erase(principal: Principal, session: Session, user: User) -> None:
    require_another_admin(session, principal, user)
    if team := principal.managed_team:
        require_not_operator(_find(session, principal, user.id))
        if session.exec(select(Chain.id).where(Chain.user_id == user.id, Chain.team_id != team.id)).first():
            raise Forbidden(
                "admin_only", "This user has history from before your team. Ask the operator to erase them."
            )


def require_another_admin(session: Session, principal: Principal, user: User) -> None:
    """Call under DIRECTORY_LOCK before `user` loses their rights. A key may remove the last, as it can undo that."""
    if principal.owner is None or user.role != principal.role or user.disabled:
        return
    others = select(User.id).where(User.role == user.role, User.id != user.id, ~col(User.disabled))
    if user.role == "team_admin":
        others = others.where(User.team_id == user.team_id)
    else:  # The role counts only for someone who can sign in with it.
        with_account = select(_ACCOUNTS.c.user_id).where(_ACCOUNTS.c.confined_to.is_(None))
        can_sign_in = col(User.id).in_(with_account) | (col(User.id) == principal.owner.user_id)
        others = others.where(can_sign_in, User.team_status == "active")
    if session.exec(others.limit(1)).first() is None:
        raise Conflict("last_admin", "That would leave no admin who can sign in. Make someone else an admin first.")


def require_may_give(principal: Principal, role: str | None) -> None:
    principal.require_any_admin()
    if role == "admin" and not principal.is_admin:
        raise Forbidden("admin_only", "Only the operator gives the role `admin`. Use `team_admin`.")


def require_not_operator(user: User) -> None:
    if user.is_operators:
        raise Forbidden("admin_only", f"That user is one of the operator's {user.role}s. Ask the operator.")


def require_still_admin(session: Session, principal: Principal, team: TeamRef) -> None:
    """For what must not outlive the role. Call it under DIRECTORY_LOCK, since the principal may be a cached one."""
    user = session.get(User, principal.owner.user_id) if principal.owner else None
    if principal.owner and (user is None or user.managed_team_id != team.id):
        raise Forbidden("admin_only", "You are no longer this team's admin. Ask one who is.")


def require_room(settings: Settings, session: Session, team: TeamRef) -> None:
    if session.exec(select(func.count()).where(col(User.team_id) == team.id)).one() >= settings.max_team_users:
        limit = f"{settings.max_team_users:,} users (DEPUTIZE_MAX_TEAM_USERS)"
        raise Invalid("too_many_users", f"A team may add up to {limit}. Erase some, or ask the operator.")


def _find(session: Session, principal: Principal, id: str) -> User:
    principal.require_any_admin()
    user = users.find(session, id)
    if user is None or ((team := principal.managed_team) and user.team_id != team.id):
        raise NotFound.of("user")
    return user
