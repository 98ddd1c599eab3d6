"""The keys that sign the ledger."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sqlmodel import col, select

from app.core.db import precompiled
from app.core.db.statements import table_of, upsert
from app.core.db.transaction import Transaction
from app.core.deps import CoreServices
from app.core.errors import Unavailable
from app.core.ids import now
from app.core.sealing import Sealer
from app.ledger.format import Signer, fingerprint
from app.ledger.models import SigningKey

LOCK = "ledger-keys"

_KEYS = table_of(SigningKey)
NEWEST_ID = select(_KEYS.c.id).order_by(_KEYS.c.generation.desc()).limit(1)


def signer(sealer: Sealer, tx: Transaction, *, cached: Signer | None = None) -> Signer:
    """The current key, made on first use. If that is still `cached`, it is not unsealed again."""
    if cached and [id for (id,) in precompiled.execute(tx, NEWEST_ID, {})] == [cached.key_id]:
        return cached
    if (id := tx.scalar(NEWEST_ID)) is None:
        # Of replicas that start together, one inserts, and the others wait for it and read its key.
        tx.execute(upsert(tx, SigningKey).on_conflict_do_nothing(), _new_key(sealer, 1).model_dump())
        id = tx.execute(NEWEST_ID).scalar_one()
    if secret := sealer.get(tx.get_one(SigningKey, id), "secret"):
        return Signer(id, Ed25519PrivateKey.from_private_bytes(bytes.fromhex(secret)))
    if tx.scalar(NEWEST_ID) != id:  # Another replica rotated it between the two reads.
        return signer(sealer, tx)
    raise Unavailable("ledger_damaged", "The ledger's newest signing key is gone. Restore it from a backup.")


def rotate(sealer: Sealer, tx: Transaction) -> tuple[SigningKey, SigningKey]:
    """Destroys the current private key and makes the next. Returns the old and the new."""
    tx.require_lock(LOCK)
    old = tx.get_one(SigningKey, signer(sealer, tx).key_id)
    old.retired_at = now()
    sealer.put(old, "secret", "")
    new = _new_key(sealer, old.generation + 1)
    tx.add(new)
    return old, new


async def list_authentic(services: CoreServices) -> list[SigningKey]:
    """The keys, newest first. One that was put into the database without the encryption key is left out."""
    stored = await services.db.all(select(SigningKey).order_by(col(SigningKey.generation).desc()))
    return [key for key in stored if _is_authentic(services.sealer, key)]


def _is_authentic(sealer: Sealer, key: SigningKey) -> bool:
    if key.secret is None:
        return False
    try:
        sealer.get(key, "secret")
        return key.id == fingerprint("lk", key.public_key)
    except (Unavailable, ValueError):
        return False


def _new_key(sealer: Sealer, generation: int) -> SigningKey:
    private_key = Ed25519PrivateKey.generate()
    public_key = private_key.public_key().public_bytes_raw().hex()
    key = SigningKey(id=fingerprint("lk", public_key), generation=generation, public_key=public_key)
    sealer.put(key, "secret", private_key.private_bytes_raw().hex())
    return key
