"""Authenticates a request: turns its secret and its Deputize-User and Deputize-Team headers into a Principal."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from time import monotonic

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import func, select
from sqlmodel import col

from app.auth import credentials, jwts, team_users, teams, users
from app.auth.jwts import KeySets
from app.auth.models import SELF_SIGNED_IN, Credential, Team, User
from app.auth.principal import ALL_SCOPES, Principal, PrincipalCache, TeamRef, other_team
from app.core.db.database import Database
from app.core.db.models import SYSTEM, Actor
from app.core.deps import CoreServices
from app.core.errors import BadRequest, Forbidden, Unauthenticated
from app.core.ids import now
from app.core.schemas import Label
from app.core.streams import OpenStream
from app.core.watcher import STREAM_ROUNDS, WatchedValue, Watcher

_LABEL = TypeAdapter(Label)
_JWT = "jwt"
_AUDITOR_SCOPES = frozenset({"usage"})

_UNREVOKED = WatchedValue(
    lambda id: select(col(Credential.kind)).where(col(Credential.id) == id, col(Credential.revoked_at).is_(None)),
    STREAM_ROUNDS,
)
_ROLE_AND_TEAM = WatchedValue(
    lambda id: select(col(User.role) + "/" + func.coalesce(User.team_id, "")).where(
        col(User.id) == id, ~col(User.disabled), col(User.team_status) == "active"
    ),
    STREAM_ROUNDS,
)
_ACTIVE_TEAM = WatchedValue(
    lambda id: select(col(Team.status)).where(col(Team.id) == id, col(Team.status) == "active"), STREAM_ROUNDS
)


class Authenticator:
    def __init__(self, services: CoreServices, key_sets: KeySets) -> None:
        self._services, self._key_sets = services, key_sets
        self.cache = PrincipalCache()

    async def authenticate(self, secret: str, *, user: str | None = None, team: str | None = None) -> Principal:
        key, read_at = (credentials.digest(secret), user, team), monotonic()
        if principal := self.cache.get(key):
            return principal
        db, require_team = self._services.db, self._services.settings.require_team
        credential = await db.read(lambda session: credentials.find_live(session, secret))
        if credential is None and jwts.looks_like_jwt(self._services.config, secret):
            credential = await _from_jwt(self._services, self._key_sets, secret)
        if credential is None or credential.kind == "login_link":
            raise Unauthenticated(
                "invalid_credential", "That key or token is unknown, expired or revoked. Use another."
            )
        principal = await _resolve(
            self._services, credential, _header("Deputize-User", user), _header("Deputize-Team", team)
        )
        if require_team and principal.owner and principal.team is None and users.needs_team(principal.role):
            raise users.no_team()
        if credential.author_ids:
            principal = replace(principal, author_ids=tuple(credential.author_ids))
        is_key = credential.kind in credentials.KEY_KINDS
        if made_by := credential if is_key else await db.read(lambda session: credentials.key_of(session, credential)):
            principal = replace(principal, key_id=made_by.id, client_name=made_by.name)
            if principal.role == "team_admin" and credentials.key_team(made_by) and made_by.role is None:
                principal = replace(principal, role="member")  # Or the key could make itself the team's admin.
        expires_in = (credential.expires_at - now()).total_seconds() if credential.expires_at else None
        self.cache.put(key, principal, read_at=read_at, expires_in=expires_in)
        return principal


async def is_still_valid(db: Database, principal: Principal) -> bool:
    """Checks a principal again. A socket's messages need this, since they come after the request that opened it."""
    if principal.expires_at is not None and principal.expires_at <= now():
        return False
    if principal.credential_kind != _JWT:
        credential = await db.get(Credential, principal.credential_id)
        if credential is None or not credentials.is_live(credential):
            return False
    if principal.owner is None:
        team = await db.get(Team, principal.key_team.id) if principal.key_team else None
        return team is None or team.status == "active"
    user = await db.get(User, principal.owner.user_id)
    if user is None or users.refusal(user) or user.owner != principal.owner:
        return False
    return _keeps_rights(principal, user.role)


def revoked_while_waiting() -> Unauthenticated:
    detail = "The credential was revoked, or lost its rights, while the request waited. What the request did stands."
    return Unauthenticated("invalid_credential", detail)


@contextmanager
def ending_when_invalid(
    watcher: Watcher, principal: Principal, stream: OpenStream, credential: tuple[WatchedValue, str] | None = None
) -> Iterator[None]:
    """Ends the stream once `is_still_valid` would be false. `credential` is for one that is kept in another table."""
    owner = principal.owner

    def on_credential(value: str | None) -> None:
        if not value:
            stream.end("unchecked" if value is None else "not_allowed")

    def on_user(value: str | None) -> None:
        role, _, team_id = (value or "").partition("/")
        if not (owner and role and _keeps_rights(principal, role) and team_id == (owner.team_id or "")):
            stream.end("unchecked" if value is None else "not_allowed")

    with ExitStack() as stack:
        if principal.credential_kind != _JWT:
            stack.enter_context(watcher.watching(*credential or (_UNREVOKED, principal.credential_id), on_credential))
        if owner:
            stack.enter_context(watcher.watching(_ROLE_AND_TEAM, owner.user_id, on_user))
        elif principal.key_team:
            stack.enter_context(watcher.watching(_ACTIVE_TEAM, principal.key_team.id, on_credential))
        if principal.expires_at:
            seconds = (principal.expires_at - now()).total_seconds()
            stack.callback(asyncio.get_running_loop().call_later(seconds, stream.end, "not_allowed").cancel)
        yield


def _keeps_rights(principal: Principal, role: str) -> bool:
    return principal.role == role or (principal.role == "member" and role != "auditor")


async def _from_jwt(services: CoreServices, key_sets: KeySets, token: str) -> Credential:
    """A Credential that represents the JWT. It is never stored."""
    identity = await jwts.verify(services.config, key_sets, token)
    user = await users.ensure(
        services.db, name=identity.user, team=identity.team, actor=SYSTEM, require_team=services.settings.require_team
    )
    digest = credentials.digest(token)
    return Credential(
        id=f"{_JWT}_{digest[:30]}",
        kind=_JWT,
        digest=digest,
        user_id=user.id,
        scopes=sorted(identity.scopes),
        expires_at=identity.expires_at,
    )


async def _resolve(services: CoreServices, credential: Credential, name: str | None, team: str | None) -> Principal:
    db, key_team = services.db, credentials.key_team(credential)
    if key_team:
        teams.require_active(await db.read(lambda session: session.get_one(Team, key_team.id)))
    if name is None and team is None:
        if credential.user_id:
            return _as_user(credential, await db.get(User, credential.user_id), frozenset(credential.scopes))
        if credential.role is None:
            raise Forbidden("user_required", "This key only acts for users. Name one in the Deputize-User header.")
        scopes = _AUDITOR_SCOPES if credential.role == "auditor" else ALL_SCOPES
        return Principal(
            credential.id,
            credential.kind,
            credential.role,
            None,
            scopes,
            None,
            credential.expires_at,
            key_team=key_team,
        )
    if credential.kind != "service" or credential.role == "auditor":
        raise Forbidden("service_key_required", "Deputize-User and Deputize-Team need a service key. Leave them out.")
    if name is None:
        raise BadRequest("user_required", "Deputize-Team sets a user's team. Send Deputize-User with it.")
    actor = Actor(credential.id, "admin")
    if key_team is None:
        user = await users.ensure(db, name=name, team=team, actor=actor, require_team=services.settings.require_team)
        return _as_user(credential, user, ALL_SCOPES)
    if team not in (None, key_team.name):
        raise other_team()
    user = await team_users.ensure(services, key_team, name, actor)
    team_users.require_not_operator(user)
    return _as_user(credential, user, ALL_SCOPES)


def _as_user(credential: Credential, user: User | None, scopes: frozenset[str]) -> Principal:
    if user:  # First, since the state of their new team is not for the old one to learn.
        credentials.require_in_team(credential.confined_to, user)
    user = users.require_active(user)
    if "runs" in scopes:
        scopes |= {"runs:read"}
    if user.role == "auditor":
        scopes &= _AUDITOR_SCOPES
    agents = None if credential.agents is None else tuple(credential.agents)
    team = TeamRef(credential.confined_to, user.team) if credential.confined_to and user.team else None
    role = user.role if _carries_role(credential, user) else "member"
    return Principal(
        credential.id, credential.kind, role, user.owner, scopes, agents, credential.expires_at, key_team=team
    )


def _carries_role(credential: Credential, user: User) -> bool:
    """A user's keys, tokens and JWTs go to agents and browsers, so they never carry an admin's rights."""
    if user.role == "admin":
        return credential.role == SELF_SIGNED_IN and credential.confined_to is None
    if user.role == "team_admin":
        return credential.kind in ("service", "session")
    return True


def _header(name: str, value: str | None) -> str | None:
    try:
        return None if value is None else _LABEL.validate_python(value)
    except ValidationError:
        raise BadRequest(
            "invalid_header", f"{name} must hold 1 to 256 printable characters. Send your own id, or leave it out."
        ) from None
