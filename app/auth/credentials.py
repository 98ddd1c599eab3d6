"""Issues, finds and revokes credentials: keys, tokens, login links and sessions."""

import hashlib
import secrets
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Literal

from msgspec import structs
from sqlalchemy import bindparam, delete, update
from sqlmodel import Session, col, select

from app.auth.models import Credential, User, Withdrawal
from app.auth.principal import TeamRef, invalidate_principals
from app.core.db.database import Database
from app.core.db.models import Actor, Owner
from app.core.db.transaction import Transaction
from app.core.errors import Unauthenticated
from app.core.ids import new_id, now
from app.ledger import service as ledger

Kind = Literal["service", "user", "token", "login_link", "session"]

KEY_KINDS: tuple[Kind, ...] = ("service", "user")
LOCK = "credentials"
"""Held to issue or revoke a credential, so that one that is being revoked cannot issue another."""

_BY_DIGEST = select(Credential).where(Credential.digest == bindparam("digest"))
BROWSER_KINDS: tuple[Kind, ...] = ("login_link", "session")
_PREFIXES: dict[Kind, str] = {"service": "sk", "user": "uk", "token": "tk", "login_link": "ll", "session": "cs"}


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def find(session: Session, secret: str) -> Credential | None:
    return session.exec(_BY_DIGEST, params={"digest": digest(secret)}).first()


def find_live(session: Session, secret: str) -> Credential | None:
    found = find(session, secret)
    return found if found and is_live(found) else None


def is_live(credential: Credential) -> bool:
    return credential.revoked_at is None and (credential.expires_at is None or credential.expires_at > now())


def key_team(credential: Credential) -> TeamRef | None:
    """The team that a service key is confined to."""
    if credential.kind == "service" and credential.team_id and credential.team:
        return TeamRef(credential.team_id, credential.team)
    return None


def require_in_team(confined_to: str | None, user: User) -> None:
    if confined_to not in (None, user.team_id):
        raise Unauthenticated(
            "invalid_credential", "This was issued by a team that its user has left. Ask for a new key or invitation."
        )


def key_of(session: Session, credential: Credential) -> Credential | None:
    """The key that this is, or that it was made with, directly or through a session."""
    if credential.kind in KEY_KINDS:
        return credential
    maker = session.get(Credential, credential.maker_id) if credential.maker_id else None
    return key_of(session, maker) if maker else None


def issue(
    tx: Transaction,
    kind: Kind,
    *,
    actor: Actor,
    owner: Owner | None = None,
    seconds: float | None = None,
    maker_id: str | None = None,
    secret: str | None = None,
    **fields: Any,
) -> tuple[Credential, str]:
    chosen = secret is not None  # A hint would give away too much of a secret that a person chose.
    secret = secret or f"dpz_{_PREFIXES[kind]}_{secrets.token_urlsafe(32)}"
    credential = Credential(
        id=new_id("key"),
        kind=kind,
        digest=digest(secret),
        hint="" if chosen else f"{secret[:11]}…",
        maker_id=maker_id,
        expires_at=now() + timedelta(seconds=seconds) if seconds else None,
        **(owner.columns if owner else {}),
        **fields,
    )
    if maker_id:
        maker = tx.get(Credential, maker_id)
        if maker is None or not is_live(maker):
            raise Unauthenticated("invalid_credential", "Your credential has been revoked. Use another.")
        credential.confined_to = credential.confined_to or maker.confined_to
        credential.expires_at = min(filter(None, (credential.expires_at, maker.expires_at)), default=None)
        credential.author_ids = credential.author_ids or maker.author_ids
    tx.add(credential)
    if kind in KEY_KINDS:
        _record(tx, "key.created", credential, actor)
    return credential, secret


def revoke(tx: Transaction, credential: Credential, actor: Actor, *, withdraw: bool = True) -> None:
    """Revokes the credential and those issued with it. With `withdraw`, their unfinished work is cancelled too.

    Work that a person began in a browser session continues after they sign out.
    """
    for key in _keys_made_with(tx, credential):
        revoke(tx, key, actor, withdraw=withdraw)
    if withdraw and credential.kind not in BROWSER_KINDS:
        withdraw_work(tx, credential.id, actor)
        withdraw = False  # A key's withdrawal covers what it made.
    if credential.revoked_at is not None:
        return
    credential.revoked_at = now()
    if withdraw:
        for made in tx.exec(select(Credential).where(Credential.maker_id == credential.id)).all():
            revoke(tx, made, actor)
    else:
        _revoke_made_with(tx, credential.id)
    if credential.kind in KEY_KINDS:
        _record(tx, "key.revoked", credential, actor)
    invalidate_principals(tx)


def _keys_made_with(session: Session, credential: Credential) -> Sequence[Credential]:
    if key_team(credential) is None:
        return []
    made = Credential.maker_id == credential.id
    return session.exec(select(Credential).filter_by(team_id=credential.team_id, kind="service").where(made)).all()


def revoke_team_keys_of(tx: Transaction, user_id: str, actor: Actor) -> None:
    """For a user who stops being a team's admin. Work that the keys have started goes on."""
    tx.lock(LOCK)
    for key in tx.exec(select(Credential).filter_by(maker_user_id=user_id, revoked_at=None)).all():
        revoke(tx, key, actor, withdraw=False)


def _revoke_made_with(tx: Transaction, id: str) -> None:
    """One statement for each generation, since a service key may have made a token for each of its users."""
    made = select(Credential.id).where(Credential.maker_id == id).correlate(None)
    while tx.exec(made.limit(1)).first():
        live = update(Credential).where(col(Credential.id).in_(made), col(Credential.revoked_at).is_(None))
        tx.exec(live.values(revoked_at=now()).execution_options(synchronize_session=False))
        made = select(Credential.id).where(col(Credential.maker_id).in_(made)).correlate(None)


def withdraw_work(tx: Transaction, id: str, actor: Actor) -> Withdrawal:
    """From this commit on, no call of that credential or gateway grant is sent."""
    tx.add(withdrawal := tx.get(Withdrawal, id) or Withdrawal(id=id, revoked_by=structs.asdict(actor)))
    return withdrawal


def is_withdrawn(session: Session, *ids: str | None) -> bool:
    return any(session.get(Withdrawal, id) for id in set(ids) if id)


def end_sessions(tx: Transaction, user_id: str, actor: Actor, *, but: str | None = None) -> None:
    signed_in = select(Credential).where(Credential.user_id == user_id, col(Credential.kind).in_(BROWSER_KINDS))
    for credential in tx.exec(signed_in).all():
        if credential.id != but:
            revoke(tx, credential, actor)


async def clear_expired(db: Database) -> None:
    expired = delete(Credential).where(col(Credential.expires_at) < now(), col(Credential.kind).not_in(KEY_KINDS))
    await db.write(lambda tx: tx.exec(expired), lock=LOCK)


def _record(tx: Transaction, kind: str, key: Credential, actor: Actor) -> None:
    owner = Owner(key.user_id, key.team_id, key.user, key.team) if key.user_id and key.user else None
    facts = {"key_id": key.id, "key_kind": key.kind, "role": key.role, "scopes": key.scopes}
    ledger.record(tx, kind, actor=actor, owner=owner, team=key_team(key), facts=facts)
