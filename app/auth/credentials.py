"""Making, finding and revoking the secrets that callers hold."""

import hashlib
import secrets
from datetime import timedelta
from typing import Any, Literal

from sqlalchemy import delete
from sqlmodel import col, select

from app.auth import recent
from app.auth.models import Credential
from app.core.db.models import Actor, Owner
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.errors import Unauthenticated
from app.core.ids import new_id, now
from app.core.runtime import Runtime
from app.ledger import service as ledger

Kind = Literal["service", "user", "token", "login_link", "session"]

KEYS: tuple[Kind, ...] = ("service", "user")
LOCK = "credentials"
"""Held to make or revoke one, so that none is made by a maker that is being revoked."""

_BROWSERS: tuple[Kind, ...] = ("login_link", "session")
_PREFIXES: dict[Kind, str] = {"service": "sk", "user": "uk", "token": "tk", "login_link": "ll", "session": "cs"}


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def find_live(session: Session, secret: str) -> Credential | None:
    found = session.where(Credential, digest=digest(secret)).first()
    return found if found and is_live(found) else None


def is_live(credential: Credential) -> bool:
    return credential.revoked_at is None and (credential.expires_at is None or credential.expires_at > now())


def issue(
    tx: Tx,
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
        credential.expires_at = min(filter(None, (credential.expires_at, maker.expires_at)), default=None)
    tx.add(credential)
    if kind in KEYS:
        _record(tx, "key.created", credential, actor)
    return credential, secret


def revoke(tx: Tx, credential: Credential, actor: Actor) -> None:
    """Ends it, and all that dies with it."""
    if credential.revoked_at is not None:
        return
    credential.revoked_at = now()
    for made in tx.exec(select(Credential).where(Credential.maker_id == credential.id)).all():
        revoke(tx, made, actor)
    if credential.kind in KEYS:
        _record(tx, "key.revoked", credential, actor)
    recent.forget(tx)


def end_sessions(tx: Tx, user_id: str, actor: Actor, *, but: str | None = None) -> None:
    signed_in = select(Credential).where(Credential.user_id == user_id, col(Credential.kind).in_(_BROWSERS))
    for credential in tx.exec(signed_in).all():
        if credential.id != but:
            revoke(tx, credential, actor)


async def clear_expired(rt: Runtime) -> None:
    expired = delete(Credential).where(col(Credential.expires_at) < now(), col(Credential.kind).not_in(KEYS))
    await rt.db.write(lambda tx: tx.exec(expired), lock=LOCK)


def _record(tx: Tx, kind: str, key: Credential, actor: Actor) -> None:
    owner = Owner(key.user_id, key.team_id, key.user, key.team) if key.user_id and key.user else None
    facts = {"key_id": key.id, "key_kind": key.kind, "role": key.role, "scopes": key.scopes}
    ledger.record(tx, kind, actor=actor, owner=owner, facts=facts)
