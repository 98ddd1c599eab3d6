"""Loads the encryption keys, and checks that they open the database's secrets."""

import base64
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from app.core.db.models import Deployment
from app.core.errors import SetupError, Unavailable
from app.core.sealing import Sealer
from app.core.settings import Settings, decode_key
from app.core.textfiles import UndecodableText, read_text


def key_file(settings: Settings) -> Path:
    return settings.data_dir / "encryption.keys"


def write_private(path: Path, text: str, *, replace: bool = True) -> None:
    """Writes a file that only its owner can read. It appears whole or not at all."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as temporary:
        temporary.write(text)
        temporary.flush()
        os.fsync(temporary.fileno())
    if replace:
        Path(temporary.name).replace(path)
        return
    with suppress(FileExistsError):
        os.link(temporary.name, path)
    Path(temporary.name).unlink()


def load_sealer(settings: Settings, deployment: Deployment | None) -> Sealer:
    sealer = Sealer(settings.encryption_keys or _saved_keys(key_file(settings), may_create=deployment is None))
    if deployment is not None:
        try:
            sealer.get(deployment, "canary")
        except Unavailable as error:
            raise SetupError(f"The encryption keys do not fit this database. {error.detail}") from None
    return sealer


def _saved_keys(path: Path, *, may_create: bool) -> list[bytes]:
    if not path.exists():
        if not may_create:
            raise SetupError(
                f"The database holds sealed secrets, but {path} is missing. "
                "Restore that file, or set DEPUTIZE_ENCRYPTION_KEYS to the keys that were in use."
            )
        write_private(path, base64.b64encode(secrets.token_bytes(32)).decode() + "\n", replace=False)
    try:
        return [decode_key(key) for key in read_text(path).split() or [""]]
    except UndecodableText:
        raise SetupError(f"{path} is damaged (it is not text). Restore it from a backup.") from None
    except ValueError as error:
        raise SetupError(f"{path} is damaged ({error}). Restore it from a backup.") from None
