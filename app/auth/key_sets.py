"""Other issuers' public keys: fetched once, kept for a while, and fetched again when they rotate."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

import httpx2
import structlog
from joserfc import jws, jwt
from joserfc.errors import BadSignatureError, JoseError
from joserfc.jwk import Key, import_key

from app.core.errors import Unavailable
from app.core.outbound import Blocked, ReplyTooLarge
from app.core.runtime import Runtime

log = structlog.get_logger()

FRESH_SECONDS = 300
"""How long a key that its issuer has withdrawn is still trusted."""
STALE_SECONDS = 3600
"""The same, while the issuer cannot be reached."""
PAUSE_SECONDS = 10
"""Between fetches, so that made-up key ids cannot turn us on the issuer."""

FETCH_FAULTS = (httpx2.HTTPError, httpx2.InvalidURL, Blocked, ReplyTooLarge, TimeoutError, ValueError)
TOKEN_FAULTS = (JoseError, ValueError, TypeError, KeyError, AttributeError, RecursionError)
"""What the library raises for a token that is malformed in one way or another."""

_LONGEST_HEADER = 8192


@dataclass
class _Published:
    keys: list[Key] = field(default_factory=list)
    fetched_at: float = -math.inf
    tried_at: float = -math.inf
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class KeySets:
    def __init__(self, rt: Runtime) -> None:
        self._rt = rt
        self._sets: defaultdict[str, _Published] = defaultdict(_Published)

    async def decode(self, url: str, token: str, algorithms: Collection[str]) -> jwt.Token:
        """Checks the signature, and no claim. Raises one of TOKEN_FAULTS, or Unavailable."""
        published = self._sets[url]
        if monotonic() - published.fetched_at < FRESH_SECONDS:
            with suppress(BadSignatureError):
                return _decode(token, published.keys, algorithms)
        async with published.turn:
            if monotonic() - published.tried_at >= PAUSE_SECONDS:
                await self._fetch(url, published)
        if monotonic() - published.fetched_at > STALE_SECONDS:
            raise Unavailable("issuer_unreachable", "The issuer's keys cannot be fetched. Our log says why. Try again.")
        return _decode(token, published.keys, algorithms)

    async def _fetch(self, url: str, published: _Published) -> None:
        try:
            listed = (await fetch_object(self._rt, url)).get("keys")
            if not isinstance(listed, list):
                raise ValueError("The reply is not a JSON Web Key Set.")
            published.keys, published.fetched_at = _usable(listed), monotonic()
        except FETCH_FAULTS as error:
            log.warning("cannot fetch an issuer's keys", url=url, cause=str(error) or type(error).__name__)
        finally:
            published.tried_at = monotonic()


async def fetch_object(rt: Runtime, url: str, headers: dict[str, str] | None = None) -> dict[str, Any]:
    """Raises one of FETCH_FAULTS."""
    async with asyncio.timeout(10), rt.outbound.client() as http:
        document = (await http.get(url, headers=headers)).raise_for_status().json()
    if not isinstance(document, dict):
        raise ValueError("The reply is not a JSON object.")
    return document


def unverified(token: str) -> jws.CompactSignature:
    return jws.extract_compact(token.encode(), registry=_registry(None))


def _registry(algorithms: Collection[str] | None) -> jws.JWSRegistry:
    # Issuers add headers of their own, and some a whole certificate.
    registry = jws.JWSRegistry(algorithms=algorithms and list(algorithms), strict_check_header=False)
    registry.max_header_length = _LONGEST_HEADER
    return registry


def _decode(token: str, keys: list[Key], algorithms: Collection[str]) -> jwt.Token:
    header, registry = unverified(token).headers(), _registry(algorithms)
    registry.get_alg(header["alg"])
    for key in keys:
        if header.get("kid") in (None, key.kid):
            with suppress(JoseError):
                return jwt.decode(token, key, registry=registry)
    raise BadSignatureError


def _usable(listed: list[Any]) -> list[Key]:
    """One key of a kind that we do not know must not spoil the rest."""
    keys: list[Key] = []
    for entry in listed[:100]:
        with suppress(*TOKEN_FAULTS):
            if entry["kty"] != "oct":
                keys.append(import_key(entry))
    return keys
