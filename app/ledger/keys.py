"""The keys that sign the ledger."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sqlmodel import col, select

from app.core.db.prepared import Prepared
from app.core.db.statements import table_of, upsert
from app.core.db.transaction import Tx
from app.core.errors import Unavailable
from app.core.ids import now
from app.core.runtime import Runtime
from app.ledger.format import Signer, fingerprint
from app.ledger.models import SigningKey

LOCK = "ledger-keys"

_KEYS = table_of(SigningKey)
_NEWEST = Prepared(select(_KEYS.c.id).order_by(_KEYS.c.generation.desc()).limit(1))


class _Opened:
    """Saves unsealing the key for each commit. Which key signs is always the database's word."""

    def __init__(self, rt: Runtime) -> None:
        self.signer: Signer | None = None


def signer(tx: Tx) -> Signer:
    """The current key, made on first use."""
    if not (newest := tx.run(_NEWEST, {})):
        # Of replicas that start together, one inserts, and the others wait for it and read its key.
        tx.execute(upsert(tx, SigningKey).on_conflict_do_nothing(), _new_key(tx.rt, 1).model_dump())
        newest = tx.run(_NEWEST, {})
    [[id]], opened = newest, tx.rt.shared(_Opened)
    if opened.signer is None or opened.signer.key_id != id:
        secret = tx.rt.sealer.get(tx.get_one(SigningKey, id), "secret")
        if not secret:
            if tx.run(_NEWEST, {})[0][0] != id:  # Another replica rotated it between the two reads.
                return signer(tx)
            raise Unavailable("ledger_damaged", "The ledger's newest signing key is gone. Restore it from a backup.")
        opened.signer = Signer(id, Ed25519PrivateKey.from_private_bytes(bytes.fromhex(secret)))
    return opened.signer


def replace(tx: Tx) -> tuple[SigningKey, SigningKey]:
    """Destroys the current private key and makes the next. Returns the old and the new. Needs LOCK."""
    old = tx.get_one(SigningKey, signer(tx).key_id)
    old.retired_at = now()
    tx.rt.sealer.put(old, "secret", "")
    new = _new_key(tx.rt, old.generation + 1)
    tx.add(new)
    return old, new


async def genuine(rt: Runtime) -> list[SigningKey]:
    """Newest first. A key that someone put into the database without the encryption key is left out."""
    stored = await rt.db.all(select(SigningKey).order_by(col(SigningKey.generation).desc()))
    return [key for key in stored if _is_genuine(rt, key)]


def _is_genuine(rt: Runtime, key: SigningKey) -> bool:
    if key.secret is None:
        return False
    try:
        rt.sealer.get(key, "secret")
        return key.id == fingerprint("lk", key.public_key)
    except (Unavailable, ValueError):
        return False


def _new_key(rt: Runtime, generation: int) -> SigningKey:
    private_key = Ed25519PrivateKey.generate()
    public_key = private_key.public_key().public_bytes_raw().hex()
    key = SigningKey(id=fingerprint("lk", public_key), generation=generation, public_key=public_key)
    rt.sealer.put(key, "secret", private_key.private_bytes_raw().hex())
    return key
