"""What is hashed and signed. docs/ledger.md specifies it, and stored ledgers depend on every byte."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Literal

import msgspec
import rfc8785
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from app.core import jsontext

VERSION = 1
NO_HASH = "0" * 64
DEPLOYMENT = "deployment"
STATEMENT = "actor.appended"
TEAM_ERASURE = "team.erased"
ERASURE = "user.erased"

Line = dict[str, Any]
"""An entry or a checkpoint."""

_SIGNATURE = re.compile("[0-9a-f]{128}")
_SORTED = msgspec.json.Encoder(order="sorted")


def hash_of(domain: Literal["entry", "checkpoint", "statement"], fields: Mapping[str, Any]) -> str:
    """Raises ValueError for what RFC 8785 cannot write."""
    covered = dict(fields)
    for name in ("hash", "signature"):
        covered.pop(name, None)
    canonical = _SORTED.encode(covered) if _is_simple(covered) else rfc8785.dumps(covered)
    return hashlib.sha256(f"deputize/ledger/v1/{domain}\0".encode() + canonical).hexdigest()


def _is_simple(members: dict[Any, Any]) -> bool:
    """Whether msgspec, which is much quicker, writes this as RFC 8785 does."""
    for name, value in members.items():
        kind = type(value)
        if type(name) is not str or not name.isascii():
            return False
        if kind is int:
            if abs(value) >= 2**53:
                return False
        elif not (kind is str or value is None or kind is bool or (kind is dict and _is_simple(value))):
            return False
    return True


def statement_hash(chain: str, step: int, prev_hash: str, payload: Any) -> str:
    """What an outside actor signs."""
    return hash_of("statement", {"chain": chain, "step": step, "prev_hash": prev_hash, "payload": payload})


def fingerprint(prefix: Literal["lk", "actor"], public_key: str) -> str:
    return f"{prefix}_{hashlib.sha256(bytes.fromhex(public_key)).hexdigest()[:32]}"


def is_signed(public_key: str, hash: str, signature: object) -> bool:
    if not isinstance(signature, str) or not _SIGNATURE.fullmatch(signature):
        return False
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key))
    try:
        key.verify(bytes.fromhex(signature), bytes.fromhex(hash))
    except InvalidSignature:
        return False
    return True


@dataclass(frozen=True)
class Signer:
    key_id: str
    private_key: Ed25519PrivateKey

    def sign(self, domain: Literal["entry", "checkpoint"], fields: Mapping[str, Any]) -> Line:
        line = {"type": domain, "version": VERSION, **fields, "key_id": self.key_id}
        hash = hash_of(domain, line)
        return line | {"hash": hash, "signature": self.private_key.sign(bytes.fromhex(hash)).hex()}


def chain_name(user_id: str | None, team_id: str | None, actor_id: str | None = None) -> str:
    """A user has a chain in each team that they have been in, so that no chain spans two customers."""
    return "@".join(filter(None, (actor_id, user_id, team_id))) or DEPLOYMENT


@lru_cache(maxsize=4096)
def owners_of(chain: str) -> tuple[str | None, str | None]:
    """The ids of the chain's user and team."""
    parts = {part.partition("_")[0]: part for part in chain.split("@")}
    return parts.get("usr"), parts.get("team")


def other_actor(actor: str, chain: str, run_id: str | None) -> str | None:
    """The actor, unless it is the chain's user or the entry's run."""
    return None if actor in (owners_of(chain)[0], run_id) else actor


def timestamp(moment: datetime) -> str:
    """A timestamp of fixed width, so that times compare as text."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def write_line(line: Line) -> str:
    """In ASCII, which survives whatever encoding the file is later saved in."""
    text = jsontext.dumps(line)
    return text if text.isascii() else json.dumps(line, separators=(",", ":"))


def read_line(text: str) -> Line | None:
    """None unless it is a JSON object that every parser would read alike."""
    try:
        line = _DECODER.decode(text)
    except (ValueError, RecursionError):
        return None
    return line if isinstance(line, dict) else None


def _without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    unique = dict(members)
    if len(unique) < len(members):
        raise ValueError("a name is repeated")
    return unique


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)
