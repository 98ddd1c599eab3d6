"""Signing in with a password, changing it, and limiting guesses."""

import ipaddress
import math
from datetime import timedelta

from sqlalchemy import delete
from sqlmodel import Session, col

from app.accounts import invitations, service
from app.accounts.deps import AccountServices
from app.accounts.models import Account, SignInAttempts
from app.accounts.schemas import InvitationAcceptance, PasswordChange, SignIn
from app.auth import credentials
from app.auth.credentials import digest
from app.auth.principal import Principal
from app.core.config import Config
from app.core.db.database import Database
from app.core.db.transaction import Transaction
from app.core.errors import Conflict, Forbidden, RateLimited, Unauthenticated
from app.core.ids import now

ATTEMPT_WINDOW = timedelta(minutes=15)
MAX_PER_EMAIL_AND_ADDRESS = 5
"""The lowest limit, so that a stranger who guesses locks out only their own address."""
MAX_PER_EMAIL = 50
MAX_PER_ADDRESS = 100

_ATTEMPTS_LOCK = "sign_in_attempts"


async def sign_in(services: AccountServices, body: SignIn, address: str) -> str:
    """Returns a session's secret."""
    wrong = Unauthenticated("wrong_password", "That email and password do not match an account. Check both.")
    account = await services.db.read(lambda session: service.with_email(session, body.email))
    if not await _check_password(services, body.email, account, body.password, address) or account is None:
        raise wrong

    def open_session(tx: Transaction) -> str:
        if (current := _unchanged(tx, account)) is None:
            raise wrong
        return service.open_session(tx, current)

    return await services.db.write_for(account.user_id, open_session, also_lock=[credentials.LOCK])


async def accept_invitation(services: AccountServices, body: InvitationAcceptance) -> str:
    _require_passwords(services.config)
    invitation = await invitations.find_open(services.db, body.token)
    return await invitations.accept(services, invitation, password_hash=await services.hasher.hash(body.password))


async def change(services: AccountServices, principal: Principal, body: PasswordChange, address: str) -> None:
    # Not a 401, which a client would take for the end of its session.
    wrong = Forbidden("wrong_password", "That is not your current password. Check it.")
    account = await service.of_caller(services.db, principal)
    if account.password_hash is None:
        raise Conflict("no_password", "This account signs in with OpenID Connect. Change the password there.")
    if not await _check_password(services, account.email, account, body.current_password, address):
        raise wrong
    password_hash = await services.hasher.hash(body.new_password)

    def save(tx: Transaction) -> None:
        if (current := _unchanged(tx, account)) is None:
            raise wrong
        current.password_hash = password_hash
        credentials.end_sessions(tx, current.user_id, principal.actor, but=principal.credential_id)
        service.record(tx, "account.password_changed", current)

    await services.db.write_for(account.user_id, save, also_lock=[credentials.LOCK])


async def _check_password(
    services: AccountServices, email: str, account: Account | None, password: str, address: str
) -> bool:
    _require_passwords(services.config)
    await _count_attempt(services.db, email, address)
    if not await services.hasher.matches(account.password_hash if account else None, password):
        return False
    await _uncount_attempt(services.db, email, address)
    return True


def _unchanged(tx: Transaction, checked: Account) -> Account | None:
    """The password may have been changed while the old one was being checked."""
    current = tx.get(Account, checked.id)
    return current if current and current.password_hash == checked.password_hash else None


def _require_passwords(config: Config) -> None:
    if not config.sign_in.passwords:
        raise Forbidden("passwords_off", "Passwords are turned off here. Sign in with OpenID Connect.")


async def _count_attempt(db: Database, email: str, address: str) -> None:
    """Counts an attempt before it is checked, so that guesses sent together cannot all pass. Unknown emails count too.

    The counts are in SQL, so all replicas share them and a restart keeps them.
    """

    def require_room(session: Session) -> None:
        for id, limit in _limits(email, address).items():
            if (attempts := session.get(SignInAttempts, id)) and attempts.count >= limit:
                seconds = math.ceil((attempts.created_at + ATTEMPT_WINDOW - now()).total_seconds())
                if seconds > 0:
                    detail = f"There were too many wrong passwords. Try again in {math.ceil(seconds / 60)} min."
                    raise RateLimited("too_many_attempts", detail, retry_after=seconds)

    def add(tx: Transaction) -> None:
        require_room(tx)
        for id in _limits(email, address):
            attempts = tx.get(SignInAttempts, id) or SignInAttempts(id=id)
            if attempts.created_at + ATTEMPT_WINDOW <= now():
                attempts.created_at, attempts.count = now(), 0
            attempts.count += 1
            tx.add(attempts)

    await db.read(require_room)  # A write that fails makes all the others in its commit run again.
    await db.write(add, lock=_ATTEMPTS_LOCK)


async def _uncount_attempt(db: Database, email: str, address: str) -> None:
    """After a right password: resets the count for this email and address, and takes one off the other two."""

    def take_back(tx: Transaction) -> None:
        for id, limit in _limits(email, address).items():
            if attempts := tx.get(SignInAttempts, id):
                attempts.count = 0 if limit == MAX_PER_EMAIL_AND_ADDRESS else max(0, attempts.count - 1)

    await db.write(take_back, lock=_ATTEMPTS_LOCK)


async def clear_expired_attempts(db: Database) -> None:
    expired = delete(SignInAttempts).where(col(SignInAttempts.created_at) < now() - ATTEMPT_WINDOW)
    await db.write(lambda tx: tx.exec(expired), lock=_ATTEMPTS_LOCK)


def _limits(email: str, address: str) -> dict[str, int]:
    network = _network(address)
    return {
        digest(f"{email}\0{network}"): MAX_PER_EMAIL_AND_ADDRESS,
        digest(f"{email}\0"): MAX_PER_EMAIL,
        digest(f"\0{network}"): MAX_PER_ADDRESS,
    }


def _network(address: str) -> str:
    """One IPv6 customer has a whole /64."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or int(parsed) >> 64)
