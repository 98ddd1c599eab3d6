"""The API's operations on keys and tokens."""

from typing import Any

from sqlmodel import col, func, select

from app.auth import credentials, names, team_users, users
from app.auth.models import Credential, User
from app.auth.principal import DEFAULT_SCOPES, Principal
from app.auth.schemas import KeyCreate, KeyCreated, KeyPublic, TokenCreate, TokenCreated
from app.core.db.database import Database
from app.core.db.lists import ListQuery, equal, page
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
        team_users.require_may_give(principal, body.role)
        if team := principal.team_named(body.team):
            return await _create_team_key(services, principal, team, body)
        return await create_service_key(services.db, body, principal.actor)
    if is_for_service:
        raise Invalid("invalid_key", "`act_as_only`, `role` and `team` are for service keys. Leave out Deputize-User.")
    scopes = DEFAULT_SCOPES if body.scopes is None else body.scopes
    owner, confined_to = principal.acting(), principal.key_team and principal.key_team.id

    def issue(tx: Transaction) -> tuple[Credential, str]:
        _require_room(tx, services.settings.max_keys, "A user", kind="user", user_id=owner.user_id)
        inherited = {"confined_to": confined_to, "author_ids": list(principal.author_ids)}
        return _issue_key(tx, "user", body, actor=principal.actor, owner=owner, scopes=scopes, **inherited)

    return _with_secret(*await services.db.write(issue, lock=credentials.LOCK))


async def create_service_key(db: Database, body: KeyCreate, actor: Actor) -> KeyCreated:
    role = _service_role(body, "admin")
    issued = await db.write(lambda tx: _issue_key(tx, "service", body, actor=actor, role=role), lock=credentials.LOCK)
    return _with_secret(*issued)


async def _create_team_key(services: CoreServices, principal: Principal, team: str, body: KeyCreate) -> KeyCreated:
    role = _service_role(body, "team_admin")
    warnings = await names.check(services.db, principal, team_names=[team])

    def issue(tx: Transaction) -> tuple[Credential, str]:
        team_id = users.team_id(tx, team)
        _require_room(tx, services.settings.max_keys, "A team", kind="service", team_id=team_id)
        whose = {"team": team, "team_id": team_id, "confined_to": team_id} | _makers(tx, principal)
        return _issue_key(tx, "service", body, actor=principal.actor, role=role, **whose)

    key, secret = await services.db.write(issue, lock=[users.DIRECTORY_LOCK, credentials.LOCK])
    return _with_secret(key, secret).model_copy(update={"warnings": warnings})


def _makers(tx: Transaction, principal: Principal) -> dict[str, Any]:
    """The key and the user that a team's new key must not outlive. One that the operator makes has neither."""
    if (team := principal.managed_team) is None:
        return {}
    team_users.require_still_admin(tx, principal, team)
    user_id = principal.owner and principal.owner.user_id
    key = tx.get(Credential, principal.key_id) if principal.key_team and principal.key_id else None
    if key and key.maker_id:
        raise Forbidden("cannot_make_credentials", "A team's key that another made cannot make more. Use the first.")
    author_ids = sorted({*principal.author_ids, *([user_id] if user_id else [])})
    return {"maker_id": key.id if key else None, "maker_user_id": user_id, "author_ids": author_ids}


def _service_role(body: KeyCreate, admin: str) -> str | None:
    """`admin` is the role that an admin's key has here."""
    if body.scopes is not None:
        raise Invalid("invalid_key", "`scopes` are for a user's key. Name the user in Deputize-User.")
    if body.act_as_only and body.role:
        raise Invalid("invalid_key", "A key that is `act_as_only` has no `role`. Give one of the two.")
    if body.role == "team_admin" and admin != "team_admin":
        raise Invalid("invalid_key", "A `team_admin` key needs its `team`. Name it.")
    return None if body.act_as_only else "auditor" if body.role == "auditor" else admin


def _require_room(tx: Transaction, limit: int, who: str, **whose: str) -> None:
    expires_at = col(Credential.expires_at)
    live = col(Credential.revoked_at).is_(None), expires_at.is_(None) | (expires_at > now())
    if tx.exec(select(func.count()).where(*equal(Credential, **whose), *live)).one() >= limit:
        raise Invalid("too_many_keys", f"{who} has at most {limit:,} keys (DEPUTIZE_MAX_KEYS). Revoke one.")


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
        if principal.managed_team and key.user_id:
            team_users.require_not_operator(tx.get_one(User, key.user_id))
        credentials.revoke(tx, key, principal.actor, withdraw=not keep_work)

    await db.write(revoke, lock=credentials.LOCK)


async def ensure_first_key(services: CoreServices) -> str | None:
    """Makes sure that an admin key exists. Returns the key if it was generated, since it can be shown only now."""
    chosen = services.settings.admin_key

    def ensure(tx: Transaction) -> str | None:
        keys = tx.exec(select(Credential).filter_by(kind="service", team_id=None)).all()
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
