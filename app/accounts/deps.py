from dataclasses import dataclass

from app.accounts.hashing import Hasher
from app.accounts.schemas import OpenIdMetadata
from app.auth.jwts import KeySets
from app.runs.deps import RunServices


@dataclass(frozen=True)
class AccountServices(RunServices):
    hasher: Hasher
    key_sets: KeySets
    openid_metadata: dict[str, tuple[OpenIdMetadata, float]]
    """By issuer, with the time at which it was fetched."""
