"""Turns a secret, and the headers beside it, into a Principal."""

from time import monotonic

from pydantic import TypeAdapter, ValidationError

from app.auth import credentials, jwts, users
from app.auth.models import OWN, Credential, User
from app.auth.principal import ALL_SCOPES, Principal
from app.auth.recent import RecentCallers
from app.core.db.models import SYSTEM, Actor
from app.core.errors import BadRequest, Forbidden, Unauthenticated
from app.core.ids import now
from app.core.runtime import Runtime
from app.core.shapes import Label

_LABEL = TypeAdapter(Label)
_JWT = "jwt"
_AUDITOR_SCOPES = frozenset({"usage"})


async def authenticate(rt: Runtime, secret: str, *, user: str | None = None, team: str | None = None) -> Principal:
    recent, key, read_at = rt.shared(RecentCallers), (credentials.digest(secret), user, team), monotonic()
    if principal := recent.get(key):
        return principal
    credential = await rt.db.read(lambda session: credentials.find_live(session, secret))
    if credential is None and jwts.is_expected(rt, secret):
        credential = await _from_jwt(rt, secret)
    if credential is None or credential.kind == "login_link":
        raise Unauthenticated("invalid_credential", "That key or token is unknown, expired or revoked. Use another.")
    principal = await _resolve(rt, credential, _header("Deputize-User", user), _header("Deputize-Team", team))
    life = (credential.expires_at - now()).total_seconds() if credential.expires_at else None
    recent.put(key, principal, read_at=read_at, life=life)
    return principal


async def is_still_valid(rt: Runtime, principal: Principal) -> bool:
    """For streams, which outlive the request that opened them."""
    if principal.expires_at is not None and principal.expires_at <= now():
        return False
    if principal.credential_kind != _JWT:
        credential = await rt.db.get(Credential, principal.credential_id)
        if credential is None or not credentials.is_live(credential):
            return False
    if principal.owner is None:
        return True
    user = await rt.db.get(User, principal.owner.user_id)
    if user is None or user.disabled or user.owner != principal.owner:
        return False
    return principal.role == user.role or (principal.role == "member" and user.role != "auditor")


async def _from_jwt(rt: Runtime, token: str) -> Credential:
    """Stands in for a stored one, and is never saved."""
    bearer = await jwts.verify(rt, token)
    user = await users.ensure(rt, name=bearer.user, team=bearer.team, actor=SYSTEM)
    digest = credentials.digest(token)
    return Credential(
        id=f"{_JWT}_{digest[:30]}",
        kind=_JWT,
        digest=digest,
        user_id=user.id,
        scopes=sorted(bearer.scopes),
        expires_at=bearer.expires_at,
    )


async def _resolve(rt: Runtime, credential: Credential, name: str | None, team: str | None) -> Principal:
    if name is None and team is None:
        if credential.user_id:
            return _as_user(credential, await rt.db.get(User, credential.user_id), frozenset(credential.scopes))
        if credential.role is None:
            raise Forbidden("user_required", "This key only acts for users. Name one in the Deputize-User header.")
        scopes = ALL_SCOPES if credential.role == "admin" else _AUDITOR_SCOPES
        return Principal(credential.id, credential.kind, credential.role, None, scopes, None, credential.expires_at)
    if credential.kind != "service" or credential.role == "auditor":
        raise Forbidden("service_key_required", "Deputize-User and Deputize-Team need a service key. Leave them out.")
    if name is None:
        raise BadRequest("user_required", "Deputize-Team sets a user's team. Send Deputize-User with it.")
    user = await users.ensure(rt, name=name, team=team, actor=Actor(credential.id, "admin"))
    return _as_user(credential, user, ALL_SCOPES)


def _as_user(credential: Credential, user: User | None, scopes: frozenset[str]) -> Principal:
    if user is None or user.disabled:
        raise Forbidden("user_disabled", "This user is disabled. An admin can enable them with PATCH /v1/users/{id}.")
    if "runs" in scopes:
        scopes |= {"runs:read"}
    if user.role == "auditor":
        scopes &= _AUDITOR_SCOPES
    agents = None if credential.agents is None else tuple(credential.agents)
    role = "member" if user.role == "admin" and credential.role != OWN else user.role
    return Principal(credential.id, credential.kind, role, user.owner, scopes, agents, credential.expires_at)


def _header(name: str, value: str | None) -> str | None:
    try:
        return None if value is None else _LABEL.validate_python(value)
    except ValidationError:
        raise BadRequest(
            "invalid_header", f"{name} must hold 1 to 256 printable characters. Send your own id, or leave it out."
        ) from None
