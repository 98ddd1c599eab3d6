"""Login links, and the browser sessions that they become."""

from typing import Any
from urllib.parse import urlencode

from app.auth import credentials, users
from app.auth.keys import require_maker
from app.auth.models import OWN, Credential, User
from app.auth.principal import ALL_SCOPES, Principal
from app.auth.schemas import LoginLink, LoginLinkCreate, UserUpdate
from app.core.db.models import SYSTEM, Actor, Owner
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.errors import Unauthenticated
from app.core.runtime import Runtime

LINK_SECONDS = 15 * 60
SESSION_SECONDS = 7 * 86_400


async def create_link(rt: Runtime, principal: Principal, body: LoginLinkCreate) -> LoginLink:
    require_maker(principal)
    return await _issue_link(
        rt, body, actor=principal.actor, owner=principal.acting(), maker_id=principal.credential_id
    )


async def create_admin_link(rt: Runtime, name: str) -> str:
    """Makes the host's user an admin, and gives a link to a session with those rights. For the operator alone."""
    user = await users.ensure(rt, name=name, team=None, actor=SYSTEM)
    if user.role != "admin":
        await rt.db.write(
            lambda tx: users.alter(tx, tx.get_one(User, user.id), UserUpdate(role="admin"), SYSTEM),
            lock=[user.id, users.DIRECTORY],
        )
    return (await _issue_link(rt, LoginLinkCreate(), actor=SYSTEM, owner=user.owner, role=OWN)).url


async def whose(rt: Runtime, secret: str) -> Owner:
    """Leaves the link unused."""
    return (await rt.db.read(lambda session: _find_link(session, secret)))[1].owner


async def redeem(rt: Runtime, secret: str) -> tuple[Owner, str]:
    """Uses the link up. Returns its user and a session's secret."""

    def sign_in(tx: Tx) -> tuple[Owner, str]:
        link, user = _find_link(tx, secret)
        credentials.revoke(tx, link, Actor(user.id, "user"))
        return user.owner, open_session(tx, user, role=link.role, maker_id=link.maker_id)

    return await rt.db.write(sign_in, lock=credentials.LOCK)


def open_session(tx: Tx, user: User, *, role: str | None, maker_id: str | None = None) -> str:
    """Returns its secret. Needs the credentials' lock."""
    return credentials.issue(
        tx,
        "session",
        actor=Actor(user.id, "user"),
        owner=user.owner,
        seconds=SESSION_SECONDS,
        maker_id=maker_id,
        role=role,
        scopes=sorted(ALL_SCOPES),
    )[1]


async def sign_out(rt: Runtime, principal: Principal) -> None:
    await rt.db.write(
        lambda tx: credentials.revoke(tx, tx.get_one(Credential, principal.credential_id), principal.actor),
        lock=credentials.LOCK,
    )


async def _issue_link(rt: Runtime, body: LoginLinkCreate, **fields: Any) -> LoginLink:
    link, secret = await rt.db.write(
        lambda tx: credentials.issue(tx, "login_link", seconds=LINK_SECONDS, **fields), lock=credentials.LOCK
    )
    query = urlencode({"token": secret} | body.model_dump(exclude_none=True))
    return LoginLink(url=f"{rt.settings.public_url}/login?{query}", **link.model_dump())


def _find_link(session: Session, secret: str) -> tuple[Credential, User]:
    link = credentials.find_live(session, secret)
    user = session.get(User, link.user_id) if link and link.kind == "login_link" else None
    if link is None or user is None or user.disabled:
        raise Unauthenticated("login_link_expired", "This link has expired or was used. Ask for a new one.")
    return link, user
