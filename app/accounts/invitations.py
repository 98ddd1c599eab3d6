"""Invitations, which create an account or reset how it signs in."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import ColumnElement, delete, exists
from sqlmodel import Session, col, func, select

from app.accounts import service
from app.accounts.models import Account, Invitation
from app.accounts.schemas import InvitationCreate, InvitationCreated, InvitationPublic
from app.auth import credentials, names, team_users, teams, users
from app.auth.models import Credential, User
from app.auth.principal import Principal, TeamRef
from app.auth.schemas import UserCreate, UserUpdate
from app.core.db.database import Database
from app.core.db.lists import ListQuery, View, equal
from app.core.db.models import SYSTEM, Actor
from app.core.db.transaction import Transaction
from app.core.deps import CoreServices
from app.core.errors import Conflict, Invalid, NotFound
from app.core.ids import new_id, now
from app.core.schemas import Page, SetBy
from app.core.settings import Settings
from app.ledger import service as ledger

MAX_OPEN_PER_TEAM = 1000


@dataclass(frozen=True)
class InvitationToMail:
    """Staged for notices/outbox.py."""

    invitation: Invitation
    team: str | None
    url: str


async def create(
    services: CoreServices, body: InvitationCreate, actor: Actor, *, admin: Principal | None = None
) -> InvitationCreated:
    """Replaces any earlier invitation to the same email. There is no `admin` for an offline command."""
    by_team = admin.managed_team if admin else None
    warnings = await names.check(services.db, admin, user=body.user, team_names=[body.team]) if admin else []
    if body.user is not None and by_team:
        await team_users.ensure(services, by_team, body.user, actor)
    elif body.user is not None:
        await users.ensure(services.db, name=body.user, team=body.team, actor=actor)
    token = f"dpz_in_{secrets.token_urlsafe(32)}"
    url = f"{services.settings.public_url}/invitations/{token}"
    is_mailed = body.send_mail and bool(services.settings.smtp_url)

    def add(tx: Transaction) -> InvitationPublic:
        account = service.with_email(tx, body.email)
        name = body.user or (account.user if account else service.user_name(body.email))
        if admin and by_team:
            team_users.require_still_admin(tx, admin, by_team)
            _require_team_may_invite(services.settings, tx, by_team, body.email, name)
        user = _existing_user(tx, body.email, name)
        users.require_team_for_role(body.role, body.team or (user.team if user else None))
        if admin and user and body.role not in (None, user.role):
            team_users.require_another_admin(tx, admin, user)
        if body.team and (team := teams.find_by_name(tx, body.team)):
            teams.require_active(team)
        has_team, role = body.team or (user and user.team), body.role or (user.role if user else None)
        if services.settings.require_team and not has_team and users.needs_team(role):
            raise users.no_team()
        tx.exec(delete(Invitation).where(col(Invitation.email) == body.email))
        invitation = Invitation(
            id=new_id("inv"),
            digest=credentials.digest(token),
            user=name,
            user_id=user.id if user else None,
            confined_to=by_team.id if by_team else None,
            resets=account is not None,
            expires_at=now() + timedelta(seconds=body.expires_in),
            **body.model_dump(include={"email", "role", "team"}),
        )
        if admin and by_team:
            invitation.maker_key_id = admin.key_id if admin.key_team else None
            invitation.maker_user_id = admin.owner.user_id if admin.owner else None
        tx.add(invitation)
        if is_mailed:
            tx.stage(InvitationToMail(invitation, body.team or (user.team if user else None), url))
        _record(tx, "invitation.created", invitation, actor)
        return _show(invitation, user)

    invitation = await services.db.write(add, lock=users.DIRECTORY_LOCK)
    return InvitationCreated(url=url, mailed=is_mailed, warnings=warnings, **invitation.model_dump())


async def list_open(db: Database, principal: Principal, list_query: ListQuery) -> Page[InvitationPublic]:
    return await View(Invitation, _show_all).page(db, list_query, _is_open(), *_managed_by(principal))


async def inspect(db: Database, token: str) -> InvitationPublic:
    digest = credentials.digest(token)
    return (await db.read(lambda session: _show_all(session, [require_open(session, digest=digest)])))[0]


def _show_all(session: Session, invitations: Sequence[Invitation]) -> list[InvitationPublic]:
    named = select(User).where(col(User.id).in_([each.user_id for each in invitations if each.user_id]))
    by_id = {user.id: user for user in session.exec(named)}
    return [_show(each, by_id.get(each.user_id or "")) for each in invitations]


def _show(invitation: Invitation, user: User | None) -> InvitationPublic:
    """With what accepting it would do, as `users.apply_update` decides that."""
    if user and _is_out_of_reach(invitation, user):
        user = None
    team = invitation.team or (user.team if user else None)
    kept_role = user.role if user and (user.role != "team_admin" or team == user.team) else "member"
    outcome = {
        "current_role": user and user.role,
        "resulting_role": invitation.role or kept_role,
        "resulting_team": team,
    }
    return InvitationPublic.model_validate(invitation.model_dump() | outcome)


def _is_out_of_reach(invitation: Invitation, user: User) -> bool:
    """Whether the team that made the invitation no longer manages its user."""
    return bool(invitation.confined_to) and (user.team_id != invitation.confined_to or user.is_operators)


async def revoke(db: Database, principal: Principal, id: str) -> None:
    managed = select(Invitation).where(Invitation.id == id, *_managed_by(principal))

    def remove(tx: Transaction) -> None:
        if (invitation := tx.exec(managed).first()) is None:
            raise NotFound.of("invitation")
        tx.delete(invitation)
        _record(tx, "invitation.revoked", invitation, principal.actor)

    await db.write(remove, lock=users.DIRECTORY_LOCK)


def withdraw_made_by(tx: Transaction, user: User, team_id: str, actor: Actor) -> None:
    """Withdraws the invitations that the user made for the team, unless they are still its admin."""
    if user.managed_team_id != team_id:
        for invitation in tx.exec(select(Invitation).filter_by(confined_to=team_id, maker_user_id=user.id)).all():
            tx.delete(invitation)
            _record(tx, "invitation.revoked", invitation, actor)


async def find_open(db: Database, token: str) -> Invitation:
    return await db.read(lambda session: require_open(session, digest=credentials.digest(token)))


async def accept(
    services: CoreServices,
    seen: Invitation,
    *,
    password_hash: str | None = None,
    subject: tuple[str, str] | None = None,
) -> str:
    """Sets the account's one way to sign in: a password, or an (issuer, subject). Returns a session's secret."""

    def use(tx: Transaction) -> str:
        invitation = require_open(tx, id=seen.id)
        user = _create_or_update_user(tx, invitation)
        account = service.of_user(tx, user.id)
        if subject and service.of_subject(tx, *subject) not in (None, account):
            raise Conflict("subject_taken", "You signed in as someone who has another account here. Use that one.")
        kind = "account.reset" if account else "account.created"
        account = account or Account(id=new_id("acct"), email=invitation.email, **user.owner.columns)
        if kind == "account.created" and user.email is None:
            user.email, user.email_set_by = invitation.email, "team" if invitation.confined_to else "operator"
        account.password_hash, account.confined_to = password_hash, invitation.confined_to
        account.issuer, account.subject = subject or (None, None)
        tx.add(account)
        tx.delete(invitation)
        credentials.end_sessions(tx, user.id, Actor(user.id, "user"))
        service.record(tx, kind, account, invitation_id=invitation.id)
        return service.open_session(tx, account)

    return await services.db.write(use, lock=service.locks(seen.user_id))


async def clear_expired(db: Database) -> None:
    expired = delete(Invitation).where(col(Invitation.expires_at) < now())
    await db.write(lambda tx: tx.exec(expired), lock=users.DIRECTORY_LOCK)


def require_open(session: Session, **which: str) -> Invitation:
    if (invitation := session.exec(select(Invitation).filter_by(**which).where(_is_open())).first()) is None:
        raise NotFound("invitation_expired", "This invitation has expired or was used. Ask an admin for a new one.")
    return invitation


def _is_open() -> ColumnElement[bool]:
    is_revoked = exists().where(col(Credential.id) == Invitation.maker_key_id, col(Credential.revoked_at).is_not(None))
    return (col(Invitation.expires_at) > now()) & ~is_revoked


def _managed_by(principal: Principal) -> list[ColumnElement[bool]]:
    principal.require_any_admin()
    return equal(Invitation, confined_to=principal.managed_team and principal.managed_team.id)


def _require_team_may_invite(settings: Settings, session: Session, team: TeamRef, email: str, name: str) -> None:
    """Whoever opens an invitation becomes its user, so a team invites only those whom it already manages."""
    user, account = users.find_by_name(session, name), service.with_email(session, email)
    earlier = session.exec(select(Invitation).filter_by(email=email)).first()
    if any(each and each.team_id != team.id for each in (user, account)) or (
        earlier and earlier.confined_to != team.id
    ):
        raise team_users.name_taken()
    if user is None:
        team_users.require_room(settings, session, team)
    else:
        team_users.require_not_operator(user)
    is_open = col(Invitation.confined_to) == team.id, _is_open()
    if not earlier and session.exec(select(func.count()).where(*is_open)).one() >= MAX_OPEN_PER_TEAM:
        raise Invalid("too_many_invitations", f"A team has at most {MAX_OPEN_PER_TEAM:,} open. Withdraw some.")


def _existing_user(session: Session, email: str, name: str) -> User | None:
    """An email and a user each have one account at most."""
    user, by_email = users.find_by_name(session, name), service.with_email(session, email)
    if by_email is not (service.of_user(session, user.id) if user else None):
        raise Conflict("name_taken", "That email or that user has another account. GET /v1/accounts lists them.")
    return user


def _create_or_update_user(tx: Transaction, invitation: Invitation) -> User:
    user = _existing_user(tx, invitation.email, invitation.user)
    if (user and _is_out_of_reach(invitation, user)) or (user.id if user else None) != invitation.user_id:
        raise Conflict("invitation_outdated", "The account has changed since this invitation. Ask for a new one.")
    given = invitation.model_dump(include={"role", "team"}, exclude_none=True)
    set_by: SetBy = "team" if invitation.confined_to else "operator"
    if user is None:
        return users.add(tx, UserCreate(user=invitation.user, **given), SYSTEM, set_by=set_by)
    if given:
        users.apply_update(tx.lock_user(user.id), user, UserUpdate(**given), SYSTEM, set_by=set_by)
    return user


def _record(tx: Transaction, kind: str, invitation: Invitation, actor: Actor) -> None:
    facts = {"invitation_id": invitation.id, "role": invitation.role, "user_id": invitation.user_id}
    team = (invitation.confined_to, invitation.team) if invitation.confined_to and invitation.team else None
    ledger.record(tx, kind, actor=actor, team=team, facts=facts)
