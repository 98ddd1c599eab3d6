"""Secrets at rest: AES-256-GCM, bound to the row, field and user that they were written for."""

import base64
import hashlib
import os
from collections.abc import Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from app.core.db.models import Row
from app.core.errors import Unavailable

_FORMAT = "v1"


def key_id(key: bytes) -> str:
    return hashlib.sha256(b"deputize key id\0" + key).hexdigest()[:12]


def associated_data(table: str, field: str, row_id: str, user_id: str | None) -> bytes:
    """Binds a sealed value to where it is stored, so that a copy anywhere else does not open."""
    return "\0".join((table, field, row_id, user_id or "")).encode()


def _associated_data_of(row: Row, field: str) -> bytes:
    return associated_data(str(row.__tablename__), field, row.id, getattr(row, "user_id", None))


class Sealer:
    """The first key seals, and all of them open. A sealed value is `v1.KEY_ID.BASE64(nonce + ciphertext)`."""

    def __init__(self, keys: Sequence[bytes]) -> None:
        self._ciphers = {key_id(key): AESGCM(key) for key in keys}
        self.key_ids = list(self._ciphers)

    def put(self, row: Row, field: str, secret: str) -> None:
        setattr(row, field, self.seal(secret, _associated_data_of(row, field)))

    def get(self, row: Row, field: str) -> str:
        return self.open(getattr(row, field), _associated_data_of(row, field))

    def seal(self, secret: str, bound_to: bytes) -> str:
        nonce = os.urandom(12)
        body = nonce + self._ciphers[self.key_ids[0]].encrypt(nonce, secret.encode(), bound_to)
        return f"{_FORMAT}.{self.key_ids[0]}.{base64.b64encode(body).decode()}"

    def open(self, sealed: str, bound_to: bytes) -> str:
        _, sealing_key_id, encoded = sealed.split(".")
        if sealing_key_id not in self._ciphers:
            raise Unavailable(
                "encryption_key_missing",
                f"A stored secret was sealed with the key {sealing_key_id}. Add that key to DEPUTIZE_ENCRYPTION_KEYS.",
            )
        body = base64.b64decode(encoded)
        try:
            return self._ciphers[sealing_key_id].decrypt(body[:12], body[12:], bound_to).decode()
        except InvalidTag:
            raise Unavailable(
                "secret_damaged", "A stored secret was changed or moved in the database. Restore it from a backup."
            ) from None
