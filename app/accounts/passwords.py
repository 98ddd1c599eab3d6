"""Signing in with a password, and changing it."""

from app.accounts import invitations, service, throttle
from app.accounts.hashing import Hasher
from app.accounts.models import Account
from app.accounts.schemas import InvitationAcceptance, PasswordChange, SignIn
from app.auth import credentials
from app.auth.principal import Principal
from app.core.db.transaction import Tx
from app.core.errors import Conflict, Forbidden, Unauthenticated
from app.core.runtime import Runtime


async def sign_in(rt: Runtime, body: SignIn, address: str) -> str:
    """Returns a session's secret."""
    wrong = Unauthenticated("wrong_password", "That email and password do not match an account. Check both.")
    account = await rt.db.read(lambda session: service.with_email(session, body.email))
    if not await _is_right(rt, body.email, account, body.password, address) or account is None:
        raise wrong

    def open_session(tx: Tx) -> str:
        if (current := _unchanged(tx, account)) is None:
            raise wrong
        return service.open_session(tx, current)

    return await rt.db.write(open_session, lock=[account.user_id, credentials.LOCK])


async def accept_invitation(rt: Runtime, body: InvitationAcceptance) -> str:
    _require_passwords(rt)
    invitation = await invitations.inspect(rt, body.token)
    return await invitations.accept(rt, invitation, password_hash=await rt.shared(Hasher).hash(body.password))


async def change(rt: Runtime, principal: Principal, body: PasswordChange, address: str) -> None:
    # Not a 401, which a client would take for the end of its session.
    wrong = Forbidden("wrong_password", "That is not your current password. Check it.")
    account = await service.own(rt, principal)
    if account.password_hash is None:
        raise Conflict("no_password", "This account signs in with OpenID Connect. Change the password there.")
    if not await _is_right(rt, account.email, account, body.current_password, address):
        raise wrong
    password_hash = await rt.shared(Hasher).hash(body.new_password)

    def save(tx: Tx) -> None:
        if (current := _unchanged(tx, account)) is None:
            raise wrong
        current.password_hash = password_hash
        credentials.end_sessions(tx, current.user_id, principal.actor, but=principal.credential_id)
        service.record(tx, "account.password_changed", current)

    await rt.db.write(save, lock=[account.user_id, credentials.LOCK])


async def _is_right(rt: Runtime, email: str, account: Account | None, password: str, address: str) -> bool:
    _require_passwords(rt)
    await throttle.count(rt, email, address)
    if not await rt.shared(Hasher).matches(account.password_hash if account else None, password):
        return False
    await throttle.forgive(rt, email, address)
    return True


def _unchanged(tx: Tx, checked: Account) -> Account | None:
    """The password may have been changed while the old one was being checked."""
    current = tx.get(Account, checked.id)
    return current if current and current.password_hash == checked.password_hash else None


def _require_passwords(rt: Runtime) -> None:
    if not rt.config.sign_in.passwords:
        raise Forbidden("passwords_off", "Passwords are turned off here. Sign in with OpenID Connect.")
