"""Login links, and the browser sessions that they become."""

from urllib.parse import urlencode

from app.auth import credentials
from app.auth.keys import require_maker
from app.auth.models import Credential, User
from app.auth.principal import ALL_SCOPES, Principal
from app.auth.schemas import LoginLink, LoginLinkCreate
from app.core.db.models import Actor, Owner
from app.core.db.transaction import Tx
from app.core.errors import Unauthenticated
from app.core.runtime import Runtime

LINK_SECONDS = 15 * 60
SESSION_SECONDS = 7 * 86_400


async def create_link(rt: Runtime, principal: Principal, body: LoginLinkCreate) -> LoginLink:
    require_maker(principal)
    owner = principal.acting()
    link, secret = await rt.db.write(
        lambda tx: credentials.issue(
            tx, "login_link", actor=principal.actor, owner=owner, seconds=LINK_SECONDS, maker_id=principal.credential_id
        ),
        lock=credentials.LOCK,
    )
    query = urlencode({"token": secret} | body.model_dump(exclude_none=True))
    return LoginLink(url=f"{rt.settings.public_url}/login?{query}", **link.model_dump())


async def redeem(rt: Runtime, secret: str) -> tuple[Owner, str]:
    """Uses the link up. Returns its user and a session's secret."""

    def sign_in(tx: Tx) -> tuple[Owner, str]:
        link = credentials.find_live(tx, secret)
        user = tx.get(User, link.user_id) if link and link.kind == "login_link" else None
        if link is None or user is None or user.disabled:
            raise Unauthenticated("login_link_expired", "This link has expired or was used. Ask for a new one.")
        actor = Actor(user.id, "user")
        credentials.revoke(tx, link, actor)
        _, session = credentials.issue(
            tx,
            "session",
            actor=actor,
            owner=user.owner,
            seconds=SESSION_SECONDS,
            maker_id=link.maker_id,
            scopes=sorted(ALL_SCOPES),
        )
        return user.owner, session

    return await rt.db.write(sign_in, lock=credentials.LOCK)


async def sign_out(rt: Runtime, principal: Principal) -> None:
    await rt.db.write(
        lambda tx: credentials.revoke(tx, tx.get_one(Credential, principal.credential_id), principal.actor),
        lock=credentials.LOCK,
    )
