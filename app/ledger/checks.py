"""The checks that the online and the offline scan share. No database and no settings are needed here."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from app.ledger.format import STATEMENT, VERSION, Line, fingerprint, hash_of, is_signed, statement_hash

Reason = Literal[
    "gap",
    "wrong_previous_hash",
    "changed_content",
    "bad_signature",
    "unknown_key",
    "missing_tail",
    "missing_chain",
    "rewritten",
    "malformed",
    "wrong_index",
]

PublicKeys = Mapping[str, str]
"""By key id, in hex."""


@dataclass
class Fault(Exception):
    """The first thing found wrong."""

    reason: Reason
    detail: str
    chain: str | None = None
    step: int | None = None
    line: int | None = None


@dataclass
class Tally:
    """How far a scan has come."""

    chains: int = 0
    entries: int = 0
    saved_heads: int = 0


def check_signed(domain: Literal["entry", "checkpoint"], line: Line, keys: PublicKeys) -> None:
    key_id = line.get("key_id")
    if not isinstance(key_id, str) or key_id not in keys:
        raise Fault("unknown_key", f"The {domain} names a key that is not among the public keys.")
    if line.get("version") != VERSION:
        raise Fault("changed_content", f"The {domain} is not in format {VERSION}. It was changed, or is from later.")
    try:
        hash = hash_of(domain, line)
    except (ValueError, RecursionError):
        hash = None
    if hash is None or hash != line.get("hash"):
        raise Fault("changed_content", f"The {domain}'s fields do not give its hash.")
    if not is_signed(keys[key_id], hash, line.get("signature")):
        raise Fault("bad_signature", f"The signature on the {domain} is not that of its key.")


@dataclass
class Walk:
    """Follows one chain, and holds only the step and hash that it has reached."""

    chain: str
    step: int
    hash: str

    def take(self, entry: Line | None, keys: PublicKeys) -> Line:
        if entry is None:
            raise self.fault("malformed", "The entry is not a JSON object, or repeats a name.")
        if entry.get("step") != self.step + 1:
            raise self.fault("gap", "Another step stands here. An entry was dropped, repeated or moved.")
        if entry.get("prev_hash") != self.hash:
            raise self.fault("wrong_previous_hash", "The entry does not follow from the one before it.")
        try:
            check_signed("entry", entry, keys)
        except Fault as fault:
            raise self.fault(fault.reason, fault.detail) from None
        if entry["chain"] != self.chain:
            raise self.fault("gap", "An entry of another chain stands here.")
        if entry["kind"] == STATEMENT and not _actor_signed(entry):
            raise self.fault("bad_signature", "The statement was not signed by the actor whose chain this is.")
        self.step, self.hash = entry["step"], entry["hash"]
        return entry

    def fault(self, reason: Reason, detail: str) -> Fault:
        """A fault at the next step."""
        return Fault(reason, detail, self.chain, self.step + 1)


def _actor_signed(entry: Line) -> bool:
    try:
        public_key, signature, statement = (entry["payload"][name] for name in ("public_key", "signature", "statement"))
        signed = statement_hash(entry["chain"], entry["step"], entry["prev_hash"], statement)
        is_theirs = entry["chain"].partition("@")[0] == fingerprint("actor", public_key)
        return is_theirs and is_signed(public_key, signed, signature)
    except (KeyError, TypeError, ValueError):
        return False
