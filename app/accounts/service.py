"""Console accounts, and the sessions that they open."""

from sqlmodel import Session, select

from app.accounts.models import Account
from app.accounts.schemas import AccountPublic
from app.auth import credentials, logins, teams, users
from app.auth.models import CONSOLE, SELF_SIGNED_IN, Credential, User
from app.auth.principal import Principal
from app.core.db.database import Database
from app.core.db.lists import ListQuery, page
from app.core.db.models import Actor
from app.core.db.transaction import Transaction
from app.core.errors import Forbidden, NotFound
from app.core.schemas import Page
from app.ledger import service as ledger


def locks(user_id: str | None) -> list[str]:
    """The locks that a change to an account needs."""
    return [*([user_id] if user_id else []), users.DIRECTORY_LOCK, credentials.LOCK]


def user_name(email: str) -> str:
    return f"{CONSOLE}:{email}"


def with_email(session: Session, email: str) -> Account | None:
    return session.exec(select(Account).where(Account.email == email)).first()


def of_user(session: Session, user_id: str) -> Account | None:
    return session.exec(select(Account).where(Account.user_id == user_id)).first()


def of_subject(session: Session, issuer: str, subject: str) -> Account | None:
    return session.exec(select(Account).where(Account.issuer == issuer, Account.subject == subject)).first()


async def of_caller(db: Database, principal: Principal) -> Account:
    """The account that the caller signed in to. Acting for its user is not enough."""
    credential = await db.get(Credential, principal.credential_id)
    user_id = credential.user_id if credential and credential.role == SELF_SIGNED_IN else None
    account = await db.read(lambda session: of_user(session, user_id)) if user_id else None
    if account is None:
        raise NotFound("no_account", "You did not sign in with a password or OpenID Connect, so there is no account.")
    return account


async def list_all(db: Database, principal: Principal, list_query: ListQuery) -> Page[AccountPublic]:
    principal.require_any_admin()
    return await page(db, Account, list_query, principal.owns(Account), show=AccountPublic.model_validate)


def open_session(tx: Transaction, account: Account) -> str:
    user = tx.get(User, account.user_id)
    if user and (error := teams.refusal(user.team_status, user.team_id)):
        raise error
    if user is None or user.disabled:
        raise Forbidden("user_disabled", "This account is disabled. Ask an admin to enable it.")
    record(tx, "account.signed_in", account)
    return logins.open_session(tx, user, role=SELF_SIGNED_IN, confined_to=account.confined_to)


def record(tx: Transaction, kind: str, account: Account, **facts: str) -> None:
    actor = Actor(account.user_id, "user")
    ledger.record(tx, kind, actor=actor, owner=account.owner, facts={"method": account.method} | facts)
