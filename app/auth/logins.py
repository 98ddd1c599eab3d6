"""Login links, and the browser sessions that they become."""

from typing import Any
from urllib.parse import urlencode

from sqlmodel import Session, col, select

from app.auth import credentials, users
from app.auth.keys import require_issuer
from app.auth.models import SELF_SIGNED_IN, Credential, User
from app.auth.principal import ALL_SCOPES, Principal
from app.auth.schemas import LoginLink, LoginLinkCreate, UserUpdate
from app.core.db.database import Database
from app.core.db.models import SYSTEM, Actor, Owner
from app.core.db.transaction import Transaction
from app.core.deps import CoreServices
from app.core.errors import BadRequest, Unauthenticated

LINK_SECONDS = 15 * 60
SESSION_SECONDS = 7 * 86_400


async def create_link(services: CoreServices, principal: Principal, body: LoginLinkCreate) -> LoginLink:
    require_issuer(principal)
    return await _issue_link(
        services, body, actor=principal.actor, owner=principal.acting(), maker_id=principal.credential_id
    )


async def create_admin_link(services: CoreServices, name: str) -> str:
    """Makes the host's user an admin, and gives a link to a session with those rights. For the operator alone."""
    user = await users.ensure(services.db, name=name, team=None, actor=SYSTEM)
    if user.role != "admin":
        await services.db.write_for(
            user.id,
            lambda tx: users.apply_update(tx, tx.get_one(User, user.id), UserUpdate(role="admin"), SYSTEM),
            also_lock=[users.DIRECTORY_LOCK],
        )
    return (await _issue_link(services, LoginLinkCreate(), actor=SYSTEM, owner=user.owner, role=SELF_SIGNED_IN)).url


async def owner_of_link(db: Database, secret: str) -> Owner:
    """The user whom a login link signs in. The link stays unused."""
    return (await db.read(lambda session: _find_link(session, secret)))[1].owner


async def redeem(db: Database, secret: str) -> tuple[Owner, str]:
    """Uses the link up. Returns its user and a session's secret."""

    def sign_in(tx: Transaction) -> tuple[Owner, str]:
        link, user = _find_link(tx, secret)
        credentials.revoke(tx, link, Actor(user.id, "user"))
        return user.owner, open_session(tx, user, role=link.role, maker_id=link.maker_id, confined_to=link.confined_to)

    return await db.write(sign_in, lock=credentials.LOCK)


def open_session(
    tx: Transaction, user: User, *, role: str | None, maker_id: str | None = None, confined_to: str | None = None
) -> str:
    """Returns the new session's secret."""
    tx.require_lock(credentials.LOCK)
    credentials.require_in_team(confined_to, user)
    return credentials.issue(
        tx,
        "session",
        actor=Actor(user.id, "user"),
        owner=user.owner,
        seconds=SESSION_SECONDS,
        maker_id=maker_id,
        confined_to=confined_to,
        role=role,
        scopes=sorted(ALL_SCOPES),
    )[1]


async def sign_out(db: Database, secret: str) -> list[str]:
    """Ends the session, even if its user may do nothing else. Returns the ids of the tokens that ended with it."""
    found = await db.read(lambda session: credentials.find(session, secret))
    if found is None or found.kind != "session":
        raise BadRequest("not_a_session", "Only a console session signs out. End a key with DELETE /v1/keys/{id}.")
    if not (credentials.is_live(found) and found.user_id):
        return []
    id, actor = found.id, Actor(found.user_id, "user")

    def end(tx: Transaction) -> list[str]:
        if credential := tx.get(Credential, id):
            credentials.revoke(tx, credential, actor)
        return list(tx.exec(select(Credential.id).where(Credential.maker_id == id, Credential.kind == "token")))

    return await db.write(end, lock=credentials.LOCK)


async def revoke_links(db: Database, principal: Principal) -> None:
    """A session that the user signed in to themselves is not the host's to end."""
    require_issuer(principal)
    from_links = select(Credential).where(
        Credential.user_id == principal.acting().user_id,
        col(Credential.kind).in_(credentials.BROWSER_KINDS),
        col(Credential.role).is_distinct_from(SELF_SIGNED_IN),
        col(Credential.revoked_at).is_(None),
    )

    def revoke(tx: Transaction) -> None:
        for credential in tx.exec(from_links).all():
            credentials.revoke(tx, credential, principal.actor)

    await db.write(revoke, lock=credentials.LOCK)


async def _issue_link(services: CoreServices, body: LoginLinkCreate, **fields: Any) -> LoginLink:
    link, secret = await services.db.write(
        lambda tx: credentials.issue(tx, "login_link", seconds=LINK_SECONDS, **fields), lock=credentials.LOCK
    )
    query = urlencode({"token": secret} | body.model_dump(exclude_defaults=True))
    return LoginLink(url=f"{services.settings.public_url}/login?{query}", **link.model_dump())


def _find_link(session: Session, secret: str) -> tuple[Credential, User]:
    link = credentials.find(session, secret)
    user = session.get(User, link.user_id) if link and link.kind == "login_link" else None
    if link is None or user is None:
        cause = "has expired, or was not copied whole"
    elif link.revoked_at:
        cause = "was already used, or was withdrawn. Each link works once"
    elif not credentials.is_live(link):
        cause = f"has expired. A link lasts {LINK_SECONDS // 60} minutes"
    elif user.disabled or link.confined_to not in (None, user.team_id):
        cause = "is for someone who no longer has access"
    else:
        return link, users.require_active(user)
    raise Unauthenticated("login_link_expired", f"This link {cause}. Ask for a new one.")
