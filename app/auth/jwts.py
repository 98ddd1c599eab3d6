"""Bearer tokens from the host application's own issuer."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from joserfc.errors import JoseError
from joserfc.jwt import JWTClaimsRegistry
from pydantic import TypeAdapter, ValidationError

from app.auth.key_sets import TOKEN_FAULTS, KeySets, unverified
from app.core.config.sign_in import JwtIssuer
from app.core.errors import Unauthenticated
from app.core.ids import now
from app.core.runtime import Runtime
from app.core.shapes import Label

_LABEL = TypeAdapter(Label)
_CLOCK_SKEW = 60


@dataclass(frozen=True)
class Bearer:
    user: str
    team: str | None
    scopes: frozenset[str]
    expires_at: datetime


def is_expected(rt: Runtime, secret: str) -> bool:
    return secret.count(".") == 2 and bool(rt.config.sign_in.jwt)


async def verify(rt: Runtime, token: str) -> Bearer:
    try:
        named = json.loads(unverified(token).payload).get("iss")
        issuer = next((entry for entry in rt.config.sign_in.jwt if entry.issuer == named), None)
        if issuer is None:
            raise _refused("its `iss` is not listed under [[sign_in.jwt]]")
        claims = (await rt.shared(KeySets).decode(issuer.jwks_url, token, issuer.algorithms)).claims
        JWTClaimsRegistry(
            leeway=_CLOCK_SKEW, aud={"essential": True, "value": issuer.audience}, exp={"essential": True}
        ).validate(claims)
        expires_at = datetime.fromtimestamp(claims["exp"], UTC)
    except JoseError as error:
        raise _refused(f"{error.error} {getattr(error, 'claim', '')}".strip().replace("_", " ")) from None
    except (*TOKEN_FAULTS, OverflowError, OSError):
        raise _refused("it is malformed") from None
    # The allowance for clocks lets a token start early, and never end late.
    if expires_at <= now():
        raise _refused("it has expired")
    team = _id(claims, issuer.team_claim) if issuer.team_claim and claims.get(issuer.team_claim) is not None else None
    return Bearer(_id(claims, issuer.user_claim), team, _scopes(issuer, claims), expires_at)


def _id(claims: dict[str, Any], name: str) -> str:
    value = claims.get(name)
    text = str(value) if type(value) is int else value
    try:
        # Trimming would make two of the issuer's subjects one user.
        if _LABEL.validate_python(text) == text:
            return str(text)
    except ValidationError:
        pass
    raise _refused(f"its `{name}` must hold 1 to 256 printable characters, with no space at either end")


def _scopes(issuer: JwtIssuer, claims: dict[str, Any]) -> frozenset[str]:
    most = frozenset({*issuer.scopes, "runs:read"} if "runs" in issuer.scopes else issuer.scopes)
    if issuer.scopes_claim is None:
        return most
    claimed = claims.get(issuer.scopes_claim)
    named = claimed.split() if isinstance(claimed, str) else claimed if isinstance(claimed, list) else []
    return frozenset(scope for scope in most if scope in named)


def _refused(reason: str) -> Unauthenticated:
    return Unauthenticated("invalid_credential", f"That JWT is refused: {reason}. Get a new one from its issuer.")
