from pathlib import Path
from typing import Annotated

import typer

from app.cli.output import one_line, show


def backup(file: Annotated[Path, typer.Argument(help="A new file to write.")]) -> None:
    """Copy the one-machine database. The service may keep running."""
    from app.accounts.backup import write
    from app.core.keyring import key_file
    from app.core.settings import Settings

    settings = Settings.load()
    write(settings, file)
    keys = "DEPUTIZE_ENCRYPTION_KEYS" if settings.encryption_keys else key_file(settings)
    show(one_line(f"Wrote {file} ({file.stat().st_size:,} bytes)."))
    show(one_line(f"It does not open without the encryption keys. Keep {keys} too, in a different place."))
