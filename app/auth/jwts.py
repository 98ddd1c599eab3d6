"""Verifies JWTs against their issuers' published keys: the host application's bearer tokens, and ID tokens."""

import asyncio
import json
import math
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from time import monotonic
from typing import Any

import httpx2
import structlog
from joserfc import jws, jwt
from joserfc.errors import BadSignatureError, JoseError
from joserfc.jwk import Key, import_key
from joserfc.jwt import JWTClaimsRegistry
from pydantic import TypeAdapter, ValidationError

from app.core.config import Config, JwtIssuer
from app.core.errors import Unauthenticated, Unavailable
from app.core.ids import now
from app.core.masking import hide_url_keys, mask_url
from app.core.outbound import Blocked, Outbound, ReplyTooLarge
from app.core.schemas import Label

log = structlog.get_logger()

FRESH_SECONDS = 300
"""How long fetched keys are trusted, and so how long a key that its issuer has withdrawn still works."""
STALE_SECONDS = 3600
"""How long cached keys are trusted while the issuer cannot be reached."""
MIN_FETCH_INTERVAL = 10
"""The least time between fetches, so that tokens with made-up key ids cannot make us flood the issuer."""

FETCH_ERRORS = (httpx2.HTTPError, httpx2.InvalidURL, Blocked, ReplyTooLarge, TimeoutError, ValueError)
TOKEN_ERRORS = (JoseError, ValueError, TypeError, KeyError, AttributeError, RecursionError)
"""What the library raises for a token that is malformed in one way or another."""

_MAX_HEADER_BYTES = 8192


_LABEL = TypeAdapter(Label)
CLOCK_SKEW_SECONDS = 60


@dataclass
class _KeySet:
    keys: list[Key] = field(default_factory=list)
    fetched_at: float = -math.inf
    tried_at: float = -math.inf
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class KeySets:
    """Caches issuers' public keys, and fetches them again when they rotate."""

    def __init__(self, outbound: Outbound) -> None:
        self._outbound = outbound
        self._sets: defaultdict[str, _KeySet] = defaultdict(_KeySet)

    async def decode(self, url: str, token: str, algorithms: Collection[str]) -> jwt.Token:
        """Checks the signature, and no claim. Raises one of TOKEN_ERRORS, or Unavailable."""
        key_set = self._sets[url]
        if monotonic() - key_set.fetched_at < FRESH_SECONDS:
            with suppress(BadSignatureError):
                return _decode(token, key_set.keys, algorithms)
        async with key_set.lock:
            if monotonic() - key_set.tried_at >= MIN_FETCH_INTERVAL:
                await self._fetch(url, key_set)
        if monotonic() - key_set.fetched_at > STALE_SECONDS:
            raise Unavailable("issuer_unreachable", "The issuer's keys cannot be fetched. Our log says why. Try again.")
        return _decode(token, key_set.keys, algorithms)

    async def _fetch(self, url: str, key_set: _KeySet) -> None:
        try:
            listed = (await fetch_object(self._outbound, url)).get("keys")
            if not isinstance(listed, list):
                raise ValueError("The reply is not a JSON Web Key Set.")
            key_set.keys, key_set.fetched_at = _import_keys(listed), monotonic()
        except FETCH_ERRORS as error:
            cause = hide_url_keys(str(error), url) or type(error).__name__
            log.warning("cannot fetch an issuer's keys", url=mask_url(url), cause=cause)
        finally:
            key_set.tried_at = monotonic()


async def fetch_object(outbound: Outbound, url: str, headers: dict[str, str] | None = None) -> dict[str, Any]:
    """Raises one of FETCH_ERRORS."""
    async with asyncio.timeout(10), outbound.client() as http:
        document = (await http.get(url, headers=headers)).raise_for_status().json()
    if not isinstance(document, dict):
        raise ValueError("The reply is not a JSON object.")
    return document


def _parse_unverified(token: str) -> jws.CompactSignature:
    return jws.extract_compact(token.encode(), registry=_registry(None))


def _registry(algorithms: Collection[str] | None) -> jws.JWSRegistry:
    # Issuers add headers of their own, and some a whole certificate.
    registry = jws.JWSRegistry(algorithms=algorithms and list(algorithms), strict_check_header=False)
    registry.max_header_length = _MAX_HEADER_BYTES
    return registry


def _decode(token: str, keys: list[Key], algorithms: Collection[str]) -> jwt.Token:
    header, registry = _parse_unverified(token).headers(), _registry(algorithms)
    registry.get_alg(header["alg"])
    for key in keys:
        if header.get("kid") in (None, key.kid):
            with suppress(JoseError):
                return jwt.decode(token, key, registry=registry)
    raise BadSignatureError


def _import_keys(listed: list[Any]) -> list[Key]:
    """Skips symmetric keys, and keys that cannot be parsed."""
    keys: list[Key] = []
    for entry in listed[:100]:
        with suppress(*TOKEN_ERRORS):
            if entry["kty"] != "oct":
                keys.append(import_key(entry))
    return keys


@dataclass(frozen=True)
class JwtIdentity:
    user: str
    team: str | None
    scopes: frozenset[str]
    expires_at: datetime


def looks_like_jwt(config: Config, secret: str) -> bool:
    return secret.count(".") == 2 and bool(config.sign_in.jwt)


async def verify(config: Config, key_sets: KeySets, token: str) -> JwtIdentity:
    try:
        named = json.loads(_parse_unverified(token).payload).get("iss")
        issuer = next((entry for entry in config.sign_in.jwt if entry.issuer == named), None)
        if issuer is None:
            raise _refused("its `iss` is not listed under [[sign_in.jwt]]")
        claims = (await key_sets.decode(issuer.jwks_url, token, issuer.algorithms)).claims
        JWTClaimsRegistry(
            leeway=CLOCK_SKEW_SECONDS, aud={"essential": True, "value": issuer.audience}, exp={"essential": True}
        ).validate(claims)
        expires_at = datetime.fromtimestamp(claims["exp"], UTC)
    except JoseError as error:
        raise _refused(f"{error.error} {getattr(error, 'claim', '')}".strip().replace("_", " ")) from None
    except (*TOKEN_ERRORS, OverflowError, OSError):
        raise _refused("it is malformed") from None
    # The clock skew applies to a token's start, and not to its expiry.
    if expires_at <= now():
        raise _refused("it has expired")
    team = None
    if issuer.team_claim and claims.get(issuer.team_claim) is not None:
        team = _id_claim(claims, issuer.team_claim)
    return JwtIdentity(_id_claim(claims, issuer.user_claim), team, _scopes(issuer, claims), expires_at)


def _id_claim(claims: dict[str, Any], name: str) -> str:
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
    allowed = frozenset({*issuer.scopes, "runs:read"} if "runs" in issuer.scopes else issuer.scopes)
    if issuer.scopes_claim is None:
        return allowed
    claimed = claims.get(issuer.scopes_claim)
    named = claimed.split() if isinstance(claimed, str) else claimed if isinstance(claimed, list) else []
    return frozenset(scope for scope in allowed if scope in named)


def _refused(reason: str) -> Unauthenticated:
    return Unauthenticated("invalid_credential", f"That JWT is refused: {reason}. Get a new one from its issuer.")
