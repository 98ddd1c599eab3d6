"""Invitations: the way to an account, and the way back in to one."""

import secrets
from datetime import timedelta

from sqlalchemy import delete
from sqlmodel import col, select

from app.accounts import service
from app.accounts.models import Account, Invitation
from app.accounts.schemas import InvitationCreate, InvitationCreated, InvitationPublic
from app.auth import credentials, users
from app.auth.models import User
from app.auth.schemas import UserCreate, UserUpdate
from app.core.db.listing import Listing, page
from app.core.db.models import SYSTEM, Actor
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.errors import Conflict, NotFound
from app.core.ids import new_id, now
from app.core.runtime import Runtime
from app.core.shapes import Page
from app.ledger import service as ledger


async def create(rt: Runtime, body: InvitationCreate, actor: Actor) -> InvitationCreated:
    """Replaces any earlier invitation to the same email."""
    if body.user is not None:
        await users.ensure(rt, name=body.user, team=body.team, actor=actor)
    token = f"dpz_in_{secrets.token_urlsafe(32)}"

    def add(tx: Tx) -> Invitation:
        account = service.with_email(tx, body.email)
        name = body.user or (account.user if account else service.user_name(body.email))
        user = _user_to_be(tx, body.email, name)
        tx.exec(delete(Invitation).where(col(Invitation.email) == body.email))
        invitation = Invitation(
            id=new_id("inv"),
            digest=credentials.digest(token),
            user=name,
            user_id=user.id if user else None,
            resets=account is not None,
            expires_at=now() + timedelta(seconds=body.expires_in),
            **body.model_dump(include={"email", "role", "team"}),
        )
        tx.add(invitation)
        _record(tx, "invitation.created", invitation, actor)
        return invitation

    invitation = await rt.db.write(add, lock=users.DIRECTORY)
    return InvitationCreated(url=f"{rt.settings.public_url}/invitations/{token}", **invitation.model_dump())


async def list_open(rt: Runtime, listing: Listing) -> Page[InvitationPublic]:
    is_open = col(Invitation.expires_at) > now()
    return await page(rt.db, Invitation, listing, is_open, show=InvitationPublic.model_validate)


async def revoke(rt: Runtime, id: str, actor: Actor) -> None:
    def remove(tx: Tx) -> None:
        if (invitation := tx.get(Invitation, id)) is None:
            raise NotFound.of("invitation")
        tx.delete(invitation)
        _record(tx, "invitation.revoked", invitation, actor)

    await rt.db.write(remove, lock=users.DIRECTORY)


async def inspect(rt: Runtime, token: str) -> Invitation:
    return require_open(await rt.db.first(select(Invitation).where(Invitation.digest == credentials.digest(token))))


async def accept(
    rt: Runtime, seen: Invitation, *, password_hash: str | None = None, subject: tuple[str, str] | None = None
) -> str:
    """Gives the account this one way in, and returns a session's secret. `subject` begins with its issuer."""

    def use(tx: Tx) -> str:
        invitation = require_open(tx.get(Invitation, seen.id))
        user = _settle_user(tx, invitation)
        account = service.of_user(tx, user.id)
        if subject and service.of_subject(tx, *subject) not in (None, account):
            raise Conflict("subject_taken", "You signed in as someone who has another account here. Use that one.")
        kind = "account.reset" if account else "account.created"
        account = account or Account(id=new_id("acct"), email=invitation.email, **user.owner.columns)
        account.password_hash = password_hash
        account.issuer, account.subject = subject or (None, None)
        tx.add(account)
        tx.delete(invitation)
        credentials.end_sessions(tx, user.id, Actor(user.id, "user"))
        service.record(tx, kind, account, invitation_id=invitation.id)
        return service.open_session(tx, account)

    return await rt.db.write(use, lock=service.locks(seen.user_id))


async def clear_expired(rt: Runtime) -> None:
    expired = delete(Invitation).where(col(Invitation.expires_at) < now())
    await rt.db.write(lambda tx: tx.exec(expired), lock=users.DIRECTORY)


def require_open(invitation: Invitation | None) -> Invitation:
    if invitation is None or invitation.expires_at <= now():
        raise NotFound("invitation_expired", "This invitation has expired or was used. Ask an admin for a new one.")
    return invitation


def _user_to_be(session: Session, email: str, name: str) -> User | None:
    """An email and a user each have one account at most."""
    user, by_email = users.named(session, name), service.with_email(session, email)
    if by_email is not (service.of_user(session, user.id) if user else None):
        raise Conflict("name_taken", "That email or that user has another account. GET /v1/accounts lists them.")
    return user


def _settle_user(tx: Tx, invitation: Invitation) -> User:
    user = _user_to_be(tx, invitation.email, invitation.user)
    if (user.id if user else None) != invitation.user_id:
        raise Conflict("invitation_outdated", "The account has changed since this invitation. Ask for a new one.")
    given = invitation.model_dump(include={"role", "team"}, exclude_none=True)
    if user is None:
        return users.add(tx, UserCreate(user=invitation.user, **given), SYSTEM)
    if given:
        users.alter(tx, user, UserUpdate(**given), SYSTEM)
    return user


def _record(tx: Tx, kind: str, invitation: Invitation, actor: Actor) -> None:
    facts = {"invitation_id": invitation.id, "role": invitation.role, "user_id": invitation.user_id}
    ledger.record(tx, kind, actor=actor, facts=facts)
