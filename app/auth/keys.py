"""The API's operations on keys and tokens."""

from typing import Any

from sqlmodel import col, func, select

from app.auth import credentials, users
from app.auth.models import Credential
from app.auth.principal import DEFAULT_SCOPES, Principal
from app.auth.schemas import KeyCreate, KeyCreated, KeyPublic, TokenCreate, TokenCreated
from app.core.db.database import Database
from app.core.db.lists import ListQuery, page
from app.core.db.models import SYSTEM, Actor
from app.core.db.transaction import Transaction
from app.core.deps import CoreServices
from app.core.errors import Forbidden, Invalid, NotFound
from app.core.ids import now
from app.core.schemas import Page

_FROM_SETTING = "DEPUTIZE_ADMIN_KEY"


def require_issuer(principal: Principal) -> None:
    if principal.credential_kind not in ("service", "session") or (principal.is_auditor and not principal.owner):
        raise Forbidden("cannot_make_credentials", "Only a service key or a console session manages credentials.")


async def create_key(services: CoreServices, principal: Principal, body: KeyCreate) -> KeyCreated:
    require_issuer(principal)
    is_for_service = body.act_as_only or body.role is not None or body.team is not None
    by_default = "service" if principal.is_any_admin and (is_for_service or principal.owner is None) else "user"
    if (body.kind or by_default) == "service":
        principal.require_any_admin()
        if body.role == "admin":
            principal.require_admin()
        body = body.model_copy(update={"team": principal.team_named(body.team)})
        return await create_service_key(services.db, body, principal.actor)
    if is_for_service:
        raise Invalid("invalid_key", "`act_as_only`, `role` and `team` are for service keys. Leave out Deputize-User.")
    scopes = DEFAULT_SCOPES if body.scopes is None else body.scopes
    owner, limit = principal.acting(), services.settings.max_keys

    def issue(tx: Transaction) -> tuple[Credential, str]:
        expires_at = col(Credential.expires_at)
        live = col(Credential.revoked_at).is_(None), expires_at.is_(None) | (expires_at > now())
        if (
            tx.exec(
                select(func.count()).where(Credential.user_id == owner.user_id, Credential.kind == "user", *live)
            ).one()
            >= limit
        ):
            raise Invalid("too_many_keys", f"A user has at most {limit:,} keys (DEPUTIZE_MAX_KEYS). Revoke one.")
        return _issue_key(tx, "user", body, actor=principal.actor, owner=owner, scopes=scopes)

    return _with_secret(*await services.db.write(issue, lock=credentials.LOCK))


async def create_service_key(db: Database, body: KeyCreate, actor: Actor) -> KeyCreated:
    if body.scopes is not None:
        raise Invalid("invalid_key", "`scopes` are for a user's key. Name the user in Deputize-User.")
    if body.act_as_only and body.role:
        raise Invalid("invalid_key", "A key that is `act_as_only` has no `role`. Give one of the two.")
    if body.role == "team_admin" and body.team is None:
        raise Invalid("invalid_key", "A `team_admin` key needs its `team`. Name it.")
    role = None if body.act_as_only else "auditor" if body.role == "auditor" else "team_admin" if body.team else "admin"

    def issue(tx: Transaction) -> tuple[Credential, str]:
        team_id = body.team and users.team_id(tx, body.team)
        return _issue_key(tx, "service", body, actor=actor, role=role, team=body.team, team_id=team_id)

    return _with_secret(*await db.write(issue, lock=[users.DIRECTORY_LOCK, credentials.LOCK]))


async def create_token(db: Database, principal: Principal, body: TokenCreate) -> TokenCreated:
    require_issuer(principal)
    owner = principal.acting()
    fields: dict[str, Any] = {"scopes": DEFAULT_SCOPES if body.scopes is None else body.scopes, "agents": body.agents}
    token, secret = await db.write(
        lambda tx: credentials.issue(
            tx,
            "token",
            actor=principal.actor,
            owner=owner,
            seconds=body.expires_in,
            maker_id=principal.credential_id,
            **fields,
        ),
        lock=credentials.LOCK,
    )
    return TokenCreated(token=secret, **token.model_dump())


async def list_keys(db: Database, principal: Principal, list_query: ListQuery) -> Page[KeyPublic]:
    require_issuer(principal)
    is_key = col(Credential.kind).in_(credentials.KEY_KINDS)
    return await page(db, Credential, list_query, principal.owns(Credential), is_key, show=_show)


async def revoke_key(db: Database, principal: Principal, id: str, *, keep_work: bool = False) -> None:
    require_issuer(principal)

    def revoke(tx: Transaction) -> None:
        key = tx.exec(select(Credential).where(Credential.id == id, principal.owns(Credential))).first()
        if key is None or key.kind not in credentials.KEY_KINDS:
            raise NotFound.of("key")
        credentials.revoke(tx, key, principal.actor, withdraw=not keep_work)

    await db.write(revoke, lock=credentials.LOCK)


async def ensure_first_key(services: CoreServices) -> str | None:
    """Makes sure that an admin key exists. Returns the key if it was generated, since it can be shown only now."""
    chosen = services.settings.admin_key

    def ensure(tx: Transaction) -> str | None:
        keys = tx.exec(select(Credential).where(Credential.kind == "service")).all()
        if chosen is None:
            return None if keys else credentials.issue(tx, "service", actor=SYSTEM, name="first key", role="admin")[1]
        if all(key.digest != credentials.digest(chosen) for key in keys):
            # Changing the setting is how people rotate this key, so the old value must stop working.
            # Its work goes on, since a routine rotation must lose none.
            for replaced in (key for key in keys if key.name == _FROM_SETTING and not key.hint):
                credentials.revoke(tx, replaced, SYSTEM, withdraw=False)
            credentials.issue(tx, "service", actor=SYSTEM, name=_FROM_SETTING, role="admin", secret=chosen)
        return None

    return await services.db.write(ensure, lock=credentials.LOCK)


def _issue_key(tx: Transaction, kind: credentials.Kind, body: KeyCreate, **fields: Any) -> tuple[Credential, str]:
    return credentials.issue(tx, kind, name=body.name, seconds=body.expires_in, **fields)


def _with_secret(key: Credential, secret: str) -> KeyCreated:
    return KeyCreated(key=secret, **_show(key).model_dump())


def _show(key: Credential) -> KeyPublic:
    return KeyPublic(act_as_only=key.kind == "service" and key.role is None, **key.model_dump())
