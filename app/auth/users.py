import re
from dataclasses import replace

from sqlalchemy import update
from sqlmodel import col, func, or_, select

from app.auth import recent
from app.auth.models import CONSOLE, HOST, Credential, Team, User
from app.auth.principal import Principal
from app.auth.schemas import TeamPublic, UserCreate, UserPublic, UserUpdate
from app.core.db.listing import Listing, equal, page
from app.core.db.models import Actor, Owned
from app.core.db.session import Session
from app.core.db.statements import table_of
from app.core.db.transaction import Tx
from app.core.errors import Conflict, Invalid, NotFound
from app.core.ids import new_id
from app.core.runtime import Runtime
from app.core.shapes import Page
from app.ledger import service as ledger

DIRECTORY = "directory"
"""The lock on making users and teams."""

_OUR_NAMES = re.compile(rf"{CONSOLE}:.*|usr_[0-9a-f]{{30}}", re.IGNORECASE)


async def ensure(rt: Runtime, *, name: str, team: str | None, actor: Actor) -> User:
    """The host's user, made on first use."""
    require_hosts(name)
    user = await rt.db.read(lambda session: named(session, name)) or await rt.db.write(
        lambda tx: named(tx, name) or add(tx, UserCreate(user=name, team=team), actor), lock=DIRECTORY
    )
    if team is not None and team != user.team:
        raise Conflict(
            "team_conflict",
            "Deputize-Team differs from this user's team. Leave it out, or move the user with PATCH /v1/users/{id}.",
        )
    return user


async def create(rt: Runtime, principal: Principal, body: UserCreate) -> User:
    require_hosts(body.user)

    def add_new(tx: Tx) -> User:
        if named(tx, body.user):
            raise Conflict("name_taken", "That user exists. Change them with PATCH /v1/users/{id}.")
        return add(tx, body, principal.actor)

    return await rt.db.write(add_new, lock=DIRECTORY)


async def get(rt: Runtime, id: str) -> User:
    """By our id or their `user`."""
    user = await rt.db.first(select(User).where(or_(User.id == id, User.user == id)))
    if user is None:
        raise NotFound.of("user")
    return user


async def list_all(rt: Runtime, listing: Listing) -> Page[UserPublic]:
    return await page(rt.db, User, listing, show=UserPublic.model_validate)


async def list_teams(rt: Runtime, listing: Listing) -> Page[TeamPublic]:
    def show(team: Team) -> TeamPublic:
        return TeamPublic(id=team.id, user=None, team=team.name, created_at=team.created_at, members=0)

    wanted = equal(Team, name=listing.team)
    if listing.user is not None:
        wanted.append(col(Team.id).in_(select(User.team_id).where(User.user == listing.user)))
    teams = await page(rt.db, Team, replace(listing, user=None, team=None), *wanted, show=show)
    ids = [team.id for team in teams.data]
    counting = select(User.team_id, func.count()).where(col(User.team_id).in_(ids)).group_by(col(User.team_id))
    members = dict(await rt.db.scan(lambda session: session.exec(counting).all()))
    for team in teams.data:
        team.members = members.get(team.id, 0)
    return teams


async def change(rt: Runtime, principal: Principal, id: str, body: UserUpdate) -> User:
    user_id = (await get(rt, id)).id

    def apply(tx: Tx) -> User:
        user = tx.get(User, user_id)
        if user is None or user.erasing:
            raise Conflict("user_erased", "This user is being erased, which cannot be undone.")
        alter(tx, user, body, principal.actor)
        return user

    return await rt.db.write(apply, lock=[user_id, DIRECTORY])


def alter(tx: Tx, user: User, body: UserUpdate, actor: Actor) -> None:
    """Needs the user's lock and DIRECTORY."""
    if "team" in body.model_fields_set:
        _move(tx, user, body.team)
    user.sqlmodel_update(body.model_dump(include={"role", "disabled"}, exclude_none=True))
    _record(tx, "user.changed", user, actor)
    recent.forget(tx)


def require_hosts(name: str) -> None:
    """Keeps `user` unambiguous wherever it is shown or filtered on."""
    if _OUR_NAMES.fullmatch(name):
        raise Invalid(
            "reserved_user", f"Ids that start with `{CONSOLE}:`, or look like our `usr_` ids, are ours. Use your own."
        )


def team_id(tx: Tx, name: str) -> str:
    """Our id for the host's team, made on first use. Needs the DIRECTORY lock."""
    team = tx.exec(select(Team).where(Team.name == name)).first() or Team(id=new_id("team"), name=name)
    tx.add(team)
    return team.id


def named(session: Session, name: str) -> User | None:
    return session.exec(select(User).where(User.user == name)).first()


def add(tx: Tx, body: UserCreate, actor: Actor) -> User:
    """Needs the DIRECTORY lock."""
    namespace = CONSOLE if body.user.startswith(f"{CONSOLE}:") else HOST
    team = body.team and team_id(tx, body.team)
    user = User(id=new_id("usr"), namespace=namespace, team_id=team, **body.model_dump())
    tx.add(user)
    _record(tx, "user.created", user, actor)
    return user


def _move(tx: Tx, user: User, team: str | None) -> None:
    user.team, user.team_id = team, team and team_id(tx, team)
    for table in (table_of(Credential), *(table_of(model) for model in Owned.__subclasses__() if model.follows_user)):
        tx.exec(update(table).where(table.c.user_id == user.id).values(team=user.team, team_id=user.team_id))


def _record(tx: Tx, kind: str, user: User, actor: Actor) -> None:
    ledger.record(tx, kind, actor=actor, owner=user.owner, facts={"role": user.role, "disabled": user.disabled})
