"""Console accounts, and the sessions that they open."""

from sqlmodel import select

from app.accounts.models import Account
from app.accounts.schemas import AccountPublic
from app.auth import credentials, logins, users
from app.auth.models import CONSOLE, OWN, Credential, User
from app.auth.principal import Principal
from app.core.db.listing import Listing, page
from app.core.db.models import Actor
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.errors import Forbidden, NotFound
from app.core.runtime import Runtime
from app.core.shapes import Page
from app.ledger import service as ledger


def locks(user_id: str | None) -> list[str]:
    """What a change to an account holds."""
    return [*([user_id] if user_id else []), users.DIRECTORY, credentials.LOCK]


def user_name(email: str) -> str:
    return f"{CONSOLE}:{email}"


def with_email(session: Session, email: str) -> Account | None:
    return session.exec(select(Account).where(Account.email == email)).first()


def of_user(session: Session, user_id: str) -> Account | None:
    return session.exec(select(Account).where(Account.user_id == user_id)).first()


def of_subject(session: Session, issuer: str, subject: str) -> Account | None:
    return session.exec(select(Account).where(Account.issuer == issuer, Account.subject == subject)).first()


async def own(rt: Runtime, principal: Principal) -> Account:
    """The account that the caller signed in to. Acting for its user is not enough."""
    credential = await rt.db.get(Credential, principal.credential_id)
    user_id = credential.user_id if credential and credential.role == OWN else None
    account = await rt.db.read(lambda session: of_user(session, user_id)) if user_id else None
    if account is None:
        raise NotFound("no_account", "You did not sign in with a password or OpenID Connect, so there is no account.")
    return account


async def list_all(rt: Runtime, listing: Listing) -> Page[AccountPublic]:
    return await page(rt.db, Account, listing, show=AccountPublic.model_validate)


def open_session(tx: Tx, account: Account) -> str:
    user = tx.get(User, account.user_id)
    if user is None or user.disabled:
        raise Forbidden("user_disabled", "This account is disabled. Ask an admin to enable it.")
    record(tx, "account.signed_in", account)
    return logins.open_session(tx, user, role=OWN)


def record(tx: Tx, kind: str, account: Account, **facts: str) -> None:
    actor = Actor(account.user_id, "user")
    ledger.record(tx, kind, actor=actor, owner=account.owner, facts={"method": account.method} | facts)
